use std::time::{Duration, Instant};

use futures_util::StreamExt;
use msgrpc::bridge::{Bridge, BridgeBuilder};
use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::npc::Status;
use msgrpc::{Encoding, Endpoint, Limits, Update, npc, onp};
use serde_json::json;

use crate::fixture::*;

/// The bridge, and the URLs of its ONP/1 and NPC listeners.
pub async fn start(bridge: BridgeBuilder) -> (Bridge, [String; 2]) {
    let bridge = bridge.listen(LISTENERS[0]).listen(LISTENERS[1]).start().await.unwrap();
    let urls = bridge.listening_on().try_into().unwrap();
    (bridge, urls)
}

#[tokio::test]
async fn signed_calls_and_events_cross_in_both_directions_and_presence_follows_the_link() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let plant = signing(serving("plant"), "plant", "device").connect(broker.url()).start().await.unwrap();
    let (bridge, urls) = start(Bridge::builder(broker.url())).await;
    for url in urls {
        let device = signing(serving("device"), "device", "plant").connect(url).start().await.unwrap();
        plant.wait_for("device", PATIENCE).await.unwrap();
        for (peer, server) in [(&plant, "device"), (&device, "plant")] {
            let valve: ValveClient = peer.client(server);
            let mut alarms = valve.alarm().await.unwrap();
            valve.raise(server.into(), 0).await.unwrap();
            assert!(matches!(soon(alarms.next()).await, Some(Update::Event(text)) if text == server));
        }
        assert_eq!(bridge.devices(), ["device"]);
        device.shutdown().await;
        eventually(|| !plant.peers().contains(&"device".to_owned())).await;
    }
}

#[tokio::test]
async fn devices_go_offline_whether_the_bridge_stops_or_dies() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let plant = calling("plant").connect(broker.url()).start().await.unwrap();
    for is_clean in [true, false] {
        let (bridge, [url, _]) = start(Bridge::builder(broker.url())).await;
        let _device = plain::serving(&url, "device").await;
        plant.wait_for("device", PATIENCE).await.unwrap();
        if is_clean {
            soon(bridge.shutdown()).await
        } else {
            drop(bridge)
        }
        eventually(|| !plant.peers().contains(&"device".to_owned())).await;
    }
}

#[tokio::test]
async fn a_link_has_one_name_from_the_allow_list() {
    let _plant = serving("plant").connect("memory://bridge-allow").start().await.unwrap();
    let (_bridge, [_, url]) =
        start(Bridge::builder("memory://bridge-allow").allow("pump").allow("fan")).await;
    let (_device, link) = plain::npc(&url).await;
    for (name, status) in
        [("admin", Status::UNAUTHORIZED), ("pump", Status::OK), ("fan", Status::UNAUTHORIZED)]
    {
        assert_eq!(plain::request(&link, &call_envelope(name, "plant", "1")).await.status, status, "{name}");
    }
}

#[tokio::test]
async fn a_name_in_use_is_refused_until_it_is_free() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let _plant = serving("plant").connect(broker.url()).start().await.unwrap();
    let on_broker = calling("hmi").connect(broker.url()).start().await.unwrap();
    let (_bridge, [onp_url, npc_url]) = start(Bridge::builder(broker.url())).await;
    let on_bridge = calling("pump").connect(onp_url).start().await.unwrap();
    for owner in [on_bridge, on_broker] {
        let (name, (_device, link)) = (known_as(&owner, "plant").await, plain::npc(&npc_url).await);
        let call = call_envelope(&name, "plant", "1");
        assert_eq!(plain::request(&link, &call).await.status, Status::UNAUTHORIZED);
        assert_eq!(known_as(&owner, "plant").await, name);
        owner.shutdown().await;
        soon(async { while plain::request(&link, &call).await.status != Status::OK {} }).await;
    }
}

#[tokio::test]
async fn a_refused_hello_is_told_why() {
    let (_bridge, [url, _]) = start(Bridge::builder("memory://bridge-hello").allow("pump")).await;
    let device = onp::Client::connect(url).await.unwrap();
    let connection = device.connection().await.unwrap();
    let hello = r#"{"src":"fan","kind":"event","path":"msgrpc","event":"online"}"#;
    connection.send("msgrpc/v2/presence/fan", onp::Value::Json(hello.into())).await.unwrap();
    assert!(soon(connection.closed()).await.contains("allow-list"));
}

