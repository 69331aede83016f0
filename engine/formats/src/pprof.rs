//! A gzipped `perftools.profiles.Profile`, with a sample for each group.

use std::io::{Result, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use jweft_analysis::{Selection, groups};
use jweft_model::text::Safe;
use jweft_model::{frames, memo};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::Weight;
use crate::folded::{is_approximate, missing_root};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

/// Says that the names are all there, so that pprof looks for no binary.
#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}

const MAPPING: u64 = 1;

#[derive(Default)]
struct Builder {
    profile: Profile,
    strings: FxHashMap<String, i64>,
    functions: FxHashMap<(i64, i64), u64>,
    locations: FxHashMap<(u64, i32), u64>,
}

impl Builder {
    /// pprof prints names to a terminal as they are.
    fn string(&mut self, text: &str) -> i64 {
        *self
            .strings
            .entry(Safe(text).to_string())
            .or_insert_with_key(|text| {
                self.profile.strings.push(text.clone());
                self.profile.strings.len() as i64 - 1
            })
    }

    fn location(&mut self, name: &str, file: &str, line: i32) -> u64 {
        let (name, file, line) = (self.string(name), self.string(file), line.max(0));
        let Profile {
            functions,
            locations,
            ..
        } = &mut self.profile;
        let function = *self.functions.entry((name, file)).or_insert_with(|| {
            functions.push(Function {
                id: functions.len() as u64 + 1,
                name,
                file,
            });
            functions.len() as u64
        });
        *self.locations.entry((function, line)).or_insert_with(|| {
            let lines = vec![Line {
                function,
                line: line.into(),
            }];
            locations.push(Location {
                id: locations.len() as u64 + 1,
                mapping: MAPPING,
                lines,
            });
            locations.len() as u64
        })
    }
}

/// Writes the profile.
pub fn write(selection: &Selection, weight: Weight, out: &mut impl Write) -> Result<()> {
    let stacks = selection.stacks;
    let mut builder = Builder::default();
    // The format reserves the first string for the empty one.
    let [_, threads, count, stack, bytes, state] =
        ["", "threads", "count", "stack", "bytes", "state"].map(|text| builder.string(text));
    builder.profile.sample_types = vec![
        ValueType {
            name: threads,
            unit: count,
        },
        ValueType {
            name: stack,
            unit: bytes,
        },
    ];
    builder.profile.default_sample_type = if weight == Weight::Threads {
        threads
    } else {
        stack
    };
    builder.profile.mappings.push(Mapping {
        id: MAPPING,
        has_functions: true,
    });

    let mut by_frame = Vec::new();
    for group in groups(selection, &Default::default()) {
        let shown = frames::shown_of(stacks, group.stack, selection.hidden);
        let mut locations: Vec<_> = shown
            .map(|id| {
                *memo(&mut by_frame, id.index(), || {
                    let frame = stacks.frame(id);
                    builder.location(
                        &frames::method_name(stacks, id),
                        stacks.method(frame.method).file.as_deref().unwrap_or(""),
                        stacks.source_line(id),
                    )
                })
            })
            .collect();
        locations.extend(missing_root(selection, &group).map(|name| builder.location(name, "", 0)));
        let mut labels: Vec<_> = group
            .state
            .iter()
            .map(|found| Label {
                key: state,
                text: builder.string(found.name()),
            })
            .collect();
        if is_approximate(selection, &group) {
            labels.push(Label {
                key: builder.string("approximate"),
                text: builder.string("true"),
            });
        }
        let values = [Weight::Threads, Weight::Bytes]
            .map(|weight| weight.of(&group) as i64)
            .to_vec();
        builder.profile.samples.push(Sample {
            locations,
            values,
            labels,
        });
    }
    let mut zipped = GzEncoder::new(out, Compression::default());
    zipped.write_all(&builder.profile.encode_to_vec())?;
    zipped.finish()?;
    Ok(())
}
