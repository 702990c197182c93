//! A third party's responder, written from SPEC.md, which can be made to lack any one guard.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use msgrpc::{Encoding, Endpoint, SigningKey, Value};
use msgrpc_transport::internal::{
    Answer, Frame, FrameHandler, Identity, Inbound, Link, LinkChange, LocalPeer, LocalPeerConfig, Outbound,
    Role, Running, Side, is_signed_by, sign_frame,
};

pub const NAME: &str = "counter";
const CLOCK: &str = "k7";
const CONTRACT: &str = r#"{"name": "counter", "namespaces": [{"name": "counter", "version": "1.0", "methods": [{"name": "next"}]}]}"#;

#[derive(Default)]
pub struct Responder {
    /// As `msgrpc verify` names it.
    pub lacks: &'static str,
    /// It signs with this, and requires the same of its callers.
    pub key: Option<SigningKey>,
    pub clock_ahead: Duration,
    /// Whether it answers `msgrpc.time` whatever its timestamp.
    pub tells_the_time: bool,
    pub drops_msgpack: bool,
    /// It runs what it refuses or drops.
    pub runs_anyway: bool,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    started: Option<Instant>,
    runs: u64,
    nonces: HashSet<String>,
    /// The arguments, the result, and when the run ends.
    records: HashMap<Vec<u8>, (Value, u64, Instant)>,
}

impl Responder {
    pub async fn start(self, url: &str) -> Box<dyn Running> {
        let mut config = LocalPeerConfig {
            role: Role::Server,
            ..LocalPeerConfig::new(Identity::new(NAME, None, None).unwrap())
        };
        if self.lacks == "response-topic" {
            config.response_policy = Some(Box::new(|_, _| true));
        }
        let transport = Endpoint::new(url).into_transport(Side::Connect).unwrap();
        transport.start(LocalPeer::new(config, self)).await.unwrap()
    }

    fn has(&self, guard: &str) -> bool {
        self.lacks != guard
    }

    /// Without the guard a run takes a while, and is recorded only at its end.
    fn run_time(&self, request: &Frame) -> Duration {
        let is_slow = !self.has("key-at-once") && request.idempotency_key().is_some();
        Duration::from_secs(if is_slow { 2 } else { 0 })
    }

    fn now(&self) -> SystemTime {
        SystemTime::now() + self.clock_ahead
    }

    fn is_authentic(&self, request: &Frame, state: &mut State) -> bool {
        let Some(key) = &self.key else { return true };
        if request.signature.is_empty() {
            return !self.has("unsigned");
        }
        let was_used = !self.has("nonce") && !state.nonces.insert(request.nonce.to_string());
        let mut without_key = request.clone();
        without_key.idempotency_key = "".into();
        let holds = |frame| is_signed_by(frame, &key.trusted_key());
        let is_accepted =
            holds(request) || !self.has("wrong-key") || !self.has("altered") && holds(&without_key);
        if !is_accepted || was_used {
            return false;
        }
        let signed_at = SystemTime::UNIX_EPOCH + Duration::from_millis(request.timestamp.parse().unwrap());
        let window = Duration::from_secs(60);
        let is_stale = self.has("stale") && signed_at + window < self.now()
            || self.has("future") && signed_at > self.now() + window;
        let is_replay =
            self.has("nonce") && self.has("replay") && !state.nonces.insert(request.nonce.to_string());
        self.tells_the_time && request.method() == "time" || !is_stale && !is_replay
    }

    fn serve(&self, request: &Frame, clock: u64, state: &mut State) -> Result<Value, &'static str> {
        let refuse_if =
            |is_broken: bool, guard, code| if is_broken && self.has(guard) { Err(code) } else { Ok(()) };
        match (request.path(), request.method()) {
            ("msgrpc", "describe") => return Ok(CONTRACT.parse().unwrap()),
            ("msgrpc", _) => return Ok(Value::Null),
            _ => {}
        }
        refuse_if(request.path() != NAME, "path", "ClassNotFound")?;
        refuse_if(request.method() != "next", "method", "MethodNotFound")?;
        refuse_if(
            request.contract_version().is_some_and(|it| !it.starts_with("1.")),
            "version",
            "IncompatibleVersion",
        )?;
        refuse_if(request.encoding().is_none(), "content-type", "InvalidParams")?;
        let mut rest = &request.payload[..];
        let arguments = match request.encoding() {
            Some(Encoding::Json) => str::from_utf8(std::mem::take(&mut rest)).unwrap().parse().unwrap(),
            _ => rmp_serde::from_read(&mut rest).unwrap(),
        };
        refuse_if(!rest.is_empty(), "payload", "InvalidParams")?;
        let ttl = request.ttl.parse::<u64>();
        refuse_if(ttl.is_err(), "ttl-form", "InvalidParams")?;

