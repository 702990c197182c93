//! Compares what the callers were told with the journal, where each start of a command is a line.

use std::collections::BTreeMap;
use std::fmt;

use crate::plan::Command;

/// How one call ended. A command has one report for each call that carried it.
pub struct Report {
    pub command: usize,
    pub ending: Ending,
}

#[derive(Debug, PartialEq)]
pub enum Ending {
    Succeeded(u64),
    /// With the error's code.
    NotRun(String),
    MayHaveRun(String),
    Hung,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Offence {
    RanTwice,
    SucceededWithoutRunning,
    RanThoughReportedNotRun,
    RanThoughForbidden,
    AnswersDiffer,
    NeverEnded,
    NeverSent,
    TooLittleShown,
}

impl Offence {
    fn describe(self) -> &'static str {
        match self {
            Self::RanTwice => "ran more than once",
            Self::SucceededWithoutRunning => "succeeded without running",
            Self::RanThoughReportedNotRun => "ran, though reported as not run",
            Self::RanThoughForbidden => "ran, though it had to be refused",
            Self::AnswersDiffer => "gave different results for one key",
            Self::NeverEnded => "had a call that never ended",
            Self::NeverSent => "is in the journal, but was never sent",
            Self::TooLittleShown => "the run shows too little",
        }
    }
}

#[derive(Default)]
pub struct Verdict {
    succeeded: usize,
    /// Commands by error code.
    not_run: BTreeMap<String, usize>,
    in_doubt: BTreeMap<String, usize>,
    ran_in_doubt: usize,
    offences: BTreeMap<Offence, Vec<String>>,
}

impl Verdict {
    pub fn reach(commands: &[Command], reports: &[Report], journal: &str) -> Self {
        let mut verdict = Self::default();
        let mut runs = vec![0; commands.len()];
        for line in journal.lines() {
            match line.parse().ok().and_then(|command: usize| runs.get_mut(command)) {
                Some(runs) => *runs += 1,
                None => verdict.convict(Offence::NeverSent, format!("{line:?}")),
            }
        }
        let mut endings = vec![Vec::new(); commands.len()];
        reports.iter().for_each(|report| endings[report.command].push(&report.ending));
        for (number, command) in commands.iter().enumerate() {
            let (runs, endings) = (runs[number], &endings[number]);
            verdict.count(runs, endings);
            for offence in offences(command, runs, endings) {
                verdict.convict(
                    offence,
                    format!("command {number}, {:?}, ran {runs}: {endings:?}", command.kind),
                );
            }
        }
        // A system that does nothing breaks no promise.
        if 2 * verdict.succeeded < commands.len() || verdict.not_run.is_empty() {
            verdict.convict(Offence::TooLittleShown, "half must succeed, and some must be refused".into());
        }
        verdict
    }

    pub fn is_clean(&self) -> bool {
        self.offences.is_empty()
    }

    fn convict(&mut self, offence: Offence, evidence: String) {
        self.offences.entry(offence).or_default().push(evidence);
    }

    /// Counts a command by the most that its callers learnt.
    fn count(&mut self, runs: u32, endings: &[&Ending]) {
        let rank = |ending: &&&Ending| match ending {
            Ending::Succeeded(_) => 0,
            Ending::MayHaveRun(_) => 1,
            Ending::NotRun(_) | Ending::Hung => 2,
        };
        match endings.iter().min_by_key(rank) {
            Some(Ending::Succeeded(_)) => self.succeeded += 1,
            Some(Ending::MayHaveRun(code)) => {
                *self.in_doubt.entry(code.clone()).or_default() += 1;
                self.ran_in_doubt += usize::from(runs > 0);
            }
            Some(Ending::NotRun(code)) => *self.not_run.entry(code.clone()).or_default() += 1,
            Some(Ending::Hung) | None => {}
        }
    }
}

