//! What the command makes of a contract: readable `signatures`, a `check` for breaking changes, and an
//! `asyncapi` document. `notation` writes types for the first two.

pub mod asyncapi;
pub mod check;
pub mod notation;
pub mod signatures;

pub use signatures::signatures;
