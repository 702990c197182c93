//! Setting a peer up.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use msgrpc_transport::internal::{
    Identity, LocalPeer, LocalPeerConfig, OwnKey, Replica, ResponsePolicy, Role, Side, Verifier, lock,
};
use msgrpc_transport::{Encoding, Endpoint, KeyLookup, Limits, SetupError, Signer, SigningKey};

use super::dispatch::Dispatcher;
use super::{Peer, health};
use crate::client::{ClientSettings, ClientState, Inherited, Stub};
use crate::server::{Instance, ServerSettings, ServerState};
use crate::store::{DynStore, MemoryStore, Store};
use crate::{Access, Client, Context, Middleware, Owner, Server, Target};

/// How long `start` waits for listeners to say who they are, when it has to know.
pub(super) const HELLO_TIMEOUT: Duration = Duration::from_secs(1);

/// The settings of a [`Peer`]. Errors in them are reported by [`start`](Self::start).
///
/// ```
/// # async fn example() -> Result<(), Box<dyn std::error::Error>> {
/// let hmi = msgrpc::Peer::builder("hmi")
///     .sign_with(msgrpc::SigningKey::from_file("hmi.key")?)
///     .trust(msgrpc::KeyRing::from_dir("trusted")?)
///     .connect("mqtt://localhost")
///     .start()
///     .await?;
/// # Ok(()) }
/// ```
#[must_use]
pub struct PeerBuilder {
    name: String,
    prefix: Option<String>,
    group: Option<String>,
    replica_id: Option<String>,
    endpoints: Vec<(Side, Endpoint)>,
    /// Each with its path, if that is not its contract's.
    instances: Vec<(Option<String>, Instance)>,
    serves_later: bool,
    store: Option<Arc<dyn DynStore>>,
    key: Option<OwnKey>,
    trusted: Option<Box<dyn KeyLookup>>,
    response_policy: Option<Box<ResponsePolicy>>,
    limits: Limits,
    drain_timeout: Duration,
    server_settings: ServerSettings,
    client_settings: ClientSettings,
    dispatcher: Dispatcher,
}

impl Peer {
    /// Begins a peer with this name: 1 to 128 characters, without `/`, `+`, `#` or controls.
    pub fn builder(name: impl Into<String>) -> PeerBuilder {
        PeerBuilder {
            name: name.into(),
            prefix: None,
            group: None,
            replica_id: None,
            endpoints: Vec::new(),
            instances: Vec::new(),
            serves_later: false,
            store: None,
            key: None,
            trusted: None,
            response_policy: None,
            limits: Limits::default(),
            drain_timeout: Duration::from_secs(8),
            server_settings: ServerSettings::default(),
            client_settings: ClientSettings::default(),
            dispatcher: Dispatcher::default(),
        }
    }
}

impl PeerBuilder {
    /// Connects to a broker or a listener, and connects again whenever the connection is lost.
    pub fn connect(mut self, endpoint: impl Into<Endpoint>) -> Self {
        self.endpoints.push((Side::Connect, endpoint.into()));
        self
    }

    /// Accepts direct connections.
    pub fn listen(mut self, endpoint: impl Into<Endpoint>) -> Self {
        self.endpoints.push((Side::Listen, endpoint.into()));
        self
    }

    /// Serves a service at its default path.
    pub fn expose(mut self, server: impl Server) -> Self {
        self.instances.push((None, server.into_instance()));
        self
    }

    /// Serves a service at another path, for instance one of several of the same trait.
    pub fn expose_at(mut self, path: impl Into<String>, server: impl Server) -> Self {
        self.instances.push((Some(path.into()), server.into_instance()));
        self
    }

    /// Takes requests even if nothing is exposed yet, so that services can be [added while it runs](Peer::expose).
    pub fn serve_later(mut self) -> Self {
        self.serves_later = true;
        self
    }

    /// Signs everything that this peer sends.
    pub fn sign_with(mut self, key: SigningKey) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Like [`sign_with`](Self::sign_with), for a key that this process cannot read.
    pub fn signer(mut self, signer: impl Signer) -> Self {
        self.key = Some(OwnKey::external(signer));
        self
    }

    /// Drops every request, answer and event that is not freshly signed with its sender's key. A call to a peer
    /// without a key here fails at once, as not run.
    pub fn trust(mut self, keys: impl KeyLookup) -> Self {
        self.trusted = Some(Box::new(keys));
        self
    }

