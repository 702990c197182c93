//! The one thread of the process that finds a batch which blocks. A timer of the runtime could not: the worker that
//! blocks may be the only one that is awake. The thread starts with the first batch, and sleeps while there are none.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, LazyLock, Weak};
use std::thread;
use std::time::Duration;

use super::Connection;

/// A request that blocks holds up its connection for at most two of these.
const TICK: Duration = Duration::from_millis(2);

/// It holds at most one entry for each connection.
static NEWCOMERS: LazyLock<Option<Sender<Weak<Connection>>>> = LazyLock::new(|| {
    let (sender, newcomers) = channel();
    thread::Builder::new().name("msgrpc-watchdog".to_owned()).spawn(move || run(&newcomers)).ok()?;
    Some(sender)
});

/// Returns whether the thread runs. Without it, every request needs a task.
pub(super) fn start() -> bool {
    NEWCOMERS.is_some()
}

/// It lasts until the connection has had no batch for a tick.
pub(super) fn watch(connection: &Arc<Connection>) {
    if let Some(newcomers) = &*NEWCOMERS {
        let _ = newcomers.send(Arc::downgrade(connection));
    }
}

fn run(newcomers: &Receiver<Weak<Connection>>) {
    while let Ok(first) = newcomers.recv() {
        // Each has the number of the batch that was last seen. They are counted from 1.
        let mut watched = vec![(first, 0)];
        while !watched.is_empty() {
            watched.extend(newcomers.try_iter().map(|connection| (connection, 0)));
            watched.retain_mut(|(connection, last_seen)| {
                let number = connection.upgrade().and_then(|connection| connection.check(*last_seen));
                *last_seen = number.unwrap_or(0);
                number.is_some()
            });
            thread::sleep(TICK);
        }
    }
}
