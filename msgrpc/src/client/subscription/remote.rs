//! One subscription at a server, shared by all local streams of that event.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;
use msgrpc_transport::internal::{ConnectionId, Dropped, Inbound, OwnedTask, PresenceWatch, lock};
use msgrpc_transport::{DropReason, Limits};
use smol_str::SmolStr;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::inbox::Inbox;
use super::sources::{Event, Notice, Sources, Tell};
use crate::client::payload::Payload;
use crate::client::request::Request;
use crate::client::{ClientState, send};

/// Peer, path and event.
type Key = [SmolStr; 3];

#[derive(Default)]
pub(crate) struct RemoteSubscriptions(Mutex<HashMap<Key, Entry>>);

struct Entry {
    remote: Arc<RemoteSubscription>,
    _renewing: OwnedTask,
    /// The server's `online` is the sign to ask again.
    _watches: Vec<PresenceWatch>,
}

pub(super) struct RemoteSubscription {
    pub(super) key: Key,
    pub(super) request: Box<Request>,
    limits: Limits,
    pub(super) ask_again: Notify,
    pub(super) renewed: Notify,
    /// Events are being held back for a gap.
    pub(super) gap_opened: Notify,
    pub(super) ask_all_replicas: Notify,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    /// Events count only if they come the way that the last request went.
    pub(super) link: Option<ConnectionId>,
    /// Copied on write, so that readers are woken with no lock held.
    pub(super) inboxes: Arc<Vec<Arc<Mutex<Inbox>>>>,
    pub(super) sources: Sources,
    /// The topic for all replicas has been tried in vain.
    pub(super) broadcast_failed_at: Option<Instant>,
}

impl RemoteSubscriptions {
    /// Starts listening. Asking the server is up to the caller, who wants to know the answer.
    pub(super) fn listen(
        client: &Arc<ClientState>,
        request: &Request,
        event: SmolStr,
        mut inbox: Inbox,
    ) -> LocalStream {
        let key = [request.fields.peer.clone(), request.fields.path.clone(), event];
        let mut subscriptions = lock(&client.subscriptions.0);
        let entry = subscriptions.entry(key.clone()).or_insert_with(|| {
            let sources = Sources::new(Instant::now());
            let remote = Arc::new(RemoteSubscription {
                key,
                request: request.detached(),
                limits: client.limits().clone(),
                ask_again: Notify::new(),
                renewed: Notify::new(),
                gap_opened: Notify::new(),
                ask_all_replicas: Notify::new(),
                state: Mutex::new(State {
                    link: None,
                    inboxes: Arc::default(),
                    sources,
                    broadcast_failed_at: None,
                }),
            });
            let renewing = Arc::clone(&remote).keep_alive(client.settings.resubscribe_interval);
            let mut _watches = client.router.watch(&request.fields.peer);
            if client.settings.unsubscribes_as_replica {
                _watches.extend(client.router.watch(client.local.identity().name()));
            }
            Entry { remote, _renewing: OwnedTask(client.runtime.spawn(renewing)), _watches }
        });
        let mut state = lock(&entry.remote.state);
        for (epoch, seq) in state.sources.positions().filter(|_| state.sources.are_replicas) {
            inbox.take_notice(&Notice::Joined(epoch, seq), client.limits());
        }
        let inbox = Arc::new(Mutex::new(inbox));
        Arc::make_mut(&mut state.inboxes).push(Arc::clone(&inbox));
        LocalStream { remote: Arc::clone(&entry.remote), inbox }
    }

    pub(crate) fn deliver(&self, inbound: &Inbound) -> Result<(), Dropped> {
        let frame = &inbound.frame;
        let key = [frame.source(), frame.path(), frame.event()].map(SmolStr::from);
        let remote = lock(&self.0).get(&key).map(|entry| Arc::clone(&entry.remote));
        let remote =
            remote.filter(|remote| lock(&remote.state).link == Some(inbound.route.link().id())).ok_or_else(
                || DropReason::Unexpected.because("nobody here subscribes to this event from that sender"),
            )?;
        let position = frame.seq().map(|seq| (SmolStr::from(frame.epoch().unwrap_or_default()), seq));
        let event = Event { payload: Payload::of(frame), position };
        if remote.update(|sources, tell| sources.event(event, inbound.arrived, &remote.limits, tell)) {
            remote.gap_opened.notify_one();
        }
        Ok(())
    }

