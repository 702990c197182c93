//! Signatures: the keys and their files, the bytes that are signed, and the guard against replays.

mod files;
mod folder;
mod keyring;
mod keys;
mod replay;
mod signer;
#[cfg(test)]
mod tests;
mod tools;
#[doc(hidden)]
mod verifier;
mod watch;

pub use keyring::{KeyLookup, KeyRing};
pub use keys::{SigningKey, TrustedKey};
pub(crate) use signer::DynSigner;
pub use signer::{OwnKey, Signer};
pub use tools::{is_signed_by, recognises, sign_frame};
pub use verifier::{DEFAULT_FRESHNESS, Verifier};
pub(crate) use verifier::{PendingSignature, new_nonce, signed_input, unix_millis};
