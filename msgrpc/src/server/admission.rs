//! The limits on requests in flight.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex};

use foldhash::fast::RandomState;
use msgrpc_transport::Limits;
use msgrpc_transport::internal::{Frame, Inbound, LinkKind, lock};
use tokio::sync::oneshot;

use crate::{Code, Error, codec};

/// Senders are counted in this many buckets, so that new names cost no memory.
const BUCKETS: usize = 1024;
/// A sender with no more calls in flight than this may use the reserve.
const LIGHT_LOAD: u32 = 8;
/// A call counts once more against that for each such part of the limit on bytes, so that a light sender
/// holds at most half the reserve.
const BYTE_PARTS: usize = 256;
/// What one value of a payload is taken to need once decoded: a `Value`, and the smallest allocation.
const BYTES_PER_VALUE: usize = 64;

const CONTROL_ROOM: Load = Load { calls: super::control::CONTROL_CALLS, bytes: 16 << 20 };

/// Why a request gets no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Overload {
    Calls(usize),
    Bytes(usize),
    /// With the expected wait for its turn, in milliseconds.
    Queue(u64),
    /// With the expected wait of its answer on the link, in milliseconds.
    Answers(u64),
    Control,
    Stopping,
}

impl Overload {
    pub(super) fn refusal(self) -> Error {
        let message = match self {
            Overload::Calls(limit) => {
                format!("the server is at its limit of {limit} calls (`Limits::calls_in_flight`)")
            }
            Overload::Bytes(limit) => {
                format!(
                    "the request does not fit under the server's limit of {limit} bytes \
                     (`Limits::bytes_in_flight`), which counts {BYTES_PER_VALUE} for each value"
                )
            }
            Overload::Queue(wait) => format!(
                "the service's serial methods are booked for about {wait} ms, so the call could not be answered in time"
            ),
            Overload::Answers(wait) => format!(
                "answers wait about {wait} ms for the server's link, so the call could not be answered in time"
            ),
            Overload::Control => "too many control calls are in flight".to_owned(),
            Overload::Stopping => "the server is stopping".to_owned(),
        };
        Error::not_run(Code::Busy, message)
    }
}

#[derive(Clone, Copy, Default)]
struct Load {
    calls: usize,
    bytes: usize,
}

impl Load {
    fn check(self, weight: usize, most: Self) -> Result<(), Overload> {
        if self.calls >= most.calls {
            return Err(Overload::Calls(most.calls));
        }
        if self.bytes.saturating_add(weight) > most.bytes {
            return Err(Overload::Bytes(most.bytes));
        }
        Ok(())
    }

    fn add(&mut self, weight: usize) {
        self.calls += 1;
        self.bytes += weight;
    }

    fn remove(&mut self, weight: usize) {
        self.calls -= 1;
        self.bytes -= weight;
    }

    fn quarter(self, fewest_calls: usize) -> Self {
        Self { calls: self.calls.div_ceil(4).max(fewest_calls), bytes: self.bytes / 4 }
    }

    fn plus_a_part(self, divisor: usize) -> Self {
        Self {
            calls: self.calls.saturating_add(self.calls / divisor),
            bytes: self.bytes.saturating_add(self.bytes / divisor),
        }
    }
}

/// What a request is counted under.
#[derive(Clone, Copy)]
enum Pool {
    Shared,
    /// For commands while queries fill the rest.
    Commands,
    /// For commands without room, for which the store is asked whether they have run.
    LookingUp,
    /// For asking about jobs and leases. A shutdown does not wait for these, since more keep coming.
    Control,
}

struct State {
    /// By pool.
    loads: [Load; 4],
    /// Those that may run, in either pool.
    commands: Load,
    by_sender: [u32; BUCKETS],
    on_idle: Option<oneshot::Sender<()>>,
}

impl State {
    fn is_idle(&self) -> bool {
        self.loads[..Pool::Control as usize].iter().all(|load| load.calls == 0)
    }
}

pub(super) struct Admission {
    most: Load,
    hasher: RandomState,
    state: Arc<Mutex<State>>,
}

impl Admission {
    pub(super) fn new(limits: &Limits) -> Self {
        let empty = Load::default();
        let state = State { loads: [empty; 4], commands: empty, by_sender: [0; BUCKETS], on_idle: None };
        let most = Load { calls: limits.calls_in_flight, bytes: limits.bytes_in_flight };
        Self { most, hasher: RandomState::default(), state: Arc::new(Mutex::new(state)) }
    }

