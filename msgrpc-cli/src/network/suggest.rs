//! Finds the method or event that a wrong name may have meant.

use std::time::Duration;

use heck::ToSnakeCase;
use msgrpc::Code;

use super::Session;
use super::describe::describe;
use crate::args::Member;
use crate::error::Error;

/// The failure is not held back for long, for the sake of a hint.
const TIMEOUT: Duration = Duration::from_secs(1);
const LEAST_SIMILARITY: f64 = 0.75;

impl Session {
    /// Adds "did you mean" to the `report` of a name that `server` does not have.
    pub async fn suggest(
        &self,
        server: &str,
        wanted: &Member,
        failure: &msgrpc::Error,
        report: Error,
    ) -> Error {
        if !matches!(failure.code(), Code::ClassNotFound | Code::MethodNotFound) {
            return report;
        }
        let Ok((contract, _)) = describe(&self.peer, server, TIMEOUT).await else { return report };
        let members = contract.services().iter().flat_map(|service| {
            let methods = service.methods().iter().map(|it| it.name());
            let events = service.events().iter().map(|it| it.name());
            methods.chain(events).map(|name| format!("{}.{name}", service.name()))
        });
        match closest(&wanted.to_string(), members) {
            Some(member) => report.hint(format_args!("did you mean {member}?")),
            None => report,
        }
    }
}

/// `None` if `wanted` is itself among the names, or none is near it.
pub fn closest(wanted: &str, names: impl Iterator<Item = String>) -> Option<String> {
    let similarity = |name: &str| match name {
        _ if name == wanted => f64::INFINITY,
        // A stranger's name may be of any length, and comparing takes quadratic time.
        _ if name.len() > 2 * wanted.len() => 0.0,
        _ => strsim::normalized_damerau_levenshtein(&wanted.to_snake_case(), &name.to_snake_case()),
    };
    let (best, name) = names.map(|name| (similarity(&name), name)).max_by(|a, b| a.0.total_cmp(&b.0))?;
    (LEAST_SIMILARITY..=1.0).contains(&best).then_some(name)
}
