//! `vthreads search`: whose stack contains an address, or refers to it.

use std::io::Write;

use jweft_analysis::Filter;
use jweft_formats::AsText;
use jweft_model::text::{Label, Plural, Safe};
use jweft_model::{Stacks, frames};
use jweft_session::{Match, MatchedFrame, Relation, Searched};
use jweft_target::Address;
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::limit::{Limit, end_list};
use crate::output::Output;
use crate::palette::Style;
use crate::records::FrameRecord;
use crate::values::SlotRecord;

#[derive(clap::Args)]
pub struct Args {
    /// An object, or any address; in a debugger, any expression
    #[arg(value_name = "ADDR", required = true)]
    address: Vec<String>,
    #[command(flatten)]
    limit: Limit,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "match")]
struct MatchRecord<'a> {
    relation: &'static str,
    id: Option<i64>,
    name: &'a str,
    address: Option<AsText<Address>>,
    os_tid: Option<u32>,
    depth: Option<usize>,
    frame: Option<FrameRecord>,
    slot: Option<SlotRecord<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "summary")]
struct SummaryRecord {
    threads: usize,
    matches: usize,
}

pub fn run(args: &Args, filter: &Filter, cx: &mut Context) -> Result<()> {
    let address = cx.address(&args.address)?;
    let limit = args.limit.of_list(cx.out.json).unwrap_or(usize::MAX);
    let searched = cx.read_filtered("slots or addresses to search", filter, |it| {
        Ok(it.search(address, filter, limit)?)
    })?;
    print(&searched, address, cx.proviso(), &mut cx.out)
}

pub fn print(searched: &Searched, address: Address, proviso: &str, out: &mut Output) -> Result<()> {
    if out.json {
        (searched.matches.iter()).try_for_each(|it| out.record(&record(it, &searched.stacks)))?;
        return out.record(&SummaryRecord {
            threads: searched.threads,
            matches: searched.found,
        });
    }
    if searched.found == 0 {
        // An address near an object's, or one that only other objects hold, is the usual reason for finding nothing.
        let hint = (searched.no_object.as_deref())
            .unwrap_or("It is an object, which a stack may still reach through other objects");
        return Ok(writeln!(
            out,
            "No stack contains {address} or refers to it, among {}{proviso}.\n{}.",
            Plural(searched.threads, "thread"),
            Safe(hint)
        )?);
    }
    (searched.matches.iter()).try_for_each(|it| print_match(it, address, &searched.stacks, out))?;
    match searched.found - searched.matches.len() {
        0 => Ok(()),
        more => end_list(Plural(more, "more result"), "", out),
    }
}

fn record<'a>(found: &'a Match, stacks: &Stacks) -> MatchRecord<'a> {
    let frame = found.frame.as_ref();
    MatchRecord {
        relation: match found.relation {
            Relation::Is => "is",
            Relation::Contains => "contains",
            Relation::Refers => "refers",
        },
        id: found.thread.id,
        name: &found.thread.name,
        address: found.thread.address().map(AsText),
        os_tid: found.thread.os_tid(),
        depth: frame.map(|it| it.depth),
        frame: frame.map(|it| FrameRecord::new(stacks, it.id)),
        slot: frame.and_then(|it| it.slot.as_ref()).map(SlotRecord::new),
    }
}

fn print_match(found: &Match, address: Address, stacks: &Stacks, out: &mut Output) -> Result<()> {
    let (thread, palette) = (&found.thread, out.palette);
    let who = match (thread.address(), thread.os_tid()) {
        (None, Some(tid)) => format!("OS thread {tid} {}", Safe(&thread.name)),
        _ => Label::of(thread).to_string(),
    };
    let who = palette.paint(Style::Heading, who);
    match found.relation {
        Relation::Is => write!(out, "{address} stands for the thread {who}")?,
        Relation::Contains if found.frame.is_none() => {
            write!(
                out,
                "{address} lies in the stack of {who}, in no Java frame"
            )?;
        }
        Relation::Contains => write!(out, "{address} lies in the stack of {who}")?,
        Relation::Refers => write!(out, "{who} refers to {address}")?,
    }
    match thread.address() {
        Some(thread) => writeln!(out, "  {}", palette.cstack(thread))?,
        None => writeln!(out)?,
    }
    if let Some(MatchedFrame { depth, id, slot }) = &found.frame {
        let mark = if stacks.frame(*id).hidden {
            " [hidden]"
        } else {
            ""
        };
        writeln!(out, "    #{depth} {}{mark}", frames::Text(stacks, *id))?;
        (slot.iter()).try_for_each(|slot| writeln!(out, "        {}", SlotRecord::new(slot)))?;
    }
    Ok(())
}