#[tokio::test]
async fn a_device_publishes_only_what_a_peer_of_its_name_may() {
    let _plant = serving("plant").connect("memory://bridge-topics").start().await.unwrap();
    let (_bridge, [_, url]) = start(Bridge::builder("memory://bridge-topics")).await;
    let (_device, link) = plain::npc(&url).await;
    for (key, topic, status) in [
        ("to", "factory/valve/open", Status::BAD_REQUEST),
        ("to", "msgrpc/v2/presence/plant", Status::BAD_REQUEST),
        ("to", "msgrpc/v2/req/plant/more", Status::BAD_REQUEST),
        ("to", "msgrpc/v2/req/+", Status::BAD_REQUEST),
        ("to", "msgrpc/v2/req/pump", Status::BAD_REQUEST),
        ("reply", "msgrpc/v2/rsp/other", Status::BAD_REQUEST),
        ("reply", "msgrpc/v2/rsp/pump", Status::OK),
    ] {
        let mut call = call_envelope("pump", "plant", "1");
        call[key] = topic.into();
        assert_eq!(plain::request(&link, &call).await.status, status, "{topic}");
    }
}

#[tokio::test]
async fn npc_gets_an_empty_response_where_no_server_gave_one() {
    let mut limits = Limits::default();
    limits.calls_in_flight = 1;
    let _plant = serving("plant").connect("memory://bridge-empty").start().await.unwrap();
    let (_bridge, [_, url]) = start(Bridge::builder("memory://bridge-empty").limits(limits)).await;
    let (_device, link) = plain::npc(&url).await;
    let (mut unheard, mut too_large) =
        (call_envelope("pump", "nobody", "1"), call_envelope("pump", "plant", "2"));
    unheard["ttl"] = 100.into();
    (too_large["method"], too_large["body"]) = ("noise".into(), [100_000].into());

    let (first, second) =
        tokio::join!(biased; plain::request(&link, &unheard), plain::request(&link, &too_large));
    let responses = [first, second, plain::request(&link, &too_large).await];
    assert!(responses.iter().all(|response| response.message.payload().is_empty()));
    assert_eq!(responses.map(|response| response.status), [Status::TIMEOUT, Status::BUSY, Status::ERROR]);
}

#[tokio::test]
async fn a_wrong_setup_is_told_what_to_do() {
    let bridge = || Bridge::builder("memory://bridge-setup");
    let refusing = tokio::net::TcpSocket::new_v4().unwrap();
    refusing.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let no_broker = format!("mqtt://{}", refusing.local_addr().unwrap());
    for (builder, advice) in [
        (bridge(), "somewhere to `listen`"),
        (bridge().listen("memory://other"), "use onp"),
        (bridge().listen(LISTENERS[0]).allow("a/b"), "not a valid peer name"),
        (Bridge::builder(LISTENERS[0]).listen(LISTENERS[0]), "is not a broker"),
        (Bridge::builder(&no_broker).listen(LISTENERS[0]), &no_broker),
        // The broker is unreachable, so nothing is bound even if the check were gone.
        (Bridge::builder(&no_broker).listen("onp://0.0.0.0:0"), "--allow"),
    ] {
        let error = builder.start().await.unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}

#[tokio::test]
async fn a_device_that_has_started_can_be_called_at_once() {
    let hmi = calling("hmi").connect("memory://bridge-ready").start().await.unwrap();
    let (_bridge, urls) = start(Bridge::builder("memory://bridge-ready")).await;
    for (name, url) in ["pump", "fan"].into_iter().zip(urls) {
        let (began, device) = (Instant::now(), serving(name).connect(url).start().await.unwrap());
        // On a stalled machine `start` gives up waiting, and promises nothing.
        if began.elapsed() >= Duration::from_secs(2) {
            hmi.wait_for(name, PATIENCE).await.unwrap();
        }
        assert_eq!(known_as(&hmi, name).await, "hmi");
        assert_eq!(device.peers(), ["hmi"]);
    }
}

#[tokio::test]
async fn a_response_without_a_topic_goes_to_whoever_asked() {
    let (_bridge, [_, url]) = start(Bridge::builder("memory://bridge-response")).await;
    let answering = npc::Options::new().on_request(|_, request| async move {
        let call: serde_json::Value = serde_json::from_slice(request.data()).unwrap();
        let result = json!({"src": "pump", "kind": "result", "corr": call["corr"], "body": call["src"]});
        npc::Message::new(0xff02, result.to_string()).into()
    });
    let device = npc::Client::connect(Endpoint::new(url).npc(answering)).await.unwrap();
    let hello = json!({"src": "pump", "kind": "event", "path": "msgrpc", "event": "online"});
    device.connection().await.unwrap().push(npc::Message::new(0xff02, hello.to_string())).await.unwrap();
    soon(device.recv()).await.unwrap();

    for caller in [calling("hmi"), calling("scada").replica_of("group")] {
        let caller =
            caller.encoding(Encoding::Json).connect("memory://bridge-response").start().await.unwrap();
        assert_eq!(known_as(&caller, "pump").await, caller.name());
    }
}
