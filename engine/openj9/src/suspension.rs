//! Whether JVM TI or `Thread.suspend` has suspended a thread.

use jweft_model::{Result, Thread};

use crate::vm::OpenJ9;

impl OpenJ9 {
    /// See [`Vm::is_suspended`](jweft_model::Vm::is_suspended).
    pub fn suspended(&self, thread: &Thread) -> Result<bool> {
        // The flag concerns the thread on top of the stack.
        let platform = thread.carrier().and_then(|it| it.object).or(thread.object);
        let Some(platform) = platform.filter(|_| thread.carries().is_none()) else {
            return Ok(false);
        };
        let Some(&structure) = self.vm_threads()?.by_object.get(&platform) else {
            return Ok(false);
        };
        let layout = &self.image.layout;
        let flags = self.image.word(structure + layout.thread.public_flags)?;
        Ok(flags & layout.threads.suspended != 0)
    }
}
