//! Keys that follow from names.

use msgrpc::{KeyRing, PeerBuilder, SigningKey};

pub(crate) fn seed_of(name: &str) -> [u8; 32] {
    format!("{name:32}").as_bytes().try_into().expect("the name is too long for a seed")
}

/// The Ed25519 key of the peer with this name.
pub fn key_of(name: &str) -> SigningKey {
    SigningKey::ed25519(&seed_of(name))
}

/// Signs as `name`, and trusts only `other`.
pub fn signing(peer: PeerBuilder, name: &str, other: &str) -> PeerBuilder {
    peer.sign_with(key_of(name)).trust(KeyRing::new().with(other, key_of(other).trusted_key()))
}
