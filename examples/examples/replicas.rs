//! Two replicas share the calls to one name and, through one SQLite file, run each command once.

use std::error::Error;

use msgrpc::Peer;
use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::store::SqliteStore;

#[msgrpc::service]
trait Doser {
    /// Returns the name of the replica that did it.
    async fn dispense(&self, batch: String) -> msgrpc::Result<String>;
}

struct Replica(&'static str);

impl Doser for Replica {
    async fn dispense(&self, batch: String) -> msgrpc::Result<String> {
        println!("replica {} dispenses {batch}", self.0);
        Ok(self.0.to_owned())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (broker, folder) = (EmbeddedBroker::start().await?, tempfile::tempdir()?);

    // In a plant, each of these is a process of its own.
    let mut replicas = Vec::new();
    for id in ["a", "b"] {
        let replica = Peer::builder("doserServer")
            .replica_of("dosers")
            .replica_id(id)
            .store(SqliteStore::open(folder.path().join("outcomes.db")).await?)
            .expose(DoserServer::new(Replica(id)))
            .connect(broker.url());
        replicas.push(replica.start().await?);
    }

    let hmi = Peer::builder("hmi").connect(broker.url()).start().await?;
    let doser: DoserClient = hmi.client("doserServer");
    let dispense = |batch: &str| doser.dispense(batch.to_owned()).idempotency_key(batch);

    // Whichever replicas these two attempts reach, one runs the command and both get its outcome.
    let (first, second) = tokio::try_join!(dispense("batch-17"), dispense("batch-17"))?;
    assert_eq!(first, second);

    // The outcome outlives the replica that recorded it, and the other one carries on.
    replicas.remove(usize::from(first == "b")).shutdown().await;
    println!("replica {first} has stopped");
    assert_eq!(dispense("batch-17").await?, first);
    println!("batch-17 was sent three times, and dispensed once");
    assert_ne!(dispense("batch-18").await?, first);
    Ok(())
}