        let name = request.idempotency_key().map_or(request.correlation(), str::as_bytes).to_vec();
        let guard = if request.idempotency_key().is_some() { "key" } else { "repeat" };
        if let Some((first_arguments, result, end)) = state.records.get(&name)
            && *end <= Instant::now()
        {
            refuse_if(*first_arguments != arguments, "key-arguments", "InvalidParams")?;
            if self.has(guard) {
                return Ok((*result).into());
            }
        }
        refuse_if(request.fence().is_some(), "fence", "OwnershipChanged")?;
        refuse_if(ttl == Ok(0), "ttl", "Timeout")?;
        match request.epoch().and_then(|epoch| epoch[1..].split_once(':')) {
            Some((CLOCK, time)) => {
                refuse_if(time.parse::<u64>().unwrap() <= clock, "clock-deadline", "StaleClock")?
            }
            Some(_) => refuse_if(true, "other-clock", "StaleClock")?,
            None => refuse_if(
                request.expiry().is_none_or(|it| it == 1) && ttl.is_ok_and(|it| it > 1000),
                "expiry",
                "Timeout",
            )?,
        }
        state.runs += 1;
        state.records.insert(name, (arguments, state.runs, Instant::now() + self.run_time(request)));
        Ok(state.runs.into())
    }
}

impl FrameHandler for Responder {
    fn frame(&self, Inbound { frame: request, route, .. }: Inbound) {
        let state = &mut *self.state.lock().unwrap();
        let is_unread = self.drops_msgpack && request.encoding() != Some(Encoding::Json);
        if is_unread || !request.kind().is_request() || !self.is_authentic(&request, state) {
            state.runs += u64::from(self.runs_anyway);
            return;
        }
        let clock = state.started.get_or_insert_with(Instant::now).elapsed().as_millis() as u64;
        let (answer, value) = match self.serve(&request, clock, state) {
            Ok(value) => (Answer::Result, value),
            Err(code) => {
                state.runs += u64::from(self.runs_anyway);
                (Answer::Error(code), r#"{"name": "RpcError", "message": "refused"}"#.parse().unwrap())
            }
        };
        let (encoding, payload) = match request.encoding().filter(|_| self.has("answer")) {
            Some(Encoding::MsgPack) => (Encoding::MsgPack, rmp_serde::to_vec(&value).unwrap()),
            _ => (Encoding::Json, value.to_string().into_bytes()),
        };
        let mut frame = route.link().local().identity().answer(&request, answer, encoding, payload.into());
        if request.epoch().is_some() {
            frame.epoch = format!("@{CLOCK}:{clock}").into();
        }
        if let Some(key) = self.key.as_ref().filter(|_| self.has("signed-answer")) {
            sign_frame(&mut frame, key, self.now());
        }
        let run_time = self.run_time(&request);
        tokio::spawn(async move {
            tokio::time::sleep(run_time).await;
            route.send(Outbound::new(frame));
        });
    }

    fn link_changed(&self, _: &Arc<Link>, _: LinkChange<'_>) {}

    fn presence(&self, _: &Arc<Link>, _: &str, _: bool) {}
}

/// A folder in which `hmi` and each of these peers have one HMAC secret, and that as a key.
pub fn shared_secret(peers: &[&str]) -> (tempfile::TempDir, SigningKey) {
    let folder = tempfile::TempDir::new().unwrap();
    let secret = "a secret that is only for these tests";
    for name in peers.iter().chain(&["hmi"]) {
        std::fs::write(folder.path().join(format!("{name}.hmac")), secret).unwrap();
    }
    (folder, SigningKey::hmac(secret).unwrap())
}
