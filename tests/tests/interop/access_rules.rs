use msgrpc::bridge::Bridge;
use msgrpc::tap::{Observed, Tap};
use msgrpc::{Code, Update};

use crate::mosquitto::Mosquitto;
use crate::plant::PlantClient;
use crate::*;

const PAGE: &str = "docs/security.md";
const PASSWORD: &str = "for-this-test";

/// Everybody that the page's rules name, under those rules.
struct Site {
    hmi: Peer,
    pump: Peer,
    _servers: [Peer; 3],
    _bridge: Bridge,
    broker: Mosquitto,
}

impl Site {
    async fn start() -> Option<Self> {
        needs_program("mosquitto_passwd")?;
        let passwords = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        for user in ["hmi", "plantServer", "doser", "bridge"] {
            let added =
                Command::new("mosquitto_passwd").arg("-b").arg(&passwords).args([user, PASSWORD]).status();
            assert!(added.unwrap().success());
        }
        let (passwords, rules) = (std::fs::read_to_string(passwords).unwrap(), block(PAGE, "# A caller"));
        let settings = block(PAGE, "allow_anonymous").replace("/etc/mosquitto", "FOLDER");
        let broker = Mosquitto::with(&[("passwords", &passwords), ("acl", &rules)], &settings)?;

        let replica = || serving("doser", account(&broker, "doser")).replica_of("dosers");
        let servers = [serving("plantServer", account(&broker, "plantServer")), replica(), replica()];
        let servers = futures_util::future::try_join_all(servers.map(PeerBuilder::start)).await.unwrap();
        let bridge =
            Bridge::builder(account(&broker, "bridge")).listen("onp://127.0.0.1:0").start().await.unwrap();
        let pump = serving("pump", bridge.listening_on().remove(0)).start().await.unwrap();
        let hmi = calling("hmi", account(&broker, "hmi")).start().await.unwrap();
        for peer in ["plantServer", "pump"] {
            hmi.wait_for(peer, PATIENCE).await.unwrap();
        }
        Some(Self { hmi, pump, _servers: servers.try_into().unwrap(), _bridge: bridge, broker })
    }
}

fn account(broker: &Mosquitto, user: &str) -> Endpoint {
    Endpoint::new(broker.url()).credentials(user, PASSWORD)
}

#[tokio::test]
async fn honest_traffic_passes() {
    let Some(site) = Site::start().await else { return };
    for server in ["plantServer", "doser", "pump"] {
        let plant: PlantClient = site.hmi.client(server);
        plant.export(2, None).await.unwrap().outcome().await.unwrap();
        let mut alarms = plant.alarm().without_cursor().await.unwrap();
        // Replicas take turns, so one of two requests reaches the one that has the subscription.
        for _ in 0..2 {
            plant.raise("hot".to_owned()).await.unwrap();
        }
        assert_eq!(soon(alarms.recv()).await, Some(Update::Event("hot".to_owned())), "{server}");
    }
    assert_eq!(site.pump.client::<PlantClient>("plantServer").add(1.0, 2.0).await.unwrap(), 3.0);
}

#[tokio::test]
async fn a_forbidden_publish_reaches_nobody() {
    let Some(site) = Site::start().await else { return };
    let anonymous = calling("guest", site.broker.url()).start().await.unwrap_err();
    assert!(anonymous.to_string().contains("authorized"), "{anonymous}");

    let guest = calling("guest", account(&site.broker, "doser")).start().await.unwrap();
    let error = guest.client::<PlantClient>("plantServer").dispense(None, None).await.unwrap_err();
    assert_eq!((error.code(), error.may_have_run()), (Code::TransportError, false), "{error}");
    assert!(error.to_string().contains("authorized"), "{error}");

    assert_eq!(site.hmi.client::<PlantClient>("plantServer").dispense(None, None).await.unwrap(), 1);
    let online = site.hmi.peers();
    assert!(online.contains(&"pump".to_owned()) && !online.contains(&"guest".to_owned()), "{online:?}");
}

#[tokio::test]
async fn a_forbidden_subscription_hears_nothing() {
    let Some(site) = Site::start().await else { return };
    let mut tap = Tap::builder(account(&site.broker, "doser")).start().await.unwrap();
    for server in ["plantServer", "pump", "doser"] {
        site.hmi.client::<PlantClient>(server).read_setpoint().await.unwrap();
    }
    let first = loop {
        if let Observed::Frame(frame) = soon(tap.recv()).await.unwrap() {
            break frame;
        }
    };
    assert_eq!(first.topic(), "msgrpc/v2/req/doser");
}
