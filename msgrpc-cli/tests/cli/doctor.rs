//! `msgrpc doctor`, with each fault planted.

use std::process::Command;
use std::time::Duration;

use msgrpc::{Access, Endpoint, KeyRing, SigningKey};
use serde_json::Value;
use tempfile::TempDir;

use crate::command::{msgrpc, run};
use crate::mosquitto::Mosquitto;
use crate::plant::{Server, Site, at};
use crate::responder::{Responder, shared_secret};
use crate::running::Running;

const KEYS: &str = "--key hmi.hmac --trust .";

/// What a doctor has said, less what is in order.
#[derive(Debug)]
struct Diagnosis(Vec<Value>);

impl Diagnosis {
    fn of(command: &mut Command) -> Self {
        let has_watch = command.get_args().any(|word| word == "--watch");
        let ended = run(command.arg("--json").args(["--watch", "1s"].iter().filter(|_| !has_watch)));
        let findings = ended.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let findings: Vec<_> = findings.filter(|finding| finding["level"] != "ok").collect();
        let has_problem = findings.iter().any(|finding| finding["level"] != "warning");
        assert_eq!(ended.status, Some(has_problem.into()), "{ended:#?}");
        assert!(findings.iter().all(|finding| finding["remedy"].is_string()), "{ended:#?}");
        Self(findings)
    }

    /// Each is a level and a topic. The `phrase` is in the cause of the last.
    #[track_caller]
    fn is(&self, expected: &[&str], phrase: &str) {
        let text = |finding: &Value, key: &str| finding[key].as_str().unwrap().to_owned();
        let found: Vec<_> =
            self.0.iter().map(|it| format!("{} {}", text(it, "level"), text(it, "topic"))).collect();
        assert_eq!(found, expected, "{self:#?}");
        assert!(self.0.last().is_none_or(|last| text(last, "cause").contains(phrase)), "{self:#?}");
    }
}

fn doctor(url: &str, words: &str) -> Diagnosis {
    Diagnosis::of(&mut at(url, &format!("doctor {words}")))
}

fn doctor_in(keys: &TempDir, url: &str, words: &str) -> Diagnosis {
    Diagnosis::of(at(url, &format!("doctor {words}")).current_dir(keys))
}

/// A mock named `pump`, as a process that can be frozen.
fn pump(url: &str, words: &str) -> Running {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("pump.json"), r#"{"name": "pump", "namespaces": []}"#).unwrap();
    let pump = Running::start(at(url, format!("mock pump.json {words}").trim()).current_dir(&folder));
    assert_eq!(pump.line(), "ready");
    pump
}

#[tokio::test(flavor = "multi_thread")]
async fn a_healthy_peer_has_no_problem() {
    let Some(broker) = Mosquitto::start() else { return };
    let (keys, key) = shared_secret(&["plantServer"]);
    let server = Server::start(|it| {
        it.connect(broker.url())
            .listen("onp://127.0.0.1:0")
            .sign_with(key)
            .trust(KeyRing::from_dir(&keys).unwrap())
    })
    .await;
    doctor_in(&keys, &broker.url(), &format!("plantServer {KEYS}")).is(&[], "");
    let text =
        run(at(&server.peer.listening_on()[0], &format!("doctor plantServer {KEYS}")).current_dir(&keys))
            .success();
    assert!(
        text.contains("ok       key: its signature holds") && text.contains("ok       clock: "),
        "{text}"
    );
}

#[test]
fn an_unreachable_broker_tls_and_credentials_are_named() {
    let unused = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    doctor(&format!("mqtt://{unused}"), "pump").is(&["problem connection"], "refused");

    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let files = [("cert.pem", &*issued.cert.pem()), ("key.pem", &issued.signing_key.serialize_pem())];
    let settings = "listener SECOND_PORT 127.0.0.1\ncertfile FOLDER/cert.pem\nkeyfile FOLDER/key.pem\nallow_anonymous false";
    let Some(broker) = Mosquitto::with(&files, settings) else { return };
    doctor(&format!("mqtts://localhost:{}", broker.ports[1]), "pump").is(&["problem tls"], "certificate");
    doctor(&format!("mqtt://127.0.0.1:{}", broker.ports[1]), "pump").is(&["problem connection"], "TLS");
    doctor(&broker.url(), "pump").is(&["problem credentials"], "not authorized");
}

