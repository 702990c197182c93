//! What goes wrong in a call: the codes, the error, its form on the wire, and errors with a type of the user's.

mod body;
mod failure;
mod serialization;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use msgrpc_transport::SetupError;

pub use failure::Failure;
pub use msgrpc_wire::Code;

use crate::codec::{self, CodecError, Value};
use crate::store::StoreError;

/// The result of a call, or of a method without an error type of its own.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed call: a code, a message, and whether the method may have run.
///
/// Text, I/O errors, boxed errors and `anyhow`'s convert into one. Any other does through
/// [`from_source`](Self::from_source):
///
/// ```
/// fn read_level() -> msgrpc::Result<u32> {
///     let text = std::fs::read_to_string("level")?;
///     let line = text.lines().next().ok_or("the sensor gave no reading")?;
///     line.parse().map_err(msgrpc::Error::from_source)
/// }
/// ```
// It must never implement `Deserialize`: that is what tells it from a user's error type.
#[derive(Clone)]
pub struct Error(Box<Inner>);

#[derive(Clone)]
struct Inner {
    code: Code,
    /// The text of a code that is [`Code::Other`].
    other_code: Option<Box<str>>,
    message: String,
    effect: Effect,
    /// It rejected a ticket without being the method's own outcome.
    is_unfinished: bool,
    /// The type's name and the MsgPack value of a user's error.
    typed: Option<(Box<str>, Bytes)>,
    /// That value was given to it here, and is not from a nested call.
    is_data_own: bool,
    /// It is only ever read, so a panic cannot leave it broken.
    source: Option<Arc<AssertUnwindSafe<BoxedError>>>,
}

type BoxedError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effect {
    MayHaveRun,
    /// The call that this error came from did not run. That says nothing of a method that passes it on.
    DidNotRun,
    /// Whoever returns this says that it did nothing.
    Refusal,
}

impl Error {
    /// The failure of a method that may have done something. It travels as [`Code::Exception`].
    pub fn new(message: impl fmt::Display) -> Self {
        Self::uncertain(Code::Exception, message)
    }

    /// Like [`new`](Self::new), with the error's message. It stays at hand as the [source](std::error::Error::source),
    /// which does not travel.
    pub fn from_source(source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::new(&source).caused_by(Box::new(source))
    }

    fn caused_by(mut self, source: BoxedError) -> Self {
        self.0.source = Some(Arc::new(AssertUnwindSafe(source)));
        self
    }

    /// Adds a value of the method's own error type, for a [dynamic server](crate::DynamicServer).
    #[must_use]
    pub fn with_data(self, type_name: &str, data: &Value) -> Self {
        self.with_encoded(type_name, codec::encode(data))
    }

    /// A method's word that it did **nothing**, so that its caller may safely try again.
    ///
    /// The attempt is not recorded, and its idempotency key stays free. `Exception`, `UnknownOutcome`,
    /// `TransportError` and `Other` cannot say that on the wire: with those this is the same as [`Error::new`].
    pub fn not_run(code: Code, message: impl fmt::Display) -> Self {
        if msgrpc_wire::code::is_refusal(code) {
            Self::with(code, Effect::Refusal, message)
        } else {
            Self::new(message)
        }
    }

    pub(crate) fn uncertain(code: Code, message: impl fmt::Display) -> Self {
        Self::with(code, Effect::MayHaveRun, message)
    }

    pub(crate) fn unknown_outcome(message: impl fmt::Display) -> Self {
        Self::uncertain(Code::UnknownOutcome, message)
    }

    pub(crate) fn never_left(message: impl fmt::Display) -> Self {
        Self::with(Code::TransportError, Effect::DidNotRun, message)
    }

    fn with(code: Code, effect: Effect, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Inner {
            code,
            other_code: None,
            message,
            effect,
            is_unfinished: false,
            typed: None,
            is_data_own: false,
            source: None,
        }))
    }

    /// Why the call failed.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// The code as it travelled, also one that this version does not know.
    pub fn code_name(&self) -> &str {
        self.0.other_code.as_deref().unwrap_or(self.0.code.as_str())
    }

    /// What happened, for people. It may be another peer's text.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// False only if the call never left, or if the server itself refused every copy that did.
    pub fn may_have_run(&self) -> bool {
        self.0.effect == Effect::MayHaveRun
    }

    /// The value of the method's own error type, for callers that do not have that type.
    pub fn data(&self) -> Option<Value> {
        codec::decode(&self.0.typed.as_ref()?.1).ok()
    }

    /// Whether the method is known to have ended, and with this.
    #[doc(hidden)]
    pub fn is_outcome(&self) -> bool {
        self.0.code == Code::Exception && !self.0.is_unfinished
    }

    pub(crate) fn is_refusal(&self) -> bool {
        self.0.effect == Effect::Refusal
    }

    /// The error of a call that did not run, in a form that a method cannot pass on as its own refusal.
    pub(crate) fn unsent(mut self) -> Self {
        self.0.effect = Effect::DidNotRun;
        self
    }

    /// The same error, for a call of which an earlier copy may have run.
    pub(crate) fn after_an_uncertain_attempt(mut self) -> Self {
        if !self.may_have_run() {
            self.0.message.push_str("; an earlier attempt may have run");
            self.0.effect = Effect::MayHaveRun;
        }
        if self.0.code == Code::TransportError {
            self.0.code = Code::UnknownOutcome;
        }
        self
    }

    /// What the caller is told when a method returns this. The code and data of a nested call describe that
    /// call, not this method, which may have done something before it.
    pub(crate) fn returned_by_a_method(self) -> Self {
        match self.0.code {
            _ if self.is_refusal() => self,
            Code::Exception if self.0.is_data_own => self,
            Code::Exception => {
                Self(Box::new(Inner { source: self.0.source, ..*Self::new(self.0.message).0 }))
            }
            _ => Self::from_source(self),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code_name(), self.message())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Error")
            .field("code", &self.code_name())
            .field("message", &self.message())
            .field("may_have_run", &self.may_have_run())
            .finish()
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.source.as_ref()?.0)
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::never_left(&error).caused_by(Box::new(error))
    }
}

/// Whatever it wraps, the method may have run. The message has all its causes.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::new(format_args!("{error:#}"))
            .caused_by(error.reallocate_into_boxed_dyn_error_without_backtrace())
    }
}

impl From<BoxedError> for Error {
    fn from(error: BoxedError) -> Self {
        Self::new(&error).caused_by(error)
    }
}

macro_rules! exception_from {
    ($make:ident: $($type:ty),*) => {$(
        impl From<$type> for Error {
            fn from(error: $type) -> Self {
                Self::$make(error)
            }
        }
    )*};
}

exception_from!(new: &str, String);
exception_from!(from_source: std::io::Error, CodecError, StoreError);
