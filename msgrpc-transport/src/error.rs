//! The error of everything that happens before a peer runs.

use std::fmt;

/// Something could not be set up: a URL, a key file, a connection. The message says what to do.
#[derive(Clone, PartialEq, Eq)]
pub struct SetupError(Box<str>);

impl SetupError {
    #[doc(hidden)]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(message.to_string().into())
    }

    #[allow(dead_code, reason = "a build with every feature has none missing")]
    pub(crate) fn needs_feature(what: &str, feature: &str) -> Self {
        Self::new(format!("{what} needs the `{feature}` feature of msgrpc: add it in Cargo.toml"))
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

// An error returned from `main` is shown with Debug, so that is the message too.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for SetupError {}
