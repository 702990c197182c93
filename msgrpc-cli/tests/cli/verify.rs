//! `msgrpc verify`.

use std::process::Command;

use msgrpc::KeyRing;
use msgrpc::mqtt::EmbeddedBroker;

use crate::command::{Ended, run};
use crate::mosquitto::Mosquitto;
use crate::plant::{Server, Site, at};
use crate::responder::{self, Responder, shared_secret};
use crate::running::Running;

const KEYS: &str = "--key hmi.hmac --trust .";

/// The guards with this verdict.
fn guards<'a>(ended: &'a Ended, verdict: &str) -> Vec<&'a str> {
    ended
        .stdout
        .lines()
        .filter_map(|line| Some(line.strip_prefix(verdict)?.trim().split_once(':')?.0))
        .collect()
}

#[test]
fn it_passes_a_whole_responder_and_fails_one_that_lacks_any_guard() {
    let Some(broker) = Mosquitto::start() else { return };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let (keys, key) = shared_secret(&[responder::NAME]);
    let verify = |lacks: &'static str| {
        // Each has a broker of its own, so that they can run side by side.
        let own_broker = if lacks.is_empty() { None } else { Mosquitto::start() };
        let url = own_broker.as_ref().unwrap_or(&broker).url();
        let _responder =
            runtime.block_on(Responder { lacks, key: Some(key.clone()), ..Responder::default() }.start(&url));
        let words = format!("verify counter --safe counter.next 1 --other-arguments [2] --timeout 8s {KEYS}");
        run(at(&url, &words).current_dir(&keys))
    };
    let whole = verify("");
    assert_eq!(
        (whole.status, guards(&whole, "pass").len(), guards(&whole, "skip")),
        (Some(0), 25, vec![]),
        "{whole:#?}"
    );
    std::thread::scope(|scope| {
        for guard in guards(&whole, "pass") {
            let guard: &'static str = guard.to_owned().leak();
            scope.spawn(move || {
                let ended = verify(guard);
                // Whoever checks no signature does not notice a change either.
                let expected = match guard {
                    "wrong-key" => vec![guard, "altered"],
                    "key" => vec![guard, "key-at-once"],
                    _ => vec![guard],
                };
                assert_eq!((ended.status, guards(&ended, "FAIL")), (Some(1), expected), "{ended:#?}");
            });
        }
    });
}

#[tokio::test(flavor = "multi_thread")]
async fn it_fails_a_responder_that_runs_what_it_refuses() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let (keys, key) = shared_secret(&[responder::NAME]);
    let responder = Responder { runs_anyway: true, key: Some(key), ..Responder::default() };
    let _responder = responder.start(broker.url()).await;
    let ended =
        run(at(broker.url(), &format!("verify counter --safe counter.next {KEYS}")).current_dir(&keys));
    let failed = guards(&ended, "FAIL");
    assert!(
        ["ttl", "fence", "clock-deadline", "unsigned", "replay"].iter().all(|it| failed.contains(it)),
        "{ended:#?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn our_server_passes_on_each_transport() {
    let (keys, key) = shared_secret(&["plantServer"]);
    let broker = EmbeddedBroker::start().await.unwrap();
    let server = Server::start(|server| {
        let server = server.connect(broker.url()).listen("onp://127.0.0.1:0").listen("npc://127.0.0.1:0");
        server.sign_with(key).trust(KeyRing::from_dir(&keys).unwrap())
    })
    .await;
    let urls = server.peer.listening_on().into_iter().chain([broker.url().to_owned()]);
    let words = format!("verify plantServer --safe plant.dispense {KEYS}");
    for ended in urls.map(|url| run(at(&url, &words).current_dir(&keys))) {
        let skipped: Vec<_> = guards(&ended, "skip").into_iter().filter(|guard| *guard != "expiry").collect();
        assert_eq!((ended.status, skipped), (Some(0), vec!["version", "key-arguments"]), "{ended:#?}");
    }
}

#[test]
fn the_example_responder_passes() {
    let Some(python) = std::env::var_os("MSGRPC_PYTHON") else {
        assert!(std::env::var_os("CI").is_none(), "MSGRPC_PYTHON is not set");
        return println!("skipped: MSGRPC_PYTHON names no Python with examples/python/requirements.txt");
    };
    let Some(broker) = Mosquitto::start() else { return };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/python/responder.py");
    let _responder =
        Running::start(Command::new(python).args([script, "--port", &broker.ports[0].to_string()]));
    Running::start(&mut at(&broker.url(), "tap --peer boilerRoom")).line();
    let words = "verify boilerRoom --safe thermostat.writeSetpoint 20 --command --other-arguments [21]";
    let ended = run(&mut at(&broker.url(), words));
    assert_eq!(ended.status, Some(0), "{ended:#?}");
    assert_eq!(
        guards(&ended, "skip"),
        ["version", "key", "key-at-once", "repeat", "signed-answer", "signatures"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_needs_a_method_that_is_named_and_works() {
    let site = Site::start().await;
    site.run("verify plantServer").failure(2, &["--safe"]);
    site.run("verify plantServer --safe plant.add 1").failure(1, &["an ordinary call", "InvalidParams"]);
    site.run("verify nobody --safe plant.add --timeout 200ms").failure(1, &["msgrpc doctor nobody"]);
    let ended = site.run("verify plantServer --safe plant.add 1 2");
    assert!(guards(&ended, "skip").contains(&"commands") && ended.status == Some(0), "{ended:#?}");
}
