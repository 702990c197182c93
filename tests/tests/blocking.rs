//! A method that blocks its thread holds up neither its connection nor other calls.

use std::sync::Mutex;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use futures_util::future::try_join_all;
use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::{Error, Peer, Progress, Result};
use tokio::time::sleep;

/// Long enough for every idle worker to fall asleep.
const PAUSE: Duration = Duration::from_millis(20);

#[msgrpc::service]
trait Press {
    /// Reports once, and blocks until it is let go.
    #[rpc(deferred)]
    async fn stamp(&self, #[progress] progress: Progress<u32>) -> Result<()>;

    /// Blocks until it is let go.
    async fn clamp(&self) -> Result<()>;

    /// Waits for a timer, and then blocks until it is let go.
    async fn clamp_later(&self) -> Result<()>;

    /// Blocks only if told to.
    #[rpc(query)]
    async fn feel(&self, blocks: bool) -> Result<()>;

    #[rpc(query)]
    async fn double(&self, number: u32) -> Result<u32>;
}

struct Ram(Mutex<Receiver<()>>);

impl Press for Ram {
    async fn stamp(&self, progress: Progress<u32>) -> Result<()> {
        progress.report(1);
        self.clamp().await
    }

    async fn clamp(&self) -> Result<()> {
        self.0.lock().unwrap().recv_timeout(Duration::from_secs(60)).map_err(Error::new)
    }

    async fn clamp_later(&self) -> Result<()> {
        sleep(PAUSE).await;
        self.clamp().await
    }

    async fn feel(&self, blocks: bool) -> Result<()> {
        if blocks { self.clamp().await } else { Ok(()) }
    }

    async fn double(&self, number: u32) -> Result<u32> {
        Ok(2 * number)
    }
}

async fn others_are_served(press: &PressClient) {
    let doubled = try_join_all((0..100).map(|number| press.double(number))).await.unwrap();
    assert_eq!(doubled[99], 198);
}

#[test]
fn other_calls_are_served_while_a_method_blocks() {
    let runtime =
        || tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
    let (serving, calling) = (runtime(), runtime());
    let broker = calling.block_on(EmbeddedBroker::start()).unwrap();
    for url in ["onp://127.0.0.1:0", "npc://127.0.0.1:0", broker.url()] {
        let (let_go, held) = channel();
        let plant = Peer::builder("plant").expose(PressServer::new(Ram(Mutex::new(held))));
        let plant = if url == broker.url() { plant.connect(url) } else { plant.listen(url) };
        let plant = serving.block_on(plant.start()).unwrap();
        let url = plant.listening_on().pop().unwrap_or(url.to_owned());
        calling.block_on(async {
            let hmi =
                Peer::builder("hmi").timeout(Duration::from_secs(30)).connect(url).start().await.unwrap();
            let press: PressClient = hmi.client("plant");
            for _ in 0..5 {
                let mut ticket = press.stamp().await.unwrap();
                assert_eq!(ticket.progress().await, Some(1));
                others_are_served(&press).await;
                let_go.send(()).unwrap();
                ticket.outcome().await.unwrap();

                // Here the method arrives in one read with the others.
                let (clamped, ()) = tokio::join!(press.clamp(), async {
                    others_are_served(&press).await;
                    let_go.send(()).unwrap();
                });
                clamped.unwrap();

                // Here it has so far been quick, and so runs on the connection's thread.
                let quick_calls = || try_join_all((0..100).map(|_| press.feel(false)));
                for _ in 0..5 {
                    quick_calls().await.unwrap();
                }
                let (before, felt, ()) = tokio::join!(quick_calls(), press.feel(true), async {
                    quick_calls().await.unwrap();
                    others_are_served(&press).await;
                    let_go.send(()).unwrap();
                });
                before.and(felt).unwrap();

                // Here it blocks the only worker that is awake.
                for clamp in [press.clamp(), press.clamp_later()] {
                    let (clamped, ()) = tokio::join!(clamp, async {
                        sleep(3 * PAUSE).await;
                        others_are_served(&press).await;
                        let_go.send(()).unwrap();
                    });
                    clamped.unwrap();
                }
            }
        });
    }
}
