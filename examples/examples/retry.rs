//! A command that may have run is sent again only under an idempotency key, and then still runs once.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use msgrpc::{Peer, Result, Retry};

#[msgrpc::service]
trait Doser {
    /// Returns how many doses there have been.
    async fn dispense(&self) -> Result<u32>;
}

#[derive(Default)]
struct SlowValve(AtomicU32);

impl Doser for SlowValve {
    async fn dispense(&self) -> Result<u32> {
        let doses = self.0.fetch_add(1, Ordering::SeqCst) + 1;
        tokio::time::sleep(Duration::from_millis(800)).await;
        Ok(doses)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let doser = DoserServer::new(SlowValve::default());
    let _plant = Peer::builder("plant").expose(doser).connect("memory://site").start().await?;
    let hmi = Peer::builder("hmi").connect("memory://site").start().await?;
    let doser: DoserClient = hmi.client("plant");

    // Each attempt gives up before the valve is done. The later ones wait for the first one's outcome.
    let retry = Retry::attempts(10).attempt_timeout(Duration::from_millis(300));
    let doses = doser.dispense().idempotency_key("batch-17").retry(retry).await?;
    println!("several attempts, {doses} dose");
    assert_eq!(doses, 1);

    // Without a key there is no second attempt. The caller is told that it must find out.
    let late = doser.dispense().retry(retry).timeout(Duration::from_millis(300)).await;
    let error = late.expect_err("the valve is slower than that");
    println!("{error}; may have run: {}", error.may_have_run());
    assert!(error.may_have_run());
    Ok(())
}
