//! The main comparison: every subject in every case, on both runtimes.

use anyhow::Result;
use bench_harness::command::Work;
use bench_harness::sample::Sample;
use bench_harness::subject::{Runtime, Subject, Variant, name};
use serde::Serialize;

use crate::lab::{Job, Lab};
use crate::options::{Case, Options};
use crate::process::check_signals;
use crate::table::figure;
use crate::{ceiling, table};

/// Something that takes turns in a case.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Entrant {
    Subject(Subject),
    Ed25519Ceiling,
}

impl Entrant {
    pub fn name(self) -> String {
        match self {
            Self::Subject(subject) => name(&subject),
            Self::Ed25519Ceiling => "ed25519-ceiling".to_owned(),
        }
    }
}

impl Case {
    fn job(self, subject: Subject, variant: Variant) -> Job {
        match self {
            Self::Add1 => Job { in_flight: 1, ..Job::new(subject, variant, Work::Add) },
            Self::Add64 => Job::new(subject, variant, Work::Add),
            Self::Echo16k64 => Job::new(subject, variant, Work::Echo16k),
        }
    }

    /// Higher is better. A lone call is judged by its latency, and the rest by their rate.
    fn merit(self, sample: Sample) -> f64 {
        if self == Self::Add1 { -sample.p50_us } else { sample.calls_per_s }
    }

    fn best<T>(self, candidates: impl IntoIterator<Item = (T, Sample)>) -> Option<(T, Sample)> {
        candidates.into_iter().max_by(|(_, a), (_, b)| self.merit(*a).total_cmp(&self.merit(*b)))
    }
}

struct Row {
    case: Case,
    entrant: Entrant,
    variant: Option<Variant>,
    rounds: Vec<Sample>,
}

pub struct Results(Vec<Row>);

pub fn compare(lab: &Lab, options: &Options) -> Result<Results> {
    let mut rows = Vec::new();
    for case in options.cases() {
        let mut field = Vec::new();
        for subject in options.subjects() {
            for runtime in options.runtimes().into_iter().filter(|runtime| subject.runs_on(*runtime)) {
                let variant = choose_variant(lab, case, subject, variants(options, case, subject, runtime))?;
                field.push((Entrant::Subject(subject), Some(variant.unwrap_or(Variant::on(runtime)))));
            }
            if (case, subject) == (Case::Add64, Subject::OnpEd25519) {
                field.push((Entrant::Ed25519Ceiling, None));
            }
        }
        let results = lab.take_turns(&name(&case), &field, |entry| match *entry {
            (Entrant::Subject(subject), Some(variant)) => lab.measure(case.job(subject, variant)),
            _ => check_signals().and_then(|()| ceiling::measure(options.warm_up, options.seconds).map(Some)),
        })?;
        let row = |((entrant, variant), rounds)| Row { case, entrant, variant, rounds };
        rows.extend(field.into_iter().zip(results).map(row));
    }
    Ok(Results(rows))
}

fn variants(options: &Options, case: Case, subject: Subject, runtime: Runtime) -> Vec<Variant> {
    if subject != Subject::Tarpc {
        return vec![Variant::on(runtime)];
    }
    // Sixty-four small calls fit the default buffers.
    let buffers: &[bool] = if case == Case::Echo16k64 { &[false, true] } else { &[false] };
    let with_buffers = |dispatch| {
        buffers.iter().map(move |&large_buffers| Variant { runtime, dispatch: Some(dispatch), large_buffers })
    };
    options.dispatches().into_iter().flat_map(with_buffers).collect()
}

/// Holds a trial round if there is a choice. Its figures are not reported, since a winner's are lucky ones.
fn choose_variant(
    lab: &Lab,
    case: Case,
    subject: Subject,
    variants: Vec<Variant>,
) -> Result<Option<Variant>> {
    if let [only] = variants[..] {
        return Ok(Some(only));
    }
    let mut trials = Vec::new();
    for variant in variants {
        if let Some(sample @ Sample { calls_per_s, p50_us, .. }) = lab.measure(case.job(subject, variant))? {
            let (case, subject) = (name(&case), name(&subject));
            eprintln!("{case}: trial of {subject} ({variant}): {calls_per_s:.0} calls/s, p50 {p50_us:.1} µs");
            trials.push((variant, sample));
        }
    }
    Ok(case.best(trials).map(|(variant, _)| variant))
}

#[derive(Serialize)]
struct Record {
    case: String,
    subject: String,
    #[serde(flatten)]
    sample: Sample,
}

impl Results {
    /// The entrant's best variant, among those on `runtime` if one is given, and its medians.
    fn best_row(&self, case: Case, entrant: Entrant, runtime: Option<Runtime>) -> Option<(&Row, Sample)> {
        let rows = self.0.iter().filter(|row| (row.case, row.entrant) == (case, entrant));
        let rows =
            rows.filter(|row| runtime.is_none() || runtime == row.variant.map(|variant| variant.runtime));
        case.best(rows.filter_map(|row| Some((row, Sample::median(&row.rounds)?))))
    }

    pub fn best(&self, case: Case, entrant: Entrant, runtime: Option<Runtime>) -> Option<Sample> {
        self.best_row(case, entrant, runtime).map(|(_, sample)| sample)
    }

    fn is_best(&self, row: &Row) -> bool {
        self.best_row(row.case, row.entrant, None).is_some_and(|(best, _)| std::ptr::eq(best, row))
    }

    pub fn print(&self) {
        let rows = self.0.iter().map(|row| {
            let median = Sample::median(&row.rounds);
            let rates = || row.rounds.iter().map(|round| round.calls_per_s);
            let variant = row.variant.map_or("all cores".to_owned(), |variant| variant.to_string());
            [
                name(&row.case),
                row.entrant.name(),
                if self.is_best(row) { format!("**{variant}**") } else { variant },
                figure(median.map(|median| median.calls_per_s), 0),
                figure(median.map(|median| median.p50_us), 1),
                figure(median.map(|median| median.p99_us), 1),
                figure(rates().reduce(f64::min), 0),
                figure(rates().reduce(f64::max), 0),
            ]
        });
        let header =
            ["case", "subject", "variant", "calls/s", "p50 µs", "p99 µs", "slowest round", "fastest round"];
        table::print("Calls, with each subject's best variant in bold", header, rows);
    }

    /// A plain name holds the subject's best variant; `subject/variant` holds each one that took turns.
    pub fn to_json(&self) -> Result<String> {
        let mut records = Vec::new();
        for row in &self.0 {
            let Some(sample) = Sample::median(&row.rounds) else { continue };
            let plain = self.is_best(row).then(|| row.entrant.name());
            let exact = row.variant.map(|variant| format!("{}/{variant}", row.entrant.name()));
            let record = |subject| Record { case: name(&row.case), subject, sample };
            records.extend(plain.into_iter().chain(exact).map(record));
        }
        Ok(serde_json::to_string_pretty(&records)? + "\n")
    }
}
