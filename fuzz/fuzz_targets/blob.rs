//! OpenJ9's DDR blob.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = jweft_openj9::check_blob(bytes);
});
