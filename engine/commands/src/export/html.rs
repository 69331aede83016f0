//! One self-contained page. The data goes in as JSON, and the page's script makes text nodes of it.

use std::io::Write;
use std::time::SystemTime;

use jweft_model::{State, Warning};
use serde::Serialize;

use super::folded::missing_root;
use crate::failure::{Failure, Result};
use crate::filter::memo;
use crate::hang::{self, Verdict};
use crate::nmt::{self, Survey};
use crate::output::{Output, write_json};
use crate::roster::Roster;
use crate::selection::{Selection, error_of};
use crate::style::{Label, Palette, Safe, source};
use crate::{Session, frames, groups};

/// Frames of all the page's groups together. The largest groups come first, and the rest are counted.
const MOST_FRAMES: usize = 500_000;
const MOST_GROUPS: usize = 10_000;

/// What the page says of the JVM as a whole.
#[derive(Serialize)]
pub struct Facts {
    source: String,
    time: String,
    /// Why there is no verdict, if there is none.
    no_verdict: Option<String>,
    verdict: Option<Verdict>,
    memory: Option<Survey>,
}

impl Facts {
    pub fn read(session: &Session, taken: SystemTime) -> Result<Self> {
        let (verdict, no_verdict) = match hang::verdict(session) {
            Err(Failure::NoAnswer(why)) => {
                session
                    .warnings()
                    .gap(format!("the verdict is missing: {why}"));
                (None, Some(Safe(&why).to_string()))
            }
            verdict => (Some(verdict?), None),
        };
        Ok(Self {
            source: source(session.vm().description()),
            time: humantime::format_rfc3339_seconds(taken).to_string(),
            no_verdict,
            verdict,
            memory: session
                .warnings()
                .survive("the stack memory is missing", nmt::survey(session))?,
        })
    }

    pub fn of_dump(roster: &Roster) -> Self {
        Self {
            source: roster.source(),
            time: roster.time.clone(),
            no_verdict: Some("A thread dump does not say enough about locks and carriers. Export from a core or a live process.".into()),
            verdict: None,
            memory: None,
        }
    }
}

#[derive(Serialize)]
struct Data<'a> {
    #[serde(flatten)]
    facts: &'a Facts,
    warnings: Vec<String>,
    virtual_threads: usize,
    platform_threads: usize,
    mounted: usize,
    pinned: usize,
    states: Vec<(Option<&'static str>, usize)>,
    lines: Vec<Line>,
    groups: Vec<Group>,
    groups_left_out: usize,
    threads_left_out: usize,
}

#[derive(Serialize)]
struct Line {
    method: String,
    text: String,
    library: bool,
}

#[derive(Serialize)]
struct Group {
    count: usize,
    pinned: usize,
    state: Option<&'static str>,
    bytes: u64,
    samples: Vec<String>,
    /// Indexes into the page's lines, innermost first.
    lines: Vec<usize>,
    root: Option<&'static str>,
    error: Option<String>,
}

pub fn write(
    selection: &Selection,
    facts: &Facts,
    warnings: &[Warning],
    out: &mut Output,
) -> Result<()> {
    let (stacks, census) = (&*selection.stacks, &selection.census);
    let mut data = Data {
        facts,
        warnings: warnings
            .iter()
            .map(|warning| Safe(&warning.message).to_string())
            .collect(),
        virtual_threads: census.virtual_threads,
        platform_threads: census.platform_threads,
        mounted: census.mounted,
        pinned: census.pinned,
        states: census
            .states
            .iter()
            .map(|(state, &count)| (state.map(State::name), count))
            .collect(),
        lines: Vec::new(),
        groups: Vec::new(),
        groups_left_out: 0,
        threads_left_out: 0,
    };
    let (mut by_frame, mut frames_taken) = (Vec::new(), 0);
    for group in groups::of(selection) {
        if frames_taken >= MOST_FRAMES || data.groups.len() == MOST_GROUPS {
            data.groups_left_out += 1;
            data.threads_left_out += group.count;
            continue;
        }
        let lines: Vec<_> = frames::shown_of(stacks, group.stack, selection.hidden)
            .map(|frame| {
                *memo(&mut by_frame, frame.index(), || {
                    let method = Safe(&frames::method_name(stacks, frame)).to_string();
                    data.lines.push(Line {
                        library: frames::is_library(&method),
                        method,
                        text: frames::painted(stacks, frame, Palette { colour: false }),
                    });
                    data.lines.len() - 1
                })
            })
            .collect();
        frames_taken += lines.len();
        data.groups.push(Group {
            count: group.count,
            pinned: group.pinned,
            state: group.state.map(State::name),
            bytes: group.stack_bytes,
            samples: group
                .samples
                .iter()
                .map(|&position| Label::of(selection.get(position)).to_string())
                .collect(),
            lines,
            root: missing_root(selection, &group),
            error: error_of(selection.get(group.samples[0]), stacks)
                .map(|error| Safe(&error).to_string()),
        });
    }
    let mut json = Vec::new();
    write_json(&mut json, &data)?;
    Ok(write!(
        out,
        include_str!("html/page.html"),
        style = include_str!("html/page.css"),
        // Without a `<`, nothing in the data can end its element.
        data = String::from_utf8_lossy(&json).replace('<', "\\u003c"),
        script = concat!(
            include_str!("html/common.js"),
            include_str!("html/graph.js"),
            include_str!("html/flame.js"),
            include_str!("html/page.js")
        ),
    )?)
}