#[tokio::test(flavor = "multi_thread")]
async fn each_missing_right_is_named() {
    let rules = "user plantServer\ntopic readwrite #\n\
                 user mute\ntopic read #\n\
                 user deaf\ntopic write #\n\
                 user strict\ntopic write msgrpc/v2/req/#\ntopic read msgrpc/v2/presence/#\n\
                 user tapping\ntopic write msgrpc/v2/req/#\ntopic read #\n\
                 user gagged\ntopic read #\ntopic write msgrpc/v2/presence/#\n";
    let Some(broker) = Mosquitto::with(&[("acl", rules)], "acl_file FOLDER/acl") else { return };
    let url = broker.url();
    let account = |user| Endpoint::new(&url).credentials(user, "");
    let forbid =
        async |cx: msgrpc::Context| if cx.caller() == "guest" { Access::Forbidden } else { Access::Allowed };
    let _server = Server::start(|it| it.connect(account("plantServer")).authorize(forbid)).await;
    let _gagged = Server::named("gagged", |it| it.connect(account("gagged"))).await;

    doctor(&url, "plantServer --username mute").is(&["problem rights"], "refused a publish");
    doctor(&url, "plantServer --username deaf --timeout 1s")
        .is(&["problem rights"], "delivers nothing on msgrpc/v2/rsp/");
    doctor(&url, "plantServer --username plantServer --name guest").is(&["problem rights"], "the authorizer");
    let undecided = ["unsure server", "possible frozen", "possible key", "possible rights"];
    doctor(&url, "plantServer --username strict --timeout 1s").is(&undecided, "access rules");
    doctor(&url, "gagged --username tapping --timeout 1s").is(&undecided, "access rules");
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn an_absent_peer_is_told_from_a_frozen_one() {
    let Some(broker) = Mosquitto::start() else { return };
    let url = broker.url();
    doctor(&url, "nobody").is(&["problem presence"], "nobody subscribes");
    Server::start(|it| it.connect(&url)).await.peer.shutdown().await;
    doctor(&url, "plantServer --timeout 1s").is(&["problem presence"], "offline");
    let (keys, key) = shared_secret(&[]);
    let _replica = Server::start(|it| {
        it.connect(&url).replica_of("line").sign_with(key).trust(KeyRing::from_dir(&keys).unwrap())
    })
    .await;
    doctor(&url, "plantServer --timeout 1s")
        .is(&["unsure server", "possible presence", "possible key"], "requires signatures");

    let frozen = pump(&format!("{url}?keep_alive=8s"), "");
    frozen.send_signal("STOP");
    let unsure = doctor(&url, "pump --timeout 500ms");
    unsure.is(&["unsure server", "possible frozen", "possible key"], "requires signatures");
    assert!(unsure.0[0]["cause"].as_str().unwrap().contains("cannot be told apart"));
    doctor(&url, "pump --timeout 500ms --watch 50s").is(&["problem frozen"], "given it up");
}

#[cfg(unix)]
#[test]
fn on_a_direct_link_a_ping_tells_a_frozen_peer() {
    let listener = pump("mqtt://unused", "--listen onp://127.0.0.1:0");
    let said = listener.remark("listening on");
    let url = said.rsplit(' ').next().unwrap();
    doctor(url, "plantServer --timeout 2s").is(&["problem name"], "is pump");
    listener.send_signal("STOP");
    doctor(url, "pump --timeout 500ms").is(&["problem frozen"], "no PING");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_untrusted_or_wrong_key_is_named() {
    let keys = TempDir::new().unwrap();
    for words in ["hmi", "plantServer", "hmi --dir other", "plantServer --dir other", "stranger --dir other"]
    {
        std::fs::create_dir_all(keys.path().join("other")).unwrap();
        run(msgrpc(["keygen"].into_iter().chain(words.split(' '))).current_dir(&keys)).success();
    }
    std::fs::remove_file(keys.path().join("other/hmi.pub")).unwrap();
    let key = SigningKey::from_file(keys.path().join("plantServer.key")).unwrap();
    let site = Site::with(|it| {
        it.listen("onp://127.0.0.1:0")
            .listen("npc://127.0.0.1:0")
            .sign_with(key)
            .trust(KeyRing::from_dir(&keys).unwrap())
    })
    .await;
    let ask = |url: &str, words: &str| doctor_in(&keys, url, &format!("plantServer --timeout 2s {words}"));
    let url = site.broker.url();

    ask(url, "--key hmi.key --trust other").is(&["problem key"], "signs with another key");
    ask(url, "--key hmi.key").is(&["warning key"], "nothing here checks");
    let wrong = ask(url, "--key other/hmi.key --trust .");
    wrong.is(&["problem key", "unsure server", "possible frozen", "possible key"], "or another than --key");
    for direct in site.server.peer.listening_on() {
        ask(&direct, "--trust .").is(&["problem key"], "requires signatures");
        ask(&direct, "--key other/stranger.key --trust .")
            .is(&["unsure server", "possible key", "possible clock"], "older");
    }

    // Its traffic shows that it is alive, and what its clock says.
    let busy = Running::start(
        at(url, "bench plantServer plant.add 1 2 --rate 20 --duration 1m --key hmi.key").current_dir(&keys),
    );
    ask(url, "--key other/stranger.key --trust . --watch 5s").is(&["problem key"], "has no key for stranger");
    drop(busy);
    let others = ask(url, "--key hmi.key --trust .");
    others.is(&["warning key"; 3], "`bad_signature`");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_skewed_clock_is_named_with_its_size() {
    let Some(broker) = Mosquitto::start() else { return };
    let (keys, key) = shared_secret(&["counter"]);
    let skewed = |seconds, tells_the_time| Responder {
        key: Some(key.clone()),
        clock_ahead: Duration::from_secs(seconds),
        tells_the_time,
        ..Responder::default()
    };
    let ask = || doctor_in(&keys, &broker.url(), &format!("counter --timeout 2s {KEYS}"));

    let responder = skewed(3600, true).start(&broker.url()).await;
    ask().is(&["problem clock"], "is 3600 s ahead of");
    drop(responder);
    let responder = skewed(40, true).start(&broker.url()).await;
    ask().is(&["warning clock"], "is 40 s ahead of");
    drop(responder);
    let _older = skewed(3600, false).start(&broker.url()).await;
    ask().is(&["unsure server", "possible frozen", "possible key", "possible clock"], "older or third-party");
}

#[tokio::test(flavor = "multi_thread")]
async fn two_peers_with_one_name_are_told_from_replicas() {
    let Some(broker) = Mosquitto::start() else { return };
    let url = broker.url();
    let _first = Server::named("twin", |it| it.connect(&url)).await;
    let _second = Server::named("twin", |it| it.connect(format!("{url}?client_id=second"))).await;
    doctor(&url, "twin").is(&["problem name"], "each of them runs every command");

    let _replicas = [
        Server::named("doser", |it| it.connect(&url).replica_of("g")).await,
        Server::named("doser", |it| it.connect(&url).replica_of("g")).await,
    ];
    doctor(&url, "doser --watch 3s")
        .is(&["warning name"], "2 replicas answer as doser, without a durable store");

    let _evicted = Server::start(|it| it.connect(&url)).await;
    let _evicting =
        Server::start(|it| it.connect(Endpoint::new(&url).retry_for(Duration::from_secs(30)))).await;
    doctor(&url, "plantServer --watch 10s").is(&["problem name"], "evict");
}

#[tokio::test(flavor = "multi_thread")]
async fn broker_settings_that_hurt_are_named() {
    let settings = "max_qos 0\nretain_available false\nmax_inflight_messages 1\nmax_packet_size 4096";
    let Some(broker) = Mosquitto::with(&[], settings) else { return };
    let _server = Server::start(|it| it.connect(format!("{}?qos=0", broker.url()))).await;
    let diagnosis = doctor(&broker.url(), "plantServer");
    diagnosis.is(&["warning broker"; 4], "4096 bytes");
    for (finding, setting) in diagnosis.0.iter().zip(settings.lines()) {
        assert!(
            finding["remedy"].as_str().unwrap().contains(setting.split(' ').next().unwrap()),
            "{finding}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_peer_that_reads_only_json_is_found_and_described() {
    let Some(broker) = Mosquitto::start() else { return };
    let _device = Responder { drops_msgpack: true, ..Responder::default() }.start(&broker.url()).await;
    doctor(&broker.url(), "counter --timeout 2s").is(&["warning server"], "only JSON");
    assert!(run(&mut at(&broker.url(), "describe counter")).success().contains("command next()"));
}
