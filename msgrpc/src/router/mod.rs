//! Who is online, and which link leads to each.

mod connection;

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use foldhash::{HashMap, HashSet};
use msgrpc_transport::internal::{
    ConnectionId, Inbound, Link, LinkChange, LinkKind, Outbound, PresenceScope, PresenceWatch, Proof, lock,
};
use smol_str::SmolStr;
use tokio::sync::watch;

pub use connection::Connection;

use crate::{Error, Result};

/// Further names on one direct link are served, but cannot be called.
const NAMES_PER_LINK: usize = 16;
/// So many of the links that already use a name are tested when another claims it.
const PROBES_PER_CLAIM: usize = 8;

/// With this many names online, watching them all has begun to cost.
const MANY_PEERS: usize = 300;

#[derive(Default)]
pub(crate) struct Router {
    table: Mutex<Table>,
    changes: watch::Sender<()>,
    /// Whether this peer says hello on the links that it dials: it serves, or must learn who is at the far end.
    greets: AtomicBool,
    is_own_name_online: AtomicBool,
}

#[derive(Default)]
struct Table {
    /// Brokers and dialled links, in the order in which they were configured.
    outward: Vec<Outward>,
    /// The direct links that have used a name. The first has it.
    links_by_name: HashMap<SmolStr, Vec<Arc<Link>>>,
    names_by_link: HashMap<ConnectionId, Vec<SmolStr>>,
    is_closed: bool,
}

struct Outward {
    link: Arc<Link>,
    status: Connection,
    /// A broker's presence list.
    online: HashSet<SmolStr>,
    /// The names that have been waited for. They stay watched, as they would be under a wildcard.
    awaited: HashMap<SmolStr, PresenceWatch>,
    has_warned: bool,
    /// Who was at a dialled address before a reconnect. Calls still go there, but somebody else may have the
    /// address now, so they do not count as online.
    earlier_names: HashSet<SmolStr>,
}

impl Outward {
    fn watch_for_good(&mut self, peer: &str) -> Option<PresenceWatch> {
        let watch = self.link.watch_by_name(peer)?;
        if self.awaited.len() < self.link.local().limits().known_peers {
            self.awaited.insert(peer.into(), watch.clone());
        }
        Some(watch)
    }
}

impl Table {
    fn outward(&mut self, link: &Link) -> Option<&mut Outward> {
        self.outward.iter_mut().find(|outward| outward.link.id() == link.id())
    }

    /// Returns whether the name is new on this link.
    fn learn_name(&mut self, link: &Arc<Link>, name: &str, is_proven: bool) -> bool {
        let names = self.names_by_link.entry(link.id()).or_default();
        if names.len() == NAMES_PER_LINK || names.iter().any(|known| known == name) {
            return false;
        }
        names.push(name.into());
        let links = self.links_by_name.entry(name.into()).or_default();
        // A peer that proves its name has most likely reconnected. A mere claim displaces nobody.
        links.insert(if is_proven { 0 } else { links.len() }, Arc::clone(link));
        true
    }

    /// Returns the names that the link had.
    fn forget_names(&mut self, link: &Link) -> Vec<SmolStr> {
        let names = self.names_by_link.remove(&link.id()).unwrap_or_default();
        for name in &names {
            let mut links = self.links_by_name.remove(name).unwrap_or_default();
            links.retain(|other| other.id() != link.id());
            if !links.is_empty() {
                self.links_by_name.insert(name.clone(), links);
            }
        }
        names
    }

    fn disconnected(&mut self, link: &Arc<Link>, reason: &str) {
        let names = self.forget_names(link);
        if let Some(name) = link.far_end() {
            self.learn_name(link, name, true);
        }
        if let Some(outward) = self.outward(link) {
            outward.status.went_down(reason);
            outward.earlier_names.extend(names);
            // A broker sends the list again with the next connection.
            outward.online.clear();
        }
    }

    /// A link that is down is chosen only if no other could do.
    fn link_to(&self, peer: &str) -> Option<&Arc<Link>> {
        if let [only] = self.outward.as_slice()
            && self.links_by_name.is_empty()
        {
            return Some(&only.link);
        }
        let is_down =
            |link: &Link| self.outward.iter().any(|it| it.link.id() == link.id() && !it.status.is_up());
        let mut first = None;
        let working = self.links_to(peer).find(|link| {
            first.get_or_insert(*link);
            !is_down(link)
        });
        let only_unnamed = || {
            let mut unnamed = self.outward.iter().map(|it| &it.link).filter(|link| link.far_end().is_none());
            unnamed.next().filter(|_| unnamed.next().is_none())
        };
        let brokers = || self.outward.iter().filter(|outward| outward.link.kind() == LinkKind::Broker);
        let broker = || brokers().find(|outward| outward.status.is_up()).or_else(|| brokers().next());
        working.or(first).or_else(|| Some(&broker()?.link)).or_else(only_unnamed)
    }

