//! msgrpc's wire formats, as SPEC.md defines them. The crate needs no `std`, allocator, clock or I/O.
//!
//! **This is not a stable API.** Any release may change it, so msgrpc's crates pin its exact version. Depend on
//! `msgrpc`, which exports what is meant for applications.

#![cfg_attr(not(any(test, feature = "std")), no_std)]

pub mod ascii;
pub mod budget;
mod buffer;
pub mod code;
pub mod encoding;
pub mod envelope;
mod error;
mod error_body;
pub mod frame;
pub mod json;
pub mod msgpack;
pub mod npc;
pub mod onp;
pub mod signing;
pub mod topics;

pub use buffer::{Buffer, FixedBuffer, Sink};
pub use code::Code;
pub use encoding::Encoding;
pub use error::{Error, check_size};
pub use error_body::ErrorBody;
