//! What a small core says besides memory. These types are a stored format: a field may be added, with a default.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Address, Arch, Gap, GapCause, Mapping, OsThread, Registers, Signal};

/// Each symbol's name, with its address in the file and how many bytes it is known to cover.
pub type KeptSymbols = BTreeMap<(String, u64), u64>;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    pub pid: Option<u32>,
    /// Nanoseconds since 1970.
    pub time: u64,
    pub was_stopped: bool,
    /// What there was to say of the target that it was made from.
    pub warnings: Vec<String>,
    pub mappings: Vec<MappingEntry>,
    pub threads: Vec<ThreadEntry>,
    /// By the address of each module: name, address in the file, size.
    pub symbols: BTreeMap<u64, Vec<(String, u64, u64)>>,
    pub searches: BTreeMap<String, serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
pub struct MappingEntry {
    start: u64,
    end: u64,
    /// Some of `r`, `w` and `x`.
    access: String,
    path: Option<String>,
    offset: u64,
    deleted: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadEntry {
    pub tid: u32,
    name: Option<String>,
    /// Its number, its code and the address of the fault.
    pub signal: Option<(i32, i32, Option<u64>)>,
    /// Those that are known, by DWARF number.
    registers: Vec<(u16, u64)>,
}

impl MappingEntry {
    pub fn new(mapping: &Mapping) -> Self {
        let rights = [mapping.readable, mapping.writable, mapping.executable];
        Self {
            start: mapping.start.0,
            end: mapping.end.0,
            access: "rwx"
                .chars()
                .zip(rights)
                .filter(|it| it.1)
                .map(|it| it.0)
                .collect(),
            path: (mapping.path.as_ref()).map(|it| it.to_string_lossy().into()),
            offset: mapping.offset,
            deleted: mapping.deleted,
        }
    }

    pub fn mapping(&self) -> Mapping {
        Mapping {
            start: Address(self.start),
            end: Address(self.end),
            readable: self.access.contains('r'),
            writable: self.access.contains('w'),
            executable: self.access.contains('x'),
            path: self.path.as_ref().map(Into::into),
            offset: self.offset,
            deleted: self.deleted,
            gap: Some(Gap {
                start: Address(self.start),
                cause: GapCause::Small,
            }),
        }
    }
}

impl ThreadEntry {
    pub fn new(thread: &OsThread, name: Option<String>, registers: Option<&Registers>) -> Self {
        Self {
            tid: thread.tid,
            name,
            signal: (thread.signal).map(|it| (it.number, it.code, it.address.map(|it| it.0))),
            registers: registers.into_iter().flat_map(Registers::iter).collect(),
        }
    }

    pub fn thread(&self) -> OsThread {
        OsThread {
            tid: self.tid,
            name: self.name.clone(),
            signal: self.signal.map(|(number, code, address)| Signal {
                number,
                code,
                address: address.map(Address),
            }),
        }
    }

    pub fn registers(&self, arch: Arch) -> Option<Registers> {
        (!self.registers.is_empty()).then(|| Registers::of(arch, &self.registers))
    }
}
