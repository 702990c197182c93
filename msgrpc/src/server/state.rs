//! What all the requests of one peer share, and what they must hear from its links.

use std::sync::Arc;
use std::time::Duration;

use msgrpc_transport::internal::{
    ConnectionId, DEFAULT_FRESHNESS, Identity, Link, LinkKind, LocalPeer, Phase, Shutdown,
};
use msgrpc_transport::{Limits, SetupError};
use tokio::sync::{Semaphore, SetOnce};
use tokio::time::Instant;

use super::admission::Admission;
use super::authorizer::Authorizer;
use super::claims::{Claims, HEARTBEAT, with_timeout};
use super::control::CONTROL_CALLS;
use super::deadline::ExpirySenders;
use super::events::Subscriptions;
use super::jobs::{self, Jobs};
use super::refusals::Refusals;
use super::services::{Services, store_name};
use super::stats::MethodCounts;
use super::streams::Streams;
use super::{Context, Instance};
use crate::client::ClientState;
use crate::handle::Handle;
use crate::hooks::Hooks;
use crate::protocol::clock::Clock;
use crate::protocol::{BUILTIN_PATH, DEFAULT_TICKET_LIFETIME};
use crate::router::Router;
use crate::store::DynStore;

const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct ServerSettings {
    pub(crate) authorizer: Option<Box<Authorizer>>,
    pub(crate) span_level: tracing::Level,
    pub(crate) hooks: Hooks<Context>,
    pub(crate) freshness: Duration,
    pub(crate) key_lifetime: Duration,
    pub(crate) ticket_lifetime: Duration,
    pub(crate) accepts_only_clock_deadlines: bool,
    pub(crate) longest_lease: Duration,
    pub(crate) allows_lease_takeover: bool,
    pub(crate) deadline_margin: Duration,
}

impl Default for ServerSettings {
    fn default() -> Self {
        Self {
            authorizer: None,
            span_level: tracing::Level::INFO,
            hooks: Hooks::new(),
            freshness: DEFAULT_FRESHNESS,
            key_lifetime: Duration::from_secs(24 * 60 * 60),
            ticket_lifetime: DEFAULT_TICKET_LIFETIME,
            accepts_only_clock_deadlines: false,
            longest_lease: Duration::from_secs(60 * 60),
            allows_lease_takeover: false,
            deadline_margin: Duration::ZERO,
        }
    }
}

/// The part of a server that a [`Context`] may keep. It holds no store, service or connection.
pub(super) struct Shared {
    pub(super) server: Handle<ServerState>,
    pub(super) client: Handle<ClientState>,
    pub(super) runtime: tokio::runtime::Handle,
    /// While `Draining`, accepted requests are finished. From `Closing` on, no method starts.
    pub(super) shutdown: Shutdown,
    pub(super) clock: Clock,
    pub(super) deadline_margin: Duration,
}

/// It lasts for as long as any method runs, also after a shutdown.
pub(crate) struct ServerState {
    pub(super) local: Arc<LocalPeer>,
    pub(super) router: Arc<Router>,
    pub(super) shared: Arc<Shared>,
    pub(super) settings: ServerSettings,
    /// Until every transport has started, requests wait, since starting may still fail.
    pub(super) started: SetOnce<()>,
    pub(super) services: Services,
    pub(super) admission: Admission,
    pub(super) control_calls: Arc<Semaphore>,
    pub(super) claims: Claims,
    pub(super) refusals: Refusals,
    pub(super) jobs: Jobs,
    pub(super) expiry_senders: ExpirySenders,
    pub(super) subscriptions: Subscriptions,
    pub(super) streams: Streams,
    pub(super) started_at: Instant,
    /// Of subscriptions, and of requests that name no method.
    pub(super) other: MethodCounts,
}

