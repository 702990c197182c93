//! Reads JSON Schemas as types. What no type can say, such as a pattern or a length, is left to the server.

use serde_json::{Map, Value};

use super::model::{Field, Record, Type};

/// Flattened enums multiply their variants, so a short schema can stand for a vast type.
const MOST_STEPS: usize = 200_000;
const MOST_MEMBERS: usize = 2048;
const MOST_DEPTH: usize = 128;

pub type Read<T = Type> = Result<T, String>;
type Keywords = Map<String, Value>;

pub struct Reader<'a> {
    definitions: &'a [(&'a str, &'a Value)],
    /// The definitions that are being merged into another type.
    unfolding: Vec<usize>,
    steps: usize,
    depth: usize,
}

pub fn description(schema: &Value) -> Option<String> {
    Some(schema.get("description")?.as_str()?.to_owned())
}

impl<'a> Reader<'a> {
    pub fn new(definitions: &'a [(&'a str, &'a Value)]) -> Self {
        Self { definitions, unfolding: Vec::new(), steps: 0, depth: 0 }
    }

    pub fn read(&mut self, schema: &Value) -> Read {
        match schema {
            Value::Object(keywords) => self.step(|reader| reader.keywords(keywords, description(schema))),
            Value::Bool(false) => Ok(Type::Never),
            _ => Ok(Type::Any),
        }
    }

    fn step(&mut self, work: impl FnOnce(&mut Self) -> Read) -> Read {
        self.steps += 1;
        self.depth += 1;
        if self.steps > MOST_STEPS || self.depth > MOST_DEPTH {
            return Err("its types are too large or too deeply nested to write out".to_owned());
        }
        let ty = work(self);
        self.depth -= 1;
        ty
    }

    /// A value must satisfy every keyword, which is how schemars writes tags and flattened fields.
    fn keywords(&mut self, keywords: &Keywords, doc: Option<String>) -> Read {
        let mut ty = match literals(keywords) {
            Some(literals) => literals,
            None => self.by_kind(keywords, doc)?,
        };
        if let Some(reference) = keywords.get("$ref").and_then(Value::as_str) {
            let name = reference.strip_prefix("#/$defs/");
            let index = self.definitions.iter().position(|&(defined, _)| Some(defined) == name);
            let index =
                index.ok_or_else(|| format!("it refers to {reference:?}, which it does not define"))?;
            ty = self.both(ty, Type::Named(index))?;
        }
        for part in self.each(keywords.get("allOf"))? {
            ty = self.both(ty, part)?;
        }
        for choice in ["oneOf", "anyOf"].into_iter().filter_map(|keyword| keywords.get(keyword)) {
            let choice = union(self.each(Some(choice))?)?;
            ty = self.both(ty, choice)?;
        }
        Ok(ty)
    }

    fn each(&mut self, schemas: Option<&Value>) -> Read<Vec<Type>> {
        schemas.and_then(Value::as_array).into_iter().flatten().map(|schema| self.read(schema)).collect()
    }

    fn by_kind(&mut self, keywords: &Keywords, doc: Option<String>) -> Read {
        let kinds: Vec<_> = match keywords.get("type") {
            Some(Value::String(kind)) => vec![kind.as_str()],
            Some(Value::Array(kinds)) => kinds.iter().filter_map(Value::as_str).collect(),
            _ if keywords.contains_key("properties") => vec!["object"],
            _ => return Ok(Type::Any),
        };
        let text = |keyword| keywords.get(keyword).and_then(Value::as_str);
        let format = text("format").unwrap_or_default();
        let mut members = Vec::new();
        for kind in kinds {
            members.push(match kind {
                "null" => Type::Null,
                "boolean" => Type::Boolean,
                "integer" => integer(format),
                "number" => Type::Float,
                "string" if text("contentEncoding") == Some("base64") => Type::Bytes,
                // The runtimes turn the text of a wide integer into a number.
                "string" if format.ends_with("int128") => integer(format),
                "string" => Type::Text,
                "array" => self.array(keywords)?,
                "object" => self.object(keywords, doc.clone())?,
                other => return Err(format!("{other:?} is not a type of JSON Schema")),
            });
        }
        union(members)
    }

    fn array(&mut self, keywords: &Keywords) -> Read {
        let leading = self.each(keywords.get("prefixItems"))?;
        if keywords.get("maxItems").and_then(Value::as_u64) == Some(leading.len() as u64) {
            return Ok(Type::Tuple(leading));
        }
        let others = keywords.get("items").map_or(Ok(Type::Any), |items| self.read(items))?;
        Ok(Type::List(union(leading.into_iter().chain([others]).collect())?.into()))
    }

