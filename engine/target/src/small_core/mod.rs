//! The small core: an ELF core with only the bytes that some commands have read. docs/small-core.md has its format.
//!
//! While a [`Recording`] lasts, [`Memory`](crate::Memory) notes each read. The same code then finds the same bytes in
//! the file. A search through much memory would keep all of that, so only its result is kept.

mod for_debuggers;
pub(crate) mod manifest;
pub(crate) mod read;
pub(crate) mod recorder;
mod write;

pub use recorder::{Recording, Storable};

/// The type of jweft's own segment, which lies in the range for systems' own use: "jwft".
const SEGMENT_TYPE: u32 = 0x6a77_6674;
/// The format's version, which is that segment's first word.
const VERSION: u64 = 1;
/// The version, the length of the manifest, and the number of pieces.
const HEAD_SIZE: u64 = 24;
/// A piece's address and length.
const ENTRY_SIZE: u64 = 16;

/// Why a byte is missing.
pub(crate) const LACK: &str = "this is a small core, which holds only what the thread commands read. Use a full core or the live JVM";
