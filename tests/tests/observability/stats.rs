//! `msgrpc.stats`.

use std::sync::Arc;

use msgrpc::{Access, Code, Context, Limits, Peer, PeerBuilder, Result, Value};
use msgrpc_tests::soon;
use tokio::sync::Semaphore;

#[msgrpc::service(name = "press")]
trait Press {
    #[rpc(serial)]
    async fn stamp(&self, sheets: u8) -> Result<()>;
}

struct Gated(Arc<Semaphore>);

impl Press for Gated {
    async fn stamp(&self, _: u8) -> Result<()> {
        let _ = self.0.acquire().await;
        Ok(())
    }
}

async fn site(url: &str, adjust: impl FnOnce(PeerBuilder) -> PeerBuilder) -> (Peer, Peer, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let server =
        adjust(Peer::builder("press").expose(PressServer::new(Gated(Arc::clone(&gate))))).connect(url);
    (server.start().await.unwrap(), Peer::builder("hmi").connect(url).start().await.unwrap(), gate)
}

async fn stats(hmi: &Peer) -> Result<serde_json::Value> {
    Ok(serde_json::to_value(hmi.dynamic("press").call("msgrpc", "stats", []).await?).unwrap())
}

#[tokio::test]
async fn they_count_calls_in_flight_and_queued_also_while_the_server_is_full() {
    let mut limits = Limits::default();
    limits.calls_in_flight = 3;
    let (_server, hmi, gate) = site("memory://stats-queue", |server| server.limits(limits)).await;
    let press: PressClient = hmi.client("press");
    let calls: Vec<_> = (0..3).map(|sheets| tokio::spawn(press.stamp(sheets).into_future())).collect();
    soon(async { while stats(&hmi).await.unwrap()["queued"] != 2 {} }).await;
    let busy = stats(&hmi).await.unwrap();
    assert_eq!((&busy["inFlight"]["calls"], &busy["limit"]["calls"]), (&3.into(), &3.into()));

    gate.add_permits(1);
    for call in calls {
        call.await.unwrap().unwrap();
    }
    hmi.dynamic("press").call("press", "stamp", [Value::from("many")]).await.unwrap_err();
    hmi.dynamic("press").call("press", "fold", []).await.unwrap_err();
    let idle = stats(&hmi).await.unwrap();
    let stamp = idle["methods"].as_array().unwrap().iter().find(|it| it["method"] == "stamp").unwrap();
    assert_eq!(stamp["outcomes"], serde_json::json!({"InvalidParams": 1, "ok": 3}));
    assert!(stamp["latency"]["p50"].as_f64() <= stamp["latency"]["max"].as_f64());
    assert_eq!(idle["other"], serde_json::json!({"MethodNotFound": 1}));
    assert_eq!(idle["store"], serde_json::json!({"durable": false, "reachable": true}));
    assert_eq!((&idle["inFlight"]["calls"], &idle["queued"]), (&0.into(), &0.into()));
}

#[tokio::test]
async fn they_pass_the_authorizer() {
    let forbid = async |cx: Context| if cx.method() == "stats" { Access::Forbidden } else { Access::Allowed };
    let (_server, hmi, _) = site("memory://stats-authorizer", |server| server.authorize(forbid)).await;
    assert_eq!(stats(&hmi).await.unwrap_err().code(), Code::Forbidden);
}
