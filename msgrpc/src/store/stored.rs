//! What the durable stores write alike: the format version, times and states.

use std::time::Duration;

use super::{Entry, Record, State, StoreError};

pub(super) const FORMAT: i64 = 1;

pub(super) fn check_format(found: i64) -> Result<(), StoreError> {
    match found {
        FORMAT => Ok(()),
        _ if found > FORMAT => Err(StoreError::new(format_args!(
            "it is in format {found}, which is newer than the format {FORMAT} that this program knows; \
             upgrade msgrpc"
        ))),
        _ => Err(not_ours()),
    }
}

pub(super) fn not_ours() -> StoreError {
    StoreError::new("it holds something other than a msgrpc store; give msgrpc a place of its own")
}

/// Rounds up, so that nothing ends early.
pub(super) fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos().div_ceil(1_000_000)).unwrap_or(i64::MAX)
}

/// An entry that cannot be read is an error: taken as absent, its command would run again.
pub(super) fn entry(state: &str, fingerprint: &[u8], record: Option<Vec<u8>>) -> Result<Entry, StoreError> {
    let damaged = || StoreError::new("the command's entry is damaged; only msgrpc should write to its store");
    let state = match (state, record) {
        ("running", _) => State::Running,
        ("abandoned", _) => State::Abandoned,
        ("done", Some(record)) => State::Done(Record::from_bytes(record)),
        _ => return Err(damaged()),
    };
    Ok(Entry::new(fingerprint.try_into().map_err(|_| damaged())?, state))
}
