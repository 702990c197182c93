//! What is wrong before any request: with the key files, or with the connection.

use msgrpc::{KeyLookup, SetupError};
use msgrpc_transport::internal::ConnectionFailure;

use super::finding::{Finding, Report, Topic};
use crate::error::Result;
use crate::network::{Connection, Identity};

pub fn check_keys(identity: &Identity, peer: &str, report: &Report) -> Result {
    let name = &identity.name;
    if identity.has_wrong_key() {
        report.add(Finding::problem(
            Topic::Key,
            format!("--key is not the key that the --trust folder has for {name}, so a server with that folder drops what it signs"),
            format!("use the key that belongs to that file, or give every server the new {name}.pub"),
        ))?;
    }
    if identity.trusted.as_ref().is_some_and(|folder| folder.key_of(peer).is_none()) {
        report.add(Finding::problem(
            Topic::Key,
            format!("the --trust folder has no key for {peer}, so none of its answers is accepted"),
            format!("copy {peer}.pub or {peer}.hmac there"),
        ))?;
    }
    Ok(())
}

pub fn no_connection(connection: &Connection, cause: &SetupError) -> Finding {
    let topic = match cause.connection_failure() {
        Some(ConnectionFailure::Tls) => Topic::Tls,
        Some(ConnectionFailure::Credentials) => Topic::Credentials,
        Some(ConnectionFailure::AccessRules) => Topic::Rights,
        _ => Topic::Connection,
    };
    let remedy = connection.remedy(cause);
    Finding::problem(
        topic,
        cause,
        remedy.as_deref().unwrap_or("check --url, and that the peer listens there"),
    )
}
