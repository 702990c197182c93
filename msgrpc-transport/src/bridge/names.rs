//! Who has a name: one of this bridge's devices, a peer on the broker, or nobody.
//!
//! Connecting under a name that is in use would evict its owner from the broker, so a device waits or is refused.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use smol_str::SmolStr;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::host::{Inbound, Receiver};
use crate::link::{Link, LinkChange};

/// The time for news to arrive: that a name's last owner has gone, or who is online after a reconnect.
const SETTLING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub(super) struct Names(watch::Sender<Roster>);

#[derive(Default)]
struct Roster {
    /// The link of the device that has each.
    held: HashMap<SmolStr, Arc<Link>>,
    online: HashSet<SmolStr>,
    /// From when `online` can be believed. `None` while the broker is away.
    complete_at: Option<Instant>,
    has_connected: bool,
}

enum Obstacle {
    /// It will pass.
    Passing,
    InUse(&'static str),
}

impl Roster {
    fn obstacle(&self, name: &str, now: Instant) -> Option<Obstacle> {
        Some(match self.held.get(name) {
            Some(link) if link.is_connected() => Obstacle::InUse("another link of this bridge has that name"),
            Some(_) => Obstacle::Passing,
            None if self.complete_at.is_none_or(|at| now < at) => Obstacle::Passing,
            None if self.online.contains(name) => {
                Obstacle::InUse("a peer with that name is online on the broker")
            }
            None => return None,
        })
    }
}

/// A name, until this is dropped.
pub(super) struct Claim<'a> {
    names: &'a Names,
    name: SmolStr,
}

impl Names {
    pub(super) async fn claim(&self, name: &SmolStr, link: &Arc<Link>) -> Result<Claim<'_>, &'static str> {
        let (mut changes, mut in_use_since) = (self.0.subscribe(), None);
        loop {
            let (now, mut obstacle) = (Instant::now(), None);
            self.0.send_if_modified(|roster| {
                obstacle = roster.obstacle(name, now);
                obstacle.is_none() && roster.held.insert(name.clone(), Arc::clone(link)).is_none()
            });
            match obstacle {
                None => return Ok(Claim { names: self, name: name.clone() }),
                Some(Obstacle::Passing) => in_use_since = None,
                Some(Obstacle::InUse(why)) if now - *in_use_since.get_or_insert(now) >= SETTLING => {
                    return Err(why);
                }
                Some(Obstacle::InUse(_)) => {}
            }
            let _ = timeout(SETTLING / 4, changes.changed()).await;
        }
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.names.0.send_modify(|roster| {
            roster.held.remove(&self.name);
            // That was the device's own presence, and its `offline` may be slow to come.
            roster.online.remove(&self.name);
        });
    }
}

impl Receiver for Arc<Names> {
    fn frame(&self, _: Inbound) {}

    fn link_changed(&self, _: &Arc<Link>, change: LinkChange<'_>) {
        self.0.send_modify(|roster| match change {
            LinkChange::Connected(_) => {
                // No device can connect before the first list has been read.
                let wait = if roster.has_connected { SETTLING } else { Duration::ZERO };
                (roster.complete_at, roster.has_connected) = (Some(Instant::now() + wait), true);
            }
            LinkChange::Disconnected(..) => (roster.complete_at, roster.online) = (None, HashSet::new()),
            LinkChange::Opened | LinkChange::Closed => {}
        });
    }

    fn presence(&self, link: &Arc<Link>, peer: &str, online: bool) {
        let most = link.host().limits().known_peers;
        self.0.send_if_modified(|roster| match online {
            true => roster.online.len() < most && roster.online.insert(peer.into()),
            false => roster.online.remove(peer),
        });
    }
}
