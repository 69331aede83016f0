//! `jlist`: the source around a frame's line.

use std::io::Write;
use std::path::PathBuf;

use jweft_model::text::{Plural, Safe};
use jweft_model::{Frame, frames};
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::{Failure, Result};
use crate::frame_args::{FrameArgs, PlaceRecord, print_place};
use crate::palette::Style;
use crate::source_files::Places;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The line to show [default: the frame's]
    #[arg(value_name = "LINE", value_parser = clap::value_parser!(u32).range(1..))]
    line: Option<u32>,
    /// Lines to show
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    lines: u32,
    /// A folder, a jar or a zip file with sources; may be repeated
    #[arg(long, value_name = "PATH")]
    source: Vec<PathBuf>,
    #[command(flatten)]
    frame: FrameArgs,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "source")]
struct Record<'a> {
    #[serde(flatten)]
    place: PlaceRecord<'a>,
    path: &'a str,
    first_line: usize,
    lines: &'a [String],
}

pub fn run(args: &Args, cx: &mut Context) -> Result<()> {
    if let Some(absent) = args.source.iter().find(|path| !path.exists()) {
        return Err(Failure::Usage(format!(
            "--source names {}, which does not exist",
            absent.display()
        )));
    }
    let selection = cx.console.selection().unwrap_or_default();
    let given = [args.source.clone(), cx.console.source_path()].concat();
    let (frame, places, stacks) = cx.read("frames to select", Extent::Little, |session| {
        let frame = args.frame.select(&selection, session)?;
        let places = Places::of(&frame, given, session)?;
        Ok((frame, places, session.vm().stacks().clone()))
    })?;
    let own = stacks.source_line(frame.id);
    let Some(wanted) = args.line.or(u32::try_from(own).ok()) else {
        let why = if own == Frame::NATIVE_LINE {
            "it is a native method"
        } else {
            "its class has no line numbers"
        };
        return Err(Failure::NoAnswer(format!(
            "frame #{}, {}, is at no line: {why}. Choose another frame, or give a line",
            frame.number,
            frames::Element(&stacks, frame.id)
        )));
    };
    let source = places.find().map_err(Failure::NoAnswer)?;
    let (length, own) = (source.lines().count(), usize::try_from(own).unwrap_or(0));
    if wanted as usize > length || own > length {
        let verdict = if own > length {
            ", so it is not the source of this class"
        } else {
            ""
        };
        return Err(Failure::NoAnswer(format!(
            "{} has only {}{verdict}",
            source.path,
            Plural(length, "line")
        )));
    }
    let first_line = wanted.saturating_sub(args.lines / 2).max(1) as usize;
    let lines = Vec::from_iter(
        source
            .lines()
            .skip(first_line - 1)
            .take(args.lines as usize),
    );
    let out = &mut cx.out;
    if out.json {
        let (place, path, lines) = (PlaceRecord::new(&frame, &stacks), &source.path, &lines);
        return out.record(&Record {
            place,
            path,
            first_line,
            lines,
        });
    }
    print_place(&frame, &stacks, out)?;
    writeln!(
        out,
        "{}",
        out.palette.paint(Style::Faint, Safe(&source.path))
    )?;
    for (number, text) in (first_line..).zip(&lines) {
        let line = format!(
            "{} {number:>4}  {}",
            if number == own { "=>" } else { "  " },
            Safe(text)
        );
        match number == own {
            true => writeln!(
                out,
                "{}",
                out.palette.paint(Style::Heading, line.trim_end())
            )?,
            false => writeln!(out, "{}", line.trim_end())?,
        }
    }
    Ok(())
}
