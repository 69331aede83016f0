//! One self-contained page. The data goes in as JSON, and the page's script makes text nodes of it.

use std::io::{Result, Write};

use jweft_analysis::{Selection, groups};
use jweft_model::text::{Label, Safe};
use jweft_model::{State, Warning, frames, memo};
use jweft_snapshot::Source;
use serde::Serialize;

use crate::folded::missing_root;
use crate::write_json;

/// Frames of all the page's groups together. The largest groups come first, and the rest are counted.
const MOST_FRAMES: usize = 500_000;
const MOST_GROUPS: usize = 10_000;

#[derive(Serialize)]
struct Data<'a, P> {
    source: String,
    time: String,
    #[serde(flatten)]
    parts: &'a P,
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

/// Writes the page. `parts` has the members of its data that commands word: the verdict and the stack memory.
pub fn write(
    source: &Source,
    selection: &Selection,
    parts: &impl Serialize,
    warnings: &[Warning],
    out: &mut impl Write,
) -> Result<()> {
    let (stacks, counts) = (selection.stacks, &selection.counts);
    let mut data = Data {
        source: source.to_string(),
        time: source
            .time
            .as_ref()
            .map(|it| format!("{it:#}"))
            .unwrap_or_default(),
        parts,
        warnings: warnings
            .iter()
            .map(|warning| Safe(&warning.message).to_string())
            .collect(),
        virtual_threads: counts.virtual_threads,
        platform_threads: counts.platform_threads,
        mounted: counts.mounted,
        pinned: counts.pinned,
        states: counts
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
    for group in groups(selection, &Default::default()) {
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
                        text: frames::marked_text(stacks, frame),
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
            error: selection
                .get(group.samples[0])
                .error_in(stacks)
                .map(|error| Safe(&error).to_string()),
        });
    }
    let mut json = Vec::new();
    write_json(&mut json, &data)?;
    write!(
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
    )
}
