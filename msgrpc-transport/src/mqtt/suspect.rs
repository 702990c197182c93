//! Finds a frame that makes the broker hang up, so that it is not sent again for ever.
//!
//! Not every limit is declared: MQTT 3.1.1 has no way to, and some brokers disconnect in place of refusing.

use std::time::Duration;

use smol_str::SmolStr;

use crate::frame::Correlation;
use crate::link::Outbound;

/// A connection that ends sooner than this may have been ended by what was sent first.
pub(super) const SHORT_LIFE: Duration = Duration::from_secs(10);
const STRIKES: u32 = 3;

#[derive(Default)]
pub(super) struct Suspects {
    /// This many frames are sent one at a time, so that the next loss points at one of them.
    to_try: usize,
    last: Option<(SmolStr, Correlation, SmolStr)>,
    strikes: u32,
}

impl Suspects {
    pub(super) fn one_at_a_time(&self) -> bool {
        self.to_try > 0
    }

    pub(super) fn acknowledged(&mut self) {
        self.to_try = self.to_try.saturating_sub(1);
        self.strikes = 0;
    }

    /// Takes the culprit, once it is known, out of what a lost connection left unacknowledged.
    pub(super) fn convict(
        &mut self,
        unconfirmed: &mut Vec<Outbound>,
        lifetime: Duration,
    ) -> Option<Outbound> {
        if lifetime >= SHORT_LIFE {
            *self = Self::default();
            return None;
        }
        self.to_try = self.to_try.max(unconfirmed.len());
        let [only] = unconfirmed.as_slice() else { return None };
        let name = Some((only.frame.topic.clone(), only.frame.correlation.clone(), only.frame.seq.clone()));
        self.strikes = if self.last == name { self.strikes + 1 } else { 1 };
        self.last = name;
        if self.strikes < STRIKES {
            return None;
        }
        self.acknowledged();
        unconfirmed.pop()
    }
}
