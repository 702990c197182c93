//! Typed, signed RPC for plants and device fleets.

#[doc(hidden)]
pub mod codec;
pub mod contract;
pub mod store;
