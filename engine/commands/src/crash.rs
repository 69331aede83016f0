//! The lines that open an answer from a crash core.

use std::io::Write;

use jweft_model::Thread;
use jweft_target::{Address, Signal};
use serde::Serialize;

use crate::failure::Result;
use crate::output::Output;
use crate::records::{AsText, address_of};
use crate::style::{Label, Style};
use crate::{Session, frames, native};

/// The `crash` record.
#[derive(Serialize)]
#[serde(tag = "type", rename = "crash")]
pub struct Report {
    signal: String,
    code: i32,
    address: Option<AsText<Address>>,
    pub os_tid: u32,
    /// The virtual thread if one was mounted, or else the platform thread.
    thread: Option<Victim>,
    carrier: Option<Victim>,
    frame: native::Record,
    java_frame: Option<frames::Record>,
    #[serde(skip)]
    java_text: Option<String>,
}

#[derive(Serialize)]
struct Victim {
    id: Option<i64>,
    name: jweft_model::Name,
    r#virtual: bool,
    address: Option<AsText<Address>>,
}

impl Victim {
    fn of(thread: &Thread) -> Self {
        Self {
            id: thread.id,
            name: thread.name.clone(),
            r#virtual: thread.is_virtual,
            address: address_of(thread).map(AsText),
        }
    }
}

pub fn signal_name(signal: &Signal) -> String {
    signal
        .name()
        .map_or_else(|| format!("signal {}", signal.number), String::from)
}

impl Report {
    /// The fault that ended the process, if one did.
    pub fn read(session: &Session) -> Result<Option<Self>> {
        let (vm, warnings) = (session.vm(), session.warnings());
        let Some(crash) = warnings
            .survive(
                "the cause of the crash is missing",
                session.weaver().crash(vm),
            )?
            .flatten()
        else {
            return Ok(None);
        };
        let mut thread = warnings
            .survive(
                "the thread that crashed is missing",
                session.thread_on(crash.os_tid),
            )?
            .flatten();
        thread
            .iter_mut()
            .try_for_each(|thread| session.trace(thread))?;
        let stacks = vm.stacks();
        let top = thread
            .as_ref()
            .and_then(|thread| frames::shown(stacks, thread.stack?, false).next());
        Ok(Some(Self {
            signal: signal_name(&crash.signal),
            code: crash.signal.code,
            address: crash.signal.address.map(AsText),
            os_tid: crash.os_tid,
            thread: thread.as_ref().map(Victim::of),
            carrier: thread
                .as_ref()
                .and_then(Thread::carrier)
                .map(|carrier| Victim {
                    id: carrier.id,
                    name: carrier.name.clone(),
                    r#virtual: false,
                    address: Some(AsText(carrier.object.address())),
                }),
            frame: crash.frame,
            java_frame: top.map(|frame| frames::Record::new(stacks, frame)),
            java_text: top.map(|frame| frames::Text(stacks, frame).to_string()),
        }))
    }

    pub fn print(&self, out: &mut Output) -> Result<()> {
        if out.json {
            return out.record(self);
        }
        let palette = out.palette;
        write!(
            out,
            "{}",
            palette.paint(
                Style::Bad,
                format_args!("The JVM crashed with {}", self.signal)
            )
        )?;
        if let Some(address) = &self.address {
            write!(out, " at address {}", address.0)?;
        }
        writeln!(out, "\n  in {}", self.frame)?;
        if let Some(text) = &self.java_text {
            writeln!(out, "  under {text}")?;
        }
        write!(out, "  on ")?;
        if let Some(thread) = &self.thread {
            write!(
                out,
                "{}thread {}, ",
                if thread.r#virtual { "virtual " } else { "" },
                Label(thread.id, &thread.name)
            )?;
        }
        if let Some(carrier) = &self.carrier {
            write!(out, "carrier {}, ", Label(carrier.id, &carrier.name))?;
        }
        let address = self
            .thread
            .as_ref()
            .and_then(|thread| thread.address.as_ref());
        let command = address.map_or("cstack --native".to_owned(), |address| {
            format!("cstack --native {}", address.0)
        });
        Ok(writeln!(
            out,
            "OS thread {}  {}\n",
            self.os_tid,
            palette.paint(Style::Address, command)
        )?)
    }
}
