//! `msgrpc bench`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use hdrhistogram::Histogram;
use msgrpc::contract::{Semantics, Service};
use msgrpc::{DynamicClient, Encoding, Target, Value};
use tokio::time::{Instant, sleep_until};

use crate::args::{self, Member};
use crate::error::{Error, Result};
use crate::interrupt::Interrupt;
use crate::network::describe::describe;
use crate::network::{Network, Session};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  msgrpc bench plantServer plant.add 1 2
  msgrpc bench plantServer plant.readSetpoint --rate 200 --duration 1m --json";

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 50.0), ("p90", 90.0), ("p99", 99.0), ("p99.9", 99.9), ("max", 100.0)];

/// Load a query with calls, and print their rate and the percentiles of their latency
///
/// Ctrl-C ends it early, with the figures so far. The exit status is 1 if a call has failed.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peer that serves the method
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// The service's path and the method's name, as they travel: plant.readSetpoint
    #[arg(value_name = "PATH.METHOD")]
    method: Member,
    /// One JSON value for each argument, or @FILE
    #[arg(value_name = "JSON_ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// How long to go on
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    duration: Duration,
    /// Make this many calls, however long that takes
    #[arg(long, value_name = "N", conflicts_with = "duration", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// The most calls in flight
    #[arg(long, default_value_t = 8, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// Start this many calls a second, and count each one's latency from when it was due [default: as many as are answered]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Take a method that is not known to be a query. Every call runs it
    #[arg(long)]
    allow_command: bool,
    /// How long to wait for each answer
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    /// Print the figures as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    network: Network,
}

struct Figures {
    /// Of the calls that succeeded, in microseconds.
    latencies: Histogram<u64>,
    /// By code, with the first message.
    failures: BTreeMap<&'static str, (u64, String)>,
}

impl Args {
    pub async fn run(self) -> Result {
        let arguments = args::json_arguments(&self.arguments)?;
        let session = self.network.connect_to(&self.peer).await?;
        let result = self.measure(&session, &arguments).await;
        session.close().await;
        result
    }

    async fn measure(&self, session: &Session, arguments: &[Value]) -> Result {
        let client = self.client(session).await?;
        let latencies = Histogram::new(3).map_err(Error::failed)?;
        let figures = RefCell::new(Figures { latencies, failures: BTreeMap::new() });
        let mut interrupt = Interrupt::catch()?;
        let began = Instant::now();
        let started = Cell::new(0);
        let call_in_turn = async || {
            while let Some(due) = self.next_due(began, &started) {
                if self.rate.is_some() {
                    sleep_until(due).await;
                }
                let outcome = client.call(&self.method.path, &self.method.name, arguments.to_vec()).await;
                figures.borrow_mut().count(due.elapsed(), outcome.err());
                // A call that fails at once would otherwise never let Ctrl-C through.
                tokio::task::consume_budget().await;
            }
        };
        let callers: FuturesUnordered<_> = (0..self.concurrency).map(|_| call_in_turn()).collect();
        interrupt.run_until_signal(callers.count()).await;
        let figures = figures.into_inner();
        if self.json {
            output::line(figures.as_json(began.elapsed()))
        } else {
            output::document(&figures.as_text(began.elapsed()))
        }?;
        if figures.failures.is_empty() { Ok(()) } else { Err(Error::reported()) }
    }

    /// When the next call is to start, unless there are to be no more.
    fn next_due(&self, began: Instant, started: &Cell<u64>) -> Option<Instant> {
        let number = started.replace(started.get() + 1);
        let offset = match self.rate {
            Some(rate) => Duration::from_secs(number) / rate,
            None => began.elapsed(),
        };
        let goes_on = self.count.map_or(offset.max(began.elapsed()) < self.duration, |count| number < count);
        goes_on.then(|| began + offset)
    }

    async fn client(&self, session: &Session) -> Result<DynamicClient> {
        let Self { peer, method, .. } = self;
        let client =
            |encoding| session.peer().dynamic(Target::new(peer).timeout(self.timeout).encoding(encoding));
        let permission = "--allow-command sends it all the same, and then every call runs it";
        let (contract, encoding) = match describe(session.peer(), peer, self.timeout).await {
            Ok(described) => described,
            Err(failure) if failure.may_have_run() || failure.code() == msgrpc::Code::TransportError => {
                return session.with_hints(peer, Err(failure)).await;
            }
            Err(_) if self.allow_command => return Ok(client(Encoding::MsgPack)),
            Err(failure) => {
                return Err(Error::usage(format_args!(
                    "{peer} does not say whether {method} is a query ({failure})"
                ))
                .hint(permission));
            }
        };
        let service = contract.service(&method.path);
        let declared = service.into_iter().flat_map(Service::methods).find(|it| it.name() == method.name);
        let Some((service, declared)) = service.zip(declared) else {
            let failure = msgrpc::Error::not_run(
                msgrpc::Code::MethodNotFound,
                format_args!("{peer} has no method {method}"),
            );
            return Err(session.suggest(peer, method, &failure, failure.clone().into()).await);
        };
        if declared.returns_stream() || declared.stream_param().is_some() {
            return Err(Error::usage(format_args!("{method} has a stream, so it has no single latency")));
        }
        if declared.semantics() != Semantics::Query && !self.allow_command {
            return Err(
                Error::usage(format_args!("{method} is a command, and may move a machine")).hint(permission)
            );
        }
        Ok(client(encoding).with_contract(service.clone()))
    }
}

impl Figures {
    fn count(&mut self, latency: Duration, failure: Option<msgrpc::Error>) {
        match failure {
            // It grows to hold any value.
            None => drop(self.latencies.record(latency.as_micros() as u64)),
            Some(failure) => {
                self.failures
                    .entry(failure.code().as_str())
                    .or_insert_with(|| (0, failure.message().to_owned()))
                    .0 += 1
            }
        }
    }

    /// In milliseconds. There are none without a success.
    fn percentiles(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let known = PERCENTILES.into_iter().filter(|_| !self.latencies.is_empty());
        known.map(|(label, percent)| (label, self.latencies.value_at_percentile(percent) as f64 / 1000.0))
    }

    fn as_json(&self, elapsed: Duration) -> Value {
        let succeeded = self.latencies.len();
        Value::from_iter([
            ("succeeded", succeeded.into()),
            (
                "failed",
                self.failures
                    .iter()
                    .map(|(code, (count, _))| (*code, Value::from(*count)))
                    .collect::<Value>(),
            ),
            ("seconds", elapsed.as_secs_f64().into()),
            ("callsPerSecond", (succeeded as f64 / elapsed.as_secs_f64()).into()),
            ("latencyMs", self.percentiles().map(|(label, millis)| (label, Value::from(millis))).collect()),
        ])
    }

    fn as_text(&self, elapsed: Duration) -> String {
        let (succeeded, seconds) = (self.latencies.len(), elapsed.as_secs_f64());
        let mut text = format!(
            "{succeeded} calls succeeded in {seconds:.1} s: {:.0} a second\n",
            succeeded as f64 / seconds
        );
        for (label, millis) in self.percentiles() {
            text += &format!("{label:<6}{millis:>10.3} ms\n");
        }
        for (code, (count, message)) in &self.failures {
            text += &format!("{count} failed with {code}, the first: {message:?}\n");
        }
        text
    }
}
