//! The queue between a tap's connection and its reader: bounded in bytes, and honest about what it left out.

use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::Observed;

const MOST_BYTES: usize = 64 * 1024 * 1024;

/// An item holds its share of the bytes until it is read.
type Item = (Observed, OwnedSemaphorePermit);

pub(super) fn new() -> (Writer, Reader) {
    // Bounded by `MOST_BYTES`: an item enters only with a permit for its weight.
    let (sender, receiver) = mpsc::unbounded_channel();
    (Writer { sender, room: Arc::new(Semaphore::new(MOST_BYTES)), skipped: 0 }, Reader(receiver))
}

pub(super) struct Reader(mpsc::UnboundedReceiver<Item>);

impl Reader {
    pub(super) fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<Observed>> {
        self.0.poll_recv(cx).map(|item| item.map(|(observed, _)| observed))
    }
}

pub(super) struct Writer {
    sender: mpsc::UnboundedSender<Item>,
    room: Arc<Semaphore>,
    skipped: u64,
}

impl Writer {
    pub(super) fn push(&mut self, observed: Observed) {
        if !self.try_push(observed) {
            self.skipped += 1;
        }
    }

    pub(super) fn try_push(&mut self, observed: Observed) -> bool {
        self.report_skipped() && self.send(observed)
    }

    /// Returns whether nothing is left to report. It waits for half the queue, so that gaps come in few pieces.
    pub(super) fn report_skipped(&mut self) -> bool {
        let has_room = || self.room.available_permits() >= MOST_BYTES / 2;
        if self.skipped > 0 && has_room() && self.send(Observed::Skipped(self.skipped)) {
            self.skipped = 0;
        }
        self.skipped == 0
    }

    fn send(&self, observed: Observed) -> bool {
        let held = match &observed {
            // All but the payload counts twice, since the payload keeps its whole packet alive.
            Observed::Frame(it) => 2 * (it.frame.weight() + it.topic.len()) - it.frame.payload.len(),
            Observed::Presence { peer: text, .. } | Observed::Disconnected(text) => text.len(),
            Observed::Undecodable { topic, cause } => topic.len() + cause.len(),
            Observed::CaughtUp | Observed::Skipped(_) => 0,
        };
        let weight = u32::try_from(size_of::<Item>() + held).unwrap_or(u32::MAX);
        let share = Arc::clone(&self.room).try_acquire_many_owned(weight);
        share.is_ok_and(|share| self.sender.send((observed, share)).is_ok())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_counted_where_it_was_left_out() {
        let (mut writer, mut reader) = new();
        (0..5).for_each(|_| writer.push(Observed::Disconnected("x".repeat(MOST_BYTES / 3))));
        let mut read = || reader.0.try_recv().ok().map(|(observed, _)| observed);
        assert_eq!(std::iter::from_fn(&mut read).count(), 2);
        writer.push(Observed::CaughtUp);
        assert!(matches!([read(), read()], [Some(Observed::Skipped(3)), Some(Observed::CaughtUp)]));
    }
}
