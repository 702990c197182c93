//! `msgrpc.stats`: what a server has done since it started, and what it is doing now.

mod counts;

use msgrpc_transport::DropReason;

pub(super) use counts::MethodCounts;
use counts::Snapshot;

use super::{Context, Instance, ServerState};
use crate::codec::{self, Arguments};
use crate::protocol::MethodSpec;
use crate::{Value, time};

pub(super) fn add_method(instance: &mut Instance) {
    instance.method(MethodSpec::query("stats"), |_: &mut Arguments, cx: Context| {
        Ok(async move { Ok(codec::encode(&report(&*cx.shared().server.get()?).await)?) })
    });
}

async fn report(server: &ServerState) -> Value {
    let store = [("durable", server.has_durable_store()), ("reachable", server.is_store_reachable().await)];
    let dropped = DropReason::ALL.iter().map(|reason| (reason.as_str(), server.local.dropped(*reason)));
    let other = server.other.snapshot().map(|it| it.outcomes).unwrap_or_default();
    let (calls, bytes) = server.admission.in_flight();
    let limits = server.limits();
    Value::from_iter([
        ("uptime", time::millis(server.started_at.elapsed()).into()),
        ("clock", server.shared.clock.id().into()),
        ("replica", server.identity().replica().map_or(Value::Null, |it| it.id.as_str().into())),
        ("draining", server.is_draining().into()),
        ("inFlight", load(calls, bytes)),
        ("limit", load(limits.calls_in_flight, limits.bytes_in_flight)),
        ("queued", (server.jobs.waiting_requests() as u64).into()),
        ("methods", methods(server)),
        ("other", counts(other)),
        ("dropped", counts(dropped.filter(|(_, count)| *count > 0))),
        ("store", store.into_iter().map(|(name, holds)| (name, Value::from(holds))).collect()),
    ])
}

fn load(calls: usize, bytes: usize) -> Value {
    counts([("calls", calls as u64), ("bytes", bytes as u64)])
}

fn counts(counts: impl IntoIterator<Item = (&'static str, u64)>) -> Value {
    counts.into_iter().map(|(name, count)| (name, Value::from(count))).collect()
}

/// Those that have been called, by path and name.
fn methods(server: &ServerState) -> Value {
    let mut rows = Vec::new();
    for service in server.services.sorted() {
        let mut handlers: Vec<_> = service.instance.handlers.iter().collect();
        handlers.sort_by_key(|handler| handler.method.name);
        for handler in handlers {
            let name = handler.method.name;
            rows.extend(handler.counts.snapshot().map(|snapshot| method(&service.path, name, snapshot)));
        }
    }
    Value::Array(rows)
}

fn method(path: &str, name: &str, snapshot: Snapshot) -> Value {
    let percentiles = [("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)];
    let latency = percentiles.map(|(label, percent)| (label, Value::from(snapshot.percentile(percent))));
    Value::from_iter([
        ("path", path.into()),
        ("method", name.into()),
        ("outcomes", counts(snapshot.outcomes)),
        ("latency", Value::from_iter(latency)),
    ])
}
