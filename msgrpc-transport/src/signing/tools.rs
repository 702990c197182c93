//! Signing by hand, for the command's diagnoses.

use std::time::SystemTime;

use super::{SigningKey, TrustedKey, new_nonce, signed_input};
use crate::frame::{Frame, integer_text};

/// Signs with a new nonce, as if the clock showed `time`.
pub fn sign_frame(frame: &mut Frame, key: &SigningKey, time: SystemTime) {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    frame.timestamp = integer_text(u64::try_from(since_1970.as_millis()).unwrap_or(u64::MAX));
    frame.nonce = new_nonce();
    frame.signature = key.sign(&signed_input(frame).unwrap_or_default());
}

/// Whether what `key` signs holds under `trusted`.
pub fn recognises(trusted: &TrustedKey, key: &SigningKey) -> bool {
    trusted.shares_a_key_with(&key.trusted_key())
}

/// Whether the frame's signature holds under `key`. Its age and its nonce are not judged.
pub fn is_signed_by(frame: &Frame, key: &TrustedKey) -> bool {
    signed_input(frame).is_some_and(|input| key.verifies(&input, &frame.signature))
}