    /// Past the limit, a reserve of a sixteenth is kept for light senders, so that one flood starves nobody.
    /// Commands always have a quarter, whatever the queries hold. One that finds no room, or comes with an
    /// `overload`, may still get a permit to learn its recorded outcome.
    pub(super) fn admit(
        &self,
        inbound: &Inbound,
        is_command: bool,
        overload: Option<Overload>,
    ) -> Result<Permit, Overload> {
        let sender = match inbound.route.link().kind() {
            LinkKind::Broker => self.hasher.hash_one(inbound.frame.source()),
            _ => self.hasher.hash_one(inbound.route.connection()),
        };
        let bucket = sender as usize % BUCKETS;
        let weight = weight_of(&inbound.frame);
        let share = 1 + (weight / (self.most.bytes / BYTE_PARTS).max(1)).min(LIGHT_LOAD as usize) as u32;
        let mut state = lock(&self.state);
        let is_light = state.by_sender[bucket] + share <= LIGHT_LOAD;
        let shared = state.loads[Pool::Shared as usize];
        let room = match overload.map_or_else(|| shared.check(weight, self.most), Err) {
            Ok(()) => Ok(Pool::Shared),
            Err(reason) if overload.is_some() => Err(reason),
            Err(_) if is_command && state.commands.check(weight, self.most.quarter(0)).is_ok() => {
                Ok(Pool::Commands)
            }
            Err(_) if is_light && shared.check(weight, self.most.plus_a_part(16)).is_ok() => Ok(Pool::Shared),
            Err(reason) => Err(reason),
        };
        let may_look_up =
            || state.loads[Pool::LookingUp as usize].check(weight, self.most.quarter(16)).is_ok();
        let pool = room
            .or_else(|reason| if is_command && may_look_up() { Ok(Pool::LookingUp) } else { Err(reason) })?;
        let is_running_command = is_command && room.is_ok();
        state.loads[pool as usize].add(weight);
        if is_running_command {
            state.commands.add(weight);
        }
        state.by_sender[bucket] += share;
        Ok(Permit {
            state: Arc::clone(&self.state),
            bucket,
            share,
            weight,
            pool,
            is_running_command,
            overload: room.err(),
        })
    }

    pub(super) fn admit_control(&self, inbound: &Inbound) -> Result<Permit, Overload> {
        let weight = weight_of(&inbound.frame);
        let mut state = lock(&self.state);
        let load = &mut state.loads[Pool::Control as usize];
        load.check(weight, CONTROL_ROOM).map_err(|_| Overload::Control)?;
        load.add(weight);
        let state = Arc::clone(&self.state);
        Ok(Permit {
            state,
            bucket: 0,
            share: 0,
            weight,
            pool: Pool::Control,
            is_running_command: false,
            overload: None,
        })
    }

    /// The requests that have been admitted and their weight, without the control calls.
    pub(super) fn in_flight(&self) -> (usize, usize) {
        let state = lock(&self.state);
        let loads = &state.loads[..Pool::Control as usize];
        (loads.iter().map(|load| load.calls).sum(), loads.iter().map(|load| load.bytes).sum())
    }

    /// Followers of jobs then wait no more, which keeps room for renewals and cancellations.
    pub(super) fn is_control_crowded(&self) -> bool {
        lock(&self.state).loads[Pool::Control as usize].calls > CONTROL_ROOM.calls / 2
    }

    /// Resolves the next time that nothing is in flight.
    pub(super) async fn idle(&self) {
        let (sender, idle) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            state.on_idle = (!state.is_idle()).then_some(sender);
        }
        let _ = idle.await;
    }
}

fn weight_of(frame: &Frame) -> usize {
    let values = match frame.payload().len() {
        // No value is shorter than a byte, and so few are not worth counting.
        short @ ..=16 => short,
        _ => frame.encoding().map_or(0, |encoding| codec::count_values(frame.payload(), encoding)),
    };
    frame.weight().saturating_add(values.saturating_mul(BYTES_PER_VALUE))
}

/// A request's share of the limits, given back on drop.
pub(super) struct Permit {
    state: Arc<Mutex<State>>,
    bucket: usize,
    share: u32,
    weight: usize,
    pool: Pool,
    is_running_command: bool,
    overload: Option<Overload>,
}

impl Permit {
    /// Why the request may only ask for a recorded outcome, and not run.
    pub(super) fn overload(&self) -> Option<Overload> {
        self.overload
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = lock(&self.state);
        state.by_sender[self.bucket] -= self.share;
        state.loads[self.pool as usize].remove(self.weight);
        if self.is_running_command {
            state.commands.remove(self.weight);
        }
        if state.is_idle() {
            state.on_idle = None;
        }
    }
}
