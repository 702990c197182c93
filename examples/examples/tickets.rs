//! A long method gives its caller a ticket: progress first, then the outcome.

use std::time::Duration;

use msgrpc::{Error, Peer, Progress, Result};

#[msgrpc::service]
trait Tank {
    /// Reports the litres so far, and returns the total.
    #[rpc(deferred)]
    async fn fill(&self, litres: u32, #[progress] progress: Progress<u32>) -> Result<u32>;
}

struct Pump;

impl Tank for Pump {
    async fn fill(&self, litres: u32, progress: Progress<u32>) -> Result<u32> {
        for filled in 1..=litres {
            // Nothing cuts a method off, so it looks for a safe place to stop.
            if progress.should_stop() {
                return Err(Error::new(format!("stopped before litre {filled}")));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
            progress.report(filled);
        }
        Ok(litres)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let _plant =
        Peer::builder("plant").expose(TankServer::new(Pump)).connect("memory://site").start().await?;
    let hmi = Peer::builder("hmi").connect("memory://site").start().await?;
    let tank: TankClient = hmi.client("plant");

    let mut ticket = tank.fill(3).await?;
    while let Some(litres) = ticket.progress().await {
        println!("{litres} l so far");
    }
    println!("filled {} l", ticket.outcome().await?);

    // Progress need not be read.
    println!("filled {} l more", tank.fill(2).await?.outcome().await?);
    Ok(())
}
