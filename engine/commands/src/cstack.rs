//! `cstack`: one thread's stack.

mod os_threads;
mod view;

use std::io::Write;

use jweft_model::{OnOs, Thread};
use jweft_target::Address;

use self::view::{Options, View};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::filter::parse_id;
use crate::output::write_json;
use crate::{Session, crash};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A thread, a continuation or the VM's structure for either; in a debugger, any expression
    /// [default: the debugger's selected thread, or the one that crashed]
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
    #[command(flatten)]
    options: Options,
}

impl Args {
    /// Whether the answer holds values from the target's memory.
    pub fn shows_values(&self) -> bool {
        self.options.slots
    }
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    let id = match &args.address[..] {
        [word] if word.starts_with('#') => {
            Some(parse_id(word).map_err(|why| Failure::Usage(why.into()))?)
        }
        _ => args.id,
    };
    let address = (id.is_none() && !args.address.is_empty())
        .then(|| cx.address(&args.address))
        .transpose()?;
    let start: Vec<_> = args
        .jit
        .chunks(1)
        .map(|word| cx.address(word))
        .collect::<Result<_>>()?;
    if args.options.native && address.is_none() && id.is_none() {
        let session = cx.session_or_os_threads()?;
        if session.loss().is_some() {
            return os_threads::run(&session, args.options, cx);
        }
    }
    let session = cx.session()?;
    let crash = crash::Report::read(&session)?;

    let mut view = if let [sp, pc, els] = start[..] {
        let walk = session.vm().walk_from(sp, pc, els, args.options.detail())?;
        View::of_walk(&session, Thread::default(), &walk, args.options)?
    } else {
        let selected = cx
            .console
            .selected_thread()
            .map(|tid| session.process().inner_tid(tid));
        let thread = choose(
            args,
            address,
            id,
            selected.or(crash.as_ref().map(|crash| crash.os_tid)),
            &session,
        )?;
        View::read(&session, thread, args.options)?
    };
    let mut carrier = match view.thread.carrier() {
        Some(carrier) if args.carrier => {
            let thread = session.warnings().survive(
                "the carrier is missing",
                session.vm().thread_at(carrier.object.address()),
            )?;
            thread
                .map(|thread| View::read(&session, thread, args.options))
                .transpose()?
        }
        None if args.carrier => {
            cx.warnings
                .note("this is no mounted virtual thread, so it has no carrier");
            None
        }
        _ => None,
    };
    cx.resume();
    for view in carrier.iter_mut().chain([&mut view]) {
        view.add_sources(&session);
    }

    let stacks = session.vm().stacks();
    if let Some(crash) = crash {
        crash.print(&mut cx.out)?;
    }
    if cx.out.json {
        return cx.out.record(&view.record(carrier.as_ref()));
    }
    view.print(stacks, &mut cx.out)?;
    if let Some(carrier) = carrier {
        writeln!(cx.out)?;
        carrier.print(stacks, &mut cx.out)?;
    }
    Ok(())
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
        None if args.options.native => {
            let name = session
                .process()
                .thread_name(os_tid)
                .unwrap_or_default()
                .into();
            Ok(Thread {
                name,
                on_os: Some(Box::new(OnOs {
                    os_tid: Some(os_tid),
                    ..OnOs::default()
                })),
                ..Thread::default()
            })
        }
        None => Err(Failure::NoAnswer(format!(
            "OS thread {os_tid} is no Java thread. Select another, name one that `vthreads` lists, or add --native"
        ))),
    }
}

/// A thread's record as `cstack --json` prints it, with its hidden frames and its slots if asked.
pub fn thread_record(
    session: &Session,
    thread: &Thread,
    hidden: bool,
    slots: bool,
) -> Result<String> {
    let view = View::read(
        session,
        thread.clone(),
        Options {
            slots,
            native: false,
            hidden,
            all: true,
        },
    )?;
    let mut json = Vec::new();
    write_json(&mut json, &view.record(None))?;
    Ok(String::from_utf8_lossy(&json).into_owned())
}
