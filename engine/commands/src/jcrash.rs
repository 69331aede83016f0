//! `jcrash`: a crash's summary, its registers with what each points to, and the top of its stack.

use std::io::Write;

use jweft_formats::AsText;
use jweft_model::{Identity, IdentityKind, Thread};
use jweft_session::{FullStack, RowFrame, Session, StackOptions};
use jweft_snapshot::Crash;
use jweft_target::Address;
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::jwhatis::{IdentityRecord, Phrase};
use crate::{crash, cstack};

/// The lines of the stack that text shows.
const TOP_LINES: usize = 12;
/// The registers that point nowhere share their lines.
const NUMBERS_IN_A_ROW: usize = 4;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Print nothing, and don't fail, where there is no crash of a JVM
    #[arg(long)]
    if_any: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "register")]
struct Record<'a> {
    register: &'static str,
    value: AsText<Address>,
    #[serde(flatten)]
    identity: IdentityRecord<'a>,
}

pub struct Report {
    crash: Crash,
    registers: Vec<(&'static str, Address, Identity)>,
    stack: FullStack,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let selected = cx.console.selected_thread();
    let (mut report, session) = match (
        cx.read("crash", Extent::Little, |session| read(selected, session)),
        cx.opened().cloned(),
    ) {
        (Ok(Some(report)), Some(session)) => (report, session),
        (Ok(_) | Err(Failure::NoAnswer(_)), _) if args.if_any => {
            cx.warnings.take();
            return Ok(());
        }
        (Err(failure), _) => return Err(failure),
        (Ok(_), _) => {
            let message = "there is no crash: the JVM is alive, or its core was asked for, as by gcore or kill";
            return Err(Failure::NoAnswer(message.into()));
        }
    };
    report.stack.add_sources(&session);
    let (
        Report {
            crash,
            registers,
            stack,
        },
        stacks,
        out,
    ) = (&report, session.vm().stacks(), &mut cx.out);
    crash::print(crash, stacks, out)?;
    if out.json {
        for (register, value, identity) in registers {
            let (value, identity) = (AsText(*value), IdentityRecord::new(identity, stacks));
            out.record(&Record {
                register,
                value,
                identity,
            })?;
        }
        return out.record(&cstack::records::record(stack, None, stacks));
    }
    let (numbers, pointers): (Vec<_>, Vec<_>) = registers
        .iter()
        .partition(|it| it.2.kind == IdentityKind::Unmapped);
    for (name, value, identity) in pointers {
        writeln!(
            out,
            "  {name:<4}{:<16} {}",
            value.to_string(),
            Phrase(identity)
        )?;
    }
    for row in numbers.chunks(NUMBERS_IN_A_ROW) {
        let cells = row
            .iter()
            .map(|(name, value, _)| format!("  {name:<4}{:<18}", value.to_string()));
        writeln!(out, "{}", String::from_iter(cells).trim_end())?;
    }
    if !registers.is_empty() {
        writeln!(out)?;
    }
    // Above it are the frames of the JVM's handler, or of the C library's `abort`.
    let is_culprit =
        |frame: &RowFrame| matches!(frame, RowFrame::Native(it) if it.pc == crash.frame.pc);
    let interrupted = stack
        .rows
        .iter()
        .rposition(|row| row.signal.flatten() == Some(crash.signal));
    let first = interrupted.or_else(|| stack.rows.iter().position(|row| is_culprit(&row.frame)));
    cstack::text::print_top(stack, first.unwrap_or(0), TOP_LINES, stacks, out)
}

pub fn read(selected: Option<u32>, session: &Session) -> Result<Option<Report>> {
    let Some(crash) = session.crash_on(selected)? else {
        return Ok(None);
    };
    let mut registers = Vec::new();
    for (number, value) in crash.registers.iter().flat_map(|it| it.iter()) {
        let name = session.process().arch().register_names()[usize::from(number)];
        registers.push((
            name,
            Address(value),
            session.identify(Address(value), Some(crash.os_tid))?,
        ));
    }
    let thread = crash
        .thread
        .clone()
        .unwrap_or_else(|| Thread::of_os(crash.os_tid, ""));
    let options = StackOptions {
        native: true,
        ..StackOptions::default()
    };
    let stack = FullStack::read(session, thread, options)?;
    Ok(Some(Report {
        crash,
        registers,
        stack,
    }))
}
