//! Frames, signatures and transports for msgrpc.

mod encoding;
#[doc(hidden)]
pub mod msgpack;

pub use encoding::Encoding;
