//! Counts calls through the `metrics` crate.
//!
//! Making a key costs more than the rest of a small call, so each thread keeps those that it has made. The recorder is
//! asked every time, since it may be installed late, or may expire what it has handed out.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use metrics::{Key, Label, Level, Metadata};

use super::SpanKind;

/// They are searched in turn, the latest first.
const KEPT: usize = 64;
const METADATA: Metadata<'static> =
    Metadata::new("msgrpc::telemetry", Level::INFO, Some("msgrpc::telemetry"));

struct Keys {
    kind: SpanKind,
    path: Box<str>,
    method: Box<str>,
    outcome: &'static str,
    counter: Key,
    histogram: Key,
}

thread_local! {
    static RECENT: RefCell<Vec<Rc<Keys>>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn count_call(
    kind: SpanKind,
    (path, method): (&str, &str),
    outcome: &'static str,
    elapsed: Duration,
) {
    let new = || Rc::new(Keys::new(kind, path, method, outcome));
    let is_wanted = |keys: &Rc<Keys>| {
        keys.kind == kind && *keys.method == *method && *keys.path == *path && keys.outcome == outcome
    };
    let kept = RECENT.try_with(|recent| {
        let mut recent = recent.borrow_mut();
        match recent.iter().position(is_wanted) {
            Some(0) => {}
            Some(index) => recent[..=index].rotate_right(1),
            None => {
                recent.truncate(KEPT - 1);
                recent.insert(0, new());
            }
        }
        Rc::clone(&recent[0])
    });
    let keys = kept.unwrap_or_else(|_| new());
    metrics::with_recorder(|recorder| {
        recorder.register_counter(&keys.counter, &METADATA).increment(1);
        recorder.register_histogram(&keys.histogram, &METADATA).record(elapsed);
    });
}

impl Keys {
    fn new(kind: SpanKind, path: &str, method: &str, outcome: &'static str) -> Self {
        let (counter, histogram) = match kind {
            SpanKind::Server => ("msgrpc_served_total", "msgrpc_served_seconds"),
            SpanKind::Client => ("msgrpc_calls_total", "msgrpc_calls_seconds"),
        };
        let labels = [("path", path), ("method", method), ("outcome", outcome)]
            .map(|(name, text)| Label::new(name, text.to_owned()));
        Self {
            kind,
            path: path.into(),
            method: method.into(),
            outcome,
            histogram: Key::from_parts(histogram, labels[..2].to_vec()),
            counter: Key::from_parts(counter, labels.to_vec()),
        }
    }
}