    /// Decides on every call and subscription, those to the built-in `msgrpc` path included. A verdict that
    /// takes over 10 s is `Busy`.
    pub fn authorize<F>(mut self, authorizer: impl Fn(Context) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Access> + Send + 'static,
    {
        self.server_settings.authorizer = Some(Box::new(move |request| authorizer(request).boxed()));
        self
    }

    /// Adds hooks around serving and calling. The first to be added is the outermost.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        let middleware = Arc::new(middleware);
        self.server_settings.hooks.push(Arc::clone(&middleware) as _);
        self.client_settings.hooks.push(middleware);
        self
    }

    /// Keeps outcomes and owner generations here. By default they are kept in memory.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Makes this peer one of a group that shares the requests to its name. Give them all one durable store.
    pub fn replica_of(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Tells this replica from the others in its group. By default it is random.
    pub fn replica_id(mut self, id: impl Into<String>) -> Self {
        self.replica_id = Some(id.into());
        self
    }

    /// The start of every topic. By default `msgrpc/v2`, or `msgrpc/v1` on MQTT 3.1.1.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Replaces the rule for where answers may be published. It gets the topic and the caller's name.
    /// A topic with wildcards, controls or a leading `$` is refused whatever it says.
    pub fn allow_response_topic(
        mut self,
        allows: impl Fn(&str, &str) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.response_policy = Some(Box::new(allows));
        self
    }

    /// The bounds on this peer's memory.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// The encoding of this peer's calls. MsgPack by default. Answers always mirror their request.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.client_settings.encoding = encoding;
        self
    }

