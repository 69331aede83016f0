//! The lines that open an answer from a crash core.

use std::io::Write;

use jweft_formats::AsText;
use jweft_model::text::{Label, Safe};
use jweft_model::{Frame, FrameKind, IdentityKind, Object, Stacks, Thread, frames};
use jweft_snapshot::Crash;
use jweft_target::{Address, Signal};
use serde::Serialize;

use crate::failure::Result;
use crate::jwhatis::{IdentityRecord, Phrase};
use crate::native::NativeRecord;
use crate::output::Output;
use crate::palette::Style;
use crate::records::FrameRecord;

#[derive(Serialize)]
#[serde(tag = "type", rename = "crash")]
struct Record<'a> {
    signal: String,
    code: i32,
    address: Option<AsText<Address>>,
    message: Option<&'a str>,
    os_tid: u32,
    thread: Option<Victim<'a>>,
    carrier: Option<Victim<'a>>,
    frame: NativeRecord<'a>,
    java_frame: Option<FrameRecord>,
    stack_overflow: bool,
    generated: Option<IdentityRecord<'a>>,
    touched: Option<IdentityRecord<'a>>,
}

#[derive(Serialize)]
struct Victim<'a> {
    id: Option<i64>,
    name: &'a str,
    r#virtual: bool,
    address: Option<AsText<Address>>,
}

pub fn signal_name(signal: &Signal) -> String {
    signal
        .name()
        .map_or_else(|| format!("signal {}", signal.number), String::from)
}

pub fn print(crash: &Crash, stacks: &Stacks, out: &mut Output) -> Result<()> {
    let (thread, palette) = (crash.thread.as_ref(), out.palette);
    let carrier = thread.and_then(Thread::carrier);
    let top = thread.and_then(|thread| {
        // Where the VM keeps no record, a method that is inlined nearby may not be running at all.
        let is_sure = |frame: Frame| !(frame.approximate && frame.kind == FrameKind::Inlined);
        frames::shown(stacks, thread.stack?, false).find(|&it| is_sure(stacks.frame(it)))
    });
    let (signal, frame) = (signal_name(&crash.signal), NativeRecord::new(&crash.frame));
    if out.json {
        return out.record(&Record {
            signal,
            code: crash.signal.code,
            address: crash.signal.address.map(AsText),
            message: crash.message.as_deref(),
            os_tid: crash.os_tid,
            thread: thread.map(|thread| Victim {
                id: thread.id,
                name: &thread.name,
                r#virtual: thread.is_virtual,
                address: thread.address().map(AsText),
            }),
            carrier: carrier.map(|carrier| Victim {
                id: carrier.id,
                name: &carrier.name,
                r#virtual: false,
                address: carrier.object.map(Object::address).map(AsText),
            }),
            frame,
            java_frame: top.map(|frame| FrameRecord::new(stacks, frame)),
            stack_overflow: crash.is_stack_overflow,
            generated: crash
                .code
                .as_ref()
                .map(|it| IdentityRecord::new(it, stacks)),
            touched: crash
                .touched
                .as_ref()
                .map(|it| IdentityRecord::new(it, stacks)),
        });
    }
    if let Some(message) = &crash.message {
        writeln!(
            out,
            "{} {}",
            palette.paint(Style::Bad, "The JVM ended itself:"),
            Safe(message)
        )?;
    }
    if crash.is_out_of_memory() {
        let who = thread.map_or_else(
            || format!("OS thread {}", crash.os_tid),
            |it| Label::of(it).to_string(),
        );
        return Ok(writeln!(
            out,
            "  {who} happened to allocate last, and need not be what filled the memory.\n"
        )?);
    }
    write!(
        out,
        "{}",
        palette.paint(Style::Bad, format_args!("The JVM crashed with {signal}"))
    )?;
    if let Some(address) = crash.signal.address {
        write!(out, " at address {address}")?;
    }
    writeln!(out)?;
    match crash
        .touched
        .as_ref()
        .filter(|it| it.kind != IdentityKind::Unmapped)
    {
        _ if crash.is_stack_overflow => {
            writeln!(out, "  a stack overflow: the thread has used up its stack")?
        }
        Some(file) if file.kind == IdentityKind::File && signal == "SIGBUS" => writeln!(
            out,
            "  which is {}: the file had been cut short of that, or its disk was full or failed",
            Phrase(file)
        )?,
        Some(touched) => writeln!(out, "  which is {}", Phrase(touched))?,
        None => {}
    }
    let is_generated = |kind| {
        matches!(
            kind,
            IdentityKind::Code | IdentityKind::Stub | IdentityKind::Interpreter
        )
    };
    match crash.code.as_ref().filter(|it| is_generated(it.kind)) {
        Some(code) => writeln!(out, "  {}", Phrase(code))?,
        None => writeln!(out, "  in {frame}")?,
    }
    if let Some(top) = top {
        writeln!(out, "  under {}", frames::marked_text(stacks, top))?;
    }
    write!(out, "  on ")?;
    if let Some(thread) = thread {
        let kind = if thread.is_virtual { "virtual " } else { "" };
        write!(out, "{kind}thread {}, ", Label::of(thread))?;
    }
    if let Some(carrier) = carrier {
        write!(out, "carrier {}, ", Label(carrier.id, &carrier.name))?;
    }
    let address = thread.and_then(Thread::address);
    let words = address.map_or("--native".to_owned(), |it| format!("--native {it}"));
    Ok(writeln!(
        out,
        "OS thread {}  {}\n",
        crash.os_tid,
        palette.cstack(words)
    )?)
}
