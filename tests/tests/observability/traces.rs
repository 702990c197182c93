//! Spans, log lines and trace context.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use msgrpc::mqtt::EmbeddedBroker;
use msgrpc::{DropReason, KeyRing, Peer, SigningKey};
use tracing::Level;
use tracing_subscriber::fmt::format::FmtSpan;

use crate::fixture::{Log, ValveClient, serving, start};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[tokio::test]
async fn each_side_has_a_span_with_the_outcome() {
    let log = Log::capture();
    let (_plant, _hmi, valve) = start(serving("plant"), Peer::builder("hmi")).await;
    valve.open().traceparent(TRACE).await.unwrap();
    valve.jam().await.unwrap_err();

    for (span, peer) in [("msgrpc.call", "plant"), ("msgrpc.serve", "hmi")] {
        let prefix = format!(r#"peer="{peer}" path="valve" method="#);
        let opened = format!(r#"{prefix}"open" traceparent="{TRACE}" outcome="ok"}}"#);
        let jammed = format!(r#"{prefix}"jam" outcome="Exception"}}"#);
        let count = |fields| log.lines_with(fields).iter().filter(|line| line.contains(span)).count();
        assert_eq!([count(&opened), count(&jammed)], [1, 1], "{span}");
    }
    assert!(log.lines_with("opening")[0].contains("msgrpc.serve"), "the method runs inside its span");
}

#[tokio::test]
async fn the_level_of_spans_can_be_lowered() {
    let subscriber = tracing_subscriber::fmt().with_max_level(Level::INFO).with_span_events(FmtSpan::NEW);
    let written = tempfile::NamedTempFile::new().unwrap();
    let _guard = tracing::subscriber::set_default(subscriber.with_writer(written.reopen().unwrap()).finish());
    for (level, spans) in [(Level::DEBUG, 0), (Level::INFO, 2)] {
        let (_plant, _hmi, valve) =
            start(serving("plant").span_level(level), Peer::builder("hmi").span_level(level)).await;
        valve.jam().await.unwrap_err();
        let text = std::fs::read_to_string(&written).unwrap();
        assert_eq!(
            text.lines().filter(|line| line.contains("jam") && line.ends_with("new")).count(),
            spans,
            "{text}"
        );
    }
}

#[tokio::test]
async fn a_strangers_text_cannot_forge_a_log_line() {
    let log = Log::capture();
    let (_plant, hmi, _) = start(serving("plant"), Peer::builder("hmi")).await;
    hmi.dynamic("plant").call("valve", "x\nforged\u{1b}[2J", []).await.unwrap_err();

    let lines = log.lines_with("forged");
    assert_eq!(lines.len(), 2);
    assert!(lines.iter().all(|line| line.contains(r#"method="x\nforged\u{1b}[2J""#)), "{lines:?}");
}

#[tokio::test(start_paused = true)]
async fn every_dropped_frame_is_counted_but_few_are_logged() {
    let (log, key, began) = (Log::capture(), SigningKey::generate(), Instant::now());
    let plant = serving("plant").trust(KeyRing::new().with("operator", key.trusted_key()));
    let (plant, hmi, unsigned) = start(plant, Peer::builder("hmi")).await;
    let errors = join_all((0..200).map(|_| unsigned.open().timeout(Duration::from_secs(1)))).await;
    assert!(errors.iter().all(Result::is_err));

    assert_eq!(plant.dropped_frames(DropReason::Unsigned), 200);
    let warnings = log.lines_with(r#"reason="unsigned""#).len() as u64;
    assert!((1..=began.elapsed().as_secs() + 1).contains(&warnings), "{warnings} warnings");

    let operator = Peer::builder("operator").sign_with(key).connect(hmi.connections()[0].url());
    let operator = operator.start().await.unwrap();
    assert_eq!(operator.client::<ValveClient>("plant").open().await.unwrap(), 1);
}

#[tokio::test]
async fn trace_context_crosses_every_transport_and_nested_calls() {
    let _log = Log::capture();
    let broker = EmbeddedBroker::start().await.unwrap();
    let older_layout = format!("{}?protocol=4", broker.url());
    for url in ["memory://traced", broker.url(), &older_layout, "onp://127.0.0.1:0", "npc://127.0.0.1:0"] {
        let plant =
            if url.ends_with(":0") { serving("plant").listen(url) } else { serving("plant").connect(url) };
        let plant = plant.start().await.unwrap();
        let reached_at = plant.listening_on().pop().unwrap_or(url.to_owned());
        let hmi = serving("hmi").connect(reached_at.as_str()).start().await.unwrap();
        let valve: ValveClient = hmi.client("plant");

        assert_eq!(valve.trace(2).traceparent(TRACE).await.unwrap().as_deref(), Some(TRACE), "{url}");
        assert_eq!(valve.trace(0).traceparent("not a trace").await.unwrap(), None, "{url}");
        tokio::join!(hmi.shutdown(), plant.shutdown());
    }
}
