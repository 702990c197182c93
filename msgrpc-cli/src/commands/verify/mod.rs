//! `msgrpc verify`. `trial` sends the requests. The checks are in `serving`, `commands` and `signing`.

mod commands;
mod runs;
mod serving;
mod signing;
mod trial;

use std::time::Duration;

use msgrpc::Value;

use crate::args::{self, Member};
use crate::error::{Error, Result};
use crate::network::probe::{Probe, Signing};
use crate::network::{Network, Remote, Role};
use trial::Trial;

const EXAMPLES: &str = "\
Examples:
  msgrpc verify boilerRoom --safe thermostat.readSetpoint
  msgrpc verify bench --safe counter.next 1 --command --other-arguments '[2]'
  msgrpc verify pump --safe pump.status --key hmi.key --trust keys/";

/// Test whether a responder has the guards that the protocol requires
///
/// It sends late, fenced, repeated, forged and malformed requests for one method, which runs up to a hundred times. A
/// command whose result counts its runs shows the most. Each guard gets a line: pass, FAIL, or skip with the reason. The exit status is 1 if one fails.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The responder
    #[arg(value_parser = args::peer_name)]
    peer: String,
    /// A method that does no harm, however often and however late it runs
    #[arg(long, value_name = "PATH.METHOD")]
    safe: Member,
    /// One JSON value for each of its arguments, or @FILE
    #[arg(value_name = "JSON_ARG", allow_negative_numbers = true)]
    arguments: Vec<String>,
    /// The method is a command, so check the guards of commands too [default: as the responder describes it]
    #[arg(long)]
    command: bool,
    /// A JSON array of other arguments that are as safe, to check that a key is refused with them
    #[arg(long, value_name = "JSON")]
    other_arguments: Option<String>,
    /// How long to wait for each answer
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = args::duration)]
    timeout: Duration,
    #[command(flatten)]
    network: Network,
}

impl Args {
    pub async fn run(self) -> Result {
        self.network.check_target(&self.peer)?;
        if self.network.connection.remote()? == Remote::Mqtt311Broker {
            return Err(Error::usage("the MQTT 3.1.1 layout cannot carry most of these requests")
                .hint("verify the responder over MQTT 5, ONP/1 or NPC"));
        }
        let arguments = args::json_arguments(&self.arguments)?;
        let other_arguments = self.other_arguments(&arguments)?;
        let identity = self.network.identity(Role::Caller)?;
        let probe = Probe::start(&self.network, &identity, &self.peer, Signing::ByHand).await?;
        let probe = probe.map_err(|cause| self.network.connection.start_error(cause))?;
        let checked = async {
            let trial = Trial::begin(&self, &identity, &probe, arguments).await?;
            serving::check(&trial).await?;
            commands::check(&trial, other_arguments.as_deref()).await?;
            signing::check(&trial).await?;
            trial.conclude()
        };
        let result = checked.await;
        probe.close().await;
        result
    }

    fn other_arguments(&self, usual: &[Value]) -> Result<Option<Vec<Value>>> {
        match args::json_arguments(self.other_arguments.as_slice())?.pop() {
            None => Ok(None),
            Some(Value::Array(other)) if other != usual => Ok(Some(other)),
            Some(_) => Err(Error::usage(
                "--other-arguments takes an array that differs from the arguments, such as '[21]'",
            )),
        }
    }
}
