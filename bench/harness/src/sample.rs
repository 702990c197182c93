//! The results that a client prints.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// One round of calls.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Sample {
    pub calls_per_s: f64,
    pub p50_us: f64,
    pub p99_us: f64,
}

impl Sample {
    /// Sums up the calls that ended within `window`, from the time that each took.
    pub fn new(mut latencies_us: Vec<f32>, window: Duration) -> Result<Self> {
        let calls = latencies_us.len();
        ensure!(calls > 0, "no call ended within {window:?}: measure for longer");
        let mut percentile = |percent: usize| {
            let rank = (calls * percent).div_ceil(100);
            f64::from(*latencies_us.select_nth_unstable_by(rank - 1, f32::total_cmp).1)
        };
        Ok(Self {
            calls_per_s: calls as f64 / window.as_secs_f64(),
            p50_us: percentile(50),
            p99_us: percentile(99),
        })
    }

    /// The median of each figure.
    pub fn median(rounds: &[Self]) -> Option<Self> {
        Some(Self {
            calls_per_s: median(rounds.iter().map(|round| round.calls_per_s))?,
            p50_us: median(rounds.iter().map(|round| round.p50_us))?,
            p99_us: median(rounds.iter().map(|round| round.p99_us))?,
        })
    }
}

/// One round of events, over all subscribers.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Deliveries {
    pub delivered_per_s: f64,
    pub missed: u64,
}

/// Resident memory at one point of a soak.
#[derive(Deserialize, Serialize)]
pub struct Footprint {
    pub calls: u64,
    pub seconds: f64,
    pub server_kib: u64,
    pub client_kib: u64,
}

/// What idle connections cost a server.
#[derive(Deserialize, Serialize)]
pub struct IdleCost {
    pub kib_per_connection: f64,
}

/// `None` if there are no values.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    let upper = values.get(values.len() / 2)?;
    Some(upper.midpoint(values[(values.len() - 1) / 2]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_use_the_nearest_rank() {
        let latencies = (1..=200u8).rev().map(f32::from).collect();
        let sample = Sample::new(latencies, Duration::from_millis(500)).unwrap();
        assert_eq!((sample.calls_per_s, sample.p50_us, sample.p99_us), (400.0, 100.0, 198.0));
        assert!(Sample::new(Vec::new(), Duration::from_secs(1)).is_err());
    }

    #[test]
    fn an_even_count_has_its_median_between_two_values() {
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), Some(3.0));
        assert_eq!(median([]), None);
    }
}