impl ServerState {
    /// Binds `handle` to the new server. Its methods make their calls through `client`.
    pub(crate) fn new(
        local: Arc<LocalPeer>,
        router: Arc<Router>,
        instances: Vec<(Option<String>, Instance)>,
        store: Arc<dyn DynStore>,
        settings: ServerSettings,
        handle: &Handle<Self>,
        client: Handle<ClientState>,
    ) -> Result<Arc<Self>, SetupError> {
        let shared = Shared {
            server: handle.clone(),
            client,
            runtime: tokio::runtime::Handle::current(),
            shutdown: Shutdown::default(),
            clock: Clock::new(),
            deadline_margin: settings.deadline_margin,
        };
        let server = Arc::new(Self {
            shared: Arc::new(shared),
            started: SetOnce::new(),
            services: Services::new(local.identity().name(), instances)?,
            admission: Admission::new(local.limits()),
            control_calls: Arc::new(Semaphore::new(CONTROL_CALLS)),
            claims: Claims::new(store),
            refusals: Refusals::new(),
            jobs: Jobs::default(),
            expiry_senders: ExpirySenders::default(),
            subscriptions: Subscriptions::default(),
            streams: Streams::new(local.limits()),
            started_at: Instant::now(),
            other: MethodCounts::default(),
            local,
            router,
            settings,
        });
        handle.bind(&server);
        if server.local.role().serves() {
            server.spawn_background_tasks();
        }
        Ok(server)
    }

    /// Separate tasks, so that a slow store does not prolong the subscriptions of a revoked key.
    fn spawn_background_tasks(&self) {
        let handle = self.shared.server.clone();
        self.claims.heartbeats.spawn(HEARTBEAT, move || {
            let server = handle.get();
            async move {
                let Ok(server) = server else { return false };
                server.claims.heartbeat().await
            }
        });
        let handle = self.shared.server.clone();
        self.jobs.polls.spawn(jobs::INTERVAL, move || {
            let server = handle.get();
            async move {
                let Ok(server) = server else { return false };
                jobs::poll(&server).await
            }
        });
        let handle = self.shared.server.clone();
        self.subscriptions.sweeps.spawn(SWEEP_INTERVAL, move || {
            std::future::ready(handle.get().is_ok_and(|it| it.subscriptions.sweep(&it, Instant::now())))
        });
    }

    pub(super) fn identity(&self) -> &Identity {
        self.local.identity()
    }

    pub(super) fn name(&self) -> &str {
        self.identity().name()
    }

    pub(super) fn limits(&self) -> &Limits {
        self.local.limits()
    }

    pub(crate) fn expose(&self, path: Option<&str>, instance: Instance) -> Result<(), SetupError> {
        if !self.local.role().serves() {
            return Err(SetupError::new(
                "this peer was started only to call: call `serve_later` on its builder",
            ));
        }
        self.services.add(path, instance)
    }

    pub(crate) fn unexpose(&self, path: &str) -> bool {
        let Some(service) = self.services.remove(path) else { return false };
        self.subscriptions.remove_at(&service.instance.emitter, path);
        true
    }

    pub(crate) fn has_durable_store(&self) -> bool {
        self.claims.store().is_durable()
    }

    /// Asks the store something, and gives it as long as a command would.
    pub(crate) async fn is_store_reachable(&self) -> bool {
        with_timeout(self.claims.store().owner(&store_name(self.name(), BUILTIN_PATH))).await.is_ok()
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.shared.shutdown.has_reached(Phase::Draining)
    }

    pub(crate) fn start_serving(&self) {
        let _ = self.started.set(());
    }

    pub(crate) fn connected(&self, link: &Link) {
        if link.kind() != LinkKind::Accepted {
            self.refusals.connected();
        }
    }

    /// A connection has ended, or a link has closed.
    pub(crate) fn disconnected(&self, scope: ConnectionId) {
        self.subscriptions.remove(self, scope, None);
    }

    pub(crate) fn presence(&self, link: &Link, peer: &str, online: bool) {
        if online {
            self.expiry_senders.forget(peer);
        } else {
            self.subscriptions.remove(self, link.id(), Some(peer));
        }
    }

    /// Turns new requests away.
    pub(crate) fn drain(&self) {
        self.shared.shutdown.enter(Phase::Draining);
    }

    /// Resolves once no request is in flight, and then no result is being streamed.
    pub(crate) async fn idle(&self) {
        self.admission.idle().await;
        self.streams.idle().await;
    }

    /// Starts no more methods, and answers for those that still run.
    pub(crate) fn stop(&self) {
        self.shared.shutdown.enter(Phase::Closing);
        // Requests that wait for the start are refused now.
        self.start_serving();
    }

    /// An emitter can outlive its peer, and would keep that peer's links for ever.
    pub(crate) fn end_subscriptions(&self) {
        self.subscriptions.remove_all(self);
    }
}
