//! What an MQTT 3.1.1 broker sends: packets, the header before the `$`, and the body after it.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    msgrpc_transport::mqtt::fuzzing::mqtt311(bytes);
});
