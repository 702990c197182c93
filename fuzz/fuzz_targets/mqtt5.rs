//! What an MQTT 5 broker sends: packets, and the frames in their properties.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    msgrpc_transport::mqtt::fuzzing::mqtt5(bytes);
});
