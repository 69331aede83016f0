//! `why --watch`: a whole look at each end of some seconds, and brief samples between them.

use std::io::Write;
use std::time::{Duration, Instant};

use jweft_analysis::{Diagnosis, Filter, ProcessorUse, add_spins, processor_use, turns_taken};
use jweft_model::text::{Plural, Safe};
use jweft_snapshot::{Columns, Sample, Snapshot, WaitGraph};
use jweft_target::ProcessorClock;
use serde::Serialize;

use super::snapshot::read_graph;
use crate::changes::Changes;
use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::limit::{Limit, end_part};
use crate::output::Output;
use crate::palette::Style;

const SECONDS: std::ops::RangeInclusive<f64> = 1.0..=3600.0;
/// Each sample stops the JVM, so they are few and far enough apart.
const MOST_SAMPLES: u32 = 100;
const LEAST_INTERVAL: Duration = Duration::from_millis(200);
/// How often a wait looks for Ctrl-C.
const NAP: Duration = Duration::from_millis(50);
/// Users of the processor, and groups of each kind, that the text shows unless told otherwise.
const USUAL: usize = 5;
/// The percentage below which time that no thread was charged with may be the clocks' rounding.
const LEAST_REST: f64 = 5.0;

/// A number of seconds, with or without its `s`.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().trim_end_matches('s').parse().ok();
    (seconds
        .filter(|it| SECONDS.contains(it))
        .map(Duration::from_secs_f64))
    .ok_or("give a number of seconds from 1 to 3600")
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "watch")]
struct WatchRecord {
    seconds: f64,
    samples: usize,
    processor_seconds: f64,
    complete: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "processor")]
struct ProcessorRecord<'a> {
    seconds: f64,
    threads: &'a [i64],
    name: &'a str,
    r#virtual: bool,
    os_tid: Option<u32>,
    method: Option<&'a str>,
}

type Look = (WaitGraph, Snapshot);

/// What was seen before the look that the verdict is about.
pub struct Watch {
    /// `None` if the JVM was lost, and the verdict is about the first look.
    first: Option<Look>,
    samples: Vec<Sample>,
    /// The time that the samples cover.
    length: Duration,
    /// The processor time that the JVM used in it.
    used: Duration,
}

/// Watches the JVM, and gives the last whole look too. `filter` becomes the one that has been prepared for that.
pub fn watch(
    length: Duration,
    filter: &mut Filter,
    columns: Columns,
    cx: &mut Context,
) -> Result<(Look, Watch)> {
    let Some(pid) = cx.options.pid else {
        let why = "--watch needs a JVM that runs: give --pid in a shell. `vthreads diff` compares with an earlier core or dump";
        return Err(Failure::Usage(why.into()));
    };
    let later = filter.clone();
    let first = read_graph(filter, columns, cx)?;
    let mut watch = Watch {
        first: None,
        samples: Vec::new(),
        length: Duration::ZERO,
        used: Duration::ZERO,
    };
    let sampled = watch.take_samples(pid, length, cx);
    let why = match sampled.and_then(|()| read_graph(&later, columns, cx)) {
        Ok(last) => {
            (watch.first, *filter) = (Some(first), later);
            return Ok((last, watch));
        }
        Err(failure) => match (cx.console.take_loss(), failure) {
            (None, Failure::Cancelled) => return Err(Failure::Cancelled),
            (loss, failure) => loss.unwrap_or_else(|| failure.to_string()),
        },
    };
    cx.warnings.gap(format!(
        "the JVM ended or could no longer be read after {:.1} s, so the verdict is that of the first look: {why}",
        watch.length.as_secs_f64()
    ));
    Ok((first, watch))
}

