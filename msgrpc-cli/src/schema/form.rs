//! Reads JSON Schema as the forms that a value can take: `Option<u8>` has two, and an enum one a variant.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use super::number::NumberRange;
use super::{ALIASES, OTHER, UNTYPED};

/// Keywords that restrict a value in ways that are only compared for equality.
const OPAQUE_KEYWORDS: [&str; 12] = [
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
    /// The further names under which a variant without data is read.
    pub aliases: Vec<&'a str>,
    /// Whether unknown variants are read as this one.
    pub is_other: bool,
}

impl<'a> Form<'a> {
    fn new(kind: Kind<'a>, rules: Vec<(&'static str, &'a Value)>) -> Self {
        Self { kind, rules, aliases: Vec::new(), is_other: false }
    }

    pub fn rule(&self, keyword: &str) -> Option<&'a Value> {
        self.rules.iter().find(|(name, _)| *name == keyword).map(|(_, value)| *value)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Literal(Value::Null))
    }
}

pub enum Kind<'a> {
    Any,
    /// A Rust type without a schema, by name.
    Untyped(&'a str),
    /// One value, such as null or a variant without data.
    Literal(&'a Value),
    Boolean,
    Number(NumberRange),
    /// With its length.
    Text(RangeInclusive<u64>),
    Bytes,
    List(List<'a>),
    Object(Object<'a>),
}

pub struct List<'a> {
    /// The items of a tuple.
    pub prefix: Vec<Schemas<'a>>,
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
    /// The field that each alias stands for.
    pub aliases: BTreeMap<&'a str, &'a str>,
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

    /// The form of its tag, if it is a variant that has one.
    pub fn tag(&self) -> Option<Form<'a>> {
        let schemas = self.fields.get(self.variant()?.0?)?;
        Keywords(schemas.iter().filter_map(|schema| schema.as_object()).collect()).forms().pop()
    }
}

/// The keywords of schemas that all hold for one value. References and alternatives among them are not followed.
#[derive(Clone, Default)]
pub struct Keywords<'a>(pub Vec<&'a Map<String, Value>>);

impl<'a> Keywords<'a> {
    pub fn of(schema: &'a Map<String, Value>) -> Self {
        Self(vec![schema])
    }

    pub(super) fn all(&self, keyword: &'static str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(keyword))
    }

    pub fn has(&self, keyword: &'static str) -> bool {
        self.all(keyword).next().is_some()
    }

    pub fn format(&self) -> Option<&'a str> {
        self.all("format").find_map(Value::as_str)
    }

    pub fn forms(&self) -> Vec<Form<'a>> {
        if let Some(name) = self.all(UNTYPED).find_map(Value::as_str) {
            return vec![Form::new(Kind::Untyped(name), Vec::new())];
        }
        if let Some(literals) = self.literals() {
            let form = |value: &'a Value| Form {
                aliases: self.aliases().filter(|(_, name)| value == name).map(|(alias, _)| alias).collect(),
                is_other: self.all(OTHER).any(|other| other == value),
                ..Form::new(Kind::Literal(value), Vec::new())
            };
            return literals.into_iter().map(form).collect();
        }
        let Some(mut types) = self.types() else {
            return vec![Form::new(Kind::Any, self.rules())];
        };
        if types.contains(&"number") {
            types.retain(|name| *name != "integer");
        }
        types.into_iter().filter_map(|name| self.form(name)).collect()
    }

    /// The values that `const` and `enum` allow, or `None` if neither is there.
    pub fn literals(&self) -> Option<Vec<&'a Value>> {
        let lists = self.all("enum").filter_map(Value::as_array).map(|values| values.iter().collect());
        self.all("const").map(|value| vec![value]).chain(lists).reduce(|mut common, list: Vec<_>| {
            common.retain(|value| list.contains(value));
            common
        })
    }

    /// The names of the allowed types, or `None` if any type is allowed.
    pub fn types(&self) -> Option<Vec<&'a str>> {
        let lists = self.all("type").map(|names| {
            let names = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
            names.iter().filter_map(Value::as_str).collect()
        });
        lists.reduce(common_types).or_else(|| self.has("properties").then(|| vec!["object"]))
    }

    /// The form of the values of one type, or `None` if JSON Schema has no such type.
    pub fn form(&self, type_name: &str) -> Option<Form<'a>> {
        let mut rules = self.rules();
        rules.retain(|(keyword, _)| *keyword != "pattern" || type_name == "string");
        let kind = match type_name {
            "null" => return Some(Form::new(Kind::Literal(&Value::Null), Vec::new())),
            "boolean" => Kind::Boolean,
            "integer" | "number" => Kind::Number(NumberRange::new(self, type_name == "integer")),
            "string" if self.all("contentEncoding").any(|encoding| encoding == "base64") => Kind::Bytes,
            "string" => {
                rules.extend(self.all("format").map(|format| ("format", format)));
                Kind::Text(self.length("minLength", "maxLength"))
            }
            "array" => Kind::List(self.list()),
            "object" => Kind::Object(self.object()),
            _ => return None,
        };
        Some(Form::new(kind, rules))
    }

    /// Each alias, with the name that it stands for.
    fn aliases(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.all(ALIASES).filter_map(Value::as_object).flatten().flat_map(|(name, aliases)| {
            aliases
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(|alias| (alias, name.as_str()))
        })
    }

    fn rules(&self) -> Vec<(&'static str, &'a Value)> {
        OPAQUE_KEYWORDS
            .into_iter()
            .flat_map(|keyword| self.all(keyword).map(move |value| (keyword, value)))
            .collect()
    }

    fn length(&self, min: &'static str, max: &'static str) -> RangeInclusive<u64> {
        let limits = |keyword| self.all(keyword).filter_map(Value::as_u64);
        limits(min).max().unwrap_or(0)..=limits(max).min().unwrap_or(u64::MAX)
    }

    fn list(&self) -> List<'a> {
        let mut prefix: Vec<Schemas<'a>> = Vec::new();
        for items in self.all("prefixItems").filter_map(Value::as_array) {
            prefix.resize(prefix.len().max(items.len()), Vec::new());
            for (schemas, item) in prefix.iter_mut().zip(items) {
                schemas.push(item);
            }
        }
        List {
            prefix,
            rest: self.all("items").collect(),
            length: self.length("minItems", "maxItems"),
            unique: self.all("uniqueItems").any(|unique| unique == true),
        }
    }

    fn object(&self) -> Object<'a> {
        let mut object = Object { aliases: self.aliases().collect(), ..Object::default() };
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

/// The types that both lists allow. Every integer is also a number.
fn common_types<'a>(mut first: Vec<&'a str>, second: Vec<&'a str>) -> Vec<&'a str> {
    if first.contains(&"number") && !first.contains(&"integer") {
        first.push("integer");
    }
    first.retain(|name| second.contains(name) || (*name == "integer" && second.contains(&"number")));
    first
}
