//! `msgrpc peers`, `describe` and `broker`.

use msgrpc::Peer;
use msgrpc::contract::Contract;

use crate::command::{msgrpc, run};
use crate::plant::{Server, Site, assert_harmless, at};
use crate::running::Running;

#[tokio::test(flavor = "multi_thread")]
async fn peers_lists_all_who_are_online_in_order() {
    let site = Site::start().await;
    let names: Vec<_> = (0..50).map(|number| format!("pump{number:02}")).collect();
    let mut pumps = Vec::new();
    for name in names.iter().rev().map(String::as_str).chain(["z\u{202e}"]) {
        pumps.push(Peer::builder(name).connect(site.broker.url()).start().await.unwrap());
    }
    let url = site.broker.url();
    site.server.peer.shutdown().await;
    assert_eq!(run(&mut at(url, "peers")).success(), names.join("\n") + "\nz\\u202e\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn describe_prints_signatures_or_the_contract_file() {
    let site = Site::start().await;
    let signatures = site.run("describe plantServer").success();
    assert!(
        signatures.contains("Gives its argument back.") && signatures.contains("add(a: "),
        "{signatures}"
    );
    assert_harmless(&signatures);

    let file = site.run("describe plantServer --json").success();
    assert_harmless(&file);
    let caller = Peer::builder("hmi").connect(site.broker.url()).start().await.unwrap();
    let live = caller.dynamic("plantServer").describe().await.unwrap();
    assert_eq!(Contract::from_json(&file).unwrap().to_json(), live.to_json());
}

#[tokio::test(flavor = "multi_thread")]
async fn the_broker_carries_calls_on_loopback_and_names_a_taken_port() {
    let broker = Running::start(&mut msgrpc(["broker", "--port", "0"]));
    let url = broker.line();
    let port = url.strip_prefix("mqtt://127.0.0.1:").unwrap();
    let _server = Server::start(|it| it.connect(&url)).await;
    assert_eq!(run(&mut at(&url, "call plantServer plant.add 1 2")).success(), "3.0\n");
    run(&mut msgrpc(["broker", "--port", port])).failure(1, &[port, "--port 0"]);
    #[cfg(unix)]
    broker.signal("INT").success();
}
