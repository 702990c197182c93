//! `msgrpc watch`.

use std::time::Duration;

use msgrpc::{Events, StateStream, StateUpdate, Update, Value};

use crate::args::{self, Member};
use crate::error::Result;
use crate::interrupt::Interrupt;
use crate::network::{Network, Role, Session};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  msgrpc watch plantServer plant.alarm
  msgrpc watch plantServer plant.alarm --count 1 | jq .args";

/// Subscribe to an event or a state, and print each one as a line of JSON
///
/// An event is {"args":[..],"seq":5,"epoch":"e"}. A gap is {"missed":2}, and a server that has started counting
/// again is {"newEpoch":"f"}. A state is {"value":7}, or {"stale":true}. The subscription outlives reconnects and restarts.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peer that emits the event
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// The service's path and the event's name, as they travel: plant.alarm
    #[arg(value_name = "PATH.EVENT")]
    event: Member,
    /// Stop after this many events or values
    #[arg(long, value_name = "N")]
    count: Option<u64>,
    /// How long to wait for the peer to accept the subscription
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    /// Print {"lost":true} when the peer or the way to it is lost, and {"lost":false} when it is back
    #[arg(long)]
    report_loss: bool,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        self.network.check_target(&self.peer)?;
        let session = self.network.connect_as(Role::Subscriber).await?;
        let result = Interrupt::catch()?.run_until_signal(self.watch(&session)).await;
        session.close().await;
        result.unwrap_or(Ok(()))
    }

    async fn watch(&self, session: &Session) -> Result {
        let subscribe = session.peer().dynamic(&self.peer).subscribe(&self.event.path, &self.event.name);
        let subscribe = if self.report_loss { subscribe.report_loss() } else { subscribe };
        let subscribed = subscribe.without_cursor().timeout(self.timeout).await;
        let events = match subscribed {
            Ok(events) => events,
            Err(failure) => {
                let report = session.suggest(&self.peer, &self.event, &failure, failure.clone().into()).await;
                return Err(session.add_hints(&self.peer, &failure, report).await);
            }
        };
        output::diagnostic(format_args!("watching {} at {}", self.event, self.peer));
        match events.into_state() {
            Ok(state) => self.print_state(state).await,
            Err(events) => self.print_events(*events).await,
        }
    }

    async fn print_state(&self, mut state: StateStream<Vec<Value>>) -> Result {
        let mut printed = 0;
        while Some(printed) != self.count
            && let Some(update) = state.recv().await
        {
            tokio::task::consume_budget().await;
            let field = match update {
                StateUpdate::Current(arguments) => {
                    printed += 1;
                    ("value", arguments.into_iter().next().unwrap_or_default())
                }
                StateUpdate::Stale => ("stale", true.into()),
            };
            output::line(Value::from_iter([field]))?;
        }
        Ok(())
    }

    async fn print_events(&self, mut events: Events<Vec<Value>>) -> Result {
        let mut printed = 0;
        while Some(printed) != self.count
            && let Some(update) = events.recv().await
        {
            // A stream that is never empty would otherwise keep Ctrl-C waiting.
            tokio::task::consume_budget().await;
            printed += u64::from(matches!(update, Update::Event(_)));
            if let Some(line) = as_json(update, &events) {
                output::line(line)?;
            }
        }
        Ok(())
    }
}

fn as_json(update: Update<Vec<Value>>, events: &Events<Vec<Value>>) -> Option<Value> {
    let fields: Vec<(&str, Value)> = match (update, events.position()) {
        (Update::Event(args), Some((epoch, seq))) => {
            vec![("args", args.into()), ("seq", seq.into()), ("epoch", epoch.into())]
        }
        (Update::Event(args), None) => vec![("args", args.into())],
        (Update::Missed(count), _) => vec![("missed", count.into())],
        (Update::NewEpoch(epoch), _) => vec![("newEpoch", epoch.into())],
        (Update::Lost, _) => vec![("lost", true.into())],
        (Update::Restored, _) => vec![("lost", false.into())],
        _ => return None,
    };
    Some(Value::from_iter(fields))
}
