//! `Process.waitFor`.

use jweft_classlib::ObjectRef;
use jweft_model::{Method, Result};
use jweft_snapshot::{Facts, ResourceKind};

use super::file::descriptor;
use crate::recogniser::{Found, Holders, Recogniser, Waiter};

const CLASSES: [&str; 2] = ["java.lang.ProcessImpl", "java.lang.UNIXProcess"];

pub struct Process;

impl Recogniser for Process {
    fn knows(&self, method: &Method) -> bool {
        CLASSES.contains(&&*method.class) && &*method.name == "waitFor"
    }

    fn wait<'a>(&self, waiter: &Waiter<'a>) -> Result<Option<Found<'a>>> {
        Ok(waiter
            .find(&CLASSES)?
            .map(|it| Found::Object(ResourceKind::Process, it, None)))
    }

    fn facts(&self, process: ObjectRef, facts: &mut Facts) -> Result<()> {
        facts.name = Some(process.field("pid")?.int()?.to_string());
        for name in ["stdout", "stderr"] {
            // One that is redirected, or closed, wraps no stream.
            if let Some(pipe) = process
                .get(name)?
                .map(|it| it.get("in"))
                .transpose()?
                .flatten()
            {
                facts.descriptors.extend(descriptor(pipe)?);
            }
        }
        Ok(())
    }

    fn holders(&self, _process: ObjectRef) -> Result<Holders> {
        Ok(Holders::Outside)
    }
}
