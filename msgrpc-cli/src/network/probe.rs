//! A caller of single frames, which sends what a peer would not, and hears what a peer would drop.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use msgrpc::{Encoding, SetupError, Value};
use msgrpc_transport::internal::{
    self, ConnectionId, DeliveryObserver, Frame, FrameHandler, Inbound, Kind, Link, LinkChange, LocalPeer,
    LocalPeerConfig, Outbound, Replica, RequestFields, Running, Side,
};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{GROUP, Identity, Network, Role};
use crate::commands::tap::payload;
use crate::error::{Error, Result};

const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);
/// The most that are kept for one request.
const MOST_ANSWERS: usize = 8;

/// What has become of one request.
#[derive(Clone, Default)]
pub struct Exchange {
    pub answers: Vec<Answer>,
    /// Why it reached nobody.
    pub refused: Option<String>,
    /// Why no answer will come.
    pub lost: Option<String>,
}

impl Exchange {
    pub fn is_settled(&self) -> bool {
        !self.answers.is_empty() || self.refused.is_some() || self.lost.is_some()
    }
}

#[derive(Clone)]
pub struct Answer {
    pub frame: Box<Frame>,
    pub heard_at: SystemTime,
}

impl Answer {
    pub fn value(&self) -> Option<Value> {
        payload::decode(self.frame.payload(), self.frame.encoding()).ok()
    }

    /// The code of an error.
    pub fn code(&self) -> Option<&str> {
        (self.frame.kind() == Kind::Error).then(|| self.frame.code())
    }

    /// The id of the server's clock, and its time.
    pub fn reading(&self) -> Option<(&str, u64)> {
        let (id, time) = self.frame.epoch()?.strip_prefix('@')?.split_once(':')?;
        Some((id, time.parse().ok()?))
    }

    pub fn signed_at(&self) -> Option<SystemTime> {
        SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(self.frame.timestamp.parse().ok()?))
    }
}

/// All that the probe has heard.
#[derive(Default)]
pub struct Heard {
    link: Weak<Link>,
    exchanges: HashMap<Vec<u8>, Exchange>,
    pub is_online: bool,
    /// How often the broker has said that the peer is online.
    pub announcements: u32,
    /// The name in a hello.
    pub far_end: Option<String>,
    /// Why the connection was last lost.
    pub disconnected: Option<String>,
}

impl Heard {
    pub fn of(&self, request: &Frame) -> Exchange {
        self.exchanges.get(request.correlation()).cloned().unwrap_or_default()
    }
}

/// Who adds the signature.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signing {
    AsAPeerDoes,
    ByHand,
}

pub struct Probe {
    pub server: String,
    pub link: Arc<Link>,
    heard: watch::Sender<Heard>,
    transport: Box<dyn Running>,
}

impl Probe {
    /// The outer error is in the settings, and the inner one the connection's.
    pub async fn start(
        network: &Network,
        identity: &Identity,
        server: &str,
        signing: Signing,
    ) -> Result<std::result::Result<Self, SetupError>> {
        let replica =
            identity.is_replica.then(|| Replica { group: GROUP.to_owned(), id: super::random_name() });
        let own = internal::Identity::new(&identity.name, network.connection.prefix.as_deref(), replica);
        let key = identity.key.clone().filter(|_| signing == Signing::AsAPeerDoes).map(Into::into);
        let config = LocalPeerConfig { key, ..LocalPeerConfig::new(own.map_err(Error::usage)?) };
        let heard = watch::Sender::default();
        let local = LocalPeer::new(config, Listener { server: server.to_owned(), heard: heard.clone() });
        let transport =
            network.endpoint(Role::Caller)?.into_transport(Side::Connect).map_err(Error::usage)?;
        let transport = match transport.start(local).await {
            Ok(transport) => transport,
            Err(cause) if cause.is_connection_failure() => return Ok(Err(cause)),
            Err(cause) => return Err(Error::usage(cause)),
        };
        let link = heard.borrow().link.upgrade().ok_or_else(|| Error::failed("the connection has closed"))?;
        Ok(Ok(Self { server: server.to_owned(), link, heard, transport }))
    }

    pub fn identity(&self) -> &internal::Identity {
        self.link.local().identity()
    }

