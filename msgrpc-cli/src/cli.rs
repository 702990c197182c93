//! The list of subcommands.

use clap::{Parser, Subcommand};

use crate::error::{Error, Result};
use crate::{commands, console, contract, generate, log};

const EXAMPLES: &str = "\
Examples:
  msgrpc broker &
  msgrpc peers
  msgrpc describe plantServer
  msgrpc call plantServer plant.writeSetpoint 1200
  msgrpc watch plantServer plant.alarm
  msgrpc console
  msgrpc doctor plantServer

The network is at --url or MSGRPC_URL, by default mqtt://localhost. `msgrpc help COMMAND` says more.";

/// Call, watch, inspect and bridge a msgrpc network.
#[derive(Parser)]
#[command(name = "msgrpc", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Log more of what happens, on standard error
    #[arg(short, long, global = true, help_heading = "Logging")]
    verbose: bool,
}

// Each subcommand's help is on its `Args`.
#[derive(Subcommand)]
enum Command {
    Call(commands::call::Args),
    Outcome(commands::job::OutcomeArgs),
    Cancel(commands::job::CancelArgs),
    Lease(commands::lease::Args),
    Fleet(commands::fleet::Args),
    Watch(commands::watch::Args),
    Peers(commands::peers::Args),
    Tap(commands::tap::Args),
    Console(console::Args),
    Doctor(commands::doctor::Args),
    Bench(commands::bench::Args),
    Describe(commands::describe::Args),
    Check(contract::check::Args),
    Asyncapi(contract::asyncapi::Args),
    Gen(generate::Args),
    Mock(commands::mock::Args),
    Verify(commands::verify::Args),
    Keygen(commands::keygen::Args),
    Bridge(commands::bridge::Args),
    Broker(commands::broker::Args),
    Completions(commands::completions::Args),
}

impl Cli {
    pub async fn run(self) -> Result {
        log::start(self.verbose);
        match self.command {
            Command::Call(args) => args.run().await,
            Command::Outcome(args) => args.run().await,
            Command::Cancel(args) => args.run().await,
            Command::Lease(args) => args.run().await,
            Command::Fleet(args) => args.run().await,
            Command::Watch(args) => args.run().await,
            Command::Peers(args) => args.run().await,
            Command::Tap(args) => args.run().await,
            Command::Console(args) => args.run().await,
            Command::Doctor(args) => args.run().await,
            Command::Bench(args) => args.run().await,
            Command::Describe(args) => args.run().await,
            Command::Check(args) => args.run().await,
            Command::Asyncapi(args) => args.run().await,
            Command::Gen(args) => args.run().await,
            Command::Mock(args) => args.run().await,
            Command::Verify(args) => args.run().await,
            Command::Keygen(args) => args.run(),
            Command::Bridge(args) => args.run().await,
            Command::Broker(args) => args.run().await,
            Command::Completions(args) => args.run(),
        }
    }
}

/// Clap quotes the arguments that it rejects, so its errors are masked and escaped like ours.
pub fn help_or_usage_error(error: &clap::Error) -> Result {
    if error.use_stderr() {
        return Err(Error::command_line(error));
    }
    error.print().map_err(Error::output)
}
