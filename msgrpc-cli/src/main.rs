//! The `msgrpc` command. It uses only the public API of the `msgrpc` crate.

mod cli;
mod commands;
mod error;
mod network;
mod output;
mod source;

use std::process::ExitCode;

use clap::Parser;

use cli::Cli;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let ended = match Cli::try_parse() {
        Ok(cli) => cli.run().await,
        Err(stop) => cli::help_or_mistake(&stop),
    };
    ended.map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
