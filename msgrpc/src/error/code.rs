//! The error codes of the protocol.

use std::fmt;

/// Why a call failed. Whether its method may have run is a separate question: ask
/// [`Error::may_have_run`](crate::Error::may_have_run).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Code {
    /// The peer exposes nothing at that path.
    ClassNotFound,
    /// The service has no such method or event.
    MethodNotFound,
    /// The method failed or panicked, or its answer could not be sent or read.
    Exception,
    /// The call's time ran out.
    Timeout,
    /// The call never left.
    TransportError,
    /// The server does not know the caller.
    Unauthorized,
    /// The caller may not do this.
    Forbidden,
    /// The arguments, or another part of the request, do not fit.
    InvalidParams,
    /// Caller and server declare different major versions of the contract.
    IncompatibleVersion,
    /// Nobody can say whether the method ran.
    UnknownOutcome,
    /// The server is at a limit, or stopping.
    Busy,
    /// A newer command has replaced this one.
    Superseded,
    /// The caller does not have control of the machine.
    NotInControl,
    /// The call's fence is not the current owner generation.
    OwnershipChanged,
    /// A code that this version does not know. [`Error::code_name`](crate::Error::code_name) has its text.
    Other,
}

impl Code {
    const ON_THE_WIRE: [Self; 14] = [
        Self::ClassNotFound,
        Self::MethodNotFound,
        Self::Exception,
        Self::Timeout,
        Self::TransportError,
        Self::Unauthorized,
        Self::Forbidden,
        Self::InvalidParams,
        Self::IncompatibleVersion,
        Self::UnknownOutcome,
        Self::Busy,
        Self::Superseded,
        Self::NotInControl,
        Self::OwnershipChanged,
    ];

    /// The code as it travels.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::ClassNotFound => "ClassNotFound",
            Self::MethodNotFound => "MethodNotFound",
            Self::Exception => "Exception",
            Self::Timeout => "Timeout",
            Self::TransportError => "TransportError",
            Self::Unauthorized => "Unauthorized",
            Self::Forbidden => "Forbidden",
            Self::InvalidParams => "InvalidParams",
            Self::IncompatibleVersion => "IncompatibleVersion",
            Self::UnknownOutcome => "UnknownOutcome",
            Self::Busy => "Busy",
            Self::Superseded => "Superseded",
            Self::NotInControl => "NotInControl",
            Self::OwnershipChanged => "OwnershipChanged",
            Self::Other => "Other",
        }
    }

    pub(super) fn parse(text: &str) -> Self {
        Self::ON_THE_WIRE.into_iter().find(|code| code.as_str() == text).unwrap_or(Self::Other)
    }

    /// Whether a server that answers with this code says that the method did not run.
    pub(super) const fn is_refusal(self) -> bool {
        !matches!(self, Self::Exception | Self::TransportError | Self::UnknownOutcome | Self::Other)
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
