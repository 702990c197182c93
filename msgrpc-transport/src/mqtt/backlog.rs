//! Finds the end of what a broker has queued for this client, which MQTT does not mark.
//!
//! A publish to our own response topic joins the back of that queue, so its return is the end. Access rules
//! or a full queue can swallow it in silence. So it is sent again, and the end is also reached when the broker,
//! with everything acknowledged, has sent nothing for half a second and then answers a ping.

use bytes::Bytes;

use super::properties::CORRELATION_DATA;
use super::received::Received;

const MARKER: &str = "msgrpc end of queue ";
const QUIET_TICKS: u32 = 3;
const TICKS_BETWEEN_MARKERS: u32 = 4;

/// Whether this is anybody's marker, from this connection or an earlier one.
pub(crate) fn is_marker(publish: &Received) -> bool {
    publish.payload().starts_with(MARKER.as_bytes())
        && publish.properties().flatten().all(|it| it.id != CORRELATION_DATA)
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum ProbeAction {
    Wait,
    SendMarker,
    Ping,
}

pub(crate) struct BacklogProbe {
    pub(super) marker: Bytes,
    pub(super) ticks: u32,
    quiet_ticks: u32,
    /// The ping that went out in the present silence.
    ping: Option<u64>,
}

impl BacklogProbe {
    pub(crate) fn new() -> Self {
        let marker = format!("{MARKER}{:016x}", rand::random::<u64>()).into();
        Self { marker, ticks: 0, quiet_ticks: 0, ping: None }
    }

    pub(crate) fn heard_more(&mut self) {
        self.quiet_ticks = 0;
        self.ping = None;
    }

    /// Notes a publish, and says whether it is the end.
    pub(super) fn ends_with(&mut self, payload: &[u8]) -> bool {
        self.heard_more();
        self.marker == payload
    }

    pub(crate) fn tick(&mut self) -> ProbeAction {
        self.ticks = self.ticks.saturating_add(1);
        self.quiet_ticks = self.quiet_ticks.saturating_add(1);
        match self.quiet_ticks {
            QUIET_TICKS => ProbeAction::Ping,
            _ if self.ticks.is_multiple_of(TICKS_BETWEEN_MARKERS) => ProbeAction::SendMarker,
            _ => ProbeAction::Wait,
        }
    }

    pub(crate) fn pinged(&mut self, number: u64) {
        self.ping = Some(number);
    }

    pub(crate) fn ends_with_pong(&self, pongs: u64) -> bool {
        self.ping.is_some_and(|ping| pongs >= ping)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_probes_marker_ends_it() {
        let mut probe = BacklogProbe::new();
        let earlier = BacklogProbe::new();
        assert!(!probe.ends_with(&earlier.marker));
        assert!(probe.ends_with(&probe.marker.clone()));
    }

    #[test]
    fn a_pong_ends_it_only_if_nothing_came_since_its_ping() {
        let mut probe = BacklogProbe::new();
        assert_eq!(
            [probe.tick(), probe.tick(), probe.tick()],
            [ProbeAction::Wait, ProbeAction::Wait, ProbeAction::Ping]
        );
        probe.pinged(2);
        assert!(!probe.ends_with_pong(1) && probe.ends_with_pong(2));
        probe.ends_with(b"more");
        assert!(!probe.ends_with_pong(2));
    }
}
