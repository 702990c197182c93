use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use msgrpc::{Access, DropReason, Encoding, KeyRing, Peer, Update};
use msgrpc_tests::{PlantClient, key_of, settle, signed, soon};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::rig::*;

pub fn on(source: &str) -> Value {
    request("on", json!({"src": source, "kind": "subscribe", "body": ["alarm"]}))
}

#[tokio::test(start_paused = true)]
async fn a_peer_has_one_subscription_until_it_says_off_in_either_spelling() {
    let rig = start().await;
    for (method, seq) in [("off", 1), ("removeListener", 3)] {
        for _ in 0..2 {
            assert_eq!(rig.script.ask(&on("device")).await["body"], "ok");
        }
        rig.boiler.raise(7);
        let event = rig.script.next().await;
        assert_eq!(
            json!([event["to"], event["seq"], event["body"]]),
            json!(["msgrpc/v2/evt/device", seq, [7]])
        );
        for _ in 0..2 {
            let off = request(method, json!({"kind": "unsubscribe", "body": ["alarm"]}));
            assert_eq!(rig.script.ask(&off).await["body"], "ok");
        }
        rig.boiler.raise(8);
        assert!(rig.script.is_quiet().await);
    }
}

#[tokio::test(start_paused = true)]
async fn the_count_runs_while_nobody_listens() {
    let rig = start().await;
    for seq in 0..2 {
        let cursor = request("eventCursor", json!({"path": "msgrpc", "body": ["plant", "alarm"]}));
        assert_eq!(rig.script.ask(&cursor).await["body"]["seq"], seq);
        rig.boiler.raise(0);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_to_a_subscriber_that_dropped_its_last_stream() {
    let rig = start().await;
    drop(rig.plant.alarm().await.unwrap());
    settle().await;
    rig.boiler.raise(1);
    settle().await;
    assert_eq!(rig.hmi.dropped_frames(DropReason::Unexpected), 0);
}

#[tokio::test(start_paused = true)]
async fn a_subscription_ends_when_its_peer_goes_offline_and_no_other_does() {
    let rig = start().await;
    let crashing = join(Peer::builder("panel"), &rig.url).await;
    let _lost = crashing.client::<PlantClient>("plant").alarm().await.unwrap();
    let mut staying = rig.plant.alarm().await.unwrap();
    drop(crashing);
    let successor = join(Peer::builder("panel"), &rig.url).await;
    settle().await;
    rig.boiler.raise(1);
    assert_eq!(soon(staying.recv()).await, Some(Update::Event(1)));
    settle().await;
    assert_eq!(successor.dropped_frames(DropReason::Unexpected), 0);
}

#[tokio::test(start_paused = true)]
async fn a_peer_that_goes_offline_while_its_request_is_decided_is_not_subscribed() {
    let slow = |_| async {
        sleep(SECOND).await;
        Access::Allowed
    };
    let rig = start_with(|server| server.authorize(slow)).await;
    let crashing = join(Peer::builder("panel"), &rig.url).await;
    begin(crashing.client::<PlantClient>("plant").alarm()).await;
    let staying = begin(rig.plant.alarm()).await;
    drop(crashing);
    let mut staying = staying.await.unwrap().unwrap();
    let successor = join(Peer::builder("panel"), &rig.url).await;
    rig.boiler.raise(1);
    assert_eq!(soon(staying.recv()).await, Some(Update::Event(1)));
    settle().await;
    assert_eq!(successor.dropped_frames(DropReason::Unexpected), 0);
}

#[tokio::test(start_paused = true)]
async fn an_emitter_keeps_nothing_of_a_peer_that_it_outlives() {
    let setting = Arc::new(true);
    let kept_by_peer = Arc::clone(&setting);
    let rig = start_with(|server| server.allow_response_topic(move |_, _| *kept_by_peer)).await;
    assert_eq!(rig.script.ask(&on("device")).await["body"], "ok");
    drop(rig.server);
    settle().await;
    rig.boiler.raise(1);
    assert_eq!(Arc::strong_count(&setting), 1);
}

#[tokio::test(start_paused = true)]
async fn a_subscriber_asks_again_as_soon_as_its_server_is_back_online() {
    let rig = start().await;
    let mut alarms = rig.plant.alarm().await.unwrap();
    rig.server.shutdown().await;
    sleep(HOUR).await;
    let (began, (_server, boiler)) = (Instant::now(), serve(Peer::builder("plant"), &rig.url).await);
    assert!(matches!(soon(alarms.recv()).await, Some(Update::NewEpoch(_))));
    boiler.raise(1);
    assert_eq!((soon(alarms.recv()).await, began.elapsed().as_millis()), (Some(Update::Event(1)), 0));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_is_made_although_its_first_request_died_with_the_server() {
    let rig = start_with(|server| server.authorize(|_| std::future::pending())).await;
    let subscribing = begin(rig.plant.alarm()).await;
    drop(rig.server);
    let (_server, boiler) = serve(Peer::builder("plant"), &rig.url).await;
    let mut alarms = subscribing.await.unwrap().unwrap();
    boiler.raise(1);
    assert_eq!(soon(alarms.recv()).await, Some(Update::Event(1)));
}

#[tokio::test(start_paused = true)]
async fn revoking_a_key_ends_its_subscriptions() {
    let keys = KeyRing::new().with("device", key_of("device").trusted_key());
    let rig = start_with(|server| server.trust(keys.clone())).await;
    rig.script.ask(&signed(on("device"), "device")).await;
    sleep(3 * SECOND).await;
    rig.boiler.raise(1);
    assert_eq!(gist(&rig.script.next().await), "event");
    keys.revoke("device");
    sleep(3 * SECOND).await;
    rig.boiler.raise(2);
    assert!(rig.script.is_quiet().await);
}

static ENCODINGS: AtomicU32 = AtomicU32::new(0);

#[derive(Debug, PartialEq, Deserialize)]
struct Counted(u8);

impl Serialize for Counted {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        ENCODINGS.fetch_add(1, Ordering::SeqCst);
        self.0.serialize(serializer)
    }
}

#[msgrpc::service]
trait Meter {
    #[rpc(event)]
    fn counted(value: Counted);

    #[rpc(event)]
    fn measured(value: f64);
}

impl Meter for () {}

/// The server, and a subscriber's peer for each of `encodings`.
async fn start_meter<const N: usize>(encodings: [Encoding; N]) -> (Peer, MeterEvents, Vec<Peer>) {
    let (url, events, mut peers) = (new_broker(), MeterEvents::new(), Vec::new());
    let server = join(Peer::builder("meter").expose(MeterServer::new(()).events(events.clone())), &url).await;
    for (number, encoding) in encodings.into_iter().enumerate() {
        peers.push(join(Peer::builder(number.to_string()).encoding(encoding), &url).await);
    }
    (server, events, peers)
}

#[tokio::test(start_paused = true)]
async fn an_emission_is_serialized_once_however_many_subscribe() {
    let (_server, events, peers) =
        start_meter([Encoding::MsgPack, Encoding::Json, Encoding::MsgPack, Encoding::Json]).await;
    let subscribing = peers.iter().map(|peer| peer.client::<MeterClient>("meter").counted());
    let streams = futures_util::future::try_join_all(subscribing).await.unwrap();
    events.counted(Counted(7));
    for mut stream in streams {
        assert_eq!(soon(stream.recv()).await, Some(Update::Event(Counted(7))));
    }
    assert_eq!(ENCODINGS.load(Ordering::SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn an_emission_that_one_encoding_cannot_carry_is_a_gap_only_there() {
    let (_server, events, peers) = start_meter([Encoding::MsgPack, Encoding::Json]).await;
    for (peer, first) in peers.iter().zip([Update::Event(f64::INFINITY), Update::Missed(1)]) {
        let mut stream = peer.client::<MeterClient>("meter").measured().await.unwrap();
        events.measured(f64::INFINITY);
        events.measured(1.0);
        assert_eq!(
            [soon(stream.recv()).await, soon(stream.recv()).await],
            [Some(first), Some(Update::Event(1.0))]
        );
    }
}
