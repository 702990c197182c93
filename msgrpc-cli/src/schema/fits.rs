//! Whether a value fits a type, as a server would read it. Formats and conditional rules are not judged.

use msgrpc::Value;
use regex_lite::Regex;

use super::{Definitions, Form, Kind, List, Object, Schemas, StepLimit};

/// So that a large value fits, while alternatives within alternatives cannot take exponential time.
const STEPS_FOR_EACH_PART: usize = 2000;

impl<'a> Definitions<'a> {
    /// The error names the place, and what belongs there.
    pub fn fits(&self, value: &Value, schemas: &Schemas<'a>) -> Result<(), String> {
        let limit = StepLimit::with_more(parts(value).saturating_mul(STEPS_FOR_EACH_PART));
        Judge { definitions: self, limit }.value(value, schemas)
    }
}

fn parts(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(parts).sum(),
        Value::Map(entries) => entries.iter().map(|(_, value)| parts(value)).sum(),
        _ => 0,
    }
}

struct Judge<'d, 'a> {
    definitions: &'d Definitions<'a>,
    limit: StepLimit,
}

impl<'a> Judge<'_, 'a> {
    fn value(&self, value: &Value, schemas: &Schemas<'a>) -> Result<(), String> {
        self.limit.spend(1)?;
        let forms = self.definitions.forms(schemas, &self.limit)?;
        let mut inner_failures = Vec::new();
        for form in &forms {
            match self.form(value, form) {
                Ok(true) => return Ok(()),
                Ok(false) => {}
                Err(failure) => inner_failures.push(failure),
            }
        }
        if inner_failures.len() == 1 {
            return Err(inner_failures.remove(0));
        }
        let expected: Vec<_> = forms.iter().map(Form::to_string).collect();
        Err(format!(
            "expected {}",
            if expected.is_empty() { "no value".to_owned() } else { expected.join(" | ") }
        ))
    }

    /// An error is about a part of a value that has the right shape.
    fn form(&self, value: &Value, form: &Form<'a>) -> Result<bool, String> {
        let as_json = || serde_json::to_value(value).unwrap_or_default();
        Ok(match (&form.kind, value) {
            (Kind::Any | Kind::Untyped(_), _)
            | (Kind::Boolean, Value::Bool(_))
            | (Kind::Text(_), Value::Timestamp(_)) => true,
            (Kind::Literal(literal), Value::String(text)) => {
                **literal == *text || form.is_other || form.aliases.contains(&text.as_str())
            }
            (Kind::Literal(literal), Value::Null | Value::Bool(_) | Value::Integer(_) | Value::Float(_)) => {
                **literal == as_json()
                    || literal.as_f64().is_some_and(|number| Some(number) == value.as_f64())
            }
            (Kind::Literal(literal), _) => {
                (literal.is_array() || literal.is_object()) && **literal == as_json()
            }
            // An integer beyond 64 bits travels as text.
            (Kind::Number(range), Value::String(text)) => {
                let is_wide = text.parse::<i64>().is_err() && text.parse::<u64>().is_err();
                range.is_integer()
                    && is_wide
                    && text.parse::<f64>().is_ok_and(|number| range.contains(&number.into()))
            }
            (Kind::Number(range), Value::Integer(_) | Value::Float(_) | Value::Float32(_)) => {
                range.contains(&as_json())
                    || !range.is_integer() && value.as_f64().is_some_and(|it| !it.is_finite())
            }
            (Kind::Text(length), Value::String(text)) => {
                length.contains(&(text.chars().count() as u64))
                    && matches(form.rule("pattern").and_then(|it| it.as_str()), text)
            }
            (Kind::Bytes, _) => value.decode::<msgrpc::Bytes>().is_ok(),
            (Kind::List(list), Value::Bytes(bytes)) => list.length.contains(&(bytes.len() as u64)),
            (Kind::List(list), Value::Array(items)) => self.list(items, list)?,
            (Kind::Object(object), Value::Map(entries)) => self.object(entries, object)?,
            _ => false,
        })
    }

    fn list(&self, items: &[Value], list: &List<'a>) -> Result<bool, String> {
        if !list.length.contains(&(items.len() as u64)) {
            return Ok(false);
        }
        for (index, item) in items.iter().enumerate() {
            let fits = self.value(item, list.prefix.get(index).unwrap_or(&list.rest));
            fits.map_err(|failure| format!("item {index}: {failure}"))?;
        }
        Ok(true)
    }

    fn object(&self, entries: &[(String, Value)], object: &Object<'a>) -> Result<bool, String> {
        let named = || {
            entries
                .iter()
                .map(|(key, value)| (object.aliases.get(key.as_str()).copied().unwrap_or(key), value))
        };
        let is_another_variant = match object.variant() {
            Some((Some(tag), _)) => {
                named().any(|(key, value)| key == tag && self.value(value, &object.fields[tag]).is_err())
            }
            Some((None, name)) => named().all(|(key, _)| key != name),
            None => false,
        };
        if is_another_variant {
            return Ok(false);
        }
        if let Some(missing) = object.required.iter().find(|field| named().all(|(key, _)| key != **field)) {
            return Err(format!("the field `{missing}` is missing"));
        }
        for (key, value) in named() {
            let entry = || {
                object
                    .entries
                    .iter()
                    .rfind(|(pattern, _)| matches(**pattern, key))
                    .map(|(_, schemas)| schemas)
            };
            match object.fields.get(key).or_else(entry) {
                Some(schemas) => {
                    self.value(value, schemas).map_err(|failure| format!("`{key}`: {failure}"))?
                }
                None if object.closed => return Err(format!("there is no field `{key}`")),
                None => {}
            }
        }
        Ok(true)
    }
}

/// A pattern that cannot be read allows any text.
pub(super) fn matches(pattern: Option<&str>, text: &str) -> bool {
    pattern.and_then(|pattern| Regex::new(pattern).ok()).is_none_or(|regex| regex.is_match(text))
}

#[cfg(test)]
mod tests {
    use msgrpc::contract::Contract;
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_in_alternatives_end_and_a_long_list_fits() {
        let own = json!({"$ref": "#/$defs/T"});
        let either = json!({"anyOf": [{"type": "array", "items": own}, {"type": "array", "items": own, "minItems": 1}]});
        let contract =
            json!({"name": "", "namespaces": [{"name": "s", "methods": [], "$defs": {"T": either}}]});
        let contract = Contract::from_json(&contract.to_string()).unwrap();
        let definitions = Definitions::of(&contract.services()[0]);
        let deep = (0..60).fold(Value::Null, |inner, _| Value::Array(vec![inner]));
        assert!(definitions.fits(&deep, &vec![&own]).is_err());
        assert_eq!(definitions.fits(&Value::Array(vec![Value::Array(vec![]); 200_000]), &vec![&own]), Ok(()));
    }
}
