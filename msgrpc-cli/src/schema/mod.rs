//! The command's JSON Schema reader, which every subcommand shares.
//!
//! `form` reads the keywords that restrict a value, and `number` its numeric range. This file reads those that
//! lead to other schemas. `describe` and `gen` keep the names of references, while `expand` follows them: for `check`,
//! to make a `sample`, and to see whether a value `fits`.

mod expand;
mod fits;
mod form;
mod number;
mod sample;
mod validate;

use msgrpc::schemars::Schema;
use serde_json::{Map, Value};

pub use expand::{Definitions, StepLimit};
pub use form::{Form, Keywords, Kind, List, Object, Schemas};
pub use number::integer_bits;
pub use validate::validate;

/// The keyword that marks a type without a schema. Its value is the type's name.
pub const UNTYPED: &str = "x-msgrpc-untyped";
const ALIASES: &str = "x-msgrpc-aliases";
const OTHER: &str = "x-msgrpc-other";

/// The schemas that apply to the same value as their parent.
pub struct Subschemas<'a> {
    /// The value of `$ref`.
    pub reference: Option<&'a Value>,
    pub all_of: &'a [Value],
    /// The lists of `oneOf` and `anyOf`. A value satisfies a schema of each list.
    pub choices: Vec<&'a [Value]>,
}

impl<'a> Subschemas<'a> {
    pub fn of(schema: &'a Map<String, Value>) -> Self {
        let list = |keyword| schema.get(keyword).and_then(Value::as_array).map(Vec::as_slice);
        Self {
            reference: schema.get("$ref"),
            all_of: list("allOf").unwrap_or_default(),
            choices: ["oneOf", "anyOf"].into_iter().filter_map(list).collect(),
        }
    }
}

/// The definition that the value of a `$ref` names, or `None` if it points anywhere else.
pub fn definition_name(reference: &Value) -> Option<&str> {
    reference.as_str()?.strip_prefix("#/$defs/")
}

/// A missing schema allows any value.
pub fn of(schema: Option<&Schema>) -> Schemas<'_> {
    schema.map(Schema::as_value).into_iter().collect()
}

pub fn description(schema: &Value) -> Option<&str> {
    schema.get("description")?.as_str()
}
