//! What the VM's handler of fatal signals records before it writes its dumps.

use jweft_model::{Context, Result};
use jweft_target::{Address, Registers};

use crate::image::Image;

/// The handler's buffer is smaller than this.
const LONGEST_REPORT: usize = 8192;

impl Image {
    /// The registers at the fault, if the `J9VMThread` at `thread` has crashed. The thread's own are the handler's.
    ///
    /// They come from the report that the VM prints, in which each reads like `RIP=00007F51C0DE1234`.
    pub fn crash_registers(&self, thread: Address) -> Result<Option<Registers>> {
        // Without this layout the thread's stack is reported as unreadable, like any other between two frames.
        let Some(layout) = self.layout.crash.if_present() else {
            return Ok(None);
        };
        let Some(crash) = self.pointer(self.ras + layout.ras.crash)?.non_null() else {
            return Ok(None);
        };
        let read = |member| {
            self.pointer(crash + member)
                .reading("the record of the crash", crash)
        };
        if read(layout.crash.thread)? != thread {
            return Ok(None);
        }
        let report = self
            .memory()
            .c_string(read(layout.crash.report)?, LONGEST_REPORT)?;
        let mut registers = Registers::new(self.process.arch());
        for word in String::from_utf8_lossy(&report).split_whitespace() {
            if let Some((name, value)) = word.split_once('=')
                && let Some(number) = registers.arch().register_number(&name.to_lowercase())
                && let Ok(value) = u64::from_str_radix(value, 16)
            {
                registers.set(number, value);
            }
        }
        Ok(Some(registers))
    }
}
