//! One page's connection.
//!
//! The page sends `{id, op, ...}`. Each request is a task, which sends any number of `{id, data}` and then `{id, end}`, with
//! an `error` if it failed. `{id, op: "stop"}` ends it early, and so does the end of the connection.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use msgrpc::Code;
use msgrpc_transport::internal::OwnedTask;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval, sleep, timeout};

use super::Console;
use super::requests::Request;

const MOST_REQUESTS: usize = 512;
/// With this many unsent, a request waits, and then sends what is current.
const QUEUED_MESSAGES: usize = 32;
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// A page that has gone unseen must not keep its leases.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// A page gets no more of a value than this.
const MOST_SHOWN_BYTES: usize = 256 * 1024;

/// The way from one request to its page.
pub struct Replies {
    id: u64,
    queue: mpsc::Sender<Json>,
}

impl Replies {
    pub async fn send(&self, data: Json) {
        // If the page has gone, this request is about to be dropped.
        let _ = self.queue.send(json!({"id": self.id, "data": data})).await;
    }
}

pub async fn serve(mut socket: WebSocket, console: Arc<Console>) {
    let (queue, mut queued) = mpsc::channel(QUEUED_MESSAGES);
    let mut tasks = HashMap::new();
    let mut pings = interval(PING_INTERVAL);
    let mut heard_at = Instant::now();
    loop {
        let outgoing = tokio::select! {
            message = socket.recv() => {
                heard_at = Instant::now();
                match message {
                    Some(Ok(Message::Text(text))) => start(&text, &console, &queue, &mut tasks).map(text_message),
                    Some(Ok(Message::Close(_)) | Err(_)) | None => return,
                    Some(Ok(_)) => None,
                }
            }
            Some(reply) = queued.recv() => Some(text_message(reply)),
            _ = pings.tick() => Some(Message::Ping(Default::default())),
        };
        let Some(message) = outgoing else { continue };
        let is_sent = matches!(timeout(SILENCE_TIMEOUT, socket.send(message)).await, Ok(Ok(())));
        if !is_sent || heard_at.elapsed() > SILENCE_TIMEOUT {
            return;
        }
    }
}

fn text_message(reply: Json) -> Message {
    Message::text(reply.to_string())
}

/// Gives the reply to a request that cannot start.
fn start(
    text: &str,
    console: &Arc<Console>,
    queue: &mpsc::Sender<Json>,
    tasks: &mut HashMap<u64, OwnedTask>,
) -> Option<Json> {
    let message: Json = serde_json::from_str(text).ok()?;
    let id = message["id"].as_u64()?;
    if message["op"] == "stop" {
        tasks.remove(&id);
        return None;
    }
    tasks.retain(|_, task| !task.0.is_finished());
    if tasks.len() >= MOST_REQUESTS {
        return Some(ending(
            id,
            Err(msgrpc::Error::not_run(Code::Busy, "this page has too many requests open")),
        ));
    }
    let request = match Request::deserialize(message) {
        Ok(request) => request,
        Err(cause) => return Some(ending(id, Err(msgrpc::Error::not_run(Code::InvalidParams, cause)))),
    };
    let console = Arc::clone(console);
    let replies = Replies { id, queue: queue.clone() };
    let task = async move {
        let outcome = request.answer(&console, &replies).await;
        let _ = replies.queue.send(ending(id, outcome)).await;
    };
    tasks.insert(id, OwnedTask::spawn(task));
    None
}

fn ending(id: u64, outcome: msgrpc::Result<()>) -> Json {
    json!({"id": id, "end": true, "error": outcome.err().as_ref().map(failure)})
}

pub fn failure(error: &msgrpc::Error) -> Json {
    json!({
        "code": error.code_name(),
        "message": shortened(error.message().to_owned(), MOST_SHOWN_BYTES),
        "mayHaveRun": error.may_have_run(),
        "isOutcome": error.is_outcome(),
        "data": error.data().as_ref().map(shown),
    })
}

/// Values travel as JSON inside text, since a browser would round large integers.
pub fn shown(value: &msgrpc::Value) -> String {
    shortened(value.to_string(), MOST_SHOWN_BYTES)
}

pub fn shortened(mut text: String, most_bytes: usize) -> String {
    if let Some((end, _)) = text.char_indices().find(|(at, _)| *at >= most_bytes) {
        let left_out = text.len() - end;
        text.replace_range(end.., &format!("...(+{left_out} bytes)"));
        text.shrink_to_fit();
    }
    text
}

/// Waits for the sockets' tasks to let go of the console, which releases their leases and subscriptions.
pub async fn all_closed(console: Arc<Console>) -> Option<Console> {
    let is_alone = async {
        while Arc::strong_count(&console) > 1 {
            sleep(Duration::from_millis(10)).await;
        }
    };
    let _ = timeout(Duration::from_secs(1), is_alone).await;
    Arc::into_inner(console)
}
