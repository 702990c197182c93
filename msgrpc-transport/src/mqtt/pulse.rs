//! When to ping, when to give a connection up, and how old the bytes in the socket may be.
//!
//! The broker's time is counted in ticks, so that a pause of this process is not held against it.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

pub(super) const TICK: Duration = Duration::from_millis(250);
/// With a tick due every quarter second, a longer gap means that nobody was reading the socket.
const PAUSE: Duration = Duration::from_millis(500);

pub(super) fn ticks_in(duration: Duration) -> u32 {
    u32::try_from(duration.as_millis().div_ceil(TICK.as_millis())).unwrap_or(u32::MAX)
}

pub(super) struct Pulse {
    ping_after: u32,
    patience: u32,
    since_read: u32,
    since_write: u32,
    /// Ticks without a sign of life since a ping went unanswered.
    waited: u32,
    pings: u64,
    pongs: u64,
    last_awake: Instant,
    /// When each pause began, and the ping sent after it. What precedes that ping's answer may be that old.
    pauses: VecDeque<(Instant, u64)>,
}

impl Pulse {
    pub(super) fn new(keep_alive: Duration, timeout: Duration, now: Instant) -> Self {
        Self {
            ping_after: ticks_in(keep_alive / 2),
            patience: ticks_in(timeout),
            since_read: 0,
            since_write: 0,
            waited: 0,
            pings: 0,
            pongs: 0,
            last_awake: now,
            pauses: VecDeque::new(),
        }
    }

    /// Bytes came, or a full socket took more.
    pub(super) fn heard(&mut self) {
        (self.since_read, self.waited) = (0, 0);
    }

    pub(super) fn wrote(&mut self) {
        self.since_write = 0;
    }

    /// Returns the ping's number.
    pub(super) fn pinged(&mut self) -> u64 {
        self.pings += 1;
        self.pings
    }

    pub(super) fn ponged(&mut self) {
        self.pongs = self.pings.min(self.pongs + 1);
        self.pauses.retain(|&(_, ping)| ping > self.pongs);
    }

    pub(super) fn pongs(&self) -> u64 {
        self.pongs
    }

    /// Notes that the task runs. True after a pause, and then a ping must follow.
    pub(super) fn awake(&mut self, now: Instant) -> bool {
        let before = std::mem::replace(&mut self.last_awake, now);
        let paused = now.saturating_duration_since(before) > PAUSE;
        if paused {
            self.pauses.push_back((before, self.pings + 1));
        }
        paused
    }

    /// The earliest that the bytes just read can have arrived. A request's budget counts from here, so one
    /// that waited in the socket of a frozen process does not run late.
    pub(super) fn arrival(&self) -> Instant {
        self.pauses.front().map_or(self.last_awake, |&(began, _)| began)
    }

    /// Whether a ping is due.
    pub(super) fn tick(&mut self) -> bool {
        let unanswered = self.pongs < self.pings;
        self.since_read = self.since_read.saturating_add(1);
        self.since_write = self.since_write.saturating_add(1);
        self.waited = if unanswered { self.waited.saturating_add(1) } else { 0 };
        // A pong can be held up behind a long download, and the broker must hear from us meanwhile.
        let due = self.since_write >= self.ping_after || self.since_read >= self.ping_after && !unanswered;
        if due {
            self.wrote();
        }
        due
    }

    pub(super) fn is_dead(&self) -> bool {
        self.waited > self.patience
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn writing_into_silence_is_no_sign_of_life() {
        let mut pulse = Pulse::new(2 * SECOND, SECOND, Instant::now());
        let ticks = (1..100).find(|_| {
            pulse.wrote();
            if pulse.tick() {
                pulse.pinged();
            }
            pulse.is_dead()
        });
        assert_eq!(ticks, Some(4 + 4 + 1));
    }

    #[test]
    fn a_long_download_keeps_both_ends_content() {
        let (mut pulse, mut pings) = (Pulse::new(2 * SECOND, SECOND, Instant::now()), 0);
        for _ in 0..40 {
            pulse.heard();
            if pulse.tick() {
                pings = pulse.pinged();
            }
            assert!(!pulse.is_dead());
        }
        assert_eq!(pings, 10);
    }

    #[test]
    fn what_is_read_after_a_pause_is_as_old_as_the_pause_until_the_next_pong() {
        let start = Instant::now();
        let mut pulse = Pulse::new(30 * SECOND, SECOND, start);
        assert!(!pulse.awake(start + TICK));
        pulse.pinged();
        assert!(pulse.awake(start + 9 * SECOND));
        pulse.pinged();
        pulse.ponged();
        assert_eq!(pulse.arrival(), start + TICK, "that pong answered a ping from before the pause");
        pulse.ponged();
        assert_eq!(pulse.arrival(), start + 9 * SECOND);
    }
}
