//! Takes one measurement at a time, each with a new broker, server and client.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bench_harness::command::{READY, Work};
use bench_harness::subject::{Subject, Variant, name};
use clap::ValueEnum;
use serde::de::DeserializeOwned;

use crate::daemon::Daemon;
use crate::options::{Options, Section};
use crate::postgres::{self, Postgres};
use crate::process::{Process, check_signals, free_address};

/// How long a client may take to connect and to end.
const CLIENT_SLACK: Duration = Duration::from_secs(60);
/// A soak that is slower than this is taken to have hung.
const SLOWEST_SOAK_CALLS_PER_S: u64 = 5000;
const NO_POSTGRES: &str = "PostgreSQL is not installed: install it (on Debian, `apt install postgresql`), or leave out `stores` with --sections";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Store {
    Memory,
    Sqlite,
    Postgres,
    Redis,
}

/// What one measurement runs.
#[derive(Clone, Copy)]
pub struct Job {
    pub subject: Subject,
    pub variant: Variant,
    pub work: Work,
    pub in_flight: usize,
    pub connections: usize,
    pub store: Store,
}

impl Job {
    pub fn new(subject: Subject, variant: Variant, work: Work) -> Self {
        Self { subject, variant, work, in_flight: 64, connections: 1, store: Store::Memory }
    }
}

pub struct Lab<'a> {
    options: &'a Options,
    /// The folder of this program, which holds the subjects' programs too.
    pub programs: PathBuf,
    failures: Cell<usize>,
}

impl<'a> Lab<'a> {
    /// Fails at once, rather than minutes into the run, if a program is missing.
    pub fn new(options: &'a Options) -> Result<Self> {
        for section in options.sections() {
            let needed: Vec<_> = match section {
                Section::Calls => options.subjects().into_iter().filter_map(Daemon::broker_for).collect(),
                Section::Events => options
                    .subjects_among(&[Subject::Mqtt])
                    .into_iter()
                    .filter_map(Daemon::broker_for)
                    .collect(),
                Section::Networks | Section::Streams => vec![Daemon::CountingMosquitto],
                Section::Stores => {
                    postgres::find_programs().context(NO_POSTGRES)?;
                    vec![Daemon::Redis]
                }
                Section::Scaling | Section::Idle | Section::Soak => Vec::new(),
            };
            needed.into_iter().try_for_each(|daemon| daemon.locate().map(drop))?;
        }
        let programs = std::env::current_exe()?.parent().context("this program has no folder")?.to_owned();
        Ok(Self { options, programs, failures: Cell::new(0) })
    }

    /// `None` if the measurement failed. That is printed, and fails the run once the rest is done.
    pub fn measure<T: DeserializeOwned>(&self, job: Job) -> Result<Option<T>> {
        self.record(&format!("{} ({}, {})", name(&job.subject), job.variant, name(&job.work)), self.run(job))
    }

    /// The same, for a measurement that is not a [`Job`].
    pub fn record<T>(&self, title: &str, result: Result<T>) -> Result<Option<T>> {
        check_signals()?;
        if let Err(error) = &result {
            eprintln!("FAILED {title}: {error:#}");
            self.failures.set(self.failures.get() + 1);
        }
        Ok(result.ok())
    }

    /// Lets the entrants take turns. One that fails in any round is left with no results.
    pub fn take_turns<E, T>(
        &self,
        title: &str,
        entrants: &[E],
        measure: impl Fn(&E) -> Result<Option<T>>,
    ) -> Result<Vec<Vec<T>>> {
        let rounds = self.options.rounds.get();
        let mut results: Vec<_> = entrants.iter().map(|_| Vec::new()).collect();
        for round in 0..rounds {
            eprintln!("{title}: round {} of {rounds}", round + 1);
            for (entrant, so_far) in entrants.iter().zip(&mut results) {
                if so_far.len() == round {
                    match measure(entrant)? {
                        Some(result) => so_far.push(result),
                        None => so_far.clear(),
                    }
                }
            }
        }
        Ok(results)
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.failures.get() == 0, "{} measurements failed: see FAILED above", self.failures.get());
        Ok(())
    }

    fn run<T: DeserializeOwned>(&self, job: Job) -> Result<T> {
        // Not the system's temporary folder, which may be in memory and would flatter SQLite.
        let scratch = tempfile::tempdir_in(&self.programs)?;
        let folder = scratch.path();
        let mut postgres = None;
        let (_database, store) = match job.store {
            Store::Memory => (None, None),
            Store::Sqlite => (None, Some(format!("--store=sqlite:{}", folder.join("commands.db").display()))),
            Store::Postgres => {
                // It may run as another user, who cannot enter the scratch folder.
                let server = postgres.insert(Postgres::start_in(&self.programs).context(NO_POSTGRES)?);
                (None, Some(format!("--store={}", server.url())))
            }
            Store::Redis => {
                let address = free_address()?;
                (Some(Daemon::Redis.start(address, folder)?), Some(format!("--store=redis://{address}")))
            }
        };
        let address = free_address()?;
        let _broker =
            Daemon::broker_for(job.subject).map(|broker| broker.start(address, folder)).transpose()?;
        let side = |verb: &str| {
            let mut command = Command::new(self.programs.join(job.subject.program()));
            command.args([verb, &name(&job.subject), &address.to_string()]).args(job.variant.flags());
            command
        };
        let mut server = Process::start("server", side("serve").args(store), folder)?;
        server.wait_until(|server| server.output().contains(READY))?;
        let client = Process::start("client", side("call").args(self.load_flags(job, server.id())), folder)?;
        let output =
            client.finish(self.limit(job)).map_err(|error| anyhow!("{error}; {}", server.last_words()))?;
        serde_json::from_str(&output).with_context(|| format!("the client printed {output:?}"))
    }

    fn load_flags(&self, job: Job, server: u32) -> [String; 7] {
        [
            format!("--work={}", name(&job.work)),
            format!("--in-flight={}", job.in_flight),
            format!("--connections={}", job.connections),
            format!("--warm-up={}", self.options.warm_up.as_secs_f64()),
            format!("--seconds={}", self.options.seconds.as_secs_f64()),
            format!("--calls={}", self.options.soak_calls),
            format!("--server-pid={server}"),
        ]
    }

    fn limit(&self, job: Job) -> Duration {
        CLIENT_SLACK
            + match job.work {
                Work::Soak => Duration::from_secs(self.options.soak_calls.get() / SLOWEST_SOAK_CALLS_PER_S),
                _ => self.options.warm_up + self.options.seconds,
            }
    }
}
