//! The two ways in, and what follows every answer: warnings, figures and the status.

use std::cell::{Cell, LazyCell};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use clap::FromArgMatches;
use jweft_model::Severity;
use jweft_model::text::Safe;
use jweft_session::{Layouts, LiveJvm, Request, Session};
use jweft_target::{Process, Search};
use serde::Serialize;

use crate::console::Console;
use crate::context::{Context, Target};
use crate::destination::Access;
use crate::failure::{Failure, Result, Status};
use crate::grammar::{Command, debugger_grammar};
use crate::output::Output;
use crate::{
    cstack, dump_file, inputs, jcrash, jheap, jinfo, jlist, jlocals, jobject, jprint, jwhatis, nmt,
    selection, stats, vthreads,
};

/// Runs a command on the target that its options name, as the last thing that the process does.
pub fn run_in_shell(command: &Command, console: Rc<dyn Console>) -> Result<Status> {
    let (options, kept) = (command.options(), Cell::new(None));
    let live = (options.pid).map(|pid| {
        let console = console.clone();
        LazyCell::new(move || LiveJvm::new(pid, &options.search(), console))
    });
    let open = || {
        let session = match (&options.core, &live) {
            (Some(core), None) => {
                let process = Process::open_core(core, &options.search())
                    .map_err(|error| Failure::NoAnswer(error.to_string()))?;
                process.memory().set_observer(Some(console.clone()));
                Session::open(process, &Layouts::default())?
            }
            (None, Some(jvm)) => jvm.stop()?,
            _ => {
                return Err(Failure::Usage(
                    "name one target: --core FILE or --pid PID".into(),
                ));
            }
        };
        let session = Rc::new(session);
        kept.set(Some(session.clone()));
        Ok(session)
    };
    let target = match (command, &live) {
        (Command::Vthreads(given), Some(jvm)) if given.args.no_block && options.core.is_none() => {
            Target::Running(jvm, &open)
        }
        _ => Target::Jvm(&open),
    };
    let status = run(command, &*console, target);
    // A live target has resumed, and the exit frees a million threads sooner than their destructors would.
    std::mem::forget(kept);
    status
}

/// Runs the command `name` with the rest of the line that the user typed. `session` gives the debugger's
/// session for this stop, and isn't called for help or wrong usage.
pub fn run_in_debugger(
    name: &str,
    line: &str,
    console: Rc<dyn Console>,
    session: &dyn Fn(&Search) -> Result<Rc<Session>>,
) -> Result<Status> {
    let words = std::iter::once(name.to_owned()).chain(words(name, line)?);
    let command = match debugger_grammar()
        .try_get_matches_from(words)
        .and_then(|found| Command::from_arg_matches(&found))
    {
        Ok(command) => command,
        Err(error) if error.use_stderr() => {
            return Err(Failure::Grammar(
                error
                    .to_string()
                    .trim_start_matches("error: ")
                    .trim_end()
                    .to_owned(),
            ));
        }
        Err(help) => {
            return forgive_closed(console.write(&help.to_string()).map_err(Failure::from))
                .map(|()| Status::Complete);
        }
    };
    let options = command.options();
    if options.core.is_some() || options.pid.is_some() {
        return Err(Failure::Usage(
            "--core and --pid are for the shell; here the debugger opens the target".into(),
        ));
    }
    let open = || {
        session(&options.search()).inspect(|session| {
            session
                .process()
                .memory()
                .set_observer(Some(console.clone()))
        })
    };
    run(&command, &*console, Target::Jvm(&open))
}

/// A line's words by a shell's rules, but for a Java expression, which stays as it was typed.
fn words(name: &str, line: &str) -> Result<Vec<String>> {
    // Listings write ids as `#31`, which a shell's rules would drop as a comment. No line has a NUL of its own.
    let unquote = |text: &str| {
        let words = shlex::split(&text.replace('#', "\0"))
            .ok_or_else(|| Failure::Usage("a quotation mark is not closed".into()))?;
        Ok(Vec::from_iter(
            words
                .iter()
                .map(|word| expand_home(word.replace('\0', "#"))),
        ))
    };
    if name != "jprint" {
        return unquote(line);
    }
    let mut words = Vec::new();
    for word in jprint::split_as_typed(line) {
        match word.contains('[') && !word.starts_with(['-', '"', '\'']) {
            true => words.push(word.to_owned()),
            false => words.extend(unquote(word)?),
        }
    }
    Ok(words)
}

/// A debugger's line passes through no shell that would do this.
fn expand_home(word: String) -> String {
    match (word.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest).to_string_lossy().into_owned(),
        _ => word,
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "warning")]
struct WarningRecord<'a> {
    message: &'a str,
    partial: bool,
}

