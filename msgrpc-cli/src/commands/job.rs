//! `msgrpc outcome` and `msgrpc cancel`.

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use msgrpc::{Job, JobState, Target, Value};

use super::progress;
use crate::args::{self, Member};
use crate::error::Result;
use crate::network::{Network, Session};
use crate::output;

/// Say what became of the command with a key, without running it
///
/// It prints one line of JSON, whose "state" is none, running, succeeded, failed, not-run or unknown. The exit status
/// is 0 whenever it has learnt a state.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  msgrpc outcome --idempotency-key batch-17 plantServer plant.dispense")]
pub struct OutcomeArgs {
    /// Follow a running command to its end, with its progress on standard error
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    job: JobArgs,
}

/// Cancel the command with a key, and say what became of it
///
/// A command that has not started never will. One that runs is told to stop, and is not cut off. The output is that of
/// `msgrpc outcome`.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  msgrpc cancel --idempotency-key nightly plantServer plant.export")]
pub struct CancelArgs {
    #[command(flatten)]
    job: JobArgs,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct JobArgs {
    /// The peer that serves the method
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// The service's path and the method's name, as they travel: plant.dispense
    #[arg(value_name = "PATH.METHOD")]
    method: Member,
    /// The key that the command was given
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    idempotency_key: String,
    /// How long to wait for the answer
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    #[command(flatten)]
    network: Network,
}

type DynamicJob = Job<Value, msgrpc::Error, Value>;

impl OutcomeArgs {
    pub async fn run(self) -> Result {
        let ask = async |job: DynamicJob| {
            let mut state = job.state().await?;
            while self.wait && matches!(state, JobState::Running) {
                // However the ticket ends, the state says it better.
                if let Ok(ticket) = job.attach().await {
                    let _ = progress::follow(ticket, &self.job.method, true).await;
                }
                state = job.state().await?;
            }
            Ok(state)
        };
        self.job.print_state(ask).await
    }
}

impl CancelArgs {
    pub async fn run(self) -> Result {
        self.job.print_state(async |job: DynamicJob| job.cancel().await).await
    }
}

impl JobArgs {
    async fn print_state(
        &self,
        ask: impl AsyncFnOnce(DynamicJob) -> msgrpc::Result<JobState<Value>>,
    ) -> Result {
        let session = self.network.connect_to(&self.peer).await?;
        let state = session.with_hints(&self.peer, ask(self.job(&session)).await).await;
        session.close().await;
        output::line(as_json(state?))
    }

    fn job(&self, session: &Session) -> DynamicJob {
        let client = session.peer().dynamic(Target::new(&self.peer).timeout(self.timeout));
        client.job(&self.method.path, &self.method.name, &self.idempotency_key)
    }
}

fn as_json(state: JobState<Value>) -> Value {
    let entry = |name: &str, value: Value| (name.to_owned(), value);
    let (state, detail) = match state {
        JobState::None => ("none", None),
        JobState::Running => ("running", None),
        JobState::Succeeded(value) => ("succeeded", Some(entry("value", value))),
        JobState::Failed(error) => {
            let data = error.data().map(|data| entry("data", data));
            let fields = [entry("message", error.message().into())].into_iter().chain(data);
            ("failed", Some(entry("error", Value::Map(fields.collect()))))
        }
        JobState::NotRun { since, .. } => ("not-run", Some(entry("since", Value::Timestamp(since)))),
        _ => ("unknown", None),
    };
    Value::Map([entry("state", state.into())].into_iter().chain(detail).collect())
}
