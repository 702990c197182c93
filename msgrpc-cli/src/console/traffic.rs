//! The latest calls on the broker, each with its answer, and the latest events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use msgrpc::tap::{ObservedFrame, Verdict};
use msgrpc::{Encoding, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::live::now;
use super::requests;
use super::socket::shortened;
use crate::commands::tap::entry::verdict;
use crate::commands::tap::pairing::{Paired, Pairing};
use crate::commands::tap::payload;

const MOST_ROWS: usize = 20_000;
/// Calls that wait or went unanswered outlast the others, so that a busy network does not push them out.
const MOST_OPEN_ROWS: usize = 5000;
const TEXT_BYTES: usize = 200;
const PAYLOAD_BYTES: usize = 1000;
/// For a request without a ttl, and at most for one that has it.
const USUAL_WAIT: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Selection {
    #[serde(flatten)]
    rows: requests::Selection,
    only_unanswered: bool,
    with_built_in: bool,
}

#[derive(Default)]
pub struct Traffic {
    /// Why nothing is heard just now.
    pub outage: Option<String>,
    pub skipped: u64,
    frames: u64,
    pairing: Pairing,
    /// By the number of their first frame.
    rows: BTreeMap<u64, Row>,
    /// Those that have no answer, likewise.
    open_rows: BTreeMap<u64, Row>,
    /// The row of each request that the pairing has counted.
    row_of_request: BTreeMap<u64, u64>,
    deadlines: BTreeSet<(Instant, u64)>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    id: u64,
    time: u64,
    kind: &'static str,
    from: String,
    to: String,
    member: String,
    payload: String,
    /// `waiting`, `unanswered`, `event`, or what its latest answer was.
    status: String,
    answer: Option<String>,
    elapsed_ms: Option<f64>,
    signature: Option<&'static str>,
    /// The call in full, if it is short enough to keep.
    call: Option<Json>,
    #[serde(skip)]
    heard_at: Instant,
    #[serde(skip)]
    deadline: Instant,
}

impl Traffic {
    pub fn observe(&mut self, frame: &ObservedFrame) {
        self.frames += 1;
        let requests_before = self.pairing.last_request();
        if let Some(request) = self.pairing.observe(frame) {
            return self.answer(frame, &request);
        }
        let mut row = Row::new(self.frames, frame);
        if self.pairing.last_request() == requests_before {
            self.rows.insert(row.id, row);
        } else {
            row.status = "waiting".to_owned();
            self.row_of_request.insert(self.pairing.last_request(), row.id);
            self.deadlines.insert((row.deadline, row.id));
            self.open_rows.insert(row.id, row);
        }
        self.trim();
    }

    fn answer(&mut self, frame: &ObservedFrame, request: &Paired) {
        // Its caller drops it too, and goes on waiting.
        if is_forged(frame) {
            self.rows.insert(self.frames, Row::new(self.frames, frame));
            return self.trim();
        }
        let Some(&id) = self.row_of_request.get(&request.request) else { return };
        let Some(mut row) = self.open_rows.remove(&id).or_else(|| self.rows.remove(&id)) else { return };
        self.deadlines.remove(&(row.deadline, id));
        let status = match frame.code().or(frame.outcome()) {
            None if frame.is_deferred() => "ticket",
            other => other.unwrap_or(frame.kind()),
        };
        let is_late = row.status == "unanswered";
        row.status =
            shortened(if is_late { format!("late {status}") } else { status.to_owned() }, TEXT_BYTES);
        row.answer = Some(shortened(payload_text(&decoded(frame)), PAYLOAD_BYTES));
        row.elapsed_ms = Some(request.elapsed.as_secs_f64() * 1000.0);
        self.rows.insert(id, row);
        self.trim();
    }

    fn trim(&mut self) {
        if self.rows.len() > MOST_ROWS {
            self.rows.pop_first();
        }
        if self.open_rows.len() > MOST_OPEN_ROWS
            && let Some((id, row)) = self.open_rows.pop_first()
        {
            self.deadlines.remove(&(row.deadline, id));
        }
        if self.row_of_request.len() > 2 * MOST_ROWS {
            self.row_of_request.pop_first();
        }
    }

    /// Flags the calls whose time has run out. Gives the peer of each, and when it was called.
    pub fn expire(&mut self, now: Instant) -> Vec<(String, Instant)> {
        let later = self.deadlines.split_off(&(now, 0));
        let mut silent = Vec::new();
        for (_, id) in std::mem::replace(&mut self.deadlines, later) {
            if let Some(row) = self.open_rows.get_mut(&id) {
                row.status = "unanswered".to_owned();
                silent.push((row.to.clone(), row.heard_at));
            }
        }
        silent
    }

    /// Frames are being missed, so no call that waits can be called unanswered.
    pub fn lose_track(&mut self) {
        for (_, id) in std::mem::take(&mut self.deadlines) {
            if let Some(row) = self.open_rows.remove(&id) {
                self.rows.insert(id, Row { status: "not heard".to_owned(), ..row });
                self.trim();
            }
        }
    }

    /// The newest first.
    pub fn show(&self, selection: &Selection) -> Json {
        let limit = selection.rows.limit();
        let is_wanted = |row: &&Row| {
            (selection.with_built_in || !row.member.starts_with("msgrpc.") && row.status != "StaleClock")
                && (!selection.only_unanswered || row.status == "unanswered")
                && selection.rows.matches(&[&row.from, &row.to, &row.member, &row.status])
        };
        let mut rows = Vec::new();
        for table in [&self.rows, &self.open_rows] {
            rows.extend(table.values().rev().filter(is_wanted).take(limit));
        }
        rows.sort_by_key(|row| std::cmp::Reverse(row.id));
        rows.truncate(limit);
        let is_counted = |row: &&Row| {
            row.status == "unanswered" && (selection.with_built_in || !row.member.starts_with("msgrpc."))
        };
        let unanswered = self.open_rows.values().filter(is_counted).count();
        json!({"rows": rows, "frames": self.frames, "unanswered": unanswered, "skipped": self.skipped, "outage": self.outage})
    }
}

impl Row {
    fn new(id: u64, frame: &ObservedFrame) -> Self {
        let text = |text: &str| shortened(text.to_owned(), TEXT_BYTES);
        let payload = decoded(frame);
        let ttl =
            frame.ttl().and_then(|ttl| Duration::try_from_secs_f64(ttl.parse::<f64>().ok()? / 1000.0).ok());
        let heard_at = Instant::from_std(frame.heard_at());
        let member = frame
            .path()
            .map(|path| format!("{path}.{}", frame.method().or(frame.event()).unwrap_or_default()));
        Self {
            id,
            time: now().saturating_sub(heard_at.elapsed().as_millis() as u64),
            kind: frame.kind(),
            from: text(frame.source()),
            to: text(frame.target().unwrap_or(frame.topic())),
            member: text(&member.unwrap_or_default()),
            payload: shortened(payload_text(&payload), PAYLOAD_BYTES),
            status: text(frame.code().unwrap_or(frame.kind())),
            answer: None,
            elapsed_ms: None,
            signature: frame.verdict().map(verdict),
            call: payload.ok().and_then(|arguments| call_of(frame, &arguments)),
            heard_at,
            deadline: heard_at + ttl.unwrap_or(USUAL_WAIT).min(LONGEST_WAIT),
        }
    }
}

pub fn is_forged(frame: &ObservedFrame) -> bool {
    frame.verdict() == Some(Verdict::Invalid)
}

fn decoded(frame: &ObservedFrame) -> Result<Value, String> {
    payload::decode(frame.payload(), frame.encoding())
}

fn payload_text(payload: &Result<Value, String>) -> String {
    payload.as_ref().map_or_else(Clone::clone, Value::to_string)
}

/// What `command_line` takes.
fn call_of(frame: &ObservedFrame, arguments: &Value) -> Option<Json> {
    let texts = [frame.target(), frame.path(), frame.method(), frame.idempotency_key(), frame.fence()];
    let size = frame.payload().len() + texts.iter().flatten().map(|text| text.len()).sum::<usize>();
    if frame.kind() != "call" || size > PAYLOAD_BYTES {
        return None;
    }
    let arguments = if arguments.is_null() { &[][..] } else { arguments.as_array()? };
    let [peer, path, method, key, fence] = texts;
    Some(json!({
        "peer": peer?,
        "path": path?,
        "method": method?,
        "key": key,
        "fence": fence,
        "json": frame.encoding() == Some(Encoding::Json),
        "arguments": arguments.iter().map(Value::to_string).collect::<Json>(),
    }))
}
