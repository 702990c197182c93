//! The `msgrpc` command. Only `network::probe`, for `doctor` and `verify`, goes below the API of the `msgrpc` crate.

mod args;
mod cli;
mod commands;
mod console;
mod contract;
mod error;
mod generate;
mod interrupt;
mod log;
mod network;
mod output;
mod schema;
mod secrets;
mod skew;
mod source;
mod text_file;

use std::process::ExitCode;

use clap::Parser;

use cli::Cli;

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    let result = match Cli::try_parse_from(args::command_line()) {
        Ok(cli) => cli.run().await,
        Err(error) => cli::help_or_usage_error(&error),
    };
    result.map_or_else(error::Error::report, |()| ExitCode::SUCCESS)
}
