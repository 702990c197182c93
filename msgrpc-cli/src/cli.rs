//! The list of subcommands.

use clap::{Parser, Subcommand};

use crate::commands;
use crate::error::{Error, Result};

/// Call, watch, inspect and bridge a msgrpc network.
#[derive(Parser)]
#[command(name = "msgrpc", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Each subcommand's help is on its `Args`.
#[derive(Subcommand)]
enum Command {
    Describe(commands::describe::Args),
}

impl Cli {
    pub async fn run(self) -> Result {
        match self.command {
            Command::Describe(args) => args.run().await,
        }
    }
}

/// Clap repeats the words that it rejects, so its complaints take the same guarded way out as ours.
pub fn help_or_mistake(stop: &clap::Error) -> Result {
    if stop.use_stderr() {
        return Err(Error::command_line(stop));
    }
    stop.print().map_err(Error::output)
}