    /// A call with a new correlation, which has not been sent.
    pub fn request(
        &self,
        path: &str,
        method: &str,
        arguments: &[Value],
        encoding: Encoding,
        ttl: Duration,
    ) -> Box<Frame> {
        let arguments = Value::Array(arguments.to_vec());
        let payload = match encoding {
            Encoding::Json => arguments.to_string().into_bytes(),
            // A value of JSON always fits.
            _ => rmp_serde::to_vec(&arguments).unwrap_or_default(),
        };
        let mut fields = RequestFields {
            kind: Kind::Call,
            peer: self.server.as_str().into(),
            path: path.into(),
            method: method.into(),
            encoding,
            payload: payload.into(),
            ..RequestFields::default()
        };
        let mut frame = self.identity().request(&mut fields, unique_text().as_bytes());
        frame.ttl = ttl.as_millis().to_string().into();
        frame.expiry = Some(u32::try_from(ttl.as_millis().div_ceil(1000)).unwrap_or(u32::MAX));
        frame
    }

    /// Sends the frame as it is, if the link takes it within `patience`. Earlier answers to its correlation are forgotten.
    pub fn send(&self, frame: &Frame, patience: Duration) {
        self.heard.send_modify(|heard| {
            drop(heard.exchanges.insert(frame.correlation().to_vec(), Exchange::default()))
        });
        let observer = Arc::new(Sent { frame: frame.clone(), heard: self.heard.clone() });
        let deadline = Instant::now() + patience.min(Duration::from_secs(3600));
        self.link.send(Outbound::call(Box::new(frame.clone()), deadline, observer).at_most_once(true));
    }

    /// Sends the frame, and waits for what first becomes of it.
    pub async fn exchange(&self, frame: &Frame, patience: Duration) -> Exchange {
        self.send(frame, patience);
        self.until(patience, |heard| heard.of(frame).is_settled()).await;
        self.heard().of(frame)
    }

    /// Returns whether it came to hold.
    pub async fn until(&self, patience: Duration, holds: impl FnMut(&Heard) -> bool) -> bool {
        timeout(patience, self.heard.subscribe().wait_for(holds)).await.is_ok()
    }

    pub fn heard(&self) -> watch::Ref<'_, Heard> {
        self.heard.borrow()
    }

    pub async fn close(self) {
        let _ = timeout(CLOSE_TIMEOUT, self.transport.close()).await;
    }
}

pub fn unique_text() -> String {
    format!("{:032x}", rand::random::<u128>())
}

struct Listener {
    server: String,
    heard: watch::Sender<Heard>,
}

impl FrameHandler for Listener {
    fn frame(&self, Inbound { frame, .. }: Inbound) {
        self.heard.send_modify(|heard| {
            if frame.is_hello() {
                heard.far_end = Some(frame.source().to_owned());
            } else if let Some(exchange) = heard.exchanges.get_mut(frame.correlation())
                && exchange.answers.len() < MOST_ANSWERS
            {
                exchange.answers.push(Answer { frame, heard_at: SystemTime::now() });
            }
        });
    }

    fn link_changed(&self, link: &Arc<Link>, change: LinkChange<'_>) {
        self.heard.send_modify(|heard| match change {
            LinkChange::Opened => heard.link = Arc::downgrade(link),
            LinkChange::Disconnected(_, reason) => heard.disconnected = Some(reason.to_owned()),
            LinkChange::Connected(_) | LinkChange::Closed => {}
        });
    }

    fn presence(&self, _: &Arc<Link>, peer: &str, online: bool) {
        if peer == self.server {
            self.heard.send_modify(|heard| {
                heard.is_online = online;
                heard.announcements = heard.announcements.saturating_add(online.into());
            });
        }
    }
}

struct Sent {
    frame: Frame,
    heard: watch::Sender<Heard>,
}

impl Sent {
    fn note(&self, change: impl FnOnce(&mut Exchange)) {
        self.heard.send_modify(|heard| {
            change(heard.exchanges.entry(self.frame.correlation().to_vec()).or_default())
        });
    }
}

impl DeliveryObserver for Sent {
    /// The link has just written a ttl of its own.
    fn depart(&self, _: ConnectionId, frame: &mut Frame, _: Instant) -> bool {
        frame.ttl = self.frame.ttl.clone();
        frame.expiry = frame.expiry.and(self.frame.expiry);
        true
    }

    fn is_abandoned(&self) -> bool {
        false
    }

    fn refused(&self, reason: &str, _: bool) {
        self.note(|exchange| exchange.refused = Some(reason.to_owned()));
    }

    fn lost(&self, reason: &str) {
        self.note(|exchange| exchange.lost = Some(reason.to_owned()));
    }
}
