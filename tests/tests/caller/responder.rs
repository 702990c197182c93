//! The peer `hmi`, and the script that plays `plant` for it.

use std::time::Duration;

use msgrpc::{Encoding, Peer, PeerBuilder};
use msgrpc_tests::{PlantClient, Script};
use serde_json::{Value, json};

pub const SECOND: Duration = Duration::from_secs(1);

pub async fn start() -> (Peer, PlantClient, Script) {
    start_with(|hmi| hmi).await
}

pub async fn start_with(configure: impl FnOnce(PeerBuilder) -> PeerBuilder) -> (Peer, PlantClient, Script) {
    let (script, endpoint) = Script::listening();
    let hmi =
        configure(Peer::builder("hmi").encoding(Encoding::Json)).connect(endpoint).start().await.unwrap();
    let plant = hmi.client("plant");
    (hmi, plant, script)
}

pub fn with(mut envelope: Value, key: &str, value: impl Into<Value>) -> Value {
    envelope[key] = value.into();
    envelope
}

pub fn without(mut envelope: Value, key: &str) -> Value {
    envelope.as_object_mut().unwrap().remove(key).unwrap();
    envelope
}

pub fn result(request: &Value, body: impl Into<Value>) -> Value {
    json!({"src": "plant", "kind": "result", "to": request["reply"], "corr": request["corr"], "body": body.into()})
}

pub fn error(request: &Value, code: &str) -> Value {
    let body = json!({"name": "RpcError", "message": "as scripted"});
    with(with(result(request, body), "kind", "error"), "code", code)
}

/// By its own account the ticket expired long ago, which a caller must not go by.
pub fn receipt(request: &Value) -> Value {
    with(result(request, json!({"id": request["corr"], "expiresAt": 1.0})), "deferred", true)
}

pub fn ticket(request: &Value, outcome: &str, body: impl Into<Value>) -> Value {
    with(with(result(request, body), "kind", "ticket"), "outcome", outcome)
}

/// Its argument is its count.
pub fn alarm(epoch: &str, seq: u32) -> Value {
    json!({
        "src": "plant", "kind": "event", "to": "msgrpc/v2/evt/hmi", "path": "plant", "event": "alarm",
        "epoch": epoch, "seq": seq, "body": [seq],
    })
}

/// Makes a call, and sends what `answers` makes of its request.
pub async fn exchange<T, const N: usize>(
    script: &Script,
    call: impl Future<Output = T>,
    answers: impl FnOnce(&Value) -> [Value; N],
) -> T {
    let answering = async { answers(&script.next().await).iter().for_each(|answer| script.send(answer)) };
    tokio::join!(call, answering).0
}
