//! A server whose only thread stands still does not start, afterwards, what ran out of time meanwhile.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread::sleep;
use std::time::Duration;

use futures_util::future::join_all;
use msgrpc::{Bytes, Peer, Result};
use msgrpc_tests::PATIENCE;
use tokio::sync::oneshot;

const URLS: [&str; 2] = ["onp://127.0.0.1:0", "npc://127.0.0.1:0"];
const BUDGET: Duration = Duration::from_millis(400);

#[msgrpc::service]
trait Oven {
    /// Blocks its thread. Returns how many calls have started.
    async fn bake(&self, millis: u64) -> Result<u32>;

    #[rpc(query)]
    async fn load(&self, dough: Bytes) -> Result<()>;
}

struct Trays(AtomicU32);

impl Oven for Trays {
    async fn bake(&self, millis: u64) -> Result<u32> {
        sleep(Duration::from_millis(millis));
        Ok(self.0.fetch_add(1, Ordering::SeqCst) + 1)
    }

    async fn load(&self, _: Bytes) -> Result<()> {
        Ok(())
    }
}

async fn start_plant(url: &str) -> Peer {
    Peer::builder("plant")
        .expose(OvenServer::new(Trays(AtomicU32::new(0))))
        .listen(url)
        .start()
        .await
        .unwrap()
}

async fn start_hmi(plant: &Peer) -> (Peer, OvenClient) {
    let hmi = Peer::builder("hmi").timeout(PATIENCE).connect(plant.listening_on().remove(0));
    let hmi = hmi.start().await.unwrap();
    let oven = hmi.client("plant");
    (hmi, oven)
}

#[tokio::test(flavor = "current_thread")]
async fn calls_that_came_with_one_that_blocks_do_not_run_late() {
    // A connection reads little at first, which leaves them in the socket. After a large frame it reads them all.
    for (url, dough) in URLS.into_iter().zip([0, 50_000]) {
        let plant = start_plant(url).await;
        let (_hmi, oven) = start_hmi(&plant).await;
        oven.load(vec![0; dough].into()).await.unwrap();
        let hasty = join_all((0..60).map(|_| oven.bake(0).timeout(BUDGET)));
        tokio::join!(biased; oven.bake(700), hasty).0.unwrap();
        assert_eq!(oven.bake(0).await.unwrap(), 2, "{url}");
    }
}

#[tokio::test]
async fn a_call_that_came_while_the_process_stood_still_does_not_run_late() {
    let serving = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    for url in URLS {
        let plant = serving.spawn(start_plant(url)).await.unwrap();
        let (_hmi, oven) = start_hmi(&plant).await;
        assert_eq!(oven.bake(0).await.unwrap(), 1);
        let ((freezing, frozen), (thaw, thawed)) = (oneshot::channel(), std::sync::mpsc::channel());
        let standstill = serving.spawn(async move {
            freezing.send(()).unwrap();
            thawed.recv().unwrap_or(());
            sleep(Duration::from_millis(1500));
        });
        frozen.await.unwrap();
        oven.bake(0).timeout(BUDGET).await.unwrap_err();
        thaw.send(()).unwrap();
        standstill.await.unwrap();
        assert_eq!(oven.bake(0).await.unwrap(), 2, "{url}");
    }
    serving.shutdown_background();
}
