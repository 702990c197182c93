//! Makes up a value that fits a type. The same type always gives the same one.

use std::ops::RangeInclusive;

use msgrpc::Value;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::fits::matches;
use super::{Definitions, Form, Kind, List, Object, Schemas, StepLimit};

/// Below this depth, whatever may be left out is. That ends a type which holds itself.
const RICH_DEPTH: usize = 4;
const MOST_DEPTH: usize = 32;
const PATTERN_ATTEMPTS: usize = 200;

/// By `format`.
const TEXTS: [(&str, &str); 12] = [
    ("date-time", "2027-01-15T08:00:00Z"),
    ("partial-date-time", "2027-01-15T08:00:00"),
    ("date", "2027-01-15"),
    ("time", "08:00:00Z"),
    ("partial-time", "08:00:00"),
    ("duration", "PT1S"),
    ("uuid", "00000000-0000-4000-8000-000000000001"),
    ("ip", "192.0.2.1"),
    ("ipv4", "192.0.2.1"),
    ("ipv6", "2001:db8::1"),
    ("uri", "https://example.com/"),
    ("email", "name@example.com"),
];

impl<'a> Definitions<'a> {
    /// `None` if none was found.
    pub fn sample(&self, schemas: &Schemas<'a>) -> Option<Value> {
        Sampler { definitions: self, limit: StepLimit::new() }.value(schemas, 0)
    }
}

struct Sampler<'d, 'a> {
    definitions: &'d Definitions<'a>,
    limit: StepLimit,
}

impl<'a> Sampler<'_, 'a> {
    fn value(&self, schemas: &Schemas<'a>, depth: usize) -> Option<Value> {
        let example = schemas.iter().find_map(|schema| schema.get("examples")?.get(0)).and_then(from_json);
        if let Some(example) = example.filter(|example| self.definitions.fits(example, schemas).is_ok()) {
            return Some(example);
        }
        let mut forms = self.definitions.forms(schemas, &self.limit).ok().filter(|_| depth < MOST_DEPTH)?;
        if depth < RICH_DEPTH {
            forms.sort_by_key(Form::is_null);
        } else {
            forms.sort_by_key(|form| (!form.is_null(), matches!(form.kind, Kind::List(_) | Kind::Object(_))));
        }
        forms.iter().find_map(|form| self.form(form, depth))
    }

    fn form(&self, form: &Form<'a>, depth: usize) -> Option<Value> {
        match &form.kind {
            Kind::Any | Kind::Untyped(_) => Some(Value::Null),
            Kind::Literal(literal) => from_json(literal),
            Kind::Boolean => Some(true.into()),
            Kind::Number(range) => Some(range.sample(form.rule("multipleOf").and_then(|it| it.as_f64()))),
            Kind::Text(length) => {
                self.limit.spend(usize::try_from(*length.start()).ok()?).ok()?;
                let rule = |keyword| form.rule(keyword).and_then(|it| it.as_str());
                text(rule("format"), rule("pattern"), length).map(Value::from)
            }
            Kind::Bytes => Some(Value::Bytes(vec![1, 2, 3].into())),
            Kind::List(list) => self.list(list, depth),
            Kind::Object(object) => self.object(object, depth, form.rule("propertyNames").is_none()),
        }
    }

    fn list(&self, list: &List<'a>, depth: usize) -> Option<Value> {
        let usual = list.prefix.len().max((depth < RICH_DEPTH).into()) as u64;
        let length = usize::try_from(usual.min(*list.length.end()).max(*list.length.start())).ok()?;
        self.limit.spend(length).ok().filter(|()| !list.unique || length <= 1)?;
        let items =
            (0..length).map(|index| self.value(list.prefix.get(index).unwrap_or(&list.rest), depth + 1));
        let empty = || (*list.length.start() == 0).then(Vec::new);
        items.collect::<Option<_>>().or_else(empty).map(Value::Array)
    }

    fn object(&self, object: &Object<'a>, depth: usize, takes_any_key: bool) -> Option<Value> {
        let mut entries = Vec::new();
        for (name, schemas) in &object.fields {
            if object.required.contains(name) {
                entries.push(((*name).to_owned(), self.value(schemas, depth + 1)?));
            } else if depth < RICH_DEPTH {
                entries.extend(self.value(schemas, depth + 1).map(|value| ((*name).to_owned(), value)));
            }
        }
        let is_map = object.fields.is_empty() && takes_any_key && depth < RICH_DEPTH;
        if let Some((pattern, schemas)) = object.entries.first_key_value().filter(|_| is_map) {
            entries.extend(text(None, *pattern, &(1..=u64::MAX)).zip(self.value(schemas, depth + 1)));
        }
        Some(Value::Map(entries))
    }
}

fn from_json(value: &serde_json::Value) -> Option<Value> {
    value.to_string().parse().ok()
}

fn text(format: Option<&str>, pattern: Option<&str>, length: &RangeInclusive<u64>) -> Option<String> {
    let formatted = TEXTS.iter().find(|(name, _)| Some(*name) == format).map(|(_, text)| (*text).to_owned());
    let plain = "text".chars().cycle().take(4.min(*length.end()).max(*length.start()) as usize).collect();
    let fits = |text: &String| length.contains(&(text.chars().count() as u64)) && matches(pattern, text);
    formatted.into_iter().chain([plain, "1".to_owned()]).find(fits).or_else(|| {
        let unanchored = pattern?.trim_start_matches('^').trim_end_matches('$');
        let syntax =
            regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(unanchored).ok()?;
        let generator = rand_regex::Regex::with_hir(syntax, 8).ok().filter(|it| it.capacity() <= 1 << 16)?;
        let texts = StdRng::seed_from_u64(0).sample_iter::<Vec<u8>, _>(&generator).take(PATTERN_ATTEMPTS);
        texts.filter_map(|bytes| String::from_utf8(bytes).ok()).find(fits)
    })
}
