//! Events to many subscribers, each on its own connection.
//!
//! Emitting never waits for subscribers, so a free-running server would only measure how fast events are dropped.
//! It is asked for bursts instead, and stays at most two of them ahead of the slowest subscriber.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use bench_harness::command::Load;
use bench_harness::sample::Deliveries;
use msgrpc::{Events, Update};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::service::{Client, TIMEOUT};

/// Two bursts fit a subscriber's default buffer, and Mosquitto's default queue.
const LONGEST_BURST: u64 = 256;
/// Shortens the bursts to many subscribers, so that one takes a small part of a round.
const DELIVERIES_PER_BURST: u64 = 3200;

/// How far a subscriber has come.
#[derive(Clone, Copy, Default)]
struct Tally {
    delivered: u64,
    missed: u64,
}

impl Tally {
    fn next_tick(self) -> u64 {
        self.delivered + self.missed
    }
}

struct Audience {
    control: Client,
    tallies: Vec<watch::Receiver<Tally>>,
    burst: u64,
    emitted: u64,
}

pub async fn measure<F>(load: Load, connect: impl Fn(usize) -> F) -> Result<Deliveries>
where
    F: Future<Output = Result<Client>>,
{
    let count = load.connections.get();
    let burst = (DELIVERIES_PER_BURST / count as u64).clamp(1, LONGEST_BURST);
    let (mut clients, mut tallies, mut subscribers) = (Vec::new(), Vec::new(), JoinSet::new());
    for number in 0..count {
        let client = connect(number).await?;
        let (sender, tally) = watch::channel(Tally::default());
        subscribers.spawn(listen(client.bench.tick().await?, burst, sender));
        tallies.push(tally);
        clients.push(client);
    }
    let mut audience = Audience { control: clients[0].clone(), tallies, burst, emitted: 0 };
    tokio::select! {
        biased;
        Some(ended) = subscribers.join_next() => Err(ended?.err().context("a subscription ended")?),
        deliveries = audience.measure(load) => deliveries,
    }
}

/// Checks that every tick comes in its place, and shares the tally about once a burst.
async fn listen(mut ticks: Events<u64>, burst: u64, shared: watch::Sender<Tally>) -> Result<()> {
    let mut tally = Tally::default();
    while let Some(item) = ticks.recv().await {
        let bursts = tally.next_tick() / burst;
        match item {
            Update::Event(number) => {
                ensure!(number == tally.next_tick(), "tick {number} came in place of {}", tally.next_tick());
                tally.delivered += 1;
            }
            Update::Missed(count) => tally.missed += count,
            other => bail!("a subscriber got {other:?}"),
        }
        if tally.next_tick() / burst > bursts {
            shared.send_replace(tally);
        }
    }
    Ok(())
}

impl Audience {
    async fn measure(&mut self, load: Load) -> Result<Deliveries> {
        let before = self.emit_until(Instant::now() + load.warm_up).await?;
        let start = Instant::now();
        let after = self.emit_until(start + load.seconds).await?;
        Ok(Deliveries {
            delivered_per_s: (after.delivered - before.delivered) as f64 / start.elapsed().as_secs_f64(),
            missed: after.missed - before.missed,
        })
    }

    /// Returns the total of all subscribers, once nothing is on its way any more.
    async fn emit_until(&mut self, end: Instant) -> Result<Tally> {
        while Instant::now() < end {
            self.control.bench.burst(self.emitted, self.burst).timeout(TIMEOUT).await?;
            self.wait_for(self.emitted).await?;
            self.emitted += self.burst;
        }
        self.wait_for(self.emitted).await
    }

    async fn wait_for(&mut self, tick: u64) -> Result<Tally> {
        let total = async {
            let mut total = Tally::default();
            for tally in &mut self.tallies {
                let tally = *tally.wait_for(|tally| tally.next_tick() >= tick).await?;
                total.delivered += tally.delivered;
                total.missed += tally.missed;
            }
            Ok(total)
        };
        let total = tokio::time::timeout(TIMEOUT, total).await;
        total.with_context(|| format!("a subscriber did not reach tick {tick}"))?
    }
}
