//! The ratios that msgrpc aims for.

use bench_harness::sample::Sample;
use bench_harness::subject::Runtime::{self, CurrentThread, MultiThread};
use bench_harness::subject::Subject::{
    self, BareRumqttc, BareRumqttcForwarder, Mqtt, MqttDefaultBroker, MqttForwarder, MqttHmac,
    MqttHmacForwarder, Npc, Onp, OnpCommand, OnpEd25519, OnpTraced, Tarpc,
};
use bench_harness::subject::name;

use self::Bound::{P50AtMost, RateAtLeast};
use crate::calls::{Entrant, Results};
use crate::options::Case::{self, Add1, Add64, Echo16k64};
use crate::table;

#[derive(Clone, Copy)]
enum Bound {
    RateAtLeast(f64),
    P50AtMost(f64),
}

/// An entrant on one runtime, or on that which suits it best.
#[derive(Clone, Copy)]
struct Side(Entrant, Option<Runtime>);

const fn best(subject: Subject) -> Side {
    Side(Entrant::Subject(subject), None)
}

const fn multi_thread(subject: Subject) -> Side {
    Side(Entrant::Subject(subject), Some(MultiThread))
}

const TARGETS: [(Side, Case, Bound, Side); 17] = [
    (multi_thread(Onp), Add64, RateAtLeast(1.6), best(Tarpc)),
    (multi_thread(OnpTraced), Add64, RateAtLeast(1.2), best(Tarpc)),
    (multi_thread(Onp), Add1, P50AtMost(1.0), multi_thread(Tarpc)),
    (best(Onp), Add64, RateAtLeast(2.2), best(Tarpc)),
    (best(Npc), Add64, RateAtLeast(2.2), best(Tarpc)),
    (best(Onp), Echo16k64, RateAtLeast(1.5), best(Tarpc)),
    (best(Npc), Echo16k64, RateAtLeast(1.5), best(Tarpc)),
    (best(Onp), Add1, P50AtMost(1.1), best(Tarpc)),
    (best(Npc), Add1, P50AtMost(1.1), best(Tarpc)),
    (best(OnpCommand), Add64, RateAtLeast(1.5), best(Tarpc)),
    (best(OnpCommand), Echo16k64, RateAtLeast(0.45), best(Onp)),
    (best(MqttForwarder), Add64, RateAtLeast(2.5), best(BareRumqttcForwarder)),
    (best(MqttHmacForwarder), Add64, RateAtLeast(0.85), best(MqttForwarder)),
    (best(Mqtt), Add64, RateAtLeast(0.9), best(BareRumqttc)),
    (best(MqttHmac), Add64, RateAtLeast(0.85), best(Mqtt)),
    (best(MqttDefaultBroker), Add1, P50AtMost(1.5), best(Mqtt)),
    (best(OnpEd25519), Add64, RateAtLeast(0.85), Side(Entrant::Ed25519Ceiling, None)),
];

impl Side {
    fn name(self) -> String {
        match self {
            Self(entrant, Some(runtime)) => format!("{}/{}", entrant.name(), name(&runtime)),
            Self(entrant, None) => entrant.name(),
        }
    }
}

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

    fn describe(self, yardstick: Side) -> String {
        match self {
            RateAtLeast(least) => format!("calls/s at least {least:?} x {}", yardstick.name()),
            P50AtMost(most) => format!("p50 at most {most:?} x {}", yardstick.name()),
        }
    }
}

/// Prints the targets whose two sides were both measured.
pub fn print(results: &Results) {
    let rows = TARGETS.into_iter().filter_map(|(ours, case, bound, yardstick)| {
        let theirs = results.best(case, yardstick.0, yardstick.1)?;
        let ratio = |runtime| Some(bound.ratio(results.best(case, ours.0, runtime)?, theirs));
        let on = |runtime| ratio(Some(runtime)).map_or("-".to_owned(), |ratio| format!("{ratio:.2}"));
        let reached = ratio(ours.1)?;
        Some([
            ours.name(),
            name(&case),
            bound.describe(yardstick),
            format!("{reached:.2}"),
            table::verdict(Some(bound.holds(reached))),
            on(CurrentThread),
            on(MultiThread),
        ])
    });
    let header = ["subject", "case", "target", "reached", "holds", "on current-thread", "on multi-thread"];
    table::print("Targets", header, rows);
}
