//! Snapshots to and from files: thread dumps in, and thread dumps, profiles, heap dumps and a web page out.
//!
//! Only the heap dump needs a `Session`; every other writer takes a snapshot and a selection of its threads. The crate
//! depends on `jweft-session`, `jweft-analysis`, `jweft-snapshot` and `jweft-model`.

mod dump;
pub mod folded;
pub mod hprof;
pub mod html;
pub mod jdk_dump;
mod json;
pub mod pprof;
mod stack_texts;
mod weight;

pub use dump::{DumpRequest, read_dump};
pub use json::{AsText, write_json};
pub use stack_texts::StackTexts;
pub use weight::Weight;
