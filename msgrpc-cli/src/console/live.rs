//! What the page follows of one peer: its statistics, its events and states, and its leases.

use std::time::{Duration, SystemTime};

use msgrpc::contract::Contract;
use msgrpc::{Code, DynamicClient, Events, StateStream, StateUpdate, Update, Value};
use msgrpc_transport::internal::lock;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::socket::{Replies, failure, shortened};
use super::{Addressee, Console};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A server takes up to 2 s to find that its store does not answer.
const POLL_TIMEOUT: Duration = Duration::from_secs(3);
const MOST_REPLICAS: usize = 16;
/// Updates reach the page in batches, of which it gets the last so many.
const BATCH_TIME: Duration = Duration::from_millis(100);
const BATCH_SIZE: usize = 50;
const UPDATE_BYTES: usize = 16 * 1024;
/// It is renewed for as long as the page holds it.
const LEASE_TIME: Duration = Duration::from_secs(10);

/// So that `stats` is sent as a query, and waits behind no command.
const BUILT_IN: &str = r#"{"name": "", "namespaces": [{"name": "msgrpc", "methods": [{"name": "stats", "semantics": "query"}]}]}"#;

#[derive(Deserialize)]
pub struct ServiceRequest {
    #[serde(flatten)]
    to: Addressee,
    path: String,
}

#[derive(Deserialize)]
pub struct WatchRequest {
    #[serde(flatten)]
    service: ServiceRequest,
    event: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LeaseRequest {
    #[serde(flatten)]
    service: ServiceRequest,
    take_over: bool,
}

fn client(console: &Console, to: &Addressee) -> DynamicClient {
    console.session.peer().dynamic(to.target().timeout(POLL_TIMEOUT).only_if_online())
}

/// Any answer shows that the peer is alive, also a refusal.
pub async fn monitor(console: &Console, to: &Addressee, replies: &Replies) -> msgrpc::Result<()> {
    let built_in = Contract::from_json(BUILT_IN).map_err(msgrpc::Error::new)?.services()[0].clone();
    let client = client(console, to).with_contract(built_in);
    let mut replicas_in_round = Vec::new();
    loop {
        let asked_at = Instant::now();
        let answer = client.call("msgrpc", "stats", []).await;
        let is_silent = answer.as_ref().is_err_and(|it| {
            matches!(it.code(), Code::Timeout | Code::TransportError | Code::UnknownOutcome)
        });
        {
            let text = |name| answer.as_ref().ok()?.get(name)?.as_str();
            let mut directory = lock(&console.directory);
            if is_silent {
                directory.unanswered(&to.peer, asked_at);
            } else {
                directory.heard(&to.peer, Instant::now());
            }
            if let Some((clock, replica)) = text("clock").zip(text("replica")) {
                directory.heard_replica(&to.peer, clock, Some(replica), Instant::now());
            }
        }
        let millis = asked_at.elapsed().as_secs_f64() * 1000.0;
        replies.send(json!({"answers": !is_silent, "millis": millis, "stats": answer.as_ref().ok(), "error": answer.as_ref().err().map(failure)})).await;
        // A broker gives replicas their requests in turn, so a round goes on until one of them answers again.
        let replica = answer.ok().and_then(|stats| Some(stats.get("replica")?.as_str()?.to_owned()));
        match replica.filter(|id| !replicas_in_round.contains(id) && replicas_in_round.len() < MOST_REPLICAS)
        {
            Some(id) => replicas_in_round.push(id),
            None => {
                replicas_in_round.clear();
                sleep(POLL_INTERVAL).await;
            }
        }
    }
}

pub async fn watch(console: &Console, request: &WatchRequest, replies: &Replies) -> msgrpc::Result<()> {
    let ServiceRequest { to, path } = &request.service;
    let client = console.session.peer().dynamic(to.target().timeout(POLL_TIMEOUT));
    let mut updates = match client.subscribe(path, &request.event).report_loss().await?.into_state() {
        Ok(state) => Updates::State(state),
        Err(events) => Updates::Events(events),
    };
    replies.send(json!([])).await;
    while let Some(first) = updates.next().await {
        let mut batch = std::collections::VecDeque::from([first]);
        let mut hidden = 0;
        let end = Instant::now() + BATCH_TIME;
        while let Ok(Some(update)) = timeout_at(end, updates.next()).await {
            batch.push_back(update);
            hidden += u64::from(batch.len() > BATCH_SIZE && batch.pop_front().is_some());
            if Instant::now() >= end {
                break;
            }
        }
        replies
            .send(
                (hidden > 0)
                    .then(|| json!({"kind": "hidden", "count": hidden, "time": now()}))
                    .into_iter()
                    .chain(batch)
                    .collect(),
            )
            .await;
    }
    Ok(())
}

enum Updates {
    State(StateStream<Vec<Value>>),
    Events(Box<Events<Vec<Value>>>),
}

impl Updates {
    async fn next(&mut self) -> Option<Json> {
        let value =
            |value: Value| json!({"kind": "value", "json": shortened(value.to_string(), UPDATE_BYTES)});
        let mut update = match self {
            Self::State(state) => match state.recv().await? {
                StateUpdate::Current(arguments) => value(arguments.into_iter().next().unwrap_or_default()),
                StateUpdate::Stale => json!({"kind": "lost"}),
            },
            Self::Events(events) => match events.recv().await? {
                Update::Event(arguments) => value(arguments.into()),
                Update::Missed(count) => json!({"kind": "missed", "count": count}),
                Update::Lost => json!({"kind": "lost"}),
                Update::Restored => json!({"kind": "restored"}),
                _ => json!({"kind": "newEpoch"}),
            },
        };
        update["time"] = now().into();
        Some(update)
    }
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

pub async fn holder(console: &Console, request: &ServiceRequest, replies: &Replies) -> msgrpc::Result<()> {
    loop {
        let holder = client(console, &request.to).lease(&request.path).holder().await?;
        let shown =
            holder.map(|it| json!({"name": it.name(), "remainingMs": it.remaining().as_millis() as u64}));
        replies.send(shown.into()).await;
        sleep(POLL_INTERVAL).await;
    }
}

/// Sends the generation, and ends when the lease is lost. Stopping it releases the lease.
pub async fn hold_lease(console: &Console, request: &LeaseRequest, replies: &Replies) -> msgrpc::Result<()> {
    let asked = client(console, &request.service.to).lease(&request.service.path).for_(LEASE_TIME);
    let lease = if request.take_over { asked.take_over() } else { asked }.await?;
    replies.send(lease.generation().into()).await;
    Err(lease.lost().await)
}
