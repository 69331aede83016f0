//! A stopped process or a core file: its memory, modules, OS threads and registers.
//!
//! A [`Target`] supplies raw bytes and lists. A [`Process`] adds what all targets share: a cache, symbols, and the
//! mapped files that stand in for bytes a core left out. This crate depends on no other part of jweft.

mod address;
mod arch;
mod core;
mod decompress;
mod elf;
mod elf_file;
mod error;
mod files;
mod futex;
mod live;
mod memory;
mod module;
mod process;
mod processor_clock;
mod procfs;
mod small_core;
mod space;
mod stack;
mod symbols;
pub mod synthetic;
mod target;

pub use self::core::Core;
pub use address::{Address, ParseAddressError};
pub use arch::{Arch, Registers};
pub use decompress::decompress;
pub use elf::hex;
pub use elf_file::{ElfFile, Section};
pub use error::{Fault, FaultKind, OpenError};
pub use files::Search;
pub use futex::MutexWait;
pub use memory::{Memory, Observer, Stats};
pub use module::Module;
pub use process::{Process, Shared};
pub use processor_clock::ProcessorClock;
pub use procfs::{is_suspended, parse_maps};
pub use small_core::{Recording, Storable};
pub use stack::{Evidence, StackBounds, StackGauge, StackUse};
pub use symbols::Symbols;
pub use target::{CoreWriter, Gap, GapCause, Mapping, Origin, OsThread, Signal, Target};

/// The smallest page of any supported processor: memory is readable or not in units of this size.
pub const PAGE: u64 = 4096;
