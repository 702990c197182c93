//! The `msgrpc` path, which every peer serves.

use serde::{Deserialize, Serialize};

use super::{Context, Instance, ServerState, jobs, leases, stats};
use crate::codec::{self, Arguments};
use crate::contract::Contract;
use crate::protocol::clock::LARGEST_TIME;
use crate::protocol::{EventCursor, MethodSpec};
use crate::time;

/// The answer to `describe`.
#[derive(Serialize, Deserialize)]
struct Description {
    #[serde(flatten)]
    contract: Contract,
    server: Capabilities,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Capabilities {
    features: Vec<String>,
    durable: bool,
    key_lifetime: u64,
}

pub(super) fn instance() -> Instance {
    let mut instance = Instance::without_contract();
    instance.method(MethodSpec::query("describe"), |_: &mut Arguments, cx: Context| {
        Ok(async move { Ok(codec::encode(&describe(&*cx.shared().server.get()?))?) })
    });
    instance.method(MethodSpec::query("eventCursor"), |arguments: &mut Arguments, cx: Context| {
        let path: String = arguments.next("path")?;
        let event: String = arguments.next("event")?;
        cx.responder().answer_behind_events();
        Ok(async move { Ok(codec::encode(&event_cursor(&*cx.shared().server.get()?, &path, &event))?) })
    });
    jobs::add_methods(&mut instance);
    leases::add_methods(&mut instance);
    stats::add_method(&mut instance);
    instance
}

fn describe(server: &ServerState) -> Description {
    let capabilities = Capabilities {
        features: [
            "clock", "recover", "outcome", "cancel", "lease", "withdraw", "streams", "resume", "stats",
        ]
        .map(str::to_owned)
        .into(),
        durable: server.claims.store().is_durable(),
        key_lifetime: time::millis(server.settings.key_lifetime).min(LARGEST_TIME),
    };
    Description { contract: server.services.contract(), server: capabilities }
}

fn event_cursor(server: &ServerState, path: &str, event: &str) -> EventCursor {
    match server.services.get(path).filter(|service| service.has_event(event)) {
        Some(service) => service.instance.emitter.cursor(event),
        None => EventCursor { epoch: String::new(), seq: None },
    }
}
