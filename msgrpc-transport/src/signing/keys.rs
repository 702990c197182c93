//! The two algorithms, behind one key that signs and one that verifies.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use smol_str::SmolStr;

use crate::SetupError;

type Secret = Hmac<Sha256>;

/// The key with which a peer signs everything that it sends.
#[derive(Clone)]
pub struct SigningKey(pub(super) Signer);

#[derive(Clone)]
pub(super) enum Signer {
    Ed25519(Arc<ed25519_dalek::SigningKey>),
    Hmac(Arc<Secret>),
}

/// The key by which another peer's frames are recognised. It also decides their algorithm.
#[derive(Clone)]
pub struct TrustedKey(pub(super) Checker);

#[derive(Clone)]
pub(super) enum Checker {
    Ed25519(Arc<ed25519_dalek::VerifyingKey>),
    Hmac(Arc<Secret>),
}

impl SigningKey {
    /// A new random Ed25519 key.
    pub fn generate() -> Self {
        Self::ed25519(&rand::random())
    }

    /// The Ed25519 key with this secret seed.
    pub fn ed25519(seed: &[u8; 32]) -> Self {
        Self(Signer::Ed25519(Arc::new(ed25519_dalek::SigningKey::from_bytes(seed))))
    }

    /// An HMAC-SHA256 key. It is far faster than Ed25519, but whoever can verify with it can also sign.
    pub fn hmac(secret: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        Ok(Self(Signer::Hmac(hmac_secret(secret.as_ref())?)))
    }

    /// What other peers need in order to trust this one. For HMAC, that is the secret itself.
    pub fn trusted_key(&self) -> TrustedKey {
        TrustedKey(match &self.0 {
            Signer::Ed25519(key) => Checker::Ed25519(Arc::new(key.verifying_key())),
            Signer::Hmac(secret) => Checker::Hmac(Arc::clone(secret)),
        })
    }

    /// The signature, in base64.
    pub(crate) fn sign(&self, input: &[u8]) -> SmolStr {
        match &self.0 {
            Signer::Ed25519(key) => {
                BASE64_STANDARD.encode(ed25519_dalek::Signer::sign(&**key, input).to_bytes())
            }
            Signer::Hmac(secret) => {
                BASE64_STANDARD.encode(Secret::clone(secret).chain_update(input).finalize().into_bytes())
            }
        }
        .into()
    }

    /// Whether a signature costs more than handing it to another core.
    pub(crate) fn is_slow(&self) -> bool {
        matches!(self.0, Signer::Ed25519(_))
    }
}

impl TrustedKey {
    /// An Ed25519 public key. A weak one, under which anybody could sign, is refused.
    pub fn ed25519(public_key: &[u8; 32]) -> Result<Self, SetupError> {
        match ed25519_dalek::VerifyingKey::from_bytes(public_key) {
            Ok(key) if !key.is_weak() => Ok(Self(Checker::Ed25519(Arc::new(key)))),
            _ => Err(SetupError::new("the Ed25519 public key is invalid or weak: generate a new pair")),
        }
    }

    /// An HMAC-SHA256 secret.
    pub fn hmac(secret: impl AsRef<[u8]>) -> Result<Self, SetupError> {
        Ok(Self(Checker::Hmac(hmac_secret(secret.as_ref())?)))
    }

    pub(crate) fn verifies(&self, input: &[u8], signature: &str) -> bool {
        let mut buffer = [0; 66];
        let Ok(length) = BASE64_STANDARD.decode_slice(signature, &mut buffer) else { return false };
        let signature = &buffer[..length];
        match &self.0 {
            Checker::Ed25519(key) => ed25519_dalek::Signature::from_slice(signature)
                .is_ok_and(|signature| key.verify_strict(input, &signature).is_ok()),
            Checker::Hmac(secret) => {
                Secret::clone(secret).chain_update(input).verify_slice(signature).is_ok()
            }
        }
    }

    pub(crate) fn is_slow(&self) -> bool {
        matches!(self.0, Checker::Ed25519(_))
    }
}

fn hmac_secret(secret: &[u8]) -> Result<Arc<Secret>, SetupError> {
    if secret.is_empty() {
        return Err(SetupError::new("the HMAC secret is empty: make one with `openssl rand -hex 32`"));
    }
    Secret::new_from_slice(secret).map(Arc::new).map_err(SetupError::new)
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SigningKey").finish_non_exhaustive()
    }
}

impl fmt::Debug for TrustedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TrustedKey").finish_non_exhaustive()
    }
}
