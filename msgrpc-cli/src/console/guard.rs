//! Who may use the console: a page from its own origin that has the token.

use std::net::SocketAddr;
use std::path::Path;

use axum::http::{HeaderMap, Uri, header};
use subtle::ConstantTimeEq;

use crate::error::{Error, Result};
use crate::text_file;

const FEWEST_TOKEN_CHARS: usize = 20;

pub struct Guard {
    /// The first is the one that is printed.
    origins: Vec<String>,
    token: String,
}

impl Guard {
    pub fn new(address: SocketAddr, further_origins: &[String], token_file: Option<&Path>) -> Result<Self> {
        let mut origins = further_origins.to_vec();
        if !address.ip().is_unspecified() {
            origins.extend(origin(&format!("http://{address}")));
        }
        if address.ip().is_loopback() {
            origins.extend(origin(&format!("http://localhost:{}", address.port())));
        }
        let token = match token_file {
            Some(path) => read_token(path)?,
            None => hex::encode(rand::random::<[u8; 16]>()),
        };
        Ok(Self { origins, token })
    }

    /// A browser sends no fragment to a server, so the token stays out of a proxy's log.
    pub fn address_with_token(&self) -> String {
        format!("{}/#token={}", self.origins[0], self.token)
    }

    /// A foreign name that resolves to this machine (DNS rebinding) shows in Host.
    pub fn allows_host(&self, headers: &HeaderMap) -> bool {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
        self.origins
            .iter()
            .filter_map(|origin| origin.split_once("://"))
            .any(|(_, own)| own.eq_ignore_ascii_case(host))
    }

    /// Any page may open a WebSocket to any host, but cannot lie about its Origin.
    pub fn allows_origin(&self, headers: &HeaderMap) -> bool {
        headers.get(header::ORIGIN).is_some_and(|origin| self.origins.iter().any(|own| origin == own))
    }

    /// It comes among the subprotocols, since a page can set no other header of a WebSocket.
    pub fn has_token(&self, headers: &HeaderMap) -> bool {
        let lists = [header::SEC_WEBSOCKET_PROTOCOL, header::AUTHORIZATION].map(|name| headers.get(name));
        let mut words = lists
            .into_iter()
            .flatten()
            .filter_map(|list| list.to_str().ok())
            .flat_map(|list| list.split([',', ' ']));
        words.any(|word| word.as_bytes().ct_eq(self.token.as_bytes()).into())
    }
}

/// As a browser writes it: in lower case, and without a path or the default port.
pub fn origin(text: &str) -> std::result::Result<String, &'static str> {
    let wrong = "write a scheme, a host and maybe a port, such as https://console.plant";
    let url: Uri = text.to_ascii_lowercase().parse().map_err(|_| wrong)?;
    match (url.scheme_str(), url.host(), url.port_u16(), url.path()) {
        (Some(scheme @ "http"), Some(host), None | Some(80), "" | "/")
        | (Some(scheme @ "https"), Some(host), None | Some(443), "" | "/") => {
            Ok(format!("{scheme}://{host}"))
        }
        (Some(scheme @ ("http" | "https")), Some(host), Some(port), "" | "/") => {
            Ok(format!("{scheme}://{host}:{port}"))
        }
        _ => Err(wrong),
    }
}

fn read_token(path: &Path) -> Result<String> {
    // The path is not repeated, in case the token itself was given in its place.
    let unusable = |cause: &str| Error::usage(format_args!("cannot use the file of --token-file: {cause}"));
    let text = text_file::read(path).map_err(|cause| unusable(&cause))?;
    let token = text.trim();
    if token.len() < FEWEST_TOKEN_CHARS
        || !token.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
    {
        let rule = format!("a token is at least {FEWEST_TOKEN_CHARS} letters, digits, `-` and `_`");
        return Err(unusable(&rule).hint("make one with `openssl rand -hex 16`"));
    }
    Ok(token.to_owned())
}
