//! Shows that replicas run a command at most once while processes die and connections fail.
//!
//! `plan` draws the commands and faults from a seed, `rig` runs three `interop-plant` replicas, Mosquitto and
//! the store behind a `proxy` each, `callers` sends the commands, and `judge` compares what the callers were
//! told with the journal that the replicas wrote. The seed fixes the plan; timing differs from run to run.
//!
//! Exits 0 if every promise held, 1 if one was broken, and 2 if the test could not be carried out.

mod callers;
mod judge;
mod plan;
mod proxy;
mod rig;

use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::callers::Callers;
use crate::judge::Verdict;
use crate::plan::{Plan, Step};
use crate::rig::Rig;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// How many calls are under way at once.
const IN_FLIGHT: usize = 256;

/// Sends commands to three replicas while killing processes and breaking connections.
#[derive(Parser)]
#[command(name = "fault-test")]
struct Options {
    /// Decides the commands and the faults.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many different commands to send.
    #[arg(long, default_value_t = 2000, value_parser = clap::value_parser!(u32).range(100..))]
    commands: u32,
    /// How many times to kill a replica, the broker or Redis with SIGKILL.
    #[arg(long, default_value_t = 5)]
    kills: u16,
    /// The replicas' store. `memory` is not shared, so it fails the test.
    #[arg(long, value_enum, default_value_t = StoreKind::Sqlite)]
    store: StoreKind,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum StoreKind {
    Sqlite,
    Redis,
    Memory,
}

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = tokio::select! {
        outcome = run(&options) => outcome,
        // Returning drops the rig, which kills its processes.
        stopped = terminated() => stopped,
    };
    match outcome {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("fault-test could not finish: {error}");
            ExitCode::from(2)
        }
    }
}

async fn terminated() -> Result<bool> {
    signal(SignalKind::terminate())?.recv().await;
    Err("it was told to stop".into())
}

async fn run(options: &Options) -> Result<bool> {
    let started = Instant::now();
    let plan = Plan::draw(options);
    let mut rig = Rig::start(options.store).await?;
    let callers = Callers::start(rig.caller_urls()).await?;

    let (mut calls, mut reports) = (JoinSet::new(), Vec::new());
    for step in &plan.steps {
        match *step {
            Step::Call { command, caller } => {
                if calls.len() >= IN_FLIGHT {
                    reports.extend(calls.join_next().await.transpose()?);
                }
                calls.spawn(callers.call(caller, command, plan.commands[command]));
            }
            Step::AwaitRunning(victim) => rig.process(victim).running().await?,
            Step::Kill { victim, down } => rig.process(victim).kill(down).await?,
            Step::Disturb { link, fault } => rig.link(link).disturb(fault),
        }
    }
    reports.extend(calls.join_all().await);

    let verdict = Verdict::reach(&plan.commands, &reports, &rig.finish().await?);
    println!("{plan}\n{verdict}\ntook {} s", started.elapsed().as_secs());
    if !verdict.is_clean() {
        println!("the journal, the store and the logs are in {}", rig.keep_folder().display());
    }
    Ok(verdict.is_clean())
}
