//! Reads JSON Schema as the forms that a value can take: `Option<u8>` has two, and an enum one a variant.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::UNTYPED;
use super::number::Numbers;

/// Keywords that restrict a value in ways that are only compared for equality.
const OPAQUE: [&str; 12] = [
    "contains",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "if",
    "maxProperties",
    "minProperties",
    "multipleOf",
    "not",
    "pattern",
    "propertyNames",
    "then",
];

/// Schemas that all hold for one value. With none, it can be anything.
pub type Schemas<'a> = Vec<&'a Value>;

pub struct Form<'a> {
    pub kind: Kind<'a>,
    /// The further restrictions, as keywords and their values.
    pub rules: Vec<(&'static str, &'a Value)>,
}

pub enum Kind<'a> {
    Any,
    /// A Rust type without a schema, by name.
    Untyped(&'a str),
    /// One value, such as null or a variant without data.
    Literal(&'a Value),
    Boolean,
    Number(Numbers),
    /// With its length.
    Text(RangeInclusive<u64>),
    Bytes,
    List(List<'a>),
    Object(Object<'a>),
}

pub struct List<'a> {
    /// The items of a tuple.
    pub first: Vec<Schemas<'a>>,
    pub rest: Schemas<'a>,
    pub length: RangeInclusive<u64>,
    pub unique: bool,
}

#[derive(Default)]
pub struct Object<'a> {
    pub fields: BTreeMap<&'a str, Schemas<'a>>,
    pub required: BTreeSet<&'a str>,
    /// The values of a map, by the pattern of their keys. `None` stands for any key.
    pub entries: BTreeMap<Option<&'a str>, Schemas<'a>>,
    /// Whether other keys are refused, rather than ignored.
    pub closed: bool,
}

impl<'a> Object<'a> {
    /// If this is how serde writes a variant: the field that holds its name, unless that is the only key, and
    /// the name.
    pub fn variant(&self) -> Option<(Option<&'a str>, &'a str)> {
        let tag = self.required.iter().find_map(|field| {
            let name = self.fields.get(field)?.iter().find_map(|schema| schema.get("const")?.as_str())?;
            Some((Some(*field), name))
        });
        let only_key = self.closed && self.fields.len() == 1 && self.entries.is_empty();
        tag.or(self.required.first().filter(|_| only_key).map(|name| (None, *name)))
    }
}

/// The keywords of schemas that all hold for one value. References and alternatives among them are not followed.
#[derive(Clone, Default)]
pub struct Keywords<'a>(pub Vec<&'a Map<String, Value>>);

impl<'a> Keywords<'a> {
    pub fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    pub fn forms(&self) -> Vec<Form<'a>> {
        if let Some(name) = self.all(UNTYPED).find_map(Value::as_str) {
            return vec![Form { kind: Kind::Untyped(name), rules: Vec::new() }];
        }
        if let Some(literals) = self.literals() {
            let form = |value| Form { kind: Kind::Literal(value), rules: Vec::new() };
            return literals.into_iter().map(form).collect();
        }
        match self.types() {
            Some(types) => types.into_iter().filter_map(|name| self.form(name)).collect(),
            None if self.all("properties").next().is_some() => self.form("object").into_iter().collect(),
            None => vec![Form { kind: Kind::Any, rules: self.rules() }],
        }
    }

    fn literals(&self) -> Option<Vec<&'a Value>> {
        let lists = self.all("enum").filter_map(Value::as_array).map(|values| values.iter().collect());
        common(self.all("const").map(|value| vec![value]).chain(lists))
    }

    fn types(&self) -> Option<Vec<&'a str>> {
        let mut types = common(self.all("type").map(|names| {
            let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
            let mut names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
            if names.contains(&"number") {
                names.push("integer");
            }
            names
        }))?;
        if types.contains(&"number") {
            types.retain(|name| *name != "integer");
        }
        Some(types)
    }

    fn form(&self, type_name: &str) -> Option<Form<'a>> {
        let mut rules = self.rules();
        rules.retain(|(keyword, _)| *keyword != "pattern" || type_name == "string");
        let kind = match type_name {
            "null" => return Some(Form { kind: Kind::Literal(&Value::Null), rules: Vec::new() }),
            "boolean" => Kind::Boolean,
            "integer" | "number" => Kind::Number(Numbers::new(self, type_name == "integer")),
            "string" if self.all("contentEncoding").any(|encoding| encoding == "base64") => Kind::Bytes,
            "string" => {
                rules.extend(self.all("format").map(|format| ("format", format)));
                Kind::Text(self.length("minLength", "maxLength"))
            }
            "array" => Kind::List(self.list()),
            "object" => Kind::Object(self.object()),
            _ => return None,
        };
        Some(Form { kind, rules })
    }

    fn rules(&self) -> Vec<(&'static str, &'a Value)> {
        OPAQUE.into_iter().flat_map(|keyword| self.all(keyword).map(move |value| (keyword, value))).collect()
    }

    fn length(&self, least: &'static str, most: &'static str) -> RangeInclusive<u64> {
        let limits = |keyword| self.all(keyword).filter_map(Value::as_u64);
        limits(least).max().unwrap_or(0)..=limits(most).min().unwrap_or(u64::MAX)
    }

    fn list(&self) -> List<'a> {
        let mut first: Vec<Schemas<'a>> = Vec::new();
        for items in self.all("prefixItems").filter_map(Value::as_array) {
            first.resize(first.len().max(items.len()), Vec::new());
            first.iter_mut().zip(items).for_each(|(schemas, item)| schemas.push(item));
        }
        List {
            first,
            rest: self.all("items").collect(),
            length: self.length("minItems", "maxItems"),
            unique: self.all("uniqueItems").any(|unique| unique == true),
        }
    }

    fn object(&self) -> Object<'a> {
        let mut object = Object::default();
        let members = |keyword| self.all(keyword).filter_map(Value::as_object).flatten();
        for (name, schema) in members("properties") {
            object.fields.entry(name).or_default().push(schema);
        }
        for name in self.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str) {
            object.fields.entry(name).or_default();
            object.required.insert(name);
        }
        for (pattern, schema) in members("patternProperties") {
            object.entries.entry(Some(pattern)).or_default().push(schema);
        }
        for schema in self.all("additionalProperties").chain(self.all("unevaluatedProperties")) {
            if schema == false {
                object.closed = true;
            } else {
                object.entries.entry(None).or_default().push(schema);
            }
        }
        object
    }
}

/// What all the lists have, or `None` if there is no list.
fn common<T: PartialEq>(lists: impl Iterator<Item = Vec<T>>) -> Option<Vec<T>> {
    lists.reduce(|mut common, list| {
        common.retain(|item| list.contains(item));
        common
    })
}
