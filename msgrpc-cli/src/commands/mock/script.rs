//! What a mock does for each method and event: samples of their types, and what the file of values says instead.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use msgrpc::Value;
use msgrpc::contract::{Contract, Event, Method, Param};
use msgrpc_wire::code;
use serde::Deserialize;

use crate::args;
use crate::network::suggest::closest;
use crate::schema::{self, Definitions, Schemas};

const EVENT_INTERVAL: Duration = Duration::from_secs(5);
/// A deferred method takes this long, so that its progress can be seen.
const JOB_TIME: Duration = Duration::from_secs(1);
const STREAM_ITEMS: usize = 3;

/// By `PATH.NAME`.
#[derive(Default)]
pub struct Script {
    pub methods: HashMap<String, MethodScript>,
    pub events: HashMap<String, EventScript>,
}

pub struct MethodScript {
    /// For a stream, the array of its items.
    pub outcome: msgrpc::Result<Value>,
    pub progress: Vec<Value>,
    pub delay: Duration,
}

#[derive(Clone, PartialEq)]
pub struct EventScript {
    /// `None` if there is nothing to emit.
    pub arguments: Option<Vec<Value>>,
    pub every: Option<Duration>,
}

/// One entry of the file.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    #[serde(default, deserialize_with = "present")]
    value: Option<Value>,
    error: Option<Failure>,
    progress: Option<Vec<Value>>,
    delay: Option<String>,
    args: Option<Vec<Value>>,
    every: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Failure {
    code: Option<String>,
    message: String,
    data: Option<Value>,
}

/// Tells a null from a key that is left out.
fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl Script {
    pub fn new(contract: &Contract, file: Option<&str>) -> Result<Self, String> {
        let mut entries: BTreeMap<String, Entry> = serde_json::from_str(file.unwrap_or("{}"))
            .map_err(|cause| format!(r#"{cause}; write it like {{"PATH.METHOD": {{"value": 1}}}}"#))?;
        let mut script = Self::default();
        for service in contract.services() {
            let types = Definitions::of(service);
            for method in service.methods() {
                let member = format!("{}.{}", service.name(), method.name());
                let made = method_script(&types, method, entries.remove(&member).unwrap_or_default());
                script.methods.insert(member.clone(), made.map_err(|cause| format!("{member}: {cause}"))?);
            }
            for event in service.events() {
                let member = format!("{}.{}", service.name(), event.name());
                let made = event_script(&types, event, entries.remove(&member).unwrap_or_default());
                script.events.insert(member.clone(), made.map_err(|cause| format!("{member}: {cause}"))?);
            }
        }
        let Some(unknown) = entries.keys().next() else { return Ok(script) };
        let meant = closest(unknown, script.methods.keys().chain(script.events.keys()).cloned());
        Err(format!(
            "the contract has no {unknown}{}",
            meant.map(|it| format!("; did you mean {it}?")).unwrap_or_default()
        ))
    }
}

fn method_script<'a>(
    types: &Definitions<'a>,
    method: &'a Method,
    entry: Entry,
) -> Result<MethodScript, String> {
    if entry.args.is_some() || entry.every.is_some() {
        return Err(
            "`args` and `every` are for events; a method takes `value`, `error`, `progress` and `delay`"
                .to_owned(),
        );
    }
    let result = schema::of(method.result());
    let outcome = match (entry.value, entry.error) {
        (Some(_), Some(_)) => return Err("it has both `value` and `error`".to_owned()),
        (None, Some(failure)) => Err(error(types, method, failure)?),
        (Some(Value::Array(items)), None) if method.returns_stream() => {
            Ok(Value::Array(all_checked(types, items, &result, "value")?))
        }
        (Some(_), None) if method.returns_stream() => {
            return Err("`value` must be the array of the stream's items".to_owned());
        }
        (Some(value), None) => Ok(checked(types, value, &result, "value")?),
        (None, None) => match types.sample(&result) {
            Some(item) if method.returns_stream() => Ok(Value::Array(vec![item; STREAM_ITEMS])),
            Some(value) => Ok(value),
            None => Err(msgrpc::Error::new(
                "the mock cannot make up a value of this type: give it one with --values",
            )),
        },
    };
    let reports = schema::of(method.progress());
    let progress = match entry.progress {
        Some(_) if !method.is_deferred() => return Err("only a deferred method has `progress`".to_owned()),
        Some(given) => all_checked(types, given, &reports, "progress")?,
        None => method.progress().and_then(|_| types.sample(&reports)).into_iter().collect(),
    };
    let usual_delay = if method.is_deferred() { JOB_TIME } else { Duration::ZERO };
    let delay = entry
        .delay
        .map_or(Ok(usual_delay), |text| args::duration(&text).map_err(|cause| format!("`delay`: {cause}")))?;
    Ok(MethodScript { outcome, progress, delay })
}

fn error<'a>(types: &Definitions<'a>, method: &'a Method, failure: Failure) -> Result<msgrpc::Error, String> {
    let error = match failure.code.as_deref() {
        None | Some("Exception") => msgrpc::Error::new(&failure.message),
        Some(text) if code::is_refusal(code::parse(text)) => {
            msgrpc::Error::not_run(code::parse(text), &failure.message)
        }
        Some(text) => {
            return Err(format!("the code {text:?} is neither Exception nor a refusal, such as Busy"));
        }
    };
    let Some(data) = failure.data else { return Ok(error) };
    let type_name = method.error().and_then(|schema| schema::definition_name(schema.get("$ref")?));
    Ok(error
        .with_data(type_name.unwrap_or("Error"), &checked(types, data, &schema::of(method.error()), "data")?))
}

