//! Finds the request that an answer belongs to, in bounded memory.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use msgrpc::tap::{ObservedFrame, Verdict};

/// At least this many of the latest requests are remembered, and at most twice as many.
const GENERATION_SIZE: usize = 16_384;
const MAX_NAME_CHARS: usize = 128;

/// What an answer does not say about itself.
#[derive(Debug, PartialEq)]
pub struct Paired {
    pub path: String,
    pub method: String,
    pub elapsed: Duration,
    /// What [`Pairing::last_request`] said of the request.
    pub request: u64,
}

struct PendingRequest {
    path: String,
    method: String,
    heard_at: Instant,
    number: u64,
}

/// The hash of the server and the correlation, then that of the caller. A correlation may have 64 KiB, and two
/// callers may use the same one.
type Key = (u64, u64);

/// The names by which a request and its answer find each other.
#[derive(Clone, Copy)]
struct CallId<'a> {
    server: &'a str,
    correlation: &'a [u8],
    /// An answer on a topic of the caller's choosing does not name it.
    caller: Option<&'a str>,
}

#[derive(Default)]
pub struct Pairing {
    hasher: RandomState,
    requests: u64,
    recent: BTreeMap<Key, PendingRequest>,
    older: BTreeMap<Key, PendingRequest>,
}

impl Pairing {
    /// The number of the request that was observed last. They are counted from 1.
    pub fn last_request(&self) -> u64 {
        self.requests
    }

    pub fn observe(&mut self, frame: &ObservedFrame) -> Option<Paired> {
        let correlation = frame.correlation();
        if frame.is_retained() {
            return None;
        }
        match frame.kind() {
            "call" | "subscribe" | "unsubscribe" => {
                let call_id = CallId { server: frame.target()?, correlation, caller: Some(frame.source()) };
                let path = shortened(frame.path().unwrap_or_default());
                let method = shortened(frame.method().unwrap_or_default());
                self.requests += 1;
                let request =
                    PendingRequest { path, method, heard_at: frame.heard_at(), number: self.requests };
                self.insert_request(call_id, request);
                None
            }
            "result" | "error" | "ticket" => {
                let call_id = CallId { server: frame.source(), correlation, caller: frame.target() };
                // A caller drops a forged answer and goes on waiting for the real one.
                let is_last = !frame.is_deferred()
                    && frame.outcome() != Some("progress")
                    && matches!(frame.verdict(), None | Some(Verdict::Valid | Verdict::UnknownSigner));
                self.match_answer(call_id, frame.heard_at(), is_last)
            }
            _ => None,
        }
    }

    fn key(&self, call_id: CallId<'_>) -> Key {
        (self.hasher.hash_one((call_id.server, call_id.correlation)), self.hasher.hash_one(call_id.caller))
    }

    fn insert_request(&mut self, call_id: CallId<'_>, request: PendingRequest) {
        if self.recent.len() == GENERATION_SIZE {
            self.older = std::mem::take(&mut self.recent);
        }
        let key = self.key(call_id);
        self.older.remove(&key);
        self.recent.insert(key, request);
    }

    fn match_answer(&mut self, call_id: CallId<'_>, heard_at: Instant, is_last: bool) -> Option<Paired> {
        let exact = self.key(call_id);
        let keys = if call_id.caller.is_some() { exact..=exact } else { (exact.0, 0)..=(exact.0, u64::MAX) };
        [&mut self.recent, &mut self.older].into_iter().find_map(|requests| {
            let (&key, request) = requests.range(keys.clone()).next()?;
            let elapsed = heard_at.saturating_duration_since(request.heard_at);
            let paired = Paired {
                path: request.path.clone(),
                method: request.method.clone(),
                elapsed,
                request: request.number,
            };
            if is_last {
                requests.remove(&key);
            }
            Some(paired)
        })
    }
}

fn shortened(name: &str) -> String {
    name.chars().take(MAX_NAME_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call_id<'a>(caller: Option<&'a str>, correlation: &'a [u8]) -> CallId<'a> {
        CallId { server: "plantServer", correlation, caller }
    }

    fn request(method: &str, heard_at: Instant) -> PendingRequest {
        PendingRequest { path: "plant".to_owned(), method: method.to_owned(), heard_at, number: 0 }
    }

    #[test]
    fn callers_that_share_a_correlation_get_their_own_requests() {
        let mut pairing = Pairing::default();
        let start = Instant::now();
        pairing.insert_request(call_id(Some("a"), b"1"), request("add", start));
        pairing.insert_request(call_id(Some("b"), b"1"), request("echo", start));
        let later = start + Duration::from_millis(7);
        let mut answer = |caller| pairing.match_answer(call_id(caller, b"1"), later, true);
        assert_eq!(answer(Some("c")), None);
        let paired = answer(Some("b")).unwrap();
        assert_eq!((paired.method.as_str(), paired.elapsed.as_millis()), ("echo", 7));
        assert_eq!(answer(None).unwrap().method, "add");
        assert_eq!(answer(None), None);
    }

    #[test]
    fn unanswered_requests_make_way_for_later_ones() {
        let mut pairing = Pairing::default();
        let now = Instant::now();
        let last = 2 * GENERATION_SIZE + 10;
        for number in 0..=last {
            pairing.insert_request(call_id(Some("a"), &number.to_be_bytes()), request("add", now));
        }
        assert!(pairing.recent.len() + pairing.older.len() <= 2 * GENERATION_SIZE);
        let mut is_known = |number: usize| {
            pairing.match_answer(call_id(Some("a"), &number.to_be_bytes()), now, false).is_some()
        };
        assert_eq!([0, last - GENERATION_SIZE, last].map(&mut is_known), [false, true, true]);
    }
}
