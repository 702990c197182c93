//! MsgPack that other implementations can write, and ours cannot.

use std::sync::atomic::{AtomicU32, Ordering};

use msgrpc::{Context, Peer, Result};
use serde::{Deserialize, Serialize};

use crate::scripted::{Broker, request};

static DOSED: AtomicU32 = AtomicU32::new(0);

#[derive(Serialize, Deserialize)]
struct Order {
    grams: u32,
}

#[msgrpc::service(name = "plant")]
trait Doser {
    async fn dose(&self, #[context] cx: &Context, order: Order) -> Result<usize>;
}

struct Audited;

impl Doser for Audited {
    async fn dose(&self, cx: &Context, order: Order) -> Result<usize> {
        DOSED.fetch_add(order.grams, Ordering::SeqCst);
        Ok(cx.arguments()?.len())
    }
}

#[tokio::test]
async fn arguments_that_are_no_plain_values_do_not_make_a_started_method_a_refusal() {
    let (mut broker, _server) = Broker::start(Peer::builder("plant").expose(DoserServer::new(Audited))).await;
    let mut dose = request("dose", "1", &[("mr-idem", "k")]);
    // [{"grams": 5, "x": {nil: 0}}]
    dose.payload = b"\x91\x82\xa5grams\x05\xa1x\x81\xc0\x00"[..].into();
    for _ in 0..2 {
        assert_eq!(broker.deliver(dose.clone()).await, "Exception");
    }
    assert_eq!(DOSED.load(Ordering::SeqCst), 5);
}