fn event_script<'a>(types: &Definitions<'a>, event: &'a Event, entry: Entry) -> Result<EventScript, String> {
    if entry.error.is_some() || entry.progress.is_some() || entry.delay.is_some() {
        return Err("`error`, `progress` and `delay` are for methods".to_owned());
    }
    let given = match (event.is_state(), entry.value, entry.args, &entry.every) {
        (true, value, None, None) => value.map(|value| vec![value]),
        (false, None, arguments, _) => arguments,
        (true, ..) => return Err("a state takes only `value`".to_owned()),
        (false, ..) => return Err("an event takes `args` and `every`".to_owned()),
    };
    let params = event.params();
    let of_param = |param: &'a Param| schema::of(param.schema());
    let arguments = match given {
        Some(given) if given.len() != params.len() => {
            return Err(format!("it has {} argument(s)", params.len()));
        }
        Some(given) => {
            let checked = given
                .into_iter()
                .zip(params)
                .map(|(value, param)| checked(types, value, &of_param(param), param.name()));
            Some(checked.collect::<Result<_, _>>()?)
        }
        None => params.iter().map(|param| types.sample(&of_param(param))).collect(),
    };
    let every = match entry.every.as_deref() {
        None => Some(EVENT_INTERVAL).filter(|_| !event.is_state()),
        Some("never") => None,
        Some(text) => Some(args::duration(text).map_err(|cause| format!("`every`: {cause}, or \"never\""))?),
    };
    Ok(EventScript { arguments, every })
}

fn checked<'a>(
    types: &Definitions<'a>,
    value: Value,
    schemas: &Schemas<'a>,
    label: &str,
) -> Result<Value, String> {
    types.fits(&value, schemas).map_err(|cause| format!("`{label}` does not fit: {cause}"))?;
    Ok(value)
}

fn all_checked<'a>(
    types: &Definitions<'a>,
    values: Vec<Value>,
    schemas: &Schemas<'a>,
    label: &str,
) -> Result<Vec<Value>, String> {
    values.into_iter().map(|value| checked(types, value, schemas, label)).collect()
}
