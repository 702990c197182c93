//! A stream of NPC messages, compressed or not.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    msgrpc_transport::npc::fuzzing::decode(bytes);
});
