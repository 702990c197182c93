//! `msgrpc fleet`: the `names` of its peers, calls `direct` or through an `outbox`, and the `tally` of their outcomes.

mod direct;
mod names;
mod outbox;
mod tally;

use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use msgrpc::{Call, DynamicClient, Value};

use crate::args::{self, Member};
use crate::error::{Error, Result};
use crate::network::{Network, Role, Session};

const EXAMPLES: &str = "\
Examples:
  msgrpc fleet --peers north,south plant.writeSetpoint 1200
  msgrpc fleet --matching 'site-*' --waves 10,100 --abort-after 3 plant.writeSetpoint 1200
  msgrpc fleet --peers @sites.txt --outbox orders.db --within 2h --idempotency-key week-12 plant.writeSetpoint 1200";

/// Call one method at many peers, and print a line of JSON for each
///
/// Each line has the `peer` and its `state`: succeeded, failed, not-run or unknown. The exit status is 0 only if all
/// succeeded.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The peers: names with commas between them, or @FILE with one name a line; may be repeated
    #[arg(long, value_name = "A,B,C", required_unless_present = "matching")]
    peers: Vec<String>,
    /// The peers that are online now and match this, where * is any text and ? is one character
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["peers", "outbox"])]
    matching: Option<String>,
    /// The service's path and the method's name, as they travel: plant.writeSetpoint
    #[arg(value_name = "PATH.METHOD")]
    method: Member,
    /// One JSON value for each argument: 1200, true, '"text"', '{"key": [1, 2]}', or @FILE
    #[arg(value_name = "JSON_ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// How long to wait for each peer's answer or ticket, and so how late its method may start
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    /// How long to wait for a ticket's outcome
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = args::duration)]
    ticket_timeout: Duration,
    /// Name the command, so that calling again with this key gives its outcome and does not run it twice
    #[arg(long, value_name = "KEY", value_parser = NonEmptyStringValueParser::new())]
    idempotency_key: Option<String>,
    /// Run only while the service's owner generation is this one
    #[arg(long, value_name = "GENERATION", value_parser = NonEmptyStringValueParser::new())]
    fence: Option<String>,
    /// Send nothing to a server that cannot count the network's delay against the timeout
    #[arg(long)]
    strict_deadline: bool,
    /// Send JSON on the wire, in place of MsgPack
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pace: direct::Pace,
    #[command(flatten)]
    durable: outbox::Options,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        let arguments = args::json_arguments(&self.arguments)?;
        let listed = names::read(&self.peers)?;
        listed.iter().try_for_each(|peer| self.network.check_target(peer))?;
        let role = if self.matching.is_some() { Role::Finder } else { Role::Caller };
        let configure = |peer: msgrpc::PeerBuilder| {
            let peer = if self.json { peer.encoding(msgrpc::Encoding::Json) } else { peer };
            if self.strict_deadline { peer.send_only_clock_deadlines() } else { peer }
        };
        let outbox = self.durable.open().await?;
        let session = self.network.connect_with(role, configure).await?;
        let result = match (&outbox, &self.matching) {
            (Some(outbox), _) => outbox::deliver(&self, &session, outbox, &listed, &arguments).await,
            (None, Some(pattern)) => match find(&session, pattern).await {
                Ok(found) => direct::call(&self, &session, &found, &arguments).await,
                Err(error) => Err(error),
            },
            (None, None) => direct::call(&self, &session, &listed, &arguments).await,
        };
        session.close().await;
        result
    }

    fn call(&self, client: &DynamicClient, arguments: &[Value]) -> Call<Value> {
        let mut call = client
            .call(&self.method.path, &self.method.name, arguments.to_vec())
            .timeout(self.timeout)
            .ticket_timeout(self.ticket_timeout);
        if let Some(key) = &self.idempotency_key {
            call = call.idempotency_key(key);
        }
        if let Some(generation) = &self.fence {
            call = call.fence(generation);
        }
        call
    }
}

async fn find(session: &Session, pattern: &str) -> Result<Vec<String>> {
    let found = session.peer().find(pattern).await?;
    if found.is_empty() {
        return Err(Error::failed(format_args!("no peer that is online matches {pattern}"))
            .hint("`msgrpc peers` shows who is; quote the pattern, or the shell takes it for files"));
    }
    Ok(found)
}
