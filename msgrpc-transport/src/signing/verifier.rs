//! The checks on a signed frame, in order: key, signature, freshness, nonce.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use smol_str::SmolStr;

use super::replay::{ReplayError, ReplayGuard};
use super::{KeyLookup, TrustedKey};
use crate::drops::{DropReason, Dropped};
use crate::frame::{Frame, VERSION, plain_integer};
use crate::sync::lock;

/// How far a signed frame's timestamp may lie from the receiver's clock, either way.
pub const DEFAULT_FRESHNESS: Duration = Duration::from_secs(60);

/// A signature with all that is needed to check it, so that another core can.
pub(crate) struct PendingSignature {
    pub(crate) key: TrustedKey,
    pub(crate) input: Vec<u8>,
    pub(crate) signature: SmolStr,
}

impl PendingSignature {
    pub(crate) fn check(&self) -> Result<(), Dropped> {
        if self.key.verifies(&self.input, &self.signature) {
            return Ok(());
        }
        Err(DropReason::BadSignature.because("the signature does not match the key on file for this sender"))
    }
}

/// The trusted keys and the replay guard, shared by all of a peer's transports.
pub struct Verifier {
    keys: Box<dyn KeyLookup>,
    guard: Mutex<ReplayGuard>,
}

impl Verifier {
    pub fn new(keys: Box<dyn KeyLookup>, freshness: Duration, nonces: usize) -> Self {
        let window = u32::try_from(freshness.as_millis()).unwrap_or(u32::MAX);
        Self { keys, guard: Mutex::new(ReplayGuard::new(window.into(), nonces)) }
    }

    pub fn trusts(&self, peer: &str) -> bool {
        self.key_of(peer).is_ok()
    }

    pub(crate) fn key_of(&self, source: &str) -> Result<TrustedKey, Dropped> {
        catch_unwind(AssertUnwindSafe(|| self.keys.key_of(source)))
            .map_err(|_| DropReason::UnknownSigner.because("the `KeyLookup` panicked"))?
            .ok_or_else(|| DropReason::UnknownSigner.because("no key is on file for this sender"))
    }

    /// The cheap checks, before any cryptography.
    pub(crate) fn pending_signature(&self, frame: &Frame) -> Result<PendingSignature, Dropped> {
        if frame.signature.is_empty() || frame.nonce.is_empty() {
            return Err(DropReason::Unsigned.because("this peer requires signatures"));
        }
        if !frame.version.is_empty() && frame.version != VERSION {
            return Err(DropReason::BadSignature.because("a signed frame must be version 3"));
        }
        let key = self.key_of(&frame.source)?;
        let input = signed_input(frame);
        let input =
            input.ok_or_else(|| DropReason::BadSignature.because("the timestamp is not a plain integer"))?;
        Ok(PendingSignature { key, input, signature: frame.signature.clone() })
    }

    /// Call this only once the signature holds, or a forgery could use up the genuine frame's nonce.
    pub(crate) fn admit_frame(&self, frame: &Frame, now: u64) -> Result<(), Dropped> {
        self.admit(&frame.source, plain_integer(&frame.timestamp).unwrap_or(0), &frame.nonce, now)
    }

    /// Freshness and the nonce, also for a layout whose signature its transport has checked.
    pub(crate) fn admit(&self, source: &str, timestamp: u64, nonce: &str, now: u64) -> Result<(), Dropped> {
        lock(&self.guard).admit(source, timestamp, nonce, now).map_err(|error| match error {
            ReplayError::Skewed(millis) => DropReason::Stale.because(format!(
                "it is stamped {} s {} this peer's clock: either clock is skewed, or the frame was held up",
                millis.unsigned_abs() / 1000,
                if millis < 0 { "behind" } else { "ahead of" },
            )),
            ReplayError::ClockSetBack { by, remaining } => DropReason::Stale.because(format!(
                "this peer's clock was set back by {} s, so it cannot tell this frame from a replay: \
                 wait {} s, or restart this peer to make it forget the later time",
                by / 1000,
                remaining.div_ceil(1000),
            )),
            ReplayError::BeforeMemory => DropReason::Stale
                .because("it is older than the nonces remembered for this sender (see `Limits::nonces`)"),
            ReplayError::Replayed => DropReason::Replayed.because("its nonce has been seen before"),
        })
    }
}

/// `None` if the timestamp is not a plain integer.
pub(crate) fn signed_input(frame: &Frame) -> Option<Vec<u8>> {
    let mut input = Vec::with_capacity(384 + frame.payload.len());
    msgrpc_wire::signing::write_input(frame, &mut input).ok()?;
    Some(input)
}

pub(crate) fn new_nonce() -> SmolStr {
    let mut text = [0; 24];
    // It fits, and base64 is ASCII.
    let _ = BASE64_STANDARD.encode_slice(rand::random::<[u8; 16]>(), &mut text);
    str::from_utf8(&text).unwrap_or_default().into()
}

pub(crate) fn unix_millis() -> u64 {
    let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    u64::try_from(since_1970.as_millis()).unwrap_or(u64::MAX)
}
