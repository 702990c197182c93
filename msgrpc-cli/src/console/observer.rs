//! Fills the directory and the traffic with what the console hears.

use std::time::Duration;

use msgrpc::Presence;
use msgrpc::tap::{Observed, Tap};
use msgrpc_transport::internal::lock;
use tokio::time::{Instant, interval};

use super::Console;
use super::traffic::is_forged;

const SWEEP_INTERVAL: Duration = Duration::from_millis(500);

pub async fn follow_presence(console: &Console) {
    let mut changes = console.session.peer().watch_peers();
    let mut sweeps = interval(SWEEP_INTERVAL);
    loop {
        tokio::select! {
            change = changes.recv() => match change {
                Some(Presence::Online(name)) => lock(&console.directory).presence(&name, true),
                Some(Presence::Offline(name)) => lock(&console.directory).presence(&name, false),
                Some(_) => {}
                None => return,
            },
            now = sweeps.tick() => {
                let unanswered = lock(&console.traffic).expire(now);
                let mut directory = lock(&console.directory);
                for (peer, asked_at) in unanswered {
                    directory.unanswered(&peer, asked_at);
                }
                directory.forget_old(now);
            }
        }
    }
}

/// The error is why there is no tap.
pub async fn follow_traffic(console: &Console, tap: Result<Tap, String>) {
    let mut tap = match tap {
        Ok(tap) => tap,
        Err(cause) => return lock(&console.traffic).outage = Some(cause),
    };
    while let Some(observed) = tap.recv().await {
        observe(console, observed);
        // A queue that is never empty would otherwise keep the pages waiting.
        tokio::task::consume_budget().await;
    }
}

fn observe(console: &Console, observed: Observed) {
    let mut traffic = lock(&console.traffic);
    let mut directory = lock(&console.directory);
    match observed {
        Observed::Frame(frame) if !frame.is_retained() => {
            traffic.observe(&frame);
            if is_forged(&frame) {
                return;
            }
            let heard_at = Instant::from_std(frame.heard_at());
            directory.heard(frame.source(), heard_at);
            let reading = frame.epoch().filter(|_| matches!(frame.kind(), "result" | "error"));
            if let Some((clock, _)) = reading.and_then(|epoch| epoch.strip_prefix('@')?.split_once(':')) {
                directory.heard_replica(frame.source(), clock, None, heard_at);
            }
        }
        Observed::Presence { peer, online: true, retained: false, .. } => {
            directory.heard(&peer, Instant::now())
        }
        Observed::Presence { peer, online: false, retained: true, .. } => directory.was_offline(&peer),
        Observed::Skipped(count) => {
            traffic.skipped += count;
            traffic.lose_track();
        }
        Observed::Disconnected(cause) => {
            traffic.outage = Some(cause);
            traffic.lose_track();
        }
        Observed::CaughtUp => traffic.outage = None,
        _ => {}
    }
}
