//! `cstack --native` on a core that has lost its JVM: the native frames of every OS thread, or of a
//! debugger's selected one.

use std::io::Write;

use jweft_model::{OnOs, Severity, Thread};

use super::view::{Options, View};
use crate::Session;
use crate::context::Context;
use crate::crash::{Report, signal_name};
use crate::cut_core::has_stack;
use crate::failure::Result;

pub fn run(session: &Session, options: Options, cx: &mut Context) -> Result<()> {
    let process = session.process();
    let signalled = process
        .threads()
        .iter()
        .find_map(|it| Some((it.tid, it.signal?)));
    let crash = match signalled {
        // A JVM ends every crash with an abort, and only the stack shows the fault that came first.
        Some((tid, signal))
            if signal.is_fatal() && !signal.is_fault() && !has_stack(process, tid) =>
        {
            cx.warnings.gap(format!(
                "the process ended with {} on OS thread {tid}. What led to that is lost with the thread's stack",
                signal_name(&signal)
            ));
            None
        }
        _ => Report::read(session)?,
    };
    let mut tids: Vec<_> = process.threads().iter().map(|it| it.tid).collect();
    if let Some(selected) = cx.console.selected_thread() {
        tids = vec![selected];
    }
    tids.sort_by_key(|&tid| signalled.is_none_or(|(first, _)| first != tid));
    if let Some(crash) = crash {
        crash.print(&mut cx.out)?;
    }
    let mut views = Vec::new();
    // Nearly every thread is incomplete for the one reason, and each says so beneath its own frames.
    let earlier = session.warnings().take();
    for tid in tids {
        let on_os = OnOs {
            os_tid: Some(tid),
            ..OnOs::default()
        };
        let thread = Thread {
            on_os: Some(Box::new(on_os)),
            ..Thread::default()
        };
        views.push(View::read(session, thread, options)?);
        let notes = session
            .warnings()
            .take()
            .into_iter()
            .filter(|it| it.severity == Severity::Note);
        notes.for_each(|note| cx.warnings.push(note));
    }
    earlier
        .into_iter()
        .for_each(|warning| cx.warnings.push(warning));
    for view in &mut views {
        view.add_sources(session);
        if cx.out.json {
            cx.out.record(&view.record(None))?;
        } else {
            view.print(session.vm().stacks(), &mut cx.out)?;
            writeln!(cx.out)?;
        }
    }
    Ok(())
}
