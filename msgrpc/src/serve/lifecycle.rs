//! How far a peer has got with stopping.

use std::pin::pin;
use std::sync::atomic::{AtomicU8, Ordering};

use tokio::sync::Notify;

#[derive(Clone, Copy)]
pub(crate) enum Phase {
    /// Accepted requests are finished; new ones are turned away.
    Draining = 1,
    /// No more methods start, and those still running are answered for.
    Stopped = 2,
}

#[derive(Default)]
pub(crate) struct Lifecycle {
    phase: AtomicU8,
    changed: Notify,
}

impl Lifecycle {
    pub(crate) fn enter(&self, phase: Phase) {
        self.phase.fetch_max(phase as u8, Ordering::SeqCst);
        self.changed.notify_waiters();
    }

    pub(crate) fn has_reached(&self, phase: Phase) -> bool {
        self.phase.load(Ordering::SeqCst) >= phase as u8
    }

    pub(crate) async fn reached(&self, phase: Phase) {
        loop {
            let changed = pin!(self.changed.notified());
            if self.has_reached(phase) {
                return;
            }
            changed.await;
        }
    }
}
