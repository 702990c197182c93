//! Whole peers through a broker: what only a session or the older layout can get wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::{Encoding, KeyRing, Peer, Progress, Result, SigningKey, Update};

const PATIENCE: Duration = Duration::from_secs(60);

#[msgrpc::service]
trait Plant {
    async fn dispense(&self) -> Result<u32>;

    #[rpc(deferred)]
    async fn export(&self, rows: u32, #[progress] progress: Progress<u32>) -> Result<u32>;

    #[rpc(event)]
    fn dispensed(count: u32);
}

#[derive(Clone)]
struct Dispenser {
    count: Arc<AtomicU32>,
    events: PlantEvents,
}

impl Plant for Dispenser {
    async fn dispense(&self) -> Result<u32> {
        let count = self.count.fetch_add(1, Ordering::SeqCst) + 1;
        self.events.dispensed(count);
        Ok(count)
    }

    async fn export(&self, rows: u32, progress: Progress<u32>) -> Result<u32> {
        progress.report(1);
        Ok(rows)
    }
}

fn plant(url: &str) -> msgrpc::PeerBuilder {
    let events = PlantEvents::new();
    let dispenser = Dispenser { count: Arc::default(), events: events.clone() };
    Peer::builder("plant").expose(PlantServer::new(dispenser).events(events)).connect(url)
}

#[tokio::test]
async fn a_restarted_server_runs_only_the_queued_commands_that_still_have_time() {
    let broker = EmbeddedBroker::start().await.unwrap();
    plant(broker.url()).start().await.unwrap().shutdown().await;
    let hmi = Peer::builder("hmi").connect(broker.url()).timeout(PATIENCE).start().await.unwrap();
    let client: PlantClient = hmi.client("plant");
    let patient = tokio::spawn(client.dispense());
    client.dispense().timeout(Duration::from_millis(500)).await.unwrap_err();
    // A broker counts in whole seconds.
    tokio::time::sleep(Duration::from_secs(3)).await;
    let _plant = plant(broker.url()).start().await.unwrap();
    assert_eq!(patient.await.unwrap().unwrap(), 1);
    assert_eq!(client.dispense().await.unwrap(), 2);
}

#[tokio::test]
async fn the_older_layout_carries_signed_keys_fences_tickets_and_events_in_both_encodings() {
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let broker = EmbeddedBroker::start().await.unwrap();
        let (url, key) = (format!("{}?protocol=4", broker.url()), SigningKey::generate());
        let keys = KeyRing::new().with("plant", key.trusted_key()).with("hmi", key.trusted_key());
        let _plant = plant(&url).sign_with(key.clone()).trust(keys.clone()).start().await.unwrap();
        let hmi = Peer::builder("hmi").connect(&url).sign_with(key).trust(keys);
        let hmi = hmi.encoding(encoding).timeout(PATIENCE).start().await.unwrap();
        let client: PlantClient = hmi.client("plant");

        let mut dispensed = client.dispensed().await.unwrap();
        assert!(client.dispense().fence("e-1").await.unwrap_err().to_string().contains("OwnershipChanged"));
        for _ in 0..2 {
            assert_eq!(client.dispense().idempotency_key("k").await.unwrap(), 1);
        }
        let update = tokio::time::timeout(PATIENCE, dispensed.recv()).await.unwrap();
        assert!(matches!(update, Some(Update::Event(1))), "{update:?}");
        let mut ticket = client.export(7).await.unwrap();
        assert_eq!(ticket.progress().await, Some(1));
        assert_eq!(ticket.outcome().await.unwrap(), 7);
    }
}
