//! Kotlin's coroutines, as kotlinx.coroutines 1.6 to 1.11 keep them.
//!
//! A suspended coroutine is a chain of objects. It begins at the point of suspension, goes through one object for each
//! frame, and ends at the coroutine's job. Scopes such as `withContext` are jobs in the middle of the chain.

mod channels;
pub(crate) mod dispatchers;
mod frames;
mod jobs;
mod parts;
mod waits;

use jweft_classlib::ObjectRef;
use jweft_model::Result;

pub use dispatchers::Dispatcher;
pub use frames::{Frames, Place, is_lock_variable};
pub use jobs::JobState;
pub use parts::{FrameFields, JobFields, Part, Parts, Point};
pub use waits::Waits;

/// A class's name after `kotlinx.coroutines.`, wherever a shaded copy has put that package.
pub fn library_name(class: &str) -> Option<&str> {
    class.split_once("kotlinx.coroutines.").map(|it| it.1)
}

/// Whether an object's very class has this [`library_name`].
fn is(object: ObjectRef, name: &str) -> Result<bool> {
    Ok(library_name(&object.class_name()?) == Some(name))
}

/// An atomic field, by its name since 1.8. Before that, it lacks the suffix.
fn atomic<'a>(object: ObjectRef<'a>, name: &'static str) -> Result<jweft_classlib::ValueRef<'a>> {
    match object.try_field(name)? {
        Some(value) => Ok(value),
        None => object.field(name.trim_end_matches("$volatile")),
    }
}