fn offences(command: &Command, runs: u32, endings: &[&Ending]) -> impl Iterator<Item = Offence> + use<> {
    let results: Vec<_> = endings.iter().filter(|ending| matches!(ending, Ending::Succeeded(_))).collect();
    let denied = endings.iter().all(|ending| matches!(ending, Ending::NotRun(_)));
    [
        (Offence::RanTwice, runs > 1),
        (Offence::SucceededWithoutRunning, runs == 0 && !results.is_empty()),
        (Offence::RanThoughReportedNotRun, runs > 0 && denied),
        (Offence::RanThoughForbidden, runs > 0 && command.kind.must_be_refused()),
        (Offence::AnswersDiffer, results.windows(2).any(|pair| pair[0] != pair[1])),
        (Offence::NeverEnded, endings.is_empty() || endings.contains(&&Ending::Hung)),
    ]
    .into_iter()
    .filter_map(|(offence, committed)| committed.then_some(offence))
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total = |codes: &BTreeMap<_, usize>| codes.values().sum::<usize>();
        writeln!(f, "succeeded: {}", self.succeeded)?;
        writeln!(f, "reported as not run: {} {:?}", total(&self.not_run), self.not_run)?;
        let (codes, ran) = (&self.in_doubt, self.ran_in_doubt);
        writeln!(f, "reported as may have run: {} {codes:?}, of which {ran} ran", total(codes))?;
        for (offence, cases) in &self.offences {
            writeln!(f, "BROKEN, {} times: {}", cases.len(), offence.describe())?;
            cases.iter().take(5).try_for_each(|evidence| writeln!(f, "    {evidence}"))?;
        }
        f.write_str(if self.is_clean() { "PASSED" } else { "FAILED" })
    }
}

#[cfg(test)]
mod tests {
    use super::Ending::*;
    use super::Offence::*;
    use super::*;
    use crate::plan::Kind;

    /// Judges command 0, beside two sound successes and a sound refusal.
    fn judge(kind: Kind, endings: Vec<Ending>, journal: &str) -> Vec<Offence> {
        let commands =
            [kind, Kind::Keyed, Kind::Keyed, Kind::StaleFence].map(|kind| Command { kind, work: 0 });
        let sound = (1..).zip([Succeeded(1), Succeeded(2), refused()]);
        let reports = endings.into_iter().map(|ending| (0, ending)).chain(sound);
        let reports: Vec<_> = reports.map(|(command, ending)| Report { command, ending }).collect();
        Verdict::reach(&commands, &reports, &format!("1\n2\n{journal}")).offences.into_keys().collect()
    }

    fn refused() -> Ending {
        NotRun("Busy".into())
    }

    fn unknown() -> Ending {
        MayHaveRun("UnknownOutcome".into())
    }

    #[test]
    fn kept_promises_pass() {
        assert_eq!(judge(Kind::Keyed, vec![refused(), Succeeded(7), Succeeded(7)], "0\n"), []);
        assert_eq!(judge(Kind::Unkeyed, vec![unknown()], "0\n"), []);
        assert_eq!(judge(Kind::Unkeyed, vec![unknown()], ""), []);
    }

    #[test]
    fn each_broken_promise_is_named() {
        assert_eq!(judge(Kind::Keyed, vec![unknown()], "0\n0\n"), [RanTwice]);
        assert_eq!(judge(Kind::Keyed, vec![Succeeded(7)], ""), [SucceededWithoutRunning]);
        assert_eq!(judge(Kind::Unkeyed, vec![refused()], "0\n"), [RanThoughReportedNotRun]);
        assert_eq!(judge(Kind::StaleFence, vec![unknown()], "0\n"), [RanThoughForbidden]);
        assert_eq!(judge(Kind::Keyed, vec![Succeeded(7), Succeeded(8)], "0\n"), [AnswersDiffer]);
        assert_eq!(judge(Kind::Keyed, vec![Hung], ""), [NeverEnded]);
        assert_eq!(judge(Kind::Keyed, vec![refused()], "99\n"), [NeverSent]);
    }

    #[test]
    fn a_run_in_which_nothing_works_fails() {
        let (command, report) =
            (Command { kind: Kind::Keyed, work: 0 }, Report { command: 0, ending: refused() });
        assert!(Verdict::reach(&[command], &[report], "").offences.contains_key(&TooLittleShown));
    }
}