    /// The links on which `peer` is known, best first.
    fn links_to(&self, peer: &str) -> impl Iterator<Item = &Arc<Link>> {
        let outward = |is_there: fn(&Outward, &str) -> bool| {
            self.outward.iter().filter(move |outward| is_there(outward, peer)).map(|outward| &outward.link)
        };
        outward(|it, peer| it.link.far_end() == Some(peer))
            .chain(outward(|it, peer| it.online.contains(peer)))
            .chain(self.links_by_name.get(peer).into_iter().flatten())
            .chain(outward(|it, peer| it.earlier_names.contains(peer)))
    }
}

impl Router {
    pub(crate) fn link_to(&self, peer: &str) -> Result<Arc<Link>> {
        let table = lock(&self.table);
        match table.link_to(peer) {
            _ if table.is_closed => Err(crate::handle::stopped()),
            Some(link) => Ok(Arc::clone(link)),
            None if table.outward.is_empty() => {
                Err(Error::never_left(format_args!("{peer} is not connected to this peer")))
            }
            None => Err(Error::never_left(format_args!(
                "no link is known to lead to {peer}: add ?peer={peer} to its URL"
            ))),
        }
    }

    /// Asks each broker about `peer`. The watches that it returns last only as long as they are kept.
    pub(crate) fn watch_for_good(&self, peer: &str) -> Vec<PresenceWatch> {
        let mut table = lock(&self.table);
        let mut watches = Vec::new();
        for outward in &mut table.outward {
            // Without a wildcard, it may be listed only for as long as a subscription lasts.
            if outward.link.presence_scope() == PresenceScope::All && outward.online.contains(peer) {
                continue;
            }
            watches.extend(outward.watch_for_good(peer));
        }
        watches
    }

    /// The same on one link. `None` if `peer` is online there, or if that link knows no presence.
    pub(crate) fn watch_if_absent(&self, link: &Link, peer: &str) -> Option<PresenceWatch> {
        lock(&self.table).outward(link).filter(|outward| !outward.online.contains(peer))?.watch_for_good(peer)
    }

    /// The links to brokers.
    pub(crate) fn brokers(&self) -> Vec<Arc<Link>> {
        let table = lock(&self.table);
        table
            .outward
            .iter()
            .map(|it| &it.link)
            .filter(|link| link.kind() == LinkKind::Broker)
            .cloned()
            .collect()
    }

    /// Watches `peer` on each broker that would otherwise say nothing of it.
    pub(crate) fn watch(&self, peer: &str) -> Vec<PresenceWatch> {
        lock(&self.table).outward.iter().filter_map(|outward| outward.link.watch(peer)).collect()
    }

    /// Whether it connects only to brokers, and watches nobody there.
    pub(crate) fn is_presence_off(&self) -> bool {
        lock(&self.table).outward.iter().all(|outward| outward.link.presence_scope() == PresenceScope::Off)
    }

    pub(crate) fn has_connection(&self) -> bool {
        lock(&self.table).outward.iter().any(|outward| outward.status.is_up())
    }

    pub(crate) fn is_online(&self, peer: &str) -> bool {
        let table = lock(&self.table);
        table.outward.iter().any(|outward| outward.online.contains(peer))
            || table.links_by_name.get(peer).is_some_and(|links| links.iter().any(|link| link.is_connected()))
    }

    pub(crate) fn online(&self) -> BTreeSet<String> {
        let table = lock(&self.table);
        let direct =
            table.links_by_name.iter().filter(|(_, links)| links.iter().any(|link| link.is_connected()));
        let on_brokers = table.outward.iter().flat_map(|outward| &outward.online);
        on_brokers.chain(direct.map(|(name, _)| name)).map(SmolStr::to_string).collect()
    }

    pub(crate) fn connections(&self) -> Vec<Connection> {
        lock(&self.table).outward.iter().map(|outward| outward.status.clone()).collect()
    }

    /// A listener says who it is only in answer to a hello, which a peer that only calls has had no need for.
    pub(crate) fn start_greeting(&self) {
        if self.greets.swap(true, Ordering::SeqCst) {
            return;
        }
        let links: Vec<_> =
            lock(&self.table).outward.iter().map(|outward| Arc::clone(&outward.link)).collect();
        for link in links.iter().filter(|link| link.is_connected()) {
            self.greet(link);
        }
    }

