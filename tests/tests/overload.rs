//! Short runs of `overload-test`. docs/limits.md has the full one.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::time::Duration;

use msgrpc::{Code, Encoding, Limits, Peer, Target, Value};

/// Whether the server withstood the floods, and the report. `None` if the run is skipped.
fn overload_test(arguments: &str) -> Option<(bool, String)> {
    if msgrpc_tests::process::lacks(&["mosquitto"]) {
        return None;
    }
    let mut command = Command::new(env!("CARGO_BIN_EXE_overload-test"));
    let output = command.args(arguments.split(' ')).output().unwrap();
    let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Some((output.status.success(), report))
}

fn assert_withstands(arguments: &str) {
    let Some((withstood, report)) = overload_test(arguments) else { return };
    assert!(withstood && report.contains("served"), "{report}");
}

#[test]
fn a_server_withstands_floods_through_a_broker() {
    assert_withstands("--short --transport mqtt");
}

#[test]
fn a_server_withstands_floods_on_onp() {
    assert_withstands("--short --transport onp");
}

#[test]
fn a_server_withstands_floods_on_npc() {
    assert_withstands("--short --transport npc");
}

/// The short run has too few connections for these to reach its cap.
#[test]
fn answers_that_many_connections_have_half_read_are_bounded_together() {
    assert_withstands("--flood unread --transport onp");
}

#[test]
fn without_its_limits_the_cap_ends_the_server() {
    let arguments = "--short --unbounded --flood bytes --transport onp";
    let Some((withstood, report)) = overload_test(arguments) else { return };
    assert!(!withstood && report.contains("memory allocation of"), "{report}");
}

#[msgrpc::service]
trait Counter {
    #[rpc(query)]
    async fn count(&self, value: Value) -> msgrpc::Result<usize>;
}

struct Tally;

impl Counter for Tally {
    async fn count(&self, value: Value) -> msgrpc::Result<usize> {
        Ok(value.as_array().map_or(1, <[_]>::len))
    }
}

#[tokio::test]
async fn a_request_counts_as_large_as_it_will_be_when_decoded() {
    let mut limits = Limits::default();
    limits.bytes_in_flight = 1 << 20;
    let server = Peer::builder("tally").limits(limits).expose(CounterServer::new(Tally));
    let _server = server.connect("memory://overload").start().await.unwrap();
    let caller = Peer::builder("hmi").connect("memory://overload").timeout(Duration::from_secs(60));
    let caller = caller.start().await.unwrap();
    for encoding in [Encoding::MsgPack, Encoding::Json] {
        let counter: CounterClient = caller.client(Target::new("tally").encoding(encoding));
        let nils = |count| Value::Array(vec![Value::Null; count]);
        assert_eq!(counter.count(nils(10_000)).await.unwrap(), 10_000);
        assert_eq!(counter.count(",".repeat(500_000).into()).await.unwrap(), 1);
        let refusal = counter.count(nils(20_000)).await.unwrap_err();
        assert_eq!((refusal.code(), refusal.may_have_run()), (Code::Busy, false));
        assert!(refusal.message().contains("`Limits::bytes_in_flight`"), "{refusal}");
    }
}
