//! What a running command has at hand.

use std::rc::Rc;

use jweft_classlib::UNSTARTED;
use jweft_model::{Severity, Warning, Warnings};
use jweft_target::Address;

use crate::failure::{Failure, Result};
use crate::grammar::Options;
use crate::output::Output;
use crate::{Console, Session};

pub type Opener<'a> = &'a dyn Fn() -> Result<Rc<Session>>;

/// What a running command has at hand.
pub struct Context<'a> {
    pub out: Output<'a>,
    pub console: &'a dyn Console,
    pub options: &'a Options,
    /// Shown after the answer. A gap makes it partial.
    pub warnings: Warnings,
    /// Whether the answer would show threads that were never started or have ended.
    pub lists_unstarted: bool,
    open: Opener<'a>,
    session: Option<Rc<Session>>,
}

impl<'a> Context<'a> {
    pub fn new(
        out: Output<'a>,
        console: &'a dyn Console,
        open: Opener<'a>,
        options: &'a Options,
    ) -> Self {
        let warnings = Warnings::default();
        Self {
            out,
            console,
            warnings,
            open,
            options,
            lists_unstarted: false,
            session: None,
        }
    }

    /// The JVM. The first call opens the target, so check the arguments before it.
    pub fn session(&mut self) -> Result<Rc<Session>> {
        let session = self.session_or_os_threads()?;
        if let Some(loss) = session.loss() {
            // The message says all that the session's warnings would.
            self.session = None;
            session.process().memory().set_observer(None);
            return Err(Failure::NoAnswer(loss.to_owned()));
        }
        Ok(session)
    }

    /// [`Context::session`] for a command that has something to show of a core that has lost its JVM.
    pub fn session_or_os_threads(&mut self) -> Result<Rc<Session>> {
        if let Some(session) = &self.session {
            return Ok(session.clone());
        }
        let session = (self.open)()?;
        self.out.held = self.options.pid.is_some();
        Ok(self.session.insert(session).clone())
    }

    /// The session, if the command has opened it.
    pub fn opened(&self) -> Option<&Rc<Session>> {
        self.session.as_ref()
    }

    /// Lets a live process run on. Call it once all is read: afterwards only the interned stacks can be used.
    pub fn resume(&mut self) {
        if let Some(session) = self.session.as_ref().filter(|_| self.options.pid.is_some()) {
            session.process().resume();
        }
        self.out.held = false;
    }

    /// The address that the user's words stand for: a hexadecimal number or, in a debugger, any expression.
    pub fn address(&self, words: &[String]) -> Result<Address> {
        let text = words.join(" ");
        let text = text.trim();
        match text.parse::<Address>() {
            Ok(address) if text.starts_with("0x") || text.starts_with("0X") => Ok(address),
            parsed => match self.console.evaluate(text) {
                Some(value) => value
                    .or_else(|why| parsed.map_err(|_| format!("cannot evaluate `{text}`: {why}"))),
                None => parsed.map_err(|_| {
                    format!("`{text}` is no address: give one in hexadecimal, as in 0x7f3a10c04e18")
                }),
            }
            .map_err(Failure::Usage),
        }
    }

    /// Whether anything has been found missing so far.
    pub fn is_partial(&self) -> bool {
        self.all_warnings()
            .iter()
            .any(|warning| warning.severity == Severity::Gap)
    }

    /// What must follow a statement that there is none of something, if the answer is partial.
    pub fn proviso(&self) -> &'static str {
        if self.is_partial() {
            " in what could be read"
        } else {
            ""
        }
    }

    /// The warnings so far of the target, the VM and the command, each once, and the gaps last.
    pub fn all_warnings(&self) -> Vec<Warning> {
        let of_session = self
            .session
            .iter()
            .flat_map(|session| session.take_warnings());
        let mut all = Vec::new();
        for warning in of_session.chain(self.warnings.take()) {
            let matters = self.lists_unstarted || !warning.message.starts_with(UNSTARTED);
            if matters && !all.contains(&warning) {
                all.push(warning);
            }
        }
        all.sort_by_key(|warning| warning.severity == Severity::Gap);
        all.iter()
            .for_each(|warning| self.warnings.push(warning.clone()));
        all
    }
}
