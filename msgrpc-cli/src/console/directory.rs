//! The peers that are known, and when each was last heard.

use std::collections::BTreeMap;
use std::time::Duration;

use msgrpc_transport::internal::is_valid_name;
use serde_json::{Value as Json, json};
use tokio::time::Instant;

use super::requests::Selection;
use super::socket::shortened;

/// Anybody on a broker can make names up.
const MOST_PEERS: usize = 100_000;
const MOST_REPLICAS: usize = 32;
/// A replica, or a peer without presence, is forgotten when it has been silent for this long.
const REMEMBERED: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub struct Directory(BTreeMap<String, Entry>);

#[derive(Default)]
struct Entry {
    /// `None` for a peer without presence.
    is_online: Option<bool>,
    heard_at: Option<Instant>,
    /// A call to it has gone unanswered, and nothing has been heard since that was made.
    is_silent: bool,
    replicas: Vec<Replica>,
}

/// Each process has a clock id of its own, which its answers carry.
struct Replica {
    clock: String,
    id: Option<String>,
    heard_at: Instant,
}

impl Directory {
    fn entry(&mut self, name: &str) -> Option<&mut Entry> {
        if !self.0.contains_key(name) && self.0.len() < MOST_PEERS && is_valid_name(name) {
            self.0.insert(name.to_owned(), Entry::default());
        }
        self.0.get_mut(name)
    }

    pub fn presence(&mut self, name: &str, is_online: bool) {
        if let Some(entry) = self.entry(name) {
            entry.is_online = Some(is_online);
            entry.is_silent = false;
        }
    }

    /// For a retained `offline`, which may be older than what is known.
    pub fn was_offline(&mut self, name: &str) {
        if let Some(entry) = self.entry(name) {
            entry.is_online.get_or_insert(false);
        }
    }

    pub fn heard(&mut self, name: &str, at: Instant) {
        if let Some(entry) = self.entry(name) {
            entry.heard_at = Some(at);
            entry.is_silent = false;
        }
    }

    /// Without an `id`, it counts only for a peer that is not online, since a lone server has a clock too.
    pub fn heard_replica(&mut self, name: &str, clock: &str, id: Option<&str>, at: Instant) {
        let Some(entry) = self.entry(name).filter(|entry| id.is_some() || entry.is_online != Some(true))
        else {
            return;
        };
        let clock = shortened(clock.to_owned(), 32);
        let earlier =
            entry.replicas.iter().position(|it| it.clock == clock).map(|index| entry.replicas.remove(index));
        let id = id.map(|id| shortened(id.to_owned(), 128)).or(earlier.and_then(|it| it.id));
        entry.replicas.insert(0, Replica { clock, id, heard_at: at });
        entry.replicas.truncate(MOST_REPLICAS);
    }

    pub fn unanswered(&mut self, name: &str, asked_at: Instant) {
        if let Some(entry) = self.0.get_mut(name) {
            entry.is_silent |= entry.heard_at.is_none_or(|heard_at| heard_at < asked_at);
        }
    }

    pub fn forget_old(&mut self, now: Instant) {
        self.0.retain(|_, entry| {
            entry.replicas.retain(|replica| now - replica.heard_at < REMEMBERED);
            entry.is_online.is_some() || entry.heard_at.is_some_and(|heard_at| now - heard_at < REMEMBERED)
        });
    }

    pub fn show(&self, selection: &Selection, now: Instant) -> Json {
        let matching: Vec<_> =
            self.0.iter().filter(|(name, entry)| selection.matches(&[name, entry.state()])).collect();
        let rows: Json =
            matching.iter().take(selection.limit()).map(|(name, entry)| entry.show(name, now)).collect();
        let mut counts = BTreeMap::<_, u32>::new();
        for entry in self.0.values() {
            *counts.entry(entry.state()).or_default() += 1;
        }
        json!({"rows": rows, "matching": matching.len(), "counts": counts})
    }
}

impl Entry {
    fn state(&self) -> &'static str {
        match self.is_online {
            Some(false) if self.replicas.is_empty() => "offline",
            _ if self.is_silent => "not answering",
            Some(true) => "online",
            Some(false) | None => "no presence",
        }
    }

    fn show(&self, name: &str, now: Instant) -> Json {
        let age = |heard_at: Instant| (now - heard_at).as_millis() as u64;
        let mut replicas: Vec<_> =
            self.replicas.iter().map(|it| (it.id.as_ref().unwrap_or(&it.clock), age(it.heard_at))).collect();
        replicas.sort();
        let replicas: Json = replicas.into_iter().map(|(id, age)| json!({"id": id, "ageMs": age})).collect();
        json!({"name": name, "state": self.state(), "ageMs": self.heard_at.map(age), "replicas": replicas})
    }
}