    /// The server may have forgotten us: it has come online.
    pub(crate) fn ask_again_at(&self, peer: &str) {
        for remote in self.matching(|remote| remote.key[0] == peer) {
            remote.ask_again.notify_one();
        }
    }

    /// The server may have forgotten us: the way to it was down.
    pub(crate) fn ask_again_over(&self, link: ConnectionId) {
        for remote in self.matching(|remote| lock(&remote.state).link == Some(link)) {
            remote.ask_again.notify_one();
        }
    }

    /// A link is down, or one peer on it has gone.
    pub(crate) fn lost(&self, link: ConnectionId, peer: Option<&str>) {
        let is_affected = |it: &RemoteSubscription| {
            peer.is_none_or(|peer| it.key[0] == peer) && lock(&it.state).link == Some(link)
        };
        for remote in self.matching(is_affected) {
            remote.update(Sources::lose);
        }
    }

    fn matching(&self, is_wanted: impl Fn(&RemoteSubscription) -> bool) -> Vec<Arc<RemoteSubscription>> {
        lock(&self.0)
            .values()
            .map(|entry| &entry.remote)
            .filter(|remote| is_wanted(remote))
            .cloned()
            .collect()
    }

    pub(crate) fn local_stopped(&self) {
        let entries = std::mem::take(&mut *lock(&self.0));
        for entry in entries.values() {
            entry.remote.update(|sources, tell| sources.release_held(None, tell));
            for inbox in entry.remote.inboxes().iter() {
                Inbox::update(inbox, Inbox::close);
            }
        }
    }
}

impl RemoteSubscription {
    /// Notices reach the inboxes under the lock, which keeps their order. Readers are woken after it.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Sources, Tell<'_>) -> T) -> T {
        let mut state = lock(&self.state);
        let inboxes = Arc::clone(&state.inboxes);
        let mut tell = |notice: Notice<'_>| {
            for inbox in inboxes.iter() {
                lock(inbox).take_notice(&notice, &self.limits);
            }
        };
        let result = change(&mut state.sources, &mut tell);
        drop(state);
        for inbox in inboxes.iter() {
            Inbox::update(inbox, |_| {});
        }
        result
    }

    pub(super) fn inboxes(&self) -> Arc<Vec<Arc<Mutex<Inbox>>>> {
        Arc::clone(&lock(&self.state).inboxes)
    }

    pub(super) fn sources<T>(&self, read: impl FnOnce(&Sources) -> T) -> T {
        read(&lock(&self.state).sources)
    }
}

/// Replicas share a name, and so one subscription at the server: none may end it for the others.
fn may_unsubscribe(client: &ClientState) -> bool {
    client.local.identity().replica().is_none()
        || client.settings.unsubscribes_as_replica && !client.router.is_own_name_online()
}

/// One stream's share of a remote subscription. The last to be dropped unsubscribes.
pub(super) struct LocalStream {
    pub(super) remote: Arc<RemoteSubscription>,
    pub(super) inbox: Arc<Mutex<Inbox>>,
}

impl Drop for LocalStream {
    fn drop(&mut self) {
        let Ok(client) = self.remote.request.client.get() else { return };
        // Held until `off` is queued, so that a new stream's `on` follows it. That reaches no code of the
        // application: `off` skips spans and middleware, and a request that finds no room fails without a log line.
        let mut subscriptions = lock(&client.subscriptions.0);
        let mut state = lock(&self.remote.state);
        Arc::make_mut(&mut state.inboxes).retain(|inbox| !Arc::ptr_eq(inbox, &self.inbox));
        if state.inboxes.is_empty()
            && subscriptions.remove(&self.remote.key).is_some()
            && may_unsubscribe(&client)
        {
            let mut request = self.remote.request.unsubscription();
            if state.sources.hears_all {
                request.extras().topic =
                    Some(client.local.identity().topic_of_replica(&self.remote.key[0], None));
            }
            send::and_forget(&client, request);
        }
    }
}
