//! `cstack`: one thread's stack.

pub mod records;
pub mod text;

use std::io::Write;

use jweft_model::{Stacks, Thread};
use jweft_session::{FullStack, Session, StackOptions};
use jweft_snapshot::Crash;
use jweft_target::Address;

use crate::context::{Context, Extent, require_jvm};
use crate::crash;
use crate::failure::{Failure, Result};
use crate::filter_args::parse_id;
use crate::frame_args::chosen_thread;
use crate::output::Output;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A thread, a task or the VM's structure for one; in a debugger, any expression
    /// [default: the selected thread, or the one that crashed]
    #[arg(value_name = "ADDR", conflicts_with_all = ["id", "jit"])]
    address: Vec<String>,
    /// The thread with this Java id
    #[arg(long, value_name = "N", value_parser = parse_id, conflicts_with = "jit")]
    id: Option<i64>,
    /// Walk from a compiled frame, as OpenJ9's `!jitstack` does
    #[arg(long, num_args = 3, value_names = ["SP", "PC", "ELS"], action = clap::ArgAction::Set, conflicts_with_all = ["native", "carrier"])]
    jit: Vec<String>,
    /// Show the carrier's frames beneath those of a mounted virtual thread
    #[arg(long)]
    carrier: bool,
    /// Show locals, operands, monitors and saved registers
    #[arg(long)]
    slots: bool,
    /// Weave native frames in among the Java frames
    #[arg(long)]
    native: bool,
    /// Show the frames that the JVM hides too
    #[arg(long)]
    hidden: bool,
    /// Show every frame of a long recursion
    #[arg(long)]
    all: bool,
}

impl Args {
    /// Whether the answer holds values from the target's memory.
    pub fn shows_values(&self) -> bool {
        self.slots
    }

    fn options(&self) -> StackOptions {
        StackOptions {
            slots: self.slots,
            native: self.native,
            hidden: self.hidden,
        }
    }
}

/// What `cstack` has read.
pub struct Answer {
    pub crash: Option<Crash>,
    /// Each stack, with its carrier's if that was asked for. Only a core that has lost its JVM gives several.
    pub stacks: Vec<(FullStack, Option<FullStack>)>,
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let selection = cx.console.selection().unwrap_or_default();
    let id = match &args.address[..] {
        [word] if word.starts_with('#') => {
            Some(parse_id(word).map_err(|why| Failure::Usage(why.into()))?)
        }
        _ => args.id,
    };
    let address = (id.is_none() && !args.address.is_empty())
        .then(|| cx.address(&args.address))
        .transpose()?;
    let start = args.jit.chunks(1).map(|word| cx.address(word));
    let start = start.collect::<Result<Vec<_>>>()?;
    let (selected, options) = (selection.os_tid, args.options());
    let extent = address.map_or(Extent::Little, Extent::StackAt);
    let mut answer = cx.read_even_without_jvm("frames to walk", extent, |session| {
        if session.loss().is_some() && args.native && address.is_none() && id.is_none() {
            let (crash, stacks) = session.os_threads(selected, options)?;
            let stacks = stacks.into_iter().map(|it| (it, None)).collect();
            return Ok(Answer { crash, stacks });
        }
        require_jvm(session)?;
        let crash = session.crash()?;
        let stack = if let [sp, pc, els] = start[..] {
            let walk = session.vm().walk_from(sp, pc, els, options.detail())?;
            FullStack::of_walk(session, Thread::default(), &walk, options)?
        } else {
            let os_tid = selected.map(|tid| session.process().inner_tid(tid));
            let os_tid = os_tid.or(crash.as_ref().map(|crash| crash.os_tid));
            let chosen =
                (id.is_none() && address.is_none()).then(|| chosen_thread(&selection, session));
            let thread = match chosen.transpose()?.flatten() {
                Some(thread) => Ok(thread),
                None => choose(args, address, id, os_tid, session),
            };
            match (thread, address) {
                (Err(refusal @ Failure::NoAnswer(_)), Some(address)) => {
                    session.task_stack(address, options)?.ok_or(refusal)?
                }
                (thread, _) => FullStack::read(session, thread?, options)?,
            }
        };
        let carrier = args
            .carrier
            .then(|| carrier_of(&stack.thread, options, session));
        let carrier = carrier.transpose()?.flatten();
        let stacks = vec![(stack, carrier)];
        Ok(Answer { crash, stacks })
    })?;
    let Some(session) = cx.opened().cloned() else {
        return Ok(());
    };
    for (stack, carrier) in &mut answer.stacks {
        carrier
            .iter_mut()
            .chain([stack])
            .for_each(|it| it.add_sources(&session));
    }
    print(
        &answer,
        session.vm().stacks(),
        !args.all && !args.slots,
        &mut cx.out,
    )
}

/// With `folds`, a long recursion is shown as a count.
pub fn print(answer: &Answer, stacks: &Stacks, folds: bool, out: &mut Output) -> Result<()> {
    if let Some(found) = &answer.crash {
        crash::print(found, stacks, out)?;
    }
    if out.json {
        let mut all = answer.stacks.iter();
        return all.try_for_each(|(stack, carrier)| {
            out.record(&records::record(stack, carrier.as_ref(), stacks))
        });
    }
    let all = answer
        .stacks
        .iter()
        .flat_map(|(stack, carrier)| [stack].into_iter().chain(carrier));
    for (index, stack) in all.enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        text::print(stack, stacks, folds, out)?;
    }
    Ok(())
}

fn carrier_of(
    thread: &Thread,
    options: StackOptions,
    session: &Session,
) -> Result<Option<FullStack>> {
    let Some(carrier) = thread.carrier() else {
        session
            .warnings()
            .note("this is no mounted virtual thread, so it has no carrier");
        return Ok(None);
    };
    let carrier = session
        .warnings()
        .survive("the carrier is missing", session.peer(carrier))?;
    Ok(carrier
        .map(|it| FullStack::read(session, it, options))
        .transpose()?)
}

fn choose(
    args: &Args,
    address: Option<Address>,
    id: Option<i64>,
    os_tid: Option<u32>,
    session: &Session,
) -> Result<Thread> {
    let os_tid = match (address, id, os_tid) {
        (Some(address), ..) => {
            let word = args.address.concat();
            return match session.vm().thread_at(address).map_err(Failure::from) {
                Err(Failure::NoAnswer(why)) if word.parse::<u32>().is_ok() => Err(
                    Failure::NoAnswer(format!("{why}. For a thread's id, use --id {word}")),
                ),
                found => found,
            };
        }
        (_, Some(id), _) => return Ok(session.thread_with_id(id)?),
        (.., Some(os_tid)) => os_tid,
        _ => {
            return Err(Failure::Usage(
                "name a thread by its address or with --id N; `vthreads` lists both".into(),
            ));
        }
    };
    match session.thread_on(os_tid)? {
        Some(thread) => Ok(thread),
        None if args.native => Ok(Thread::of_os(
            os_tid,
            session.process().thread_name(os_tid).unwrap_or_default(),
        )),
        None => Err(Failure::NoAnswer(format!(
            "OS thread {os_tid} is no Java thread. Select another, name one that `vthreads` lists, or add --native"
        ))),
    }
}
