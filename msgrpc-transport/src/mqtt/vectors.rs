//! Recorded traffic of deployed peers, for the tests of both layouts.

use serde_json::Value;

use crate::signing::{DEFAULT_FRESHNESS, Verifier};
use crate::{KeyRing, SigningKey};

pub(super) struct Vectors(Value);

impl Vectors {
    pub(super) fn load(file: &str) -> Option<Self> {
        let Some(folder) = std::env::var_os("MSGRPC_VECTORS") else {
            println!("skipped: MSGRPC_VECTORS is not set");
            return None;
        };
        let bytes = std::fs::read(std::path::Path::new(&folder).join(file)).unwrap();
        Some(Self(serde_json::from_slice(&bytes).unwrap()))
    }

    pub(super) fn frames(&self) -> &[Value] {
        self.0["frames"].as_array().unwrap()
    }

    /// The key that signed a frame, if one did.
    pub(super) fn key_of(&self, frame: &Value) -> Option<SigningKey> {
        let keys = &self.0["keys"][frame["signer"].as_str()?];
        Some(match frame["algorithm"].as_str().unwrap() {
            "hmac" => SigningKey::hmac(keys["hmac_secret_utf8"].as_str().unwrap()).unwrap(),
            _ => SigningKey::ed25519(&bytes(&keys["ed25519_seed_hex"]).try_into().unwrap()),
        })
    }
}

pub(super) fn bytes(hex_text: &Value) -> Vec<u8> {
    hex::decode(hex_text.as_str().unwrap()).unwrap()
}

pub(super) fn trusting(peer: &str, key: &SigningKey) -> Verifier {
    Verifier::new(Box::new(KeyRing::new().with(peer, key.trusted_key())), DEFAULT_FRESHNESS, 1024)
}
