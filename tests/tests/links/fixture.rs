//! A small service, and the ways in which these tests start it.

use std::time::Duration;

use msgrpc::{Bytes, Context, Endpoint, Peer, PeerBuilder};
pub use msgrpc_tests::{PATIENCE, eventually, signing, soon};
use serde_json::json;

pub const LISTENERS: [&str; 2] = ["onp://127.0.0.1:0", "npc://127.0.0.1:0"];

#[msgrpc::service(name = "valve")]
pub trait Valve {
    /// Who asked.
    #[rpc(query)]
    async fn caller(&self, #[context] cx: &Context) -> msgrpc::Result<String>;

    #[rpc(query)]
    async fn noise(&self, bytes: usize) -> msgrpc::Result<Bytes>;

    /// Emits `alarm`, then takes `millis` to answer.
    async fn raise(&self, text: String, millis: u64) -> msgrpc::Result<()>;

    #[rpc(event)]
    fn alarm(text: String);
}

struct Actuator(ValveEvents);

impl Valve for Actuator {
    async fn caller(&self, cx: &Context) -> msgrpc::Result<String> {
        Ok(cx.caller().to_owned())
    }

    async fn noise(&self, bytes: usize) -> msgrpc::Result<Bytes> {
        Ok((0..bytes).map(|_| rand::random()).collect::<Vec<u8>>().into())
    }

    async fn raise(&self, text: String, millis: u64) -> msgrpc::Result<()> {
        self.0.alarm(text);
        tokio::time::sleep(Duration::from_millis(millis)).await;
        Ok(())
    }
}

pub fn calling(name: &str) -> PeerBuilder {
    Peer::builder(name).timeout(PATIENCE)
}

pub fn serving(name: &str) -> PeerBuilder {
    let events = ValveEvents::new();
    calling(name).expose(ValveServer::new(Actuator(events.clone())).events(events))
}

/// A peer named `plant`, and the URL that reaches it.
pub async fn plant_at(endpoint: impl Into<Endpoint>) -> (Peer, String) {
    let plant = serving("plant").listen(endpoint).start().await.unwrap();
    let url = plant.listening_on().remove(0);
    (plant, url)
}

/// The name by which `server` knows `peer`.
pub async fn known_as(peer: &Peer, server: &str) -> String {
    peer.client::<ValveClient>(server).caller().await.unwrap()
}

/// A JSON envelope that calls `caller`, as a device without this library would write it.
pub fn call_envelope(source: &str, server: &str, correlation: &str) -> serde_json::Value {
    let (to, ttl) = (format!("msgrpc/v2/req/{server}"), PATIENCE.as_millis());
    json!({"src": source, "kind": "call", "path": "valve", "method": "caller", "corr": correlation, "to": to, "ttl": ttl})
}

/// A device that writes its envelopes by hand.
pub mod plain {
    use msgrpc::{Endpoint, npc, onp};
    use serde_json::Value;

    use super::{PATIENCE, soon};

    pub async fn npc(url: &str) -> (npc::Client, npc::Connection) {
        let endpoint = Endpoint::new(url).npc(npc::Options::new().response_timeout(PATIENCE));
        let client = npc::Client::connect(endpoint).await.unwrap();
        let connection = client.connection().await.unwrap();
        (client, connection)
    }

    pub async fn request(connection: &npc::Connection, envelope: &Value) -> npc::Response {
        connection.request(npc::Message::new(0xff02, envelope.to_string())).await.unwrap()
    }

    pub async fn send(client: &onp::Client, envelope: &Value) {
        let (topic, value) = (envelope["to"].as_str().unwrap(), onp::Value::Json(envelope.to_string()));
        client.connection().await.unwrap().send(topic, value).await.unwrap();
    }

    pub async fn receive(client: &onp::Client) -> Value {
        match soon(client.recv()).await.unwrap().value {
            onp::Value::Json(text) => serde_json::from_str(&text).unwrap(),
            other => panic!("{other:?} is not JSON"),
        }
    }

    /// Connects, and returns once `name` is known.
    pub async fn serving(url: &str, name: &str) -> onp::Client {
        let (client, to) = (onp::Client::connect(url).await.unwrap(), format!("msgrpc/v2/presence/{name}"));
        send(
            &client,
            &serde_json::json!({"src": name, "kind": "event", "path": "msgrpc", "event": "online", "to": to}),
        )
        .await;
        assert_eq!(receive(&client).await["event"], "online");
        client
    }
}
