//! What the command makes of a contract: readable `signatures`, a `check` for breaking changes, and an
//! `asyncapi` document. `form` and `number` read JSON Schema for the first two, and `notation` writes it short.

pub mod asyncapi;
pub mod check;
mod form;
mod notation;
mod number;
mod signatures;

pub use signatures::signatures;

/// The schema keyword that marks a type without a schema. Its value is the type's name.
const UNTYPED: &str = "x-msgrpc-untyped";

/// What precedes a definition's name in a `$ref`.
const DEFINITIONS: &str = "#/$defs/";
