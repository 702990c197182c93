//! What all the clients of one peer share, and where their answers, events and link changes come in.

use std::sync::Arc;
use std::time::Duration;

use msgrpc_transport::internal::{ConnectionId, DEFAULT_FRESHNESS, Dropped, Inbound, Kind, Link, LocalPeer};
use msgrpc_transport::{Encoding, Limits};

use super::OutgoingCall;
use super::destination::Destinations;
use super::in_flight::InFlight;
use super::streams::OpenStreams;
use super::subscription::RemoteSubscriptions;
use crate::hooks::Hooks;
use crate::protocol::DEFAULT_TICKET_LIFETIME;
use crate::router::Router;

pub(crate) struct ClientSettings {
    pub(crate) encoding: Encoding,
    pub(crate) timeout: Duration,
    pub(crate) ticket_timeout: Duration,
    pub(crate) freshness: Duration,
    pub(crate) resubscribe_interval: Duration,
    pub(crate) sends_only_clock_deadlines: bool,
    pub(crate) unsubscribes_as_replica: bool,
    pub(crate) span_level: tracing::Level,
    pub(crate) hooks: Hooks<OutgoingCall>,
}

impl Default for ClientSettings {
    fn default() -> Self {
        Self {
            encoding: Encoding::MsgPack,
            timeout: Duration::from_secs(10),
            ticket_timeout: DEFAULT_TICKET_LIFETIME,
            freshness: DEFAULT_FRESHNESS,
            resubscribe_interval: Duration::from_secs(30),
            sends_only_clock_deadlines: false,
            unsubscribes_as_replica: false,
            span_level: tracing::Level::INFO,
            hooks: Hooks::new(),
        }
    }
}

pub(crate) struct ClientState {
    pub(super) local: Arc<LocalPeer>,
    pub(super) router: Arc<Router>,
    pub(super) settings: ClientSettings,
    pub(crate) runtime: tokio::runtime::Handle,
    pub(super) in_flight: InFlight,
    pub(super) destinations: Destinations,
    pub(super) subscriptions: RemoteSubscriptions,
    pub(super) open_streams: OpenStreams,
}

impl ClientState {
    pub(crate) fn new(local: Arc<LocalPeer>, router: Arc<Router>, settings: ClientSettings) -> Arc<Self> {
        Arc::new(Self {
            local,
            router,
            settings,
            runtime: tokio::runtime::Handle::current(),
            in_flight: InFlight::new(),
            destinations: Destinations::default(),
            subscriptions: RemoteSubscriptions::default(),
            open_streams: OpenStreams::default(),
        })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.settings.timeout
    }

    pub(super) fn limits(&self) -> &Limits {
        self.local.limits()
    }

    /// Takes an answer or an event.
    pub(crate) fn deliver(&self, inbound: &mut Inbound) -> Result<(), Dropped> {
        match inbound.frame.kind() {
            Kind::Event => self.subscriptions.deliver(inbound),
            _ => self.in_flight.deliver(inbound),
        }
    }

    pub(crate) fn connected(&self, link: &Link) {
        self.destinations.changed(link, None, true);
        self.subscriptions.ask_again_over(link.id());
    }

    pub(crate) fn disconnected(&self, link: &Link, connection: ConnectionId, reason: &str) {
        self.in_flight.connection_lost(connection, reason);
        self.subscriptions.lost(link.id(), None);
        // Another link may lead to the same servers.
        if self.router.has_connection() {
            self.subscriptions.ask_again_over(link.id());
        }
    }

    pub(crate) fn link_closed(&self, link: &Link) {
        self.destinations.link_closed(link);
    }

    /// A peer has made its name known on a direct link.
    pub(crate) fn name_learnt(&self, peer: &str) {
        self.subscriptions.ask_again_at(peer);
    }

    pub(crate) fn presence(&self, link: &Link, peer: &str, online: bool) {
        self.destinations.changed(link, Some(peer), online);
        if !online {
            return self.subscriptions.lost(link.id(), Some(peer));
        }
        if self.local.signs() {
            self.in_flight.server_returned(link, peer, self.settings.freshness / 2);
        }
        self.subscriptions.ask_again_at(peer);
    }

    pub(crate) fn stop(&self) {
        self.in_flight.local_stopped();
        self.subscriptions.local_stopped();
    }
}
