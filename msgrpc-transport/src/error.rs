//! The error of everything that happens before a peer runs.

use std::fmt;

/// Something could not be set up: a URL, a key file, a connection. The message says what to do.
///
/// ```
/// # use msgrpc_transport::SigningKey;
/// let error = SigningKey::hmac("").unwrap_err();
/// assert!(!error.is_connection_failure() && error.to_string().contains("openssl rand"));
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct SetupError {
    message: Box<str>,
    failure: Option<ConnectionFailure>,
}

/// What kept a connection from being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConnectionFailure {
    /// Nothing answers at the address.
    Unreachable,
    /// The handshake failed.
    Tls,
    /// The login was refused, or could not be fetched.
    Credentials,
    /// A subscription that the peer needs was refused.
    AccessRules,
    /// Something answers, but not in this protocol, or it refuses for another reason.
    Protocol,
    /// A port of this machine cannot be opened.
    OwnPort,
}

impl SetupError {
    #[doc(hidden)]
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string().into(), failure: None }
    }

    pub(crate) fn connection(failure: ConnectionFailure, message: impl fmt::Display) -> Self {
        Self { failure: Some(failure), ..Self::new(message) }
    }

    /// Whether a connection or a port was tried and failed, rather than a setting being wrong in itself.
    pub fn is_connection_failure(&self) -> bool {
        self.failure.is_some()
    }

    #[doc(hidden)]
    pub fn connection_failure(&self) -> Option<ConnectionFailure> {
        self.failure
    }

    #[allow(dead_code, reason = "a build with every feature has none missing")]
    pub(crate) fn needs_feature(what: &str, feature: &str) -> Self {
        Self::new(format!("{what} needs the `{feature}` feature of msgrpc: add it in Cargo.toml"))
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

// An error returned from `main` is shown with Debug, so that is the message too.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SetupError {}
