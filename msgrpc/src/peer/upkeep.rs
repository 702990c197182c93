//! The background work of a peer that serves. It lasts as long as any method runs, also after a shutdown.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::RuntimeFlavor;
use tokio::time::{Instant, sleep};

use super::Node;
use crate::serve::HEARTBEAT;

const SWEEP_INTERVAL: Duration = Duration::from_secs(2);
const NUDGE_INTERVAL: Duration = Duration::from_millis(50);

pub(super) fn start(node: &Node) {
    // Apart, so that a slow store does not prolong the subscriptions of a revoked key.
    repeat(node, HEARTBEAT, |node| async move { node.commands.heartbeat().await });
    repeat(node, SWEEP_INTERVAL, |node| async move { node.subscribers.sweep(&node, Instant::now()) });
    if node.runtime.runtime_flavor() == RuntimeFlavor::MultiThread {
        nudge_idle_workers(node);
    }
}

fn repeat<F: Future<Output = ()> + Send>(
    node: &Node,
    pause: Duration,
    work: impl Fn(Arc<Node>) -> F + Send + 'static,
) {
    let handle = node.handle.clone();
    tokio::spawn(async move {
        loop {
            sleep(pause).await;
            let Ok(node) = handle.node() else { return };
            work(node).await;
        }
    });
}

/// Only one of tokio's workers watches the sockets. If a method blocks that one while the others sleep, nothing
/// is read, not even keep-alives. Spawning a task from outside wakes another worker, which takes over the watch.
fn nudge_idle_workers(node: &Node) {
    let handle = node.handle.clone();
    let nudging = std::thread::Builder::new().name("msgrpc-nudge".to_owned()).spawn(move || {
        while let Ok(node) = handle.node() {
            if !node.admission.is_idle() {
                node.runtime.spawn(async {});
            }
            drop(node);
            std::thread::sleep(NUDGE_INTERVAL);
        }
    });
    if let Err(cause) = nudging {
        tracing::warn!(%cause, "could not start a thread: a method that blocks may hold up other calls");
    }
}
