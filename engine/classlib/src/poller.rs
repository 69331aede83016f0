//! `sun.nio.ch.Poller`, which wakes the virtual threads that wait for input or output.

use jweft_model::{Object, Result};

use crate::{ObjectRef, Objects};

const CLASS: &str = "sun.nio.ch.Poller";

impl Objects<'_> {
    /// The container of the pollers, in a JDK where they are virtual threads.
    pub fn poller_executor(self) -> Result<Option<Object>> {
        let group = self.static_object(CLASS, "POLLER_GROUP")?;
        let group = group.or(self.static_object(CLASS, "POLLERS")?);
        let executor = group.map(|group| group.get("executor")).transpose()?;
        Ok(executor.flatten().map(ObjectRef::object))
    }
}