    pub(crate) fn greet(&self, link: &Link) {
        if link.kind() == LinkKind::Dialled && self.greets.load(Ordering::SeqCst) {
            link.send(Outbound::new(link.local().identity().hello()));
        }
    }

    pub(crate) fn knows_every_far_end(&self) -> bool {
        let table = lock(&self.table);
        let mut dialled = table.outward.iter().filter(|outward| outward.link.kind() == LinkKind::Dialled);
        dialled.all(|outward| table.names_by_link.contains_key(&outward.link.id()))
    }

    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits until `condition` holds.
    pub(crate) async fn until(&self, condition: impl Fn(&Self) -> bool) {
        let mut changes = self.changes();
        while !condition(self) && changes.changed().await.is_ok() {}
    }

    /// Returns whether the frame's source is new on its link.
    pub(crate) fn learn_name(&self, inbound: &Inbound) -> bool {
        let link = inbound.route.link();
        let name = inbound.frame.source();
        if link.first_name().get().is_some_and(|first| first == name) {
            return false;
        }
        let mut table = lock(&self.table);
        let is_known =
            table.names_by_link.get(&link.id()).is_some_and(|names| names.iter().any(|it| it == name));
        // A frame that has outlived its connection says nothing about the next one.
        if is_known
            || !inbound.route.is_open()
            || !table.learn_name(link, name, inbound.proof == Proof::Signature)
        {
            return false;
        }
        if link.kind() == LinkKind::Accepted {
            link.first_name().get_or_init(|| name.into());
        }
        let mut is_new = true;
        if let Some(outward) = table.outward(link) {
            is_new = !outward.earlier_names.contains(name);
            if is_new {
                outward.earlier_names.clear();
            }
        }
        let others =
            table.links_by_name.get(name).into_iter().flatten().filter(|other| other.id() != link.id());
        let others: Vec<_> = others.take(PROBES_PER_CLAIM).cloned().collect();
        drop(table);
        // The peer may be back from a power cut, and its old link would take its calls until that timed out.
        for other in others {
            drop(other.probe());
        }
        self.changes.send_replace(());
        is_new
    }

    /// For a replica, this is about another peer, since it has no presence of its own.
    pub(crate) fn is_own_name_online(&self) -> bool {
        self.is_own_name_online.load(Ordering::Relaxed)
    }

    pub(crate) fn presence(&self, link: &Link, peer: &str, online: bool) {
        let is_this_peer = link.local().identity().name() == peer;
        if is_this_peer {
            self.is_own_name_online.store(online, Ordering::Relaxed);
        }
        let mut is_crowded = false;
        if let Some(outward) = lock(&self.table).outward(link) {
            if !online {
                outward.online.remove(peer);
            } else if !is_this_peer && outward.online.len() < link.local().limits().known_peers {
                outward.online.insert(peer.into());
                is_crowded =
                    outward.online.len() > MANY_PEERS && !std::mem::replace(&mut outward.has_warned, true);
            }
        }
        if is_crowded && link.presence_scope() == PresenceScope::All {
            tracing::warn!(
                broker = link.label(),
                "this peer hears of over {MANY_PEERS} others: unless it needs their list, add `presence=named` to the URL"
            );
        }
        self.changes.send_replace(());
    }

    pub(crate) fn link_changed(&self, link: &Arc<Link>, change: LinkChange<'_>) {
        let mut table = lock(&self.table);
        match (change, table.outward(link)) {
            (LinkChange::Opened, _) => {
                if link.kind() != LinkKind::Accepted {
                    let status = Connection::new(link.label());
                    table.outward.push(Outward {
                        link: Arc::clone(link),
                        status,
                        online: HashSet::default(),
                        awaited: HashMap::default(),
                        has_warned: false,
                        earlier_names: HashSet::default(),
                    });
                }
                if let Some(name) = link.far_end() {
                    table.learn_name(link, name, true);
                }
            }
            (LinkChange::Connected(_), Some(outward)) => outward.status.went_up(),
            (LinkChange::Disconnected(_, reason), Some(_)) => table.disconnected(link, reason),
            (LinkChange::Closed, _) => {
                table.outward.retain(|outward| outward.link.id() != link.id());
                table.forget_names(link);
            }
            (_, None) => {}
        }
        // A watcher's waker is the application's code.
        drop(table);
        self.changes.send_replace(());
    }

    pub(crate) fn close(&self) {
        lock(&self.table).is_closed = true;
        self.changes.send_replace(());
    }

    pub(crate) fn is_closed(&self) -> bool {
        lock(&self.table).is_closed
    }
}
