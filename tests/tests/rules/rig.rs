//! The server `plant`, with a real caller on a broker in memory and a scripted one on a link.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use msgrpc::{Peer, PeerBuilder};
use msgrpc_tests::{Boiler, PlantClient, Script, settle};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);

pub struct Rig {
    pub url: String,
    pub server: Peer,
    pub boiler: Boiler,
    pub hmi: Peer,
    pub plant: PlantClient,
    pub script: Script,
}

pub async fn start() -> Rig {
    start_with(|server| server).await
}

pub async fn start_with(configure: impl FnOnce(PeerBuilder) -> PeerBuilder) -> Rig {
    let (url, (script, endpoint)) = (new_broker(), Script::dialling());
    let (server, boiler) = serve(configure(Peer::builder("plant")).listen(endpoint), &url).await;
    let hmi = join(Peer::builder("hmi"), &url).await;
    Rig { plant: hmi.client("plant"), url, server, boiler, hmi, script }
}

/// The URL of a broker that no other test uses.
pub fn new_broker() -> String {
    static BROKERS: AtomicU32 = AtomicU32::new(0);
    format!("memory://rules-{}", BROKERS.fetch_add(1, Ordering::Relaxed))
}

pub async fn join(peer: PeerBuilder, url: &str) -> Peer {
    peer.connect(url).start().await.unwrap()
}

pub async fn serve(peer: PeerBuilder, url: &str) -> (Peer, Boiler) {
    let boiler = Boiler::default();
    (join(peer.expose(boiler.server()), url).await, boiler)
}

/// Spawns a call, and lets it get as far as it can.
pub async fn begin<T: Send + 'static>(call: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    let running = tokio::spawn(call);
    settle().await;
    running
}

impl Rig {
    /// Keeps the serial methods waiting until the gate is opened.
    pub async fn hold_the_line(&self) {
        self.boiler.close_gate();
        begin(self.plant.hold()).await;
    }
}

/// The script's call, with a correlation of its own and the keys of `rest`.
pub fn request(method: &str, rest: Value) -> Value {
    let mut request = json!({
        "src": "device", "kind": "call", "to": "msgrpc/v2/req/plant", "path": "plant", "method": method,
        "corr": rand::random::<u64>().to_string(),
    });
    request.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    request
}

/// An error's code, a ticket's outcome, `receipt`, or else the kind.
pub fn gist(answer: &Value) -> &str {
    let receipt = answer.get("deferred").map(|_| "receipt");
    receipt.or_else(|| ["code", "outcome", "kind"].iter().find_map(|key| answer[key].as_str())).unwrap()
}
