use std::time::Duration;

use msgrpc::bridge::Bridge;
use msgrpc::{DropReason, Endpoint, Tls, onp};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair};
use tokio::io::AsyncReadExt;

use crate::fixture::*;

const SECURE_LISTENERS: [&str; 2] = ["onps://127.0.0.1:0", "npcs://127.0.0.1:0"];

struct Site(CertifiedIssuer<'static, KeyPair>);

impl Site {
    fn new() -> Self {
        let mut params = Self::named("site");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn named(name: &str) -> CertificateParams {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, name);
        params
    }

    fn identity(&self, name: &str) -> Tls {
        let key = KeyPair::generate().unwrap();
        Tls::new()
            .identity_pem(Self::named(name).signed_by(&key, &self.0).unwrap().pem(), key.serialize_pem())
    }

    fn mutual(&self, url: &str, name: &str) -> Endpoint {
        Endpoint::new(url).tls(self.identity(name).ca_pem(self.0.pem()))
    }

    fn anonymous(&self, url: &str) -> Endpoint {
        Endpoint::new(url).tls(Tls::new().ca_pem(self.0.pem()))
    }
}

#[tokio::test]
async fn a_caller_checks_the_servers_certificate() {
    let site = Site::new();
    for listener in SECURE_LISTENERS {
        let (_plant, url) = plant_at(Endpoint::new(listener).tls(site.identity("127.0.0.1"))).await;
        let error = calling("hmi").connect(Site::new().anonymous(&url)).start().await.unwrap_err();
        assert!(error.to_string().contains("trusted authority"), "{error}");
        let hmi = calling("hmi").connect(site.anonymous(&url)).start().await.unwrap();
        assert_eq!(hmi.client::<ValveClient>("plant").noise(60_000).await.unwrap().len(), 60_000);
    }
}

#[tokio::test]
async fn under_mutual_tls_a_name_must_be_in_the_certificate() {
    let site = Site::new();
    for listener in SECURE_LISTENERS {
        let (plant, url) = plant_at(site.mutual(listener, "127.0.0.1")).await;
        let _impostor = serving("admin").connect(site.mutual(&url, "guest")).start().await.unwrap();
        eventually(|| plant.dropped_frames(DropReason::WrongName) == 1).await;
        assert_eq!(plant.peers(), ["guest"]);
        let admin = calling("admin").connect(site.mutual(&url, "admin")).start().await.unwrap();
        assert_eq!(known_as(&admin, "plant").await, "admin");
    }
}

#[tokio::test]
async fn the_topic_authorizer_sees_the_certificate_and_none_is_no_connection() {
    let site = Site::new();
    let own_topics = onp::Options::new().authorize(|remote, topic| {
        remote.is_tls() && remote.certificate().is_some_and(|it| it.names().any(|name| name == topic))
    });
    let server =
        onp::Server::listen(site.mutual(SECURE_LISTENERS[0], "127.0.0.1").onp(own_topics)).await.unwrap();
    let (url, patient) = (server.url().unwrap(), onp::Options::new().ack_timeout(PATIENCE, 0));

    // With TLS 1.3 a client hears of the refusal only after its side of the handshake.
    let stranger = onp::Client::connect(site.anonymous(&url)).await.unwrap();
    eventually(|| stranger.counters().connections > 1).await;
    assert_eq!(server.counters().connections, 0);

    let sensor = onp::Client::connect(site.mutual(&url, "sensor").onp(patient)).await.unwrap();
    let connection = sensor.connection().await.unwrap();
    connection.send_acknowledged("sensor", 1).await.unwrap();
    assert!(
        connection.send_acknowledged("pump", 1).await.unwrap_err().to_string().contains("not authorized")
    );
}

#[tokio::test]
async fn a_handshake_that_never_starts_is_given_up() {
    let endpoint = Endpoint::new(SECURE_LISTENERS[0]).tls(Site::new().identity("127.0.0.1"));
    let server =
        onp::Server::listen(endpoint.onp(onp::Options::new().connect_timeout(Duration::from_millis(50))));
    let server = server.await.unwrap();
    let mut socket = tokio::net::TcpStream::connect(&server.url().unwrap()["onps://".len()..]).await.unwrap();
    assert_eq!(soon(socket.read(&mut [0])).await.unwrap(), 0);
}

#[tokio::test]
async fn mutual_tls_says_which_name_a_bridged_device_may_take() {
    let (site, broker) = (Site::new(), "memory://bridge-tls");
    let _plant = serving("plant").connect(broker).start().await.unwrap();
    let bridge =
        Bridge::builder(broker).listen(site.mutual(SECURE_LISTENERS[1], "127.0.0.1")).start().await.unwrap();
    let url = &bridge.listening_on()[0];
    let impostor = calling("admin").connect(site.mutual(url, "guest")).start().await.unwrap();
    let error = impostor.client::<ValveClient>("plant").caller().await.unwrap_err();
    assert!(error.to_string().contains("UNAUTHORIZED"), "{error}");
    let admin = calling("admin").connect(site.mutual(url, "admin")).start().await.unwrap();
    assert_eq!(known_as(&admin, "plant").await, "admin");
}

#[tokio::test]
async fn a_bridged_device_that_only_serves_is_told_that_its_certificate_lacks_its_name() {
    let site = Site::new();
    let listener = site.mutual(SECURE_LISTENERS[0], "127.0.0.1");
    let bridge = Bridge::builder("memory://bridge-tls-hello").listen(listener).start().await.unwrap();
    let url = &bridge.listening_on()[0];
    let misnamed = serving("pump").connect(site.mutual(url, "guest")).start().await.unwrap();
    eventually(|| misnamed.connections()[0].last_loss().is_some_and(|why| why.contains("certificate"))).await;
    let _pump = serving("pump").connect(site.mutual(url, "pump")).start().await.unwrap();
    eventually(|| bridge.devices() == ["pump"]).await;
}
