//! Which process the JVM is: its host, its command and its age.

use std::fs;

use jweft_model::Result;
use jweft_snapshot::ProcessInfo;
use jweft_target::Origin;

use crate::Session;

/// Far more variables than any environment has.
const MOST_VARIABLES: u64 = 10_000;
const PREFIX: &[u8] = b"HOSTNAME=";
/// The longest name that DNS allows.
const LONGEST_NAME: usize = 255;

impl Session {
    /// What can't be read of this says nothing of the threads, so it is absent and makes no answer partial.
    pub(crate) fn process_info(&self) -> Result<ProcessInfo> {
        let settings = self.warnings().capture(|| self.settings(false)).0?;
        Ok(ProcessInfo {
            is_core: matches!(self.process().origin(), Origin::Core(_)),
            host: self.host_name(),
            command: settings.command,
            started: settings.started,
            heap_used: settings.heap_used.map(jweft_model::Use::bytes),
            heap_limit: settings.heap_limit,
        })
    }

    /// This machine's name, for a live JVM that shares it. A core records none, and a container has its own, so for
    /// those it is the JVM's `HOSTNAME` variable, which container runtimes set. Untrusted text.
    fn host_name(&self) -> Option<String> {
        let names_of = |process: &str| fs::read_link(format!("/proc/{process}/ns/uts")).ok();
        match self.process().origin() {
            Origin::Local { pid } if names_of(&pid.to_string())? == names_of("self")? => {
                Some(nix::unistd::gethostname().ok()?.to_string_lossy().into())
            }
            _ => self.host_name_variable(),
        }
    }

    fn host_name_variable(&self) -> Option<String> {
        let (process, memory) = (self.process(), self.process().memory());
        // An executable may have its own copy of the C library's variable, and then that one is null.
        let mut lists = (process.modules().iter())
            .filter_map(|module| memory.pointer(module.symbol("environ")?).ok()?.non_null());
        let list = lists.next()?;
        let entry = (0..MOST_VARIABLES)
            .map_while(|index| memory.pointer(list + 8 * index).ok()?.non_null())
            .find(|&entry| {
                memory
                    .bytes(entry, PREFIX.len())
                    .is_ok_and(|it| it == PREFIX)
            })?;
        let name = memory
            .c_text(entry + PREFIX.len() as u64, LONGEST_NAME)
            .ok()?;
        (!name.is_empty()).then_some(name)
    }
}
