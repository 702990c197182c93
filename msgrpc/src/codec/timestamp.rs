//! MsgPack's timestamp extension, and its text.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub(super) const KIND: i8 = -1;

const NANOS_PER_SECOND: u32 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Timestamp {
    seconds: i64,
    nanos: u32,
}

impl Timestamp {
    /// Reads an extension, if it is a valid timestamp.
    pub(super) fn read(kind: i8, data: &[u8]) -> Option<Self> {
        let (seconds, nanos) = match (kind, data.len()) {
            (KIND, 4) => (u32::from_be_bytes(*data.first_chunk()?).into(), 0),
            (KIND, 8) => {
                let packed = u64::from_be_bytes(*data.first_chunk()?);
                ((packed & ((1 << 34) - 1)) as i64, (packed >> 34) as u32)
            }
            (KIND, 12) => (i64::from_be_bytes(*data.last_chunk()?), u32::from_be_bytes(*data.first_chunk()?)),
            _ => return None,
        };
        (nanos < NANOS_PER_SECOND).then_some(Self { seconds, nanos })
    }

    /// The extension's data, in the shortest of its three layouts.
    pub(super) fn data(self) -> Vec<u8> {
        match u32::try_from(self.seconds) {
            Ok(seconds) if self.nanos == 0 => seconds.to_be_bytes().into(),
            _ if self.seconds >> 34 == 0 => {
                (u64::from(self.nanos) << 34 | self.seconds as u64).to_be_bytes().into()
            }
            _ => [&self.nanos.to_be_bytes()[..], &self.seconds.to_be_bytes()].concat(),
        }
    }

    /// `None` if this platform's clock type cannot hold it exactly.
    pub(super) fn system_time(self) -> Option<SystemTime> {
        let seconds = Duration::from_secs(self.seconds.unsigned_abs());
        let second =
            if self.seconds < 0 { UNIX_EPOCH.checked_sub(seconds) } else { UNIX_EPOCH.checked_add(seconds) };
        second?.checked_add(Duration::new(0, self.nanos)).filter(|&time| Self::from(time) == self)
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        let nanos = match time.duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_nanos() as i128,
            Err(before) => -(before.duration().as_nanos() as i128),
        };
        let second = i128::from(NANOS_PER_SECOND);
        Self { seconds: nanos.div_euclid(second) as i64, nanos: nanos.rem_euclid(second) as u32 }
    }
}

/// As JavaScript's `Date` writes it, with nine decimals where three would lose something.
impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // humantime covers only 1970 to 9999, but the calendar repeats every 400 years.
        const CYCLE: i64 = 146_097 * 86_400;
        let time = UNIX_EPOCH + Duration::from_secs(self.seconds.rem_euclid(CYCLE) as u64);
        let text = humantime::format_rfc3339_seconds(time).to_string();
        let (year, rest) = text.trim_end_matches('Z').split_at(4);
        match year.parse::<i64>().map_err(|_| fmt::Error)? + 400 * self.seconds.div_euclid(CYCLE) {
            year @ 0..=9999 => write!(f, "{year:04}{rest}")?,
            year => write!(f, "{year:+07}{rest}")?,
        }
        match self.nanos % 1_000_000 {
            0 => write!(f, ".{:03}Z", self.nanos / 1_000_000),
            _ => write!(f, ".{:09}Z", self.nanos),
        }
    }
}
