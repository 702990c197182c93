//! A service to watch, and the log that a test reads.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use msgrpc::{Context, Error, Peer, PeerBuilder, Result};
use tracing::subscriber::DefaultGuard;
use tracing_subscriber::fmt::format::FmtSpan;

#[msgrpc::service]
pub trait Valve {
    /// Returns how often it has run.
    async fn open(&self) -> Result<u32>;
    async fn jam(&self) -> Result<()>;
    /// The trace context that arrives after `hops` further calls.
    async fn trace(&self, #[context] cx: &Context, hops: u8) -> Result<Option<String>>;
}

#[derive(Default)]
pub struct Actuator(AtomicU32);

impl Valve for Actuator {
    async fn open(&self) -> Result<u32> {
        tracing::info!("opening");
        Ok(self.0.fetch_add(1, Ordering::Relaxed) + 1)
    }

    async fn jam(&self) -> Result<()> {
        Err(Error::new("jammed"))
    }

    async fn trace(&self, cx: &Context, hops: u8) -> Result<Option<String>> {
        match hops {
            0 => Ok(cx.traceparent().map(str::to_owned)),
            _ => cx.client::<ValveClient>(cx.caller()).trace(hops - 1).await,
        }
    }
}

pub fn serving(name: &str) -> PeerBuilder {
    Peer::builder(name).expose(ValveServer::new(Actuator::default()))
}

/// Starts both on a network of their own.
pub async fn start(plant: PeerBuilder, hmi: PeerBuilder) -> (Peer, Peer, ValveClient) {
    static NETWORKS: AtomicU32 = AtomicU32::new(0);
    let url = format!("memory://{}", NETWORKS.fetch_add(1, Ordering::Relaxed));
    let plant = plant.connect(url.as_str()).start().await.unwrap();
    let hmi = hmi.connect(url.as_str()).start().await.unwrap();
    let valve = hmi.client("plant");
    (plant, hmi, valve)
}

/// The events and closed spans of this thread. Every test here needs one, since `tracing` remembers
/// a span that it first met without a subscriber as unwanted.
pub struct Log {
    text: Text,
    _subscriber: DefaultGuard,
}

impl Log {
    pub fn capture() -> Self {
        let text = Text::default();
        let writer = text.clone();
        let subscriber = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_span_events(FmtSpan::CLOSE)
            .with_writer(move || writer.clone());
        Self { text, _subscriber: tracing::subscriber::set_default(subscriber.finish()) }
    }

    pub fn lines_with(&self, part: &str) -> Vec<String> {
        let text = String::from_utf8(self.text.0.lock().unwrap().clone()).unwrap();
        text.lines().filter(|line| line.contains(part)).map(str::to_owned).collect()
    }
}

#[derive(Clone, Default)]
struct Text(Arc<Mutex<Vec<u8>>>);

impl io::Write for Text {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
