//! The one way by which generated code enters the runtime. It is no part of the public API.

pub use crate::call::Stub;
pub use crate::codec::{ArgumentList, Arguments, CodecError, fuzzing};
pub use crate::events::Emitter;
pub use crate::returns::{MethodError, NoData, Returns};
pub use crate::serve::{Instance, Method};
use crate::{Context, Progress, Wire};

/// The value of a `#[progress]` argument.
pub fn progress<P: Wire>(context: &Context) -> Progress<P> {
    Progress::new(context.clone())
}
