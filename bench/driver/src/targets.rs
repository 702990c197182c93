//! The ratios that msgrpc aims for, each against the best variant of its yardstick.

use bench_harness::sample::Sample;
use bench_harness::subject::Subject::{
    self, BareRumqttc, Mqtt, MqttDefaultBroker, MqttHmac, Npc, Onp, OnpCommand, OnpEd25519, Tarpc,
};
use bench_harness::subject::{Runtime, name};

use self::Bound::{P50AtMost, RateAtLeast};
use crate::calls::{Entrant, Results};
use crate::options::Case::{self, Add1, Add64, Echo16k64};
use crate::table;

#[derive(Clone, Copy)]
enum Bound {
    RateAtLeast(f64),
    P50AtMost(f64),
}

const TARGETS: [(Subject, Case, Bound, Entrant); 11] = [
    (Onp, Add64, RateAtLeast(1.5), Entrant::Subject(Tarpc)),
    (Npc, Add64, RateAtLeast(1.5), Entrant::Subject(Tarpc)),
    (Onp, Echo16k64, RateAtLeast(1.5), Entrant::Subject(Tarpc)),
    (Npc, Echo16k64, RateAtLeast(1.5), Entrant::Subject(Tarpc)),
    (Onp, Add1, P50AtMost(1.1), Entrant::Subject(Tarpc)),
    (Npc, Add1, P50AtMost(1.1), Entrant::Subject(Tarpc)),
    (OnpCommand, Add64, RateAtLeast(1.0), Entrant::Subject(Tarpc)),
    (Mqtt, Add64, RateAtLeast(0.9), Entrant::Subject(BareRumqttc)),
    (MqttHmac, Add64, RateAtLeast(0.85), Entrant::Subject(Mqtt)),
    (MqttDefaultBroker, Add1, P50AtMost(1.5), Entrant::Subject(Mqtt)),
    (OnpEd25519, Add64, RateAtLeast(0.7), Entrant::Ed25519Ceiling),
];

impl Bound {
    fn ratio(self, ours: Sample, yardstick: Sample) -> f64 {
        match self {
            RateAtLeast(_) => ours.calls_per_s / yardstick.calls_per_s,
            P50AtMost(_) => ours.p50_us / yardstick.p50_us,
        }
    }

    fn holds(self, ratio: f64) -> bool {
        match self {
            RateAtLeast(least) => ratio >= least,
            P50AtMost(most) => ratio <= most,
        }
    }

    fn describe(self, yardstick: Entrant) -> String {
        match self {
            RateAtLeast(least) => format!("calls/s at least {least:?} x {}", yardstick.name()),
            P50AtMost(most) => format!("p50 at most {most:?} x {}", yardstick.name()),
        }
    }
}

/// Prints the targets whose two sides were both measured.
pub fn print(results: &Results) {
    let rows = TARGETS.into_iter().filter_map(|(subject, case, bound, yardstick)| {
        let theirs = results.best(case, yardstick, None)?;
        let ratio =
            |runtime| Some(bound.ratio(results.best(case, Entrant::Subject(subject), runtime)?, theirs));
        let on = |runtime| ratio(Some(runtime)).map_or("-".to_owned(), |ratio| format!("{ratio:.2}"));
        let reached = ratio(None)?;
        Some([
            name(&subject),
            name(&case),
            bound.describe(yardstick),
            format!("{reached:.2}"),
            table::verdict(Some(bound.holds(reached))),
            on(Runtime::CurrentThread),
            on(Runtime::MultiThread),
        ])
    });
    let header = ["subject", "case", "target", "reached", "holds", "on current-thread", "on multi-thread"];
    table::print("Targets", header, rows);
}