fn run(command: &Command, console: &dyn Console, target: Target) -> Result<Status> {
    let options = command.options();
    if matches!((command, target), (Command::Vthreads(given), Target::Jvm(_)) if given.args.no_block)
    {
        return Err(Failure::Usage(
            "--no-block is for a JVM that runs: give --pid alone, in a shell".into(),
        ));
    }
    let (dump, earlier) = match command {
        Command::Vthreads(given) => (given.args.dump(), given.args.earlier()),
        _ => (None, None),
    };
    if dump.is_some() && (options.core.is_some() || options.pid.is_some()) {
        return Err(Failure::Usage(
            "--dump takes the place of --core and --pid; name one target".into(),
        ));
    }
    if let Some(output) = &options.output {
        let files = console.debugger_files();
        let named = options
            .core
            .as_deref()
            .into_iter()
            .chain(dump.map(|it| it.0))
            .chain(earlier);
        inputs::protect(
            output,
            named.chain(
                files
                    .core
                    .iter()
                    .chain(&files.libraries)
                    .map(PathBuf::as_path),
            ),
        )?;
    }
    match dump {
        Some((path, number)) => {
            let read = |request: &Request| dump_file::read(path, number, request, console);
            answer(command, console, Target::Saved(&read))
        }
        None => answer(command, console, target),
    }
}

/// Writes a command's answer, and then its warnings and figures.
pub(crate) fn answer(command: &Command, console: &dyn Console, target: Target) -> Result<Status> {
    let (started, options) = (Instant::now(), command.options());
    let exports = matches!(command, Command::Vthreads(given) if given.args.exports());
    let out = match &options.output {
        Some(path) if !exports => Output::to_file(console, path, access(command), options.json)?,
        _ => Output::to_console(console, options.json),
    };
    let mut cx = Context::new(out, console, target, options);
    let answered = match command {
        Command::Vthreads(given) => vthreads::run(&given.args, &mut cx),
        Command::Cstack(given) => cstack::run(&given.args, &mut cx),
        Command::NmtStacks(given) => nmt::run(&given.args, &mut cx),
        Command::Jobject(given) => jobject::run(&given.args, &mut cx),
        Command::Jprint(given) => jprint::run(&given.args, &mut cx),
        Command::Jlocals(given) => jlocals::run(&given.args, &mut cx),
        Command::Jlist(given) => jlist::run(&given.args, &mut cx),
        Command::Jwhatis(given) => jwhatis::run(&given.args, &mut cx),
        Command::Jcrash(given) => jcrash::run(&given.args, &mut cx),
        Command::Jheap(given) => jheap::run(&given.args, &mut cx),
        Command::Jinfo(given) => jinfo::run(&given.args, &mut cx),
        Command::Jthread(given) => selection::thread(&given.args, &mut cx),
        Command::Jframe(given) => selection::frame(&given.args, &mut cx),
        Command::Jup(given) => selection::up(&given.args, &mut cx),
        Command::Jdown(given) => selection::down(&given.args, &mut cx),
    };

    let warnings = cx.shown_warnings();
    let session = cx.opened().cloned();
    let mut out = cx.out;
    let ended = forgive_closed(answered.and_then(|()| {
        for warning in warnings.iter().filter(|_| options.json) {
            out.record(&WarningRecord {
                message: &warning.message,
                partial: warning.severity == Severity::Gap,
            })?;
        }
        Ok(out.finish()?)
    }));
    if !matches!(ended, Err(Failure::Cancelled)) {
        for warning in &warnings {
            let word = if warning.severity == Severity::Gap {
                "warning"
            } else {
                "note"
            };
            console.warn(&format!("{word}: {}", Safe(&warning.message)));
        }
    }
    if let Some(session) = &session {
        session.process().memory().set_observer(None);
    }
    if options.stats {
        stats::lines(started.elapsed(), target, session.as_deref())
            .iter()
            .for_each(|line| console.warn(line));
    }
    let partial = warnings
        .iter()
        .any(|warning| warning.severity == Severity::Gap);
    ended.map(|()| {
        if cx.fails {
            Status::Hung
        } else if partial {
            Status::Partial
        } else {
            Status::Complete
        }
    })
}

/// A reader that stops reading, like `head` or a pager, has the answer that it wanted.
fn forgive_closed(result: Result<()>) -> Result<()> {
    match result {
        Err(Failure::Write(error)) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        Err(Failure::Write(error)) if error.kind() == ErrorKind::ConnectionAborted => {
            Err(Failure::Cancelled)
        }
        result => result,
    }
}

/// Who may read the answer's file. Locals, fields and array elements may be the application's secrets.
fn access(command: &Command) -> Access {
    let shows_values = match command {
        Command::Vthreads(given) => given.args.shows_values(),
        Command::Cstack(given) => given.args.shows_values(),
        Command::NmtStacks(_) | Command::Jlist(_) => false,
        _ => true,
    };
    if shows_values {
        Access::Private
    } else {
        Access::Usual
    }
}
