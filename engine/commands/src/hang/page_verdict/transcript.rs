//! Keeps the text that a command would have printed.

use std::cell::RefCell;
use std::io::{self, Write};

use jweft_target::Observer;

use crate::console::Console;
use crate::failure::Result;
use crate::output::Output;

#[derive(Default)]
pub struct Transcript(RefCell<String>);

impl Transcript {
    /// All that `print` writes.
    pub fn of(print: impl FnOnce(&mut Output) -> Result<()>) -> Result<String> {
        let transcript = Self::default();
        let mut out = transcript.output();
        print(&mut out)?;
        out.finish()?;
        Ok(transcript.into_text())
    }

    pub fn output(&self) -> Output<'_> {
        Output::to_console(self, false)
    }

    /// The bytes that have been written to its `output` so far.
    pub fn length(&self, output: &mut Output) -> Result<usize> {
        output.flush()?;
        Ok(self.0.borrow().len())
    }

    pub fn into_text(self) -> String {
        self.0.into_inner()
    }
}

impl Observer for Transcript {
    fn cancelled(&self) -> bool {
        false
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

impl Console for Transcript {
    fn write(&self, text: &str) -> io::Result<()> {
        self.0.borrow_mut().push_str(text);
        Ok(())
    }

    fn warn(&self, _: &str) {}

    fn colour(&self) -> bool {
        false
    }
}
