//! What has been sent and not yet acknowledged, by packet id.

use foldhash::HashMap;

use super::packet::Subscription;
use crate::link::Outbound;

/// A broker may allow far more, but all of these are sent again after a lost connection.
const MOST_PUBLISHES: usize = 1024;
/// Frames here no longer count towards their queue's limit, so they have one of their own.
const MOST_BYTES: usize = 16 * 1024 * 1024;

/// A publish that is not a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Note {
    Online,
    Offline,
    /// Removes the retained presence.
    Gone,
    Marker,
}

#[derive(Debug)]
pub(super) enum Sent {
    Frame(Outbound),
    Note(Note),
    Subscribe(Vec<Subscription>),
    Unsubscribe,
}

impl Sent {
    /// What it counts for in publishes and in bytes.
    fn cost(&self) -> (usize, usize) {
        match self {
            Self::Frame(outbound) => (1, outbound.frame.payload.len()),
            Self::Note(_) => (1, 0),
            Self::Subscribe(_) | Self::Unsubscribe => (0, 0),
        }
    }
}

#[derive(Default)]
pub(super) struct Window {
    /// With each, its place in the order of sending.
    sent: HashMap<u16, (u64, Sent)>,
    count: u64,
    last_id: u16,
    receive_maximum: usize,
    publishes: usize,
    bytes: usize,
}

impl Window {
    pub(super) fn new(receive_maximum: u16) -> Self {
        Self { receive_maximum: MOST_PUBLISHES.min(receive_maximum.into()), ..Self::default() }
    }

    /// How many more publishes may be sent.
    pub(super) fn room(&self) -> usize {
        if self.bytes < MOST_BYTES { self.receive_maximum.saturating_sub(self.publishes) } else { 0 }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.sent.is_empty()
    }

    /// Ids go round their whole range, whatever the Receive Maximum, and pass over those still in use.
    pub(super) fn free_id(&mut self) -> u16 {
        loop {
            self.last_id = self.last_id.checked_add(1).unwrap_or(1);
            if !self.sent.contains_key(&self.last_id) {
                return self.last_id;
            }
        }
    }

    pub(super) fn insert(&mut self, id: u16, sent: Sent) {
        let (publishes, bytes) = sent.cost();
        self.publishes += publishes;
        self.bytes += bytes;
        self.count += 1;
        self.sent.insert(id, (self.count, sent));
    }

    pub(super) fn remove(&mut self, id: u16) -> Option<Sent> {
        let (_, sent) = self.sent.remove(&id)?;
        let (publishes, bytes) = sent.cost();
        self.publishes -= publishes;
        self.bytes -= bytes;
        Some(sent)
    }

    /// The frames, in the order in which they were sent.
    pub(super) fn into_frames(self) -> Vec<Outbound> {
        let mut all: Vec<_> = self.sent.into_values().collect();
        all.sort_unstable_by_key(|(place, _)| *place);
        all.into_iter()
            .filter_map(|(_, sent)| if let Sent::Frame(it) = sent { Some(it) } else { None })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_is_never_acknowledged_is_never_used_again() {
        let mut window = Window::new(2);
        let stuck = window.free_id();
        window.insert(stuck, Sent::Note(Note::Online));
        for _ in 0..140_000 {
            let id = window.free_id();
            assert!(id != stuck && id != 0);
            window.insert(id, Sent::Note(Note::Marker));
            assert_eq!(window.room(), 0);
            window.remove(id).unwrap();
        }
        assert_eq!(window.room(), 1);
    }
}
