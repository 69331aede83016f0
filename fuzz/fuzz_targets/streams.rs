//! HotSpot's compressed streams: scopes, values, oop maps and line tables.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = jweft_hotspot::fuzzing::check_streams(bytes);
});
