//! `msgrpc bridge`.

use msgrpc::Peer;
use msgrpc::mqtt::EmbeddedBroker;

use crate::command::run;
use crate::plant::{Server, Site, at};
use crate::running::{PATIENCE, Running};

/// The URL of the bridge's next listener.
pub fn listener_of(bridge: &Running) -> String {
    bridge.remark("listening on ").split(' ').nth(2).unwrap().to_owned()
}

#[tokio::test(flavor = "multi_thread")]
async fn devices_with_an_allowed_name_call_through_every_listener() {
    let site = Site::start().await;
    let words = "bridge --listen onp://127.0.0.1:0 --listen npc://127.0.0.1:0 --allow pump --allow doser";
    let bridge = Running::start(&mut site.msgrpc(words));
    assert_eq!(bridge.line(), "ready");
    let (onp, npc) = (listener_of(&bridge), listener_of(&bridge));
    let whoami = |url, name| run(&mut at(url, &format!("call plantServer plant.whoami --name {name}")));
    whoami(&npc, "stranger").failure(1, &["UNAUTHORIZED"]);
    bridge.remark("stranger");
    assert_eq!(whoami(&onp, "pump").success(), "\"pump\"\n");
    assert_eq!(whoami(&npc, "doser").success(), "\"doser\"\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_device_is_called_through_it_and_goes_offline_with_it() {
    let broker = EmbeddedBroker::start().await.unwrap();
    let bridge = Running::start(&mut at(broker.url(), "bridge --listen onp://127.0.0.1:0"));
    let url = listener_of(&bridge);
    let _device = Server::start(|it| it.connect(url)).await;
    let hmi = Peer::builder("hmi").connect(broker.url()).start().await.unwrap();
    hmi.wait_for("plantServer", PATIENCE).await.unwrap();
    assert_eq!(run(&mut at(broker.url(), "call plantServer plant.add 1 2")).success(), "3.0\n");
    #[cfg(unix)]
    {
        assert_eq!(bridge.signal("TERM").success(), "ready\n");
        assert_eq!(run(&mut at(broker.url(), "peers")).success(), "hmi\n");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_listeners_are_refused_before_it_is_ready() {
    let site = Site::with(|it| it.listen("onp://127.0.0.1:0")).await;
    let taken = site.server.peer.listening_on().remove(0);
    for (listener, status, advice) in [
        ("onp://plant.invalid:8765", 2, "--allow"),
        ("onps://127.0.0.1:0", 2, "--listen-cert"),
        ("mqtt://127.0.0.1:0", 2, "use onp"),
        (&taken, 1, "a port that is free"),
    ] {
        let ended = site.run(&format!("bridge --listen {listener}"));
        assert_eq!(ended.stdout, "");
        ended.failure(status, &[advice]);
    }
}
