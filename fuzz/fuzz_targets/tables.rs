//! HotSpot's layout tables. The input is the bits to flip in well-formed ones.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = jweft_hotspot::fuzzing::check_tables(bytes);
});
