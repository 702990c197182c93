//! A stream of ONP/1 frames.

#![no_main]

use msgrpc_transport::onp::fuzzing::decode;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    assert!(decode(bytes) <= decode(&msgrpc_fuzz::with_onp_checksums(bytes)));
});
