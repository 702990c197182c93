//! A subscriber gets a service's events, and is told when it may have missed some.

use msgrpc::{Peer, Result, Update};

#[msgrpc::service]
trait Boiler {
    #[rpc(event)]
    fn alarm(text: String);
}

struct Burner;
impl Boiler for Burner {}

async fn start_plant() -> Result<(Peer, BoilerEvents)> {
    let events = BoilerEvents::new();
    let server = BoilerServer::new(Burner).events(events.clone());
    Ok((Peer::builder("plant").expose(server).connect("memory://site").start().await?, events))
}

#[tokio::main]
async fn main() -> Result<()> {
    let (plant, events) = start_plant().await?;
    let hmi = Peer::builder("hmi").connect("memory://site").start().await?;
    let mut alarms = hmi.client::<BoilerClient>("plant").alarm().await?;

    events.alarm("pressure high".into());
    assert_eq!(alarms.recv().await, Some(Update::Event("pressure high".into())));
    println!("heard the alarm; gapless: {}", alarms.is_gapless().await?);

    // The stream subscribes again by itself, and says that the server's count has started anew.
    plant.shutdown().await;
    let (_plant, events) = start_plant().await?;
    assert!(matches!(alarms.recv().await, Some(Update::NewEpoch(_))));
    println!("the plant has restarted: time to read its state again");

    events.alarm("flame out".into());
    assert_eq!(alarms.recv().await, Some(Update::Event("flame out".into())));
    println!("heard the next alarm");
    Ok(())
}
