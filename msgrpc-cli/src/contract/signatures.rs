//! A contract for people to read.

use msgrpc::contract::{Contract, Event, Method, Param, Semantics, Service};
use msgrpc::schemars::Schema;
use serde_json::Value;

use super::notation::{self, name};
use crate::schema::{Form, Keywords, Kind, Subschemas, description};

/// A named type that is longer than this gets a line for each field or variant.
const WIDTH: usize = 100;

/// Each service with its methods, events and named types, and their doc comments.
pub fn signatures(contract: &Contract) -> String {
    if contract.services().is_empty() {
        return format!("{} exposes no services\n", name(contract.name()));
    }
    contract.services().iter().map(service).collect::<Vec<_>>().join("\n")
}

fn service(service: &Service) -> String {
    let version = service.version().map(|version| format!(", version {}", version.escape_debug()));
    let heading = format!("service {}{}", name(service.name()), version.unwrap_or_default());
    let methods = service.methods().iter().map(|it| documented(it.doc(), &method(it)));
    let events = service.events().iter().map(|it| documented(it.doc(), &event(it)));
    let types = service.definitions().map(|(name, schema)| definition(name, schema.as_value()));
    let members: Vec<_> = methods.chain(events).chain(types).map(|member| indented(&member)).collect();
    documented(service.doc(), &heading) + &members.join("\n")
}

pub fn method(method: &Method) -> String {
    let kind = match method.semantics() {
        Semantics::Query => "query",
        Semantics::IdempotentCommand => "idempotent command",
        _ => "command",
    };
    let marks = [
        (method.is_deprecated(), "deprecated "),
        (method.is_deferred(), "deferred "),
        (method.is_serial(), "serial "),
        (method.is_latest(), "latest "),
        (method.is_leased(), "leased "),
        (method.is_cancellable(), "cancellable "),
    ];
    let marks: String = marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)).collect();
    let part = |label, schema: Option<&Schema>| {
        schema.map(|schema| format!("{label} {}", notation::of(schema.as_value()))).unwrap_or_default()
    };
    let stream = method.stream_param().map(|it| name(it.name()) + &part(": stream of", it.schema()));
    let arguments = Some(params(method.params())).filter(|it| !it.is_empty()).into_iter().chain(stream);
    format!(
        "{marks}{kind} {}({}){}{}{}",
        name(method.name()),
        arguments.collect::<Vec<_>>().join(", "),
        part(if method.returns_stream() { " -> stream of" } else { " ->" }, method.result()),
        part(", progress", method.progress()),
        part(", error", method.error()),
    )
}

pub fn event(event: &Event) -> String {
    let mark = if event.is_deprecated() { "deprecated " } else { "" };
    if let (true, [value]) = (event.is_state(), event.params()) {
        let schema = value.schema().map(|schema| format!(": {}", notation::of(schema.as_value())));
        return format!("{mark}state {}{}", name(event.name()), schema.unwrap_or_default());
    }
    let history = if event.history() > 0 { format!(", history {}", event.history()) } else { String::new() };
    format!("{mark}event {}({}){history}", name(event.name()), params(event.params()))
}

fn params(params: &[Param]) -> String {
    let param = |param: &Param| {
        let schema = param.schema().map(|schema| format!(": {}", notation::of(schema.as_value())));
        let mark = if param.is_optional() { "?" } else { "" };
        format!("{}{mark}{}", name(param.name()), schema.unwrap_or_default())
    };
    params.iter().map(param).collect::<Vec<_>>().join(", ")
}

pub fn definition(type_name: &str, schema: &Value) -> String {
    let heading = format!("type {} =", name(type_name));
    let mut text = format!("{heading} {}", notation::of(schema));
    if let Some((open, members, close)) = members(schema)
        && (text.len() > WIDTH || members.iter().any(|(doc, _)| doc.is_some()))
    {
        let lines: String = members.iter().map(|(doc, line)| documented(*doc, line)).collect();
        text = format!("{heading}{open}\n{}{close}", indented(&lines));
    }
    documented(description(schema), text.trim_end())
}

type Member<'a> = (Option<&'a str>, String);

/// The variants of a plain enum or the fields of a plain struct, with their docs, and what encloses them.
fn members(schema: &Value) -> Option<(&'static str, Vec<Member<'_>>, &'static str)> {
    let keywords = schema.as_object()?;
    let Subschemas { reference: None, all_of: [], choices } = Subschemas::of(keywords) else { return None };
    match (&Keywords::of(keywords).forms()[..], &choices[..]) {
        ([Form { kind: Kind::Any, .. }], [variants]) => {
            let line = |variant| (description(variant), format!("| {}", notation::of(variant)));
            Some(("", variants.iter().map(line).collect(), ""))
        }
        ([Form { kind: Kind::Object(object), .. }], []) if object.entries.is_empty() => {
            let fields = schema.get("properties")?.as_object()?.iter().map(|(field, schema)| {
                let mark = if object.required.contains(field.as_str()) { "" } else { "?" };
                (description(schema), format!("{}{mark}: {},", name(field), notation::of(schema)))
            });
            Some((" {", fields.collect(), "}"))
        }
        _ => None,
    }
}

fn documented(doc: Option<&str>, text: &str) -> String {
    let comment =
        doc.unwrap_or_default().lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n");
    comment.collect::<String>() + text + "\n"
}

fn indented(text: &str) -> String {
    text.lines().map(|line| format!("  {line}\n")).collect()
}
