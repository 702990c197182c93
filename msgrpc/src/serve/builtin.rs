//! The `msgrpc` path, which every peer serves.

use serde::{Deserialize, Serialize};

use super::{Context, Instance, Method};
use crate::Error;
use crate::codec::Arguments;
use crate::contract::Semantics;

pub(crate) const BUILTIN_PATH: &str = "msgrpc";

/// How far an event has been counted.
#[derive(Serialize, Deserialize)]
pub(crate) struct EventCursor {
    pub(crate) epoch: String,
    /// `None` for an event that does not exist, as deployed peers answer.
    pub(crate) seq: Option<u64>,
}

pub(super) fn instance() -> Instance {
    let query = |name| Method { name, semantics: Semantics::Query, serial: false, deferred: false };
    let mut instance = Instance::without_contract();
    instance.method(query("describe"), |_: &mut Arguments, cx: Context| {
        Ok(async move { Ok::<_, Error>(cx.node().services.contract(cx.node().name())) })
    });
    instance.method(query("eventCursor"), |arguments: &mut Arguments, cx: Context| {
        let (path, event): (String, String) = (arguments.next("path")?, arguments.next("event")?);
        Ok(async move { Ok::<_, Error>(event_cursor(&cx, &path, &event)) })
    });
    instance
}

fn event_cursor(cx: &Context, path: &str, event: &str) -> EventCursor {
    match cx.node().services.get(path).filter(|service| service.has_event(event)) {
        Some(service) => service.instance.emitter.cursor(event),
        None => EventCursor { epoch: String::new(), seq: None },
    }
}
