//! `--stats`: where the time and the reads went.

use std::time::Duration;

use jweft_session::Session;

use crate::context::Target;

/// One `stats: name: value` line for each figure. Counters run from the start of the stop.
pub fn lines(total: Duration, target: Target, session: Option<&Session>) -> Vec<String> {
    let time = |name, time: Duration| format!("stats: {name}: {:.1} ms", time.as_secs_f64() * 1e3);
    let mut lines = vec![time("total", total)];
    if let Target::Running(jvm, _) = target {
        let pauses = jvm.pauses();
        lines.push(format!("stats: stops: {}", pauses.len()));
        lines.push(time("target paused", pauses.iter().sum()));
        lines.push(time(
            "longest pause",
            pauses.into_iter().max().unwrap_or_default(),
        ));
        return lines;
    }
    let Some(session) = session else { return lines };
    lines.extend(
        session
            .process()
            .pause()
            .map(|pause| time("target paused", pause)),
    );
    let interned = session
        .vm()
        .stacks()
        .sizes()
        .map(|(name, count)| format!("stats: distinct {name}: {count}"));
    let counters = session.counters().into_iter();
    lines.extend(
        counters
            .map(|(name, count)| format!("stats: {name}: {count}"))
            .chain(interned),
    );
    lines
}
