//! An envelope in MsgPack or JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    msgrpc_transport::envelope::fuzzing::decode(bytes);
});