    /// The default [timeout](crate::Call::timeout) of this peer's calls. 10 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.client_settings.timeout = timeout;
        self
    }

    /// Ends the calls that a method makes through its [`Context`] this long before its own caller gives up, which leaves it
    /// time to answer. None by default.
    pub fn deadline_margin(mut self, margin: Duration) -> Self {
        self.server_settings.deadline_margin = margin;
        self
    }

    /// Refuses, with `InvalidParams`, every command that has no [clock deadline](crate::DeadlineKind::Clock).
    /// Those of older and third-party callers can otherwise start late if the network holds them up.
    pub fn accept_only_clock_deadlines(mut self) -> Self {
        self.server_settings.accepts_only_clock_deadlines = true;
        self
    }

    /// Sends a command only to a server that has shown its clock, which costs a round trip at first contact.
    /// One for an older or third-party server fails as not run, with `IncompatibleVersion`.
    pub fn send_only_clock_deadlines(mut self) -> Self {
        self.client_settings.sends_only_clock_deadlines = true;
        self
    }

    /// How far a signed frame's timestamp may lie from this peer's clock, either way. 60 s.
    pub fn freshness_window(mut self, window: Duration) -> Self {
        self.server_settings.freshness = window;
        self.client_settings.freshness = window;
        self
    }

    /// How long the outcome of a command with an idempotency key is kept. A day.
    pub fn key_lifetime(mut self, lifetime: Duration) -> Self {
        self.server_settings.key_lifetime = lifetime;
        self
    }

    /// How long the tickets that this peer gives last, and the default wait for a ticket's outcome. 30 minutes.
    pub fn ticket_lifetime(mut self, lifetime: Duration) -> Self {
        self.server_settings.ticket_lifetime = lifetime;
        self.client_settings.ticket_timeout = lifetime;
        self
    }

    /// The longest time for which a [lease](crate::Lease) is granted or renewed at once. An hour.
    pub fn longest_lease(mut self, duration: Duration) -> Self {
        self.server_settings.longest_lease = duration;
        self
    }

    /// Lets a lease be [taken](crate::LeaseRequest::take_over) from its holder, by whoever the
    /// [authorizer](Self::authorize) allows the method `takeOver` at the path `msgrpc`.
    pub fn allow_lease_takeover(mut self) -> Self {
        self.server_settings.allows_lease_takeover = true;
        self
    }

    /// How often subscriptions are asked for again, in case their server has forgotten them. 30 s.
    pub fn resubscribe_every(mut self, interval: Duration) -> Self {
        self.client_settings.resubscribe_interval = interval;
        self
    }

    /// Lowers the level of each call's span from `INFO`, so that a subscriber which leaves out that level costs a call nothing.
    /// A level above `INFO` counts as `INFO`.
    pub fn span_level(mut self, level: tracing::Level) -> Self {
        self.server_settings.span_level = level.max(tracing::Level::INFO);
        self.client_settings.span_level = self.server_settings.span_level;
        self
    }

    /// For the command, which is a replica only so as to evict nobody. It still leaves a subscription in place while a
    /// peer of its name is online.
    #[doc(hidden)]
    pub fn unsubscribe_as_replica(mut self) -> Self {
        self.client_settings.unsubscribes_as_replica = true;
        self
    }

    /// The longest that [`Peer::shutdown`] takes. 8 s, which is within the usual 10 s before a kill.
    pub fn drain_timeout(mut self, timeout: Duration) -> Self {
        self.drain_timeout = timeout;
        self
    }

    /// A client for a service to keep. Its calls work once the peer has started.
    pub fn client<C: Client>(&self, target: impl Into<Target>) -> C {
        Stub::new(self.dispatcher.client.clone(), target.into(), Inherited::default()).typed()
    }

    /// The owner generation of the service that will be at `path`. It works once the peer has started.
    pub fn owner(&self, path: &str) -> Owner {
        Owner::new(self.dispatcher.server.clone(), path)
    }

    /// Connects and listens, and returns once calls can arrive.
    pub async fn start(mut self) -> Result<Peer, SetupError> {
        let mut endpoints = std::mem::take(&mut self.endpoints);
        // Listeners go first, so that a port in use leaves a broker's backlog where it is.
        endpoints.sort_by_key(|(side, _)| *side == Side::Connect);
        let connections = endpoints.iter().filter(|(side, _)| *side == Side::Connect).count();
        let transports: Vec<_> = endpoints
            .into_iter()
            .map(|(side, endpoint)| endpoint.into_transport(side))
            .collect::<Result<_, _>>()?;
        if transports.is_empty() {
            return Err(SetupError::new("a peer needs somewhere to `connect` or `listen`"));
        }
        let mut peer = self.into_peer()?;
        peer.listens = transports.len() > connections;
        if peer.local.role().serves() || connections > 1 {
            peer.router.start_greeting();
        }
        for transport in transports {
            let running = transport.start(Arc::clone(&peer.local)).await?;
            lock(&peer.transports).push(running.into());
        }
        peer.store_gauge = health::start_gauges(&peer);
        peer.server.start_serving();
        if connections > 1 {
            let _ =
                tokio::time::timeout(HELLO_TIMEOUT, peer.router.until(|it| it.knows_every_far_end())).await;
        }
        Ok(peer)
    }

    fn into_peer(self) -> Result<Peer, SetupError> {
        let replica = match (self.group, self.replica_id) {
            (Some(group), id) => Some(Replica {
                group,
                id: id.unwrap_or_else(|| format!("{:012x}", rand::random::<u64>() >> 16)),
            }),
            (None, Some(_)) => {
                return Err(SetupError::new("a replica id needs a group: call `replica_of` too"));
            }
            (None, None) => None,
        };
        if self.client_settings.resubscribe_interval.is_zero() {
            return Err(SetupError::new("the interval of `resubscribe_every` cannot be zero"));
        }
        let serves = self.serves_later || !self.instances.is_empty();
        if serves && replica.is_some() && self.store.is_none() {
            tracing::warn!(
                peer = self.name,
                "this replica has no `store`, so a retry that reaches another replica runs the command again"
            );
        }
        let config = LocalPeerConfig {
            identity: Identity::new(&self.name, self.prefix.as_deref(), replica)?,
            role: if serves { Role::Server } else { Role::Caller },
            key: self.key,
            verifier: self
                .trusted
                .map(|keys| Verifier::new(keys, self.server_settings.freshness, self.limits.nonces)),
            response_policy: self.response_policy,
            limits: self.limits,
        };
        let local = LocalPeer::new(config, self.dispatcher.clone());
        let Dispatcher { router, server: server_handle, client: client_handle } = self.dispatcher;
        let client = ClientState::new(Arc::clone(&local), Arc::clone(&router), self.client_settings);
        client_handle.bind(&client);
        let server = ServerState::new(
            Arc::clone(&local),
            Arc::clone(&router),
            self.instances,
            self.store.unwrap_or_else(|| Arc::new(MemoryStore::new())),
            self.server_settings,
            &server_handle,
            client_handle,
        )?;
        Ok(Peer {
            local,
            router,
            server,
            client,
            drain_timeout: self.drain_timeout,
            listens: false,
            transports: Mutex::default(),
            store_gauge: None,
        })
    }
}

impl fmt::Debug for PeerBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PeerBuilder")
            .field("name", &self.name)
            .field("endpoints", &self.endpoints)
            .finish_non_exhaustive()
    }
}
