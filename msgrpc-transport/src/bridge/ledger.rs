//! A device's requests that wait for their first answer, because on NPC each must get exactly one RESPONSE.

use std::collections::BTreeMap;

use smol_str::SmolStr;
use tokio::time::Instant;

use crate::frame::Correlation;

/// `R` is the way back to the request.
pub(super) struct Ledger<R> {
    /// By correlation, the peer that was called, and the order of arrival. With the time to give up.
    open: BTreeMap<(Correlation, SmolStr, u64), (R, Instant)>,
    opened: u64,
}

impl<R> Ledger<R> {
    pub(super) fn new() -> Self {
        Self { open: BTreeMap::new(), opened: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    pub(super) fn open(&mut self, correlation: Correlation, peer: &str, route: R, until: Instant) {
        self.opened += 1;
        self.open.insert((correlation, peer.into(), self.opened), (route, until));
    }

    /// The oldest request that an answer from `peer` fits.
    pub(super) fn settle(&mut self, correlation: &Correlation, peer: &SmolStr) -> Option<R> {
        let key = |order| (correlation.clone(), peer.clone(), order);
        let oldest = self.open.range(key(0)..=key(u64::MAX)).next()?.0.clone();
        self.open.remove(&oldest).map(|(route, _)| route)
    }

    pub(super) fn into_routes(self) -> impl Iterator<Item = R> {
        self.open.into_values().map(|(route, _)| route)
    }

    pub(super) fn give_up(&mut self, now: Instant, mut overdue: impl FnMut(&R)) {
        self.open.retain(|_, (route, until)| {
            if *until <= now {
                overdue(route);
            }
            *until > now
        });
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn each_request_is_settled_once_by_the_peer_that_was_called_or_given_up() {
        let (mut ledger, now, id) = (Ledger::new(), Instant::now(), Correlation::from("id"));
        for attempt in 1..=3 {
            ledger.open(id.clone(), "plant", attempt, now + Duration::from_secs(attempt));
        }
        assert_eq!(ledger.settle(&id, &"other".into()), None);
        assert_eq!(ledger.settle(&id, &"plant".into()), Some(1));
        let mut overdue = Vec::new();
        ledger.give_up(now + Duration::from_secs(2), |attempt| overdue.push(*attempt));
        assert_eq!(overdue, [2]);
        assert_eq!([(); 2].map(|()| ledger.settle(&id, &"plant".into())), [Some(3), None]);
    }
}
