//! `vthreads why` and `vthreads locks`, and the verdict of the web page.

mod chain;
mod finding_text;
mod locks;
mod page_verdict;
mod phrases;
mod records;
mod snapshot;
mod why;

pub use locks::locks;
pub use page_verdict::PageVerdict;
pub use why::{WhyArgs, why};
