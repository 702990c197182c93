//! What users rely on that no signature shows: auto traits, conversions, and secrets kept out of `Debug`.

use std::fmt::Debug;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use msgrpc::bridge::{Bridge, BridgeBuilder};
use msgrpc::custom::Streams;
use msgrpc::store::{MemoryStore, RedisStore, SqliteStore, StoreError};
use msgrpc::tap::{Tap, TapBuilder};
use msgrpc::*;

#[test]
fn public_types_cross_threads() {
    fn movable<T: Debug + Send + 'static>() {}
    fn shareable<T: Debug + Send + Sync + 'static>() {}
    fn cloneable<T: Clone + Debug + Send + Sync + 'static>() {}
    macro_rules! all {
        ($check:ident: $($type:ty),+) => { $($check::<$type>();)+ };
    }
    all!(movable: PeerBuilder, Call<u8>, Streams, Subscribe<u8>, Watch<Presence>);
    all!(shareable: Peer, Events<u8>, Ticket<u8, u8>, Bridge, BridgeBuilder, Tap, TapBuilder);
    all!(shareable: onp::Client, onp::Server, npc::Client, npc::Server, mqtt::EmbeddedBroker);
    all!(cloneable: Context, DynamicClient, Owner, Progress<u8>, Target, Retry, Value, Bytes);
    all!(cloneable: Endpoint, Tls, Limits, KeyRing, SigningKey, TrustedKey);
    all!(cloneable: mqtt::Options, onp::Options, npc::Options, onp::Connection, npc::Connection);
    all!(cloneable: MemoryStore, SqliteStore, RedisStore);
    all!(cloneable: Error, Failure<u8>, SetupError, StoreError, CodecError, onp::Error);
}

#[test]
fn debug_shows_no_secret() {
    let key = SigningKey::hmac("swordfish").unwrap();
    let tls = Tls::new().identity_pem("certificate", "swordfish");
    let broker =
        Endpoint::new("mqtts://hmi:swordfish@localhost").credentials("hmi", "swordfish").tls(tls.clone());
    let holders: [&dyn Debug; 9] = [
        &key,
        &key.trusted_key(),
        &KeyRing::new().with("hmi", key.trusted_key()),
        &tls,
        &broker,
        &Peer::builder("hmi").sign_with(key.clone()).connect(broker.clone()),
        &Bridge::builder(broker.clone()),
        &Tap::builder(broker.clone()),
        &RedisStore::builder("redis://:swordfish@localhost"),
    ];
    let shown = format!("{holders:?}");
    assert!(shown.contains("localhost"), "{shown}");
    assert!(!shown.contains("swordfish") && !shown.contains("115, 119, 111"), "{shown}");
}

#[test]
fn our_bytes_are_an_onp_value() {
    assert_eq!(onp::Value::from(Bytes::from(b"raw")), b"raw".to_vec().into());
}

#[test]
fn a_converted_error_may_have_run() {
    let errors: [Error; 3] = ["stuck".into(), String::from("stuck").into(), StoreError::new("stuck").into()];
    for error in errors {
        assert_eq!((error.code(), error.message(), error.may_have_run()), (Code::Exception, "stuck", true));
    }
}

#[tokio::test]
async fn clones_of_a_url_all_start_but_a_stream_is_taken_once() -> Result<()> {
    let start = |name, endpoint: &Endpoint| Peer::builder(name).connect(endpoint.clone()).start();
    let hub = Endpoint::new("memory://clones");
    let _both = (start("plant", &hub).await?, start("hmi", &hub).await?);

    let (near, _far) = tokio::io::duplex(4096);
    let stream = Endpoint::onp_over(Streams::one(near));
    let _first = start("plant", &stream).await?;
    assert!(start("hmi", &stream).await.unwrap_err().to_string().contains("a clone of this endpoint"));
    Ok(())
}

#[tokio::test]
async fn shared_middleware_runs_both_hooks() -> Result<()> {
    #[derive(Default)]
    struct Count(AtomicUsize);

    impl Middleware for Count {
        async fn serve(&self, _: &Context, next: Next<'_>) -> Result<()> {
            self.0.fetch_add(10, Ordering::SeqCst);
            next.run().await
        }

        async fn call(&self, _: &OutgoingCall, next: Next<'_>) -> Result<()> {
            self.0.fetch_add(1, Ordering::SeqCst);
            next.run().await
        }
    }

    let count = Arc::new(Count::default());
    let peer = |name| Peer::builder(name).middleware(Arc::clone(&count)).connect("memory://shared-hooks");
    let _plant = peer("plant").expose(IdleServer::new(())).start().await?;
    let hmi = peer("hmi").start().await?;
    hmi.client::<IdleClient>("plant").rest().await?;
    assert_eq!(count.0.load(Ordering::SeqCst), 11);
    Ok(())
}

#[service]
trait Idle {
    async fn rest(&self) -> Result<()> {
        Ok(())
    }
}

impl Idle for () {}
