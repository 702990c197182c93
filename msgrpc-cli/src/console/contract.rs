//! A peer's contract as the page shows it, with a form for the arguments of each method.

use std::cell::Cell;

use msgrpc::Encoding;
use msgrpc::contract::{Contract, Event, Method, Param, Semantics, Service};
use serde_json::{Value as Json, json};

use super::Console;
use super::socket::Replies;
use crate::contract::signatures;
use crate::network::describe::{self, describe};
use crate::schema::{self, Definitions, Form, Kind, Object, Schemas, StepLimit};

/// A type may hold itself. Beyond these, a value is typed as JSON.
const MOST_DEPTH: usize = 5;
const MOST_FIELDS: usize = 300;
/// Each use of a type repeats its form, so a small contract could make a huge page. Beyond this, too, a value is typed as JSON.
const MOST_FORM_BYTES: usize = 8 * 1024 * 1024;
/// What a field takes beside its texts, roughly.
const FIELD_BYTES: usize = 100;

pub async fn send(console: &Console, peer: &str, replies: &Replies) -> msgrpc::Result<()> {
    let (contract, encoding) = describe(console.session.peer(), peer, describe::TIMEOUT).await?;
    // A stranger's schemas may take long to follow.
    let services = tokio::task::spawn_blocking(move || services(&contract));
    let services = services.await.map_err(msgrpc::Error::new)?;
    replies.send(json!({"json": encoding == Encoding::Json, "services": services})).await;
    Ok(())
}

fn services(contract: &Contract) -> Json {
    let (steps, bytes_left) = (StepLimit::new(), Cell::new(MOST_FORM_BYTES));
    contract.services().iter().map(|it| service(it, &steps, &bytes_left)).collect()
}

fn service(service: &Service, steps: &StepLimit, bytes_left: &Cell<usize>) -> Json {
    let forms = Forms { definitions: Definitions::of(service), steps, bytes_left, fields_left: Cell::new(0) };
    let types = service.definitions().map(|(name, schema)| signatures::definition(name, schema.as_value()));
    json!({
        "path": service.name(),
        "version": service.version(),
        "doc": service.doc(),
        "methods": service.methods().iter().map(|it| forms.method(it)).collect::<Json>(),
        "events": service.events().iter().map(event).collect::<Json>(),
        "types": types.collect::<Vec<_>>().join("\n"),
    })
}

fn event(event: &Event) -> Json {
    json!({"name": event.name(), "doc": event.doc(), "signature": signatures::event(event), "isState": event.is_state()})
}

struct Forms<'a> {
    definitions: Definitions<'a>,
    steps: &'a StepLimit,
    bytes_left: &'a Cell<usize>,
    fields_left: Cell<usize>,
}

impl<'a> Forms<'a> {
    fn spend(&self, bytes: usize) {
        self.bytes_left.set(self.bytes_left.get().saturating_sub(bytes));
    }

    fn counted(&self, text: impl ToString) -> String {
        let text = text.to_string();
        self.spend(text.len());
        text
    }

    fn method(&self, method: &'a Method) -> Json {
        self.fields_left.set(MOST_FIELDS);
        let param =
            |param: &'a Param| self.member(param.name(), param.is_optional(), &schema::of(param.schema()), 0);
        json!({
            "name": method.name(),
            "doc": method.doc(),
            "signature": signatures::method(method),
            "isCommand": method.semantics() != Semantics::Query,
            "isLeased": method.is_leased(),
            "params": method.params().iter().map(param).collect::<Json>(),
            "streamParam": method.stream_param().map(param),
            "returnsStream": method.returns_stream(),
        })
    }

    fn member(&self, name: &str, is_optional: bool, schemas: &Schemas<'a>, depth: usize) -> Json {
        let doc = schemas.iter().find_map(|it| schema::description(it)).map(|doc| self.counted(doc));
        json!({"name": self.counted(name), "isOptional": is_optional, "doc": doc, "field": self.field(schemas, is_optional, depth)})
    }

    /// An optional member is left out, so it needs no null.
    fn field(&self, schemas: &Schemas<'a>, is_optional: bool, depth: usize) -> Json {
        self.spend(FIELD_BYTES);
        if self.bytes_left.get() == 0 {
            return json!({"kind": "json", "type": "JSON"});
        }
        let mut forms = self.definitions.forms(schemas, self.steps).unwrap_or_default();
        if is_optional && forms.len() > 1 {
            forms.retain(|form| !form.is_null());
        }
        let fields_left = self.fields_left.get().checked_sub(forms.len());
        self.fields_left.set(fields_left.unwrap_or(0));
        match &forms[..] {
            _ if depth > MOST_DEPTH || fields_left.is_none() => json!({"kind": "json", "type": "JSON"}),
            [] => json!({"kind": "json", "type": "JSON"}),
            [only] => self.form(only, depth),
            _ => {
                let option =
                    |form| json!({"label": self.counted(label(form)), "field": self.form(form, depth)});
                json!({"kind": "choice", "options": forms.iter().map(option).collect::<Json>()})
            }
        }
    }

    fn form(&self, form: &Form<'a>, depth: usize) -> Json {
        let inner = |schemas| self.field(schemas, false, depth + 1);
        match &form.kind {
            Kind::Literal(value) => json!({"kind": "literal", "json": self.counted(value)}),
            Kind::Boolean => json!({"kind": "boolean"}),
            Kind::Number(range) => {
                json!({"kind": "number", "type": self.counted(form), "isInteger": range.is_integer()})
            }
            Kind::Text(_) => json!({"kind": "text", "type": self.counted(form)}),
            Kind::Bytes => json!({"kind": "bytes"}),
            Kind::List(list) if list.prefix.is_empty() => json!({"kind": "list", "item": inner(&list.rest)}),
            Kind::List(list) => {
                json!({"kind": "tuple", "items": list.prefix.iter().map(inner).collect::<Json>()})
            }
            Kind::Object(object) if is_struct(object) => {
                let member = |(name, schemas): (&&str, _)| {
                    self.member(name, !object.required.contains(name), schemas, depth + 1)
                };
                json!({"kind": "object", "members": object.fields.iter().map(member).collect::<Json>()})
            }
            Kind::Object(_) | Kind::Any | Kind::Untyped(_) => {
                json!({"kind": "json", "type": self.counted(format_args!("JSON: {form}"))})
            }
        }
    }
}

fn is_struct(object: &Object<'_>) -> bool {
    object.entries.is_empty() && (object.closed || !object.fields.is_empty())
}

fn label(form: &Form<'_>) -> String {
    match &form.kind {
        Kind::Literal(Json::String(name)) => name.clone(),
        Kind::Object(object) => {
            object.variant().map_or_else(|| form.to_string(), |(_, name)| name.to_owned())
        }
        _ => form.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_small_contract_does_not_make_a_huge_page() {
        let field = json!({"type": "string", "description": "x".repeat(50_000)});
        let types = json!({"T": {"type": "object", "properties": {"a": field}}});
        let method = |n| json!({"name": format!("m{n}"), "paramNames": ["a"], "paramSchemas": [{"$ref": "#/$defs/T"}]});
        let service =
            json!({"name": "s", "methods": (0..1000).map(method).collect::<Json>(), "$defs": types});
        let shown = services(
            &Contract::from_json(&json!({"name": "", "namespaces": [service]}).to_string()).unwrap(),
        );
        let kind = |method: usize| &shown[0]["methods"][method]["params"][0]["field"]["kind"];
        assert_eq!((kind(0), kind(999)), (&json!("object"), &json!("json")));
        assert!(shown.to_string().len() < MOST_FORM_BYTES + 1_000_000);
    }
}
