//! The outcomes and latencies of one method, counted without a lock while it succeeds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use msgrpc_transport::internal::lock;

use crate::Code;

/// Each power of two is cut into `1 << STEP_BITS` buckets, so a percentile is at most a quarter too high.
const STEP_BITS: u32 = 2;
/// In microseconds: about 19 hours.
const LONGEST: u64 = (1 << 36) - 1;
const BUCKETS: usize = bucket_of(LONGEST) + 1;

/// It takes no memory until its method is called.
#[derive(Default)]
pub(in crate::server) struct MethodCounts(OnceLock<Box<Counts>>);

struct Counts {
    /// Of every request, whatever its outcome.
    by_latency: [AtomicU64; BUCKETS],
    by_code: Mutex<BTreeMap<&'static str, u64>>,
}

/// The counts at one moment.
pub(super) struct Snapshot {
    pub(super) outcomes: BTreeMap<&'static str, u64>,
    by_latency: Vec<u64>,
}

impl MethodCounts {
    #[inline]
    pub(in crate::server) fn count(&self, latency: Duration, failure: Option<Code>) {
        let counts = self.0.get_or_init(|| {
            Box::new(Counts { by_latency: [const { AtomicU64::new(0) }; BUCKETS], by_code: Mutex::default() })
        });
        let micros = latency.as_secs().min(LONGEST) * 1_000_000 + u64::from(latency.subsec_micros());
        counts.by_latency[bucket_of(micros.min(LONGEST))].fetch_add(1, Ordering::Relaxed);
        if let Some(code) = failure {
            *lock(&counts.by_code).entry(code.as_str()).or_default() += 1;
        }
    }

    /// `None` before the first request.
    pub(super) fn snapshot(&self) -> Option<Snapshot> {
        let counts = self.0.get()?;
        // Failures are read first, so that they are never more than the total.
        let mut outcomes = lock(&counts.by_code).clone();
        let by_latency: Vec<_> = counts.by_latency.iter().map(|it| it.load(Ordering::Relaxed)).collect();
        let successes = by_latency.iter().sum::<u64>().saturating_sub(outcomes.values().sum());
        outcomes.extend((successes > 0).then_some(("ok", successes)));
        Some(Snapshot { outcomes, by_latency })
    }
}

impl Snapshot {
    /// The milliseconds within which this many in a hundred ended.
    pub(super) fn percentile(&self, percent: u64) -> f64 {
        let rank = self.by_latency.iter().sum::<u64>().saturating_mul(percent).div_ceil(100);
        let mut seen = 0;
        let bucket = self.by_latency.iter().position(|count| {
            seen += count;
            seen >= rank
        });
        start_of(bucket.unwrap_or(0) + 1) as f64 / 1000.0
    }
}

const fn bucket_of(micros: u64) -> usize {
    let shift = (micros | 1 << STEP_BITS).ilog2() - STEP_BITS;
    ((shift << STEP_BITS) as u64 + (micros >> shift)) as usize
}

fn start_of(bucket: usize) -> u64 {
    let shift = (bucket >> STEP_BITS).saturating_sub(1);
    ((bucket - (shift << STEP_BITS)) as u64) << shift
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_ends_above_its_values_and_within_a_quarter_of_them() {
        for micros in (0..5000).chain([123_456_789, LONGEST]) {
            let bucket = bucket_of(micros);
            assert!(start_of(bucket) <= micros && micros < start_of(bucket + 1), "{micros}");
            assert!(start_of(bucket + 1) <= micros + 1 + micros / 4, "{micros}");
        }
    }

    #[test]
    fn percentiles_and_outcomes_cover_every_request() {
        let counts = MethodCounts::default();
        assert!(counts.snapshot().is_none());
        for _ in 0..98 {
            counts.count(Duration::from_millis(1), None);
        }
        counts.count(Duration::from_millis(100), Some(Code::Busy));
        counts.count(Duration::MAX, None);
        let snapshot = counts.snapshot().unwrap();
        assert_eq!(snapshot.outcomes, [("Busy", 1), ("ok", 99)].into());
        assert_eq!([50, 99].map(|percent| snapshot.percentile(percent)), [1.024, 114.688]);
        assert!(snapshot.percentile(100) > 6e7);
    }
}
