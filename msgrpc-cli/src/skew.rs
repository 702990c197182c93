//! How far another peer's clock is from this machine's.

use std::fmt;
use std::time::SystemTime;

use msgrpc_transport::internal::DEFAULT_FRESHNESS;

/// Whole seconds. It is positive if the other clock is ahead.
#[derive(Clone, Copy)]
pub struct Skew(i64);

impl Skew {
    pub fn between(theirs: SystemTime, ours: SystemTime) -> Self {
        Self(match theirs.duration_since(ours) {
            Ok(ahead) => ahead.as_secs_f64().round() as i64,
            Err(behind) => -behind.duration().as_secs_f64().round() as i64,
        })
    }

    pub fn seconds(&self) -> i64 {
        self.0
    }

    /// Whether peers with the default freshness window drop each other's signed frames.
    pub fn is_stale(&self) -> bool {
        self.0.unsigned_abs() > DEFAULT_FRESHNESS.as_secs()
    }
}

impl fmt::Display for Skew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} s {}", self.0.unsigned_abs(), if self.0 < 0 { "behind" } else { "ahead of" })
    }
}
