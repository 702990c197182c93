//! Calls from the page, and asking or cancelling by their keys.

use std::pin::pin;
use std::time::{Duration, SystemTime};

use futures_util::{Stream, StreamExt, stream};
use msgrpc::contract::{Contract, Semantics, Service};
use msgrpc::{Bytes, Code, DynamicClient, JobState, Reply, Streaming, Ticket, Value};
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::time::{Instant, sleep};

use super::socket::{Replies, failure, shortened, shown};
use super::{Addressee, Console};
use crate::network::describe::describe;

/// The page gets at most one report in this time.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);
/// Of a stream, the page gets the first so many items, and the count.
const SHOWN_ITEMS: u64 = 200;
const ITEM_BYTES: usize = 2000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CallRequest {
    #[serde(flatten)]
    to: Addressee,
    path: String,
    method: String,
    /// That of the contract from which the form was made.
    version: Option<String>,
    /// JSON, each.
    arguments: Vec<String>,
    input: Option<Input>,
    pub key: Option<String>,
    fence: Option<String>,
    timeout_ms: u32,
    /// By the console's clock, and if anything too early.
    sent_at_ms: u64,
}

impl CallRequest {
    /// The timeout counts from the click, or a stalled tunnel would make a command late.
    fn time_left(&self, console: &Console) -> msgrpc::Result<Duration> {
        let age = console.started_at.elapsed().saturating_sub(Duration::from_millis(self.sent_at_ms));
        let left = Duration::from_millis(self.timeout_ms.into()).checked_sub(age);
        left.ok_or_else(|| {
            msgrpc::Error::not_run(Code::Timeout, "its time ran out before the console could send it")
        })
    }
}

/// A stream argument.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Input {
    /// In base64.
    Bytes(String),
    /// JSON, each.
    Items(Vec<String>),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRequest {
    #[serde(flatten)]
    to: Addressee,
    path: String,
    method: String,
    key: String,
    /// How long ago the command was first sent.
    age_ms: u64,
}

pub async fn call(console: &Console, request: CallRequest, replies: &Replies) -> msgrpc::Result<()> {
    let CallRequest { path, method, .. } = &request;
    let arguments = values(&request.arguments)?;
    let service = match request.key {
        Some(_) => service_at_version(path, request.version.as_deref())?,
        None => service_with_query(console, &request, request.time_left(console)?).await?,
    };
    // An operator must not leave a command waiting for a server that is known to be away.
    let client = console.session.peer().dynamic(request.to.target().only_if_online()).with_contract(service);
    let mut call = match &request.input {
        None => client.call_any(path, method, arguments),
        Some(Input::Items(items)) => {
            client.call_with_stream(path, method, arguments, Streaming::iter(values(items)?))
        }
        Some(Input::Bytes(base64)) => {
            let bytes: Bytes = Value::from(base64.as_str()).decode().map_err(invalid)?;
            client.call_with_stream(path, method, arguments, Streaming::iter([bytes]))
        }
    };
    if let Some(key) = &request.key {
        call = call.idempotency_key(key);
    }
    if let Some(fence) = &request.fence {
        call = call.fence(fence);
    }
    let value = match call.timeout(request.time_left(console)?).await? {
        Reply::Ticket(ticket) => shown(&follow(ticket, replies).await?),
        Reply::Items(items) => {
            format!("{} items", count(items.map(|item| item.map(|item| (Some(item), 1))), replies).await?)
        }
        Reply::Bytes(bytes) => format!(
            "{} bytes",
            count(bytes.map(|piece| piece.map(|piece| (None, piece.len() as u64))), replies).await?
        ),
        _ => return Err("the method has answered in a way that the console does not know".into()),
    };
    replies.send(json!({"state": "succeeded", "value": value})).await;
    Ok(())
}

pub fn values(texts: &[String]) -> msgrpc::Result<Vec<Value>> {
    let value = |(index, text): (usize, &String)| {
        text.parse().map_err(|cause| invalid(format_args!("argument {} is {cause}", index + 1)))
    };
    texts.iter().enumerate().map(value).collect()
}

fn invalid(cause: impl std::fmt::Display) -> msgrpc::Error {
    msgrpc::Error::not_run(Code::InvalidParams, cause)
}

