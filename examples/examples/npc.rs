//! NPC without a broker: a typed call raises an event, which a plain device hears under a two-byte topic id.
//!
//! `cargo run --example npc`

use msgrpc::{Endpoint, Peer, npc};

const TRIPPED: u16 = 1;

#[msgrpc::service(name = "pump")]
trait Pump {
    async fn trip(&self, cause: String) -> msgrpc::Result<()>;

    #[rpc(event)]
    fn tripped(cause: String);
}

struct FeedPump(PumpEvents);

impl Pump for FeedPump {
    async fn trip(&self, cause: String) -> msgrpc::Result<()> {
        self.0.tripped(cause);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let events = PumpEvents::new();
    let server = Peer::builder("plantServer")
        .expose(PumpServer::new(FeedPump(events.clone())).events(events))
        .listen(Endpoint::new("npc://127.0.0.1:0").npc(npc::Options::new().event(TRIPPED, "pump", "tripped")))
        .start()
        .await?;
    let url = &server.listening_on()[0];

    // The siren speaks only NPC.
    let siren = npc::Client::connect(url).await?;
    let status = siren.connection().await?.subscribe(TRIPPED).await?;
    println!("the siren subscribed: {status:?}");

    let hmi = Peer::builder("hmi").connect(url).start().await?;
    hmi.client::<PumpClient>("plantServer").trip("low pressure".into()).await?;

    let push = siren.recv().await.ok_or("the siren was disconnected")?;
    println!("the siren heard {}", String::from_utf8_lossy(push.data()));
    Ok(())
}
