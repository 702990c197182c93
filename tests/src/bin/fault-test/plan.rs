//! Everything that the seed decides.

use std::fmt;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::proxy::Fault;
use crate::{Options, StoreKind};

pub const REPLICAS: usize = 3;
pub const CALLERS: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Command {
    pub kind: Kind,
    /// How long the method works after writing to the journal, in milliseconds.
    pub work: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Has an idempotency key, and is retried.
    Keyed,
    /// The same, fenced with the right owner generation.
    Fenced,
    Unkeyed,
    /// Unkeyed, with a budget of a few milliseconds.
    Hurried,
    /// Fenced with a former owner generation.
    StaleFence,
    /// Has an argument of the wrong type.
    Malformed,
}

impl Kind {
    pub fn is_retried(self) -> bool {
        matches!(self, Self::Keyed | Self::Fenced)
    }

    pub fn must_be_refused(self) -> bool {
        matches!(self, Self::StaleFence | Self::Malformed)
    }
}

#[derive(Clone, Copy)]
pub enum Victim {
    Replica(usize),
    Broker,
    Redis,
}

#[derive(Clone, Copy)]
pub enum Link {
    CallerToBroker(usize),
    ReplicaToBroker(usize),
    ReplicaToRedis(usize),
}

pub enum Step {
    Call {
        command: usize,
        caller: usize,
    },
    /// Comes some calls ahead of a kill, so that the victim is at work when it dies.
    AwaitRunning(Victim),
    Kill {
        victim: Victim,
        down: Duration,
    },
    Disturb {
        link: Link,
        fault: Fault,
    },
}

pub struct Plan {
    seed: u64,
    pub commands: Vec<Command>,
    pub steps: Vec<Step>,
}

impl Plan {
    pub fn draw(options: &Options) -> Self {
        let rng = &mut StdRng::seed_from_u64(options.seed);
        let redis = options.store == StoreKind::Redis;
        let mut plan = Self { seed: options.seed, commands: Vec::new(), steps: Vec::new() };
        let (commands, kills) = (options.commands as usize, usize::from(options.kills));
        // Each kill has a round of three stretches of calls, and a last stretch follows the last round.
        let mut stretch_ends = (1..).map(|stretch| commands * stretch / (3 * kills + 1));
        let mut stretch = |plan: &mut Self, rng: &mut StdRng| plan.draw_calls(rng, stretch_ends.next());
        for round in 0..kills {
            // By rota, so that even a short run kills one of each.
            let victim = match round % 10 {
                1 | 6 => Victim::Broker,
                3 if redis => Victim::Redis,
                _ => Victim::Replica(rng.random_range(0..REPLICAS)),
            };
            stretch(&mut plan, rng);
            plan.steps.extend([draw_disturbance(rng, redis), Step::AwaitRunning(victim)]);
            stretch(&mut plan, rng);
            plan.steps.push(Step::Kill { victim, down: Duration::from_millis(rng.random_range(0..1000)) });
            stretch(&mut plan, rng);
            plan.steps.push(draw_disturbance(rng, redis));
        }
        stretch(&mut plan, rng);
        plan
    }

    fn draw_calls(&mut self, rng: &mut StdRng, end: Option<usize>) {
        for newest in self.commands.len()..end.unwrap_or_default() {
            let kind = match rng.random_range(0..100) {
                0..65 => Kind::Keyed,
                65..80 => Kind::Fenced,
                80..90 => Kind::Unkeyed,
                90..94 => Kind::Hurried,
                94..98 => Kind::StaleFence,
                _ => Kind::Malformed,
            };
            let work = if rng.random_bool(0.2) { rng.random_range(1..100) } else { 0 };
            self.commands.push(Command { kind, work });
            // Besides retries, a key is sent again at once, to race, or much later, to cross the kills between.
            let again = match rng.random_range(0..10) {
                0 => Some(newest),
                1 => Some(rng.random_range(0..=newest)),
                _ => None,
            };
            for command in
                [newest].into_iter().chain(again.filter(|&again| self.commands[again].kind.is_retried()))
            {
                self.steps.push(Step::Call { command, caller: rng.random_range(0..CALLERS) });
            }
        }
    }
}

fn draw_disturbance(rng: &mut StdRng, redis: bool) -> Step {
    let link = match rng.random_range(0..3) {
        0 => Link::CallerToBroker(rng.random_range(0..CALLERS)),
        1 if redis => Link::ReplicaToRedis(rng.random_range(0..REPLICAS)),
        _ => Link::ReplicaToBroker(rng.random_range(0..REPLICAS)),
    };
    let cut = rng.random_bool(0.5);
    // The longest stalls outlast both an attempt's timeout and a replica's patience with its store.
    let stall = Duration::from_millis(rng.random_range(0..if cut { 300 } else { 3000 }));
    Step::Disturb { link, fault: Fault { stall, cut } }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [mut calls, mut replicas, mut brokers, mut stores, mut cuts, mut stalls] = [0; 6];
        for step in &self.steps {
            *match step {
                Step::Call { .. } => &mut calls,
                Step::Kill { victim: Victim::Replica(_), .. } => &mut replicas,
                Step::Kill { victim: Victim::Broker, .. } => &mut brokers,
                Step::Kill { victim: Victim::Redis, .. } => &mut stores,
                Step::Disturb { fault: Fault { cut: true, .. }, .. } => &mut cuts,
                Step::Disturb { .. } => &mut stalls,
                Step::AwaitRunning(_) => continue,
            } += 1;
        }
        writeln!(f, "seed {}: {} commands in {calls} calls", self.seed, self.commands.len())?;
        write!(f, "kills: {replicas} of replicas, {brokers} of the broker, {stores} of Redis; ")?;
        write!(f, "{cuts} cuts, {stalls} stalls")
    }
}