/// It declares the version, and has no method, so that each is taken for a command.
fn service_at_version(path: &str, version: Option<&str>) -> msgrpc::Result<Service> {
    let contract = json!({"name": "", "namespaces": [{"name": path, "version": version, "methods": []}]});
    let contract = Contract::from_json(&contract.to_string()).map_err(invalid)?;
    contract.service(path).cloned().ok_or_else(|| invalid("the path is empty"))
}

/// The server is asked anew, since the page's word is not enough, and its copy of the contract may be old.
async fn service_with_query(
    console: &Console,
    request: &CallRequest,
    timeout: Duration,
) -> msgrpc::Result<Service> {
    let CallRequest { to, path, method, .. } = request;
    let not_sent = |failure: msgrpc::Error| {
        let code = if failure.may_have_run() || failure.code() == Code::TransportError {
            Code::Timeout
        } else {
            failure.code()
        };
        msgrpc::Error::not_run(
            code,
            format_args!("{} did not describe itself, so nothing was sent: {}", to.peer, failure.message()),
        )
    };
    let (contract, _) = describe(console.session.peer(), &to.peer, timeout).await.map_err(not_sent)?;
    let has_query = |service: &&Service| {
        service.methods().iter().any(|it| it.name() == method && it.semantics() == Semantics::Query)
    };
    let refusal = || {
        msgrpc::Error::not_run(
            Code::Forbidden,
            format_args!("{path}.{method} is not a query; open the peer again"),
        )
    };
    contract.service(path).filter(has_query).cloned().ok_or_else(refusal)
}

async fn follow(mut ticket: Ticket<Value, Value>, replies: &Replies) -> msgrpc::Result<Value> {
    let reports = stream::unfold(&mut ticket, async |ticket| Some((ticket.progress().await?, ticket)));
    {
        let mut reports = pin!(reports.ready_chunks(1024));
        while let Some(mut latest) = reports.next().await {
            replies.send(json!({"state": "running", "progress": latest.pop().as_ref().map(shown)})).await;
            sleep(REPORT_INTERVAL).await;
        }
    }
    ticket.outcome().await
}

/// Each part is an item to show, if any, and what it adds to the count.
async fn count(
    mut parts: impl Stream<Item = msgrpc::Result<(Option<Value>, u64)>> + Unpin,
    replies: &Replies,
) -> msgrpc::Result<u64> {
    let mut total = 0;
    let mut reported_at = Instant::now();
    while let Some((item, size)) = parts.next().await.transpose()? {
        total += size;
        let item = item.filter(|_| total <= SHOWN_ITEMS).map(|item| shortened(item.to_string(), ITEM_BYTES));
        if item.is_some() || reported_at.elapsed() >= REPORT_INTERVAL {
            replies.send(json!({"state": "running", "progress": total.to_string(), "item": item})).await;
            reported_at = Instant::now();
        }
        tokio::task::consume_budget().await;
    }
    Ok(total)
}

/// Sends the job's state, and follows it for as long as it runs.
pub async fn follow_job(
    console: &Console,
    request: &JobRequest,
    cancels: bool,
    replies: &Replies,
) -> msgrpc::Result<()> {
    let client: DynamicClient = console.session.peer().dynamic(request.to.target().only_if_online());
    let first_sent = SystemTime::now().checked_sub(Duration::from_millis(request.age_ms));
    let job = client
        .job(&request.path, &request.method, &request.key)
        .first_sent_at(first_sent.unwrap_or(SystemTime::UNIX_EPOCH));
    let mut state = if cancels { job.cancel().await? } else { job.state().await? };
    loop {
        replies.send(job_state(&state)).await;
        if !matches!(state, JobState::Running) {
            return Ok(());
        }
        // However the ticket ends, the state says it better.
        if let Ok(ticket) = job.attach().await {
            let _ = follow(ticket, replies).await;
        }
        sleep(REPORT_INTERVAL).await;
        state = job.state().await?;
    }
}

fn job_state(state: &JobState<Value>) -> Json {
    match state {
        JobState::None => json!({"state": "none"}),
        JobState::Running => json!({"state": "running"}),
        JobState::Succeeded(value) => json!({"state": "succeeded", "value": shown(value)}),
        JobState::Failed(error) => json!({"state": "failed", "error": failure(error)}),
        JobState::NotRun { .. } => json!({"state": "not-run"}),
        _ => json!({"state": "unknown"}),
    }
}
