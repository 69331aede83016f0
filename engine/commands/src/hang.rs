//! `vthreads why` and `vthreads locks`, and the verdict of the web page.

mod bottleneck_text;
mod chain;
mod cures;
mod finding_text;
mod for_scripts;
mod locks;
mod page_verdict;
mod phrases;
mod records;
mod snapshot;
mod verdict_records;
mod verdict_text;
mod watch;
mod why;

pub use for_scripts::{Cause, Verdict, read_tasks};
pub use locks::locks;
pub use page_verdict::{PageVerdict, PageWaits, Role, WaitColumns};
pub use why::{WhyArgs, look, wants_tasks, weigh_heap, why};