    fn object(&mut self, keywords: &Keywords, doc: Option<String>) -> Read {
        let entries = |keyword| keywords.get(keyword).and_then(Value::as_object).into_iter().flatten();
        let others = keywords.get("additionalProperties").or(keywords.get("unevaluatedProperties"));
        let mut rest = vec![self.read(others.unwrap_or(&Value::Bool(true)))?];
        for (_, schema) in entries("patternProperties") {
            rest.push(self.read(schema)?);
        }
        let rest = Box::new(union(rest)?);

        let required = keywords.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
        let mut fields = Vec::new();
        for (name, schema) in entries("properties") {
            let is_optional = !required.iter().any(|it| it == name);
            let (doc, ty) = (description(schema), self.read(schema)?);
            fields.push(Field { name: name.clone(), doc, ty, is_optional });
        }
        Ok(if fields.is_empty() { Type::Map(rest) } else { Type::Record(Record { doc, fields, rest }) })
    }

    /// The values that fit both types. Where that cannot be said, the second type stands for them.
    fn both(&mut self, first: Type, second: Type) -> Read {
        self.step(|reader| match (first, second) {
            (Type::Any, only) | (only, Type::Any) => Ok(only),
            (Type::Never, _) | (_, Type::Never) => Ok(Type::Never),
            (first, second) if first == second => Ok(first),
            (Type::Named(index), other) => reader.unfold(index, |reader, named| reader.both(named, other)),
            (other, Type::Named(index)) => reader.unfold(index, |reader, named| reader.both(other, named)),
            (Type::Union(members), other) => {
                union(members.into_iter().map(|it| reader.both(it, other.clone())).collect::<Read<_>>()?)
            }
            (other, Type::Union(members)) => {
                union(members.into_iter().map(|it| reader.both(other.clone(), it)).collect::<Read<_>>()?)
            }
            (Type::Record(first), Type::Record(second)) => reader.merge(first, second),
            (Type::Record(record), Type::Map(rest)) | (Type::Map(rest), Type::Record(record)) => {
                reader.merge(record, Record { doc: None, fields: Vec::new(), rest })
            }
            (Type::Null, _) | (_, Type::Null) => Ok(Type::Never),
            (literal @ Type::Literal(_), _) => Ok(literal),
            (_, second) => Ok(second),
        })
    }

    fn unfold(&mut self, index: usize, then: impl FnOnce(&mut Self, Type) -> Read) -> Read {
        if self.unfolding.contains(&index) {
            return then(self, Type::Any);
        }
        self.unfolding.push(index);
        let ty = self.read(self.definitions[index].1).and_then(|named| then(self, named));
        self.unfolding.pop();
        ty
    }

    fn merge(&mut self, mut first: Record, second: Record) -> Read {
        for field in second.fields {
            match first.fields.iter_mut().find(|it| it.name == field.name) {
                Some(same) => {
                    same.ty = self.both(same.ty.clone(), field.ty)?;
                    same.is_optional &= field.is_optional;
                }
                None => first.fields.push(field),
            }
        }
        let rest = self.both(*first.rest, *second.rest)?.into();
        Ok(Type::Record(Record { doc: first.doc.or(second.doc), fields: first.fields, rest }))
    }
}

fn union(members: Vec<Type>) -> Read {
    if members.iter().map(|member| member.members().len()).sum::<usize>() > MOST_MEMBERS {
        return Err(format!("one of its types has over {MOST_MEMBERS} variants"));
    }
    Ok(Type::union(members))
}

/// `None` unless every allowed value can be a literal type in every language.
fn literals(keywords: &Keywords) -> Option<Type> {
    let values = match keywords.get("const") {
        Some(only) => std::slice::from_ref(only),
        None => keywords.get("enum")?.as_array().filter(|values| values.len() <= MOST_MEMBERS)?,
    };
    let literal = |value: &Value| match value {
        Value::Null => Some(Type::Null),
        Value::Bool(_) | Value::String(_) => Some(Type::Literal(value.clone())),
        _ => value.as_i64().filter(|it| it.unsigned_abs() < 1 << 53).map(|it| Type::Literal(it.into())),
    };
    values.iter().map(literal).collect::<Option<Vec<_>>>().map(Type::union)
}

/// schemars writes `uint8` to `int128`, and no width for `usize` and `isize`.
fn integer(format: &str) -> Type {
    let is_signed = !format.starts_with("uint");
    let bits = match format.trim_start_matches('u').strip_prefix("int") {
        Some("") => Some(64),
        width => width.and_then(|bits| bits.parse().ok()).filter(|bits| [8, 16, 32, 64].contains(bits)),
    };
    Type::Integer { bits: bits.unwrap_or(128), is_signed }
}
