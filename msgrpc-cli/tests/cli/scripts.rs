//! What a script needs of `msgrpc call`, and the slips that the command catches.

use std::net::TcpListener;
use std::time::Duration;

use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::{Access, Peer};
use serde_json::{Value, json};

use crate::command::{Ended, run};
use crate::mosquitto::Mosquitto;
use crate::plant::{Server, Site, at};
use crate::responder::{Responder, shared_secret};
use crate::running::{PATIENCE, Running};

fn error_of(ended: Ended, status: i32) -> Value {
    serde_json::from_str(&ended.failure(status, &[])).unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn json_errors_tell_whether_the_method_may_have_run() {
    let site = Site::start().await;
    let refused = error_of(site.run("call --json-errors plantServer plant.add -1e-5"), 3);
    assert_eq!((&refused["code"], &refused["mayHaveRun"]), (&json!("InvalidParams"), &json!(false)));
    assert!(refused["hints"][0].as_str().unwrap().contains("msgrpc describe"));
    let late = error_of(site.run("call --json-errors --timeout 2s plantServer plant.hang"), 4);
    assert_eq!((&late["code"], &late["mayHaveRun"]), (&json!("Timeout"), &json!(true)));
    assert!(late["hints"].to_string().contains("msgrpc doctor plantServer"));
    let failed = error_of(site.run(r#"call --json-errors plantServer plant.jam "a\nstone""#), 4);
    assert_eq!(
        (&failed["message"], &failed["data"]),
        (&json!("jammed by a\nstone"), &json!({"reason": "a\nstone"}))
    );
    assert_eq!(error_of(site.run("call --json-errors plantServer plant.add 12O0"), 2)["mayHaveRun"], false);

    let unused = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_eq!(
        error_of(run(&mut at(&format!("mqtt://{unused}"), "call --json-errors a b.c")), 3)["code"],
        "TransportError"
    );
    site.run("call plantServer plant.add 1").failure(1, &["InvalidParams: "]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_argument_comes_from_a_file() {
    let Some(broker) = Mosquitto::start() else { return };
    let _server = Server::start(|it| it.connect(broker.url())).await;
    let folder = tempfile::TempDir::new().unwrap();
    let echo = |content: &[u8]| {
        std::fs::write(folder.path().join("value.json"), content).unwrap();
        run(at(&broker.url(), "call plantServer plant.echo @value.json").current_dir(&folder))
    };
    let large = json!("x".repeat(200_000)).to_string();
    assert_eq!(echo(large.as_bytes()).success().trim(), large);
    assert_eq!(echo("\u{feff}{\"a\":\r\n 1}\r\n".as_bytes()).success(), "{\"a\":1}\n");
    echo(b"\xff\xfe1\0").failure(2, &["argument 1 from value.json", "UTF-16"]);
    echo(b"1 2").failure(2, &["argument 1 from value.json", "JSON"]);
    run(&mut at(&broker.url(), "call plantServer plant.echo @missing.json")).failure(2, &["missing.json"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_wrong_name_gets_a_suggestion() {
    let site = Site::start().await;
    for (wrong, meant) in [("plant.who_am_i", "whoami"), ("plant.dispence", "dispense"), ("Plant.add", "add")]
    {
        site.run(&format!("call plantServer {wrong}")).failure(1, &[&format!("did you mean plant.{meant}?")]);
    }
    site.run("watch plantServer plant.alarms").failure(1, &["did you mean plant.alarm?"]);
    assert!(!site.run("call plantServer plant.selfDestruct").failure(1, &[]).contains("did you mean"));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_name_of_the_target_is_refused() {
    let site = Site::start().await;
    for words in [
        "call plantServer plant.add 1 2",
        "watch plantServer plant.alarm",
        "describe plantServer",
        "lease plantServer plant",
        "outcome --idempotency-key k plantServer plant.dispense",
        "fleet --peers north,plantServer plant.dispense",
        "doctor plantServer",
    ] {
        site.run(&format!("{words} --name plantServer")).failure(2, &["would evict"]);
    }
    assert_eq!(site.server.peer.connections()[0].losses(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn watch_with_a_key_unsubscribes_unless_its_namesake_is_online() {
    // It holds one message for each request of this test.
    let (heard, mut requests) = tokio::sync::mpsc::unbounded_channel();
    let record = move |cx: msgrpc::Context| {
        let _ = heard.send(cx.method().to_owned());
        async { Access::Allowed }
    };
    let site = Site::with(|server| server.authorize(record)).await;
    let (keys, _) = shared_secret(&[]);
    let mut watch_once = async || {
        let watch = Running::start(
            site.msgrpc("watch plantServer plant.alarm --count 1 --key hmi.hmac").current_dir(&keys),
        );
        watch.remark("watching");
        site.server.events.alarm("hot".into(), 1);
        watch.end().success();
        site.run("call plantServer plant.whoami").success();
        let mut methods = Vec::new();
        while methods.last().is_none_or(|last| last != "whoami") {
            methods.extend(tokio::time::timeout(PATIENCE, requests.recv()).await.unwrap());
        }
        methods.contains(&"off".to_owned())
    };
    assert!(watch_once().await);
    let _hmi = Peer::builder("hmi").connect(site.broker.url()).start().await.unwrap();
    assert!(!watch_once().await);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_tap_shows_a_timestamp_and_a_skew() {
    let Some(broker) = Mosquitto::start() else { return };
    let (keys, key) = shared_secret(&["counter"]);
    let clock_ahead = Duration::from_secs(3600);
    let _responder = Responder { key: Some(key), clock_ahead, lacks: "stale", ..Responder::default() }
        .start(&broker.url())
        .await;
    let tap = Running::start(at(&broker.url(), "tap --json --peer hmi --trust .").current_dir(&keys));
    tap.remark("listening");
    let call = "call counter msgrpc.clock --timeout 2s --key hmi.hmac --trust .";
    run(at(&broker.url(), call).current_dir(&keys)).failure(1, &["compare this clock"]);
    let [call, answer] = [(); 2].map(|()| serde_json::from_str::<Value>(&tap.line()).unwrap());
    assert!(call["ts"].is_u64() && call["skewSeconds"].is_null(), "{call}");
    assert!(
        answer["signature"] == "valid" && answer["skewSeconds"].as_i64().unwrap().abs_diff(3600) < 30,
        "{answer}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn the_bridge_can_wait_for_its_broker_and_its_serial_port() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let url = format!("mqtt://127.0.0.1:{port}");
    run(&mut at(&url, "bridge --listen onp://127.0.0.1:0")).failure(1, &["--wait"]);
    run(&mut at(&url, "bridge --listen onp://127.0.0.1:0 --wait 100ms")).failure(1, &["could not connect"]);
    let bridge = Running::start(&mut at(&url, "bridge --listen onp://127.0.0.1:0 --wait 1m"));
    bridge.remark("waiting: could not connect");
    let _broker = EmbeddedBroker::start_on(port).await.unwrap();
    assert_eq!(bridge.line(), "ready");

    #[cfg(unix)]
    {
        use tokio_serial::SerialPort;
        let folder = tempfile::TempDir::new().unwrap();
        let link = folder.path().join("ttyUSB0");
        let bridge = Running::start(&mut at(
            &url,
            &format!("bridge --listen onp+serial://{} --wait 1m", link.display()),
        ));
        bridge.remark("waiting: cannot open");
        let (_device, port) = tokio_serial::SerialStream::pair().unwrap();
        let name = port.name().unwrap();
        drop(port);
        std::os::unix::fs::symlink(name, link).unwrap();
        assert_eq!(bridge.line(), "ready");
    }
}