impl Watch {
    fn take_samples(&mut self, pid: u32, length: Duration, cx: &mut Context) -> Result<()> {
        let count = (length.div_duration_f64(LEAST_INTERVAL) as u32).min(MOST_SAMPLES);
        let (mut clock, started) = (ProcessorClock::start(pid), Instant::now());
        while self.length < length {
            // The JVM gets a whole interval, however long a sample has stopped it.
            let due = length.min(started.elapsed() + length / count);
            while let Some(left) = due.checked_sub(started.elapsed()) {
                cx.console
                    .progress("watching", started.elapsed().as_secs(), length.as_secs());
                cx.console.sleep(left.min(NAP));
                if cx.console.cancelled() {
                    return Err(Failure::Cancelled);
                }
            }
            let (elapsed, used, total) = (started.elapsed(), clock.lap(), clock.total());
            self.samples
                .push(cx.read("", Extent::Little, |session| Ok(session.sample(&used)?))?);
            (self.length, self.used) = (elapsed, total);
        }
        Ok(())
    }

    /// Adds what only time can show to the diagnosis of the `last` look.
    pub fn judge(&self, diagnosis: &mut Diagnosis, last: &WaitGraph) {
        if let Some((first, _)) = &self.first {
            add_spins(diagnosis, [first, last], &self.samples, self.length);
        }
    }

    pub fn write(
        &self,
        (graph, last): (&WaitGraph, &Snapshot),
        filter: &Filter,
        limit: &Limit,
        out: &mut Output,
    ) -> Result<()> {
        let users = processor_use(&self.samples);
        let charged: Duration = users.iter().map(|it| it.time).sum();
        // The clocks are read one after another, each to a tick.
        let used = self.used.max(charged);
        let changes = (self.first.as_ref()).map(|(_, first)| Changes::new(first, last, filter));
        if out.json {
            out.record(&WatchRecord {
                seconds: self.length.as_secs_f64(),
                samples: self.samples.len(),
                processor_seconds: used.as_secs_f64(),
                complete: self.first.is_some(),
            })?;
            for user in &users {
                out.record(&ProcessorRecord {
                    seconds: user.time.as_secs_f64(),
                    threads: &user.ids,
                    name: user.name,
                    r#virtual: user.os_tid.is_none(),
                    os_tid: user.os_tid,
                    method: user.method,
                })?;
            }
            return changes.map_or(Ok(()), |it| it.records(usize::MAX, out));
        }
        if self.samples.is_empty() {
            return Ok(());
        }
        let percent = |time: Duration| 100.0 * time.div_duration_f64(self.length);
        let title = format!(
            "In {:.1} s the JVM used {:.0}% of one processor.",
            self.length.as_secs_f64(),
            percent(used)
        );
        writeln!(out, "\n{}", out.palette.paint(Style::Heading, title))?;
        let (limit, busy) = (
            limit.or(USUAL),
            users.partition_point(|it| percent(it.time) >= 1.0),
        );
        for user in users[..busy].iter().take(limit) {
            writeln!(
                out,
                "  {:>4.0}%  {}",
                percent(user.time),
                Safe(&user_text(user))
            )?;
        }
        end_part(busy, limit, out)?;
        if percent(used - charged) >= LEAST_REST {
            let rest = percent(used - charged);
            writeln!(
                out,
                "  {rest:>4.0}%  OS threads that ended between two samples"
            )?;
        }
        if let Some(seen) = turns_taken(graph, &self.samples) {
            writeln!(
                out,
                "The carriers change hands: the samples saw {} on them. Any that is named above had its turn at the last look.",
                Plural(seen, "virtual thread")
            )?;
        }
        if let Some(changes) = changes {
            writeln!(out, "\n{}", changes.totals())?;
            changes.text(limit, false, out)?;
        }
        Ok(())
    }
}

fn user_text(user: &ProcessorUse) -> String {
    let name = match user.name.is_empty() {
        true => String::new(),
        false => format!(" \"{}\"", user.name),
    };
    let who = match (&user.ids[..], user.os_tid) {
        ([], Some(tid)) => format!("OS thread {tid}{name}"),
        ([], None) => "virtual threads that no sample caught running".into(),
        ([id], _) => format!("#{id}{name}"),
        (several, _) => Plural(several.len(), "sampled virtual thread").to_string(),
    };
    let method = user.method.map(|it| format!(" in {it}"));
    who + &method.unwrap_or_default()
}
