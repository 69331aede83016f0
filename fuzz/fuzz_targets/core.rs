//! ELF cores and minidumps: their segments and notes, and the loader's list of libraries.
//!
//! It stays below `Process`, which would open whatever files the input names.
#![no_main]

use jweft_target::{Core, Target};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(core) = Core::parse(bytes.to_vec()) else {
        return;
    };
    for mapping in core.mappings() {
        for address in [mapping.start, mapping.end - 4] {
            let _ = core.read(address, &mut [0; 8]);
        }
    }
    for thread in core.threads() {
        core.registers(thread.tid);
    }
    core.warnings();
});
