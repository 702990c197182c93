//! The reports on msgrpc alone: events, stores, scaling and memory.

use anyhow::Result;
use bench_harness::command::Work;
use bench_harness::sample::{Deliveries, Footprint, IdleCost, Sample, median};
use bench_harness::subject::{Subject, Variant, name};
use clap::ValueEnum;

use crate::lab::{Job, Lab, Store};
use crate::options::Options;
use crate::table::{self, figure};

const DIRECT: [Subject; 2] = [Subject::Onp, Subject::Npc];
const IDLE_CONNECTIONS: usize = 1000;
const IDLE_TARGET_KIB: f64 = 9.0;

/// A job for each of the section's subjects that the command line leaves in.
fn jobs(options: &Options, subjects: &[Subject], work: Work) -> impl Iterator<Item = Job> + use<> {
    let variant = Variant::on(options.runtime());
    options.subjects_among(subjects).into_iter().map(move |subject| Job::new(subject, variant, work))
}

fn title(text: &str, options: &Options) -> String {
    format!("{text} ({})", name(&options.runtime()))
}

pub fn events(lab: &Lab, options: &Options) -> Result<()> {
    let jobs: Vec<_> = jobs(options, &[Subject::Onp, Subject::Npc, Subject::Mqtt], Work::Events)
        .flat_map(|job| [1, 100].map(|connections| Job { connections, ..job }))
        .collect();
    let results = lab.take_turns("events", &jobs, |&job| lab.measure::<Deliveries>(job))?;
    let rows = jobs.iter().zip(results).map(|(job, rounds)| {
        let delivered = median(rounds.iter().map(|round| round.delivered_per_s));
        [
            name(&job.subject),
            job.connections.to_string(),
            figure(delivered.map(|delivered| delivered / job.connections as f64), 0),
            figure(delivered, 0),
            figure(rounds.iter().map(|round| round.missed as f64).reduce(|a, b| a + b), 0),
        ]
    });
    let header = ["subject", "subscribers", "events/s to each", "delivered/s in all", "missed in all rounds"];
    table::print(&title("Events", options), header, rows);
    Ok(())
}

pub fn stores(lab: &Lab, options: &Options) -> Result<()> {
    let jobs: Vec<_> = jobs(options, &[Subject::OnpCommand], Work::Keyed)
        .flat_map(|job| Store::value_variants().iter().map(move |&store| Job { store, ..job }))
        .collect();
    let results = lab.take_turns("stores", &jobs, |&job| lab.measure(job))?;
    let rows = jobs.iter().zip(results).map(|(job, rounds)| {
        let median = Sample::median(&rounds);
        [
            name(&job.store),
            figure(median.map(|median| median.calls_per_s), 0),
            figure(median.map(|median| median.p50_us), 1),
            figure(median.map(|median| median.p99_us), 1),
        ]
    });
    let header = ["store", "commands/s", "p50 µs", "p99 µs"];
    table::print(&title("Keyed commands over ONP/1, 64 in flight", options), header, rows);
    Ok(())
}

pub fn scaling(lab: &Lab, options: &Options) -> Result<()> {
    let shapes = [(100, 100), (1000, 1000), (1, 400), (1, 4000)];
    let jobs: Vec<_> = jobs(options, &DIRECT, Work::Add)
        .flat_map(|job| shapes.map(|(connections, in_flight)| Job { connections, in_flight, ..job }))
        .collect();
    let results = lab.take_turns("scaling", &jobs, |&job| lab.measure(job))?;
    let costs: Vec<_> =
        results.iter().map(|rounds| Some(1e6 / Sample::median(rounds)?.calls_per_s)).collect();
    let rows = jobs.chunks(2).zip(costs.chunks(2)).map(|(jobs, costs)| {
        let (small, large) = (jobs[0], jobs[1]);
        let unit =
            if large.connections > 1 { "connections, a call on each" } else { "calls on one connection" };
        [
            name(&small.subject),
            format!("{} to {} {unit}", small.in_flight, large.in_flight),
            figure(costs[0], 2),
            figure(costs[1], 2),
            figure(costs[0].zip(costs[1]).map(|(small, large)| large / small), 2),
        ]
    });
    let header = ["subject", "load", "µs per call, small", "µs per call, large", "ratio"];
    table::print(&title("Time per call under ten times the load", options), header, rows);
    Ok(())
}

pub fn idle(lab: &Lab, options: &Options) -> Result<()> {
    let jobs: Vec<_> =
        jobs(options, &DIRECT, Work::Idle).map(|job| Job { connections: IDLE_CONNECTIONS, ..job }).collect();
    let results = lab.take_turns("idle", &jobs, |&job| lab.measure::<IdleCost>(job))?;
    let rows = jobs.iter().zip(results).map(|(job, rounds)| {
        let cost = median(rounds.iter().map(|round| round.kib_per_connection));
        let holds = table::verdict(cost.map(|cost| cost < IDLE_TARGET_KIB));
        [name(&job.subject), figure(cost, 1), format!("under {IDLE_TARGET_KIB}"), holds]
    });
    let text = format!("Server memory for each of {IDLE_CONNECTIONS} idle connections");
    table::print(&title(&text, options), ["subject", "KiB", "target", "holds"], rows);
    Ok(())
}

pub fn soak(lab: &Lab, options: &Options) -> Result<()> {
    for job in jobs(options, &[Subject::OnpCommand], Work::Soak) {
        eprintln!("soak: {} commands", options.soak_calls);
        let footprints: Vec<Footprint> = lab.measure(job)?.unwrap_or_default();
        let mib = |kib| figure(Some(kib as f64 / 1024.0), 1);
        let rows = footprints.iter().map(|at| {
            [at.calls.to_string(), figure(Some(at.seconds), 1), mib(at.server_kib), mib(at.client_kib)]
        });
        let header = ["commands", "seconds", "server MiB", "client MiB"];
        table::print(&title("Resident memory under commands without keys", options), header, rows);
    }
    Ok(())
}
