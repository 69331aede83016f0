//! `jlocals`: a frame's variables.

use std::io::Write;

use jweft_model::text::Safe;
use jweft_model::{Slot, Stacks};
use jweft_session::{SelectedFrame, Session, SlotValue, Variables};
use serde::Serialize;

use crate::context::{Context, Extent};
use crate::failure::Result;
use crate::frame_args::{FrameArgs, PlaceRecord, print_place};
use crate::output::Output;
use crate::palette::Style;
use crate::values::{ContentRecord, SlotRecord};

#[derive(Serialize)]
#[serde(tag = "type", rename = "locals")]
struct Record<'a> {
    #[serde(flatten)]
    place: PlaceRecord<'a>,
    locals: Vec<SlotRecord<'a>>,
    unnamed: Vec<SlotRecord<'a>>,
}

pub fn run(args: &FrameArgs, cx: &mut Context) -> Result<()> {
    let selection = cx.console.selection().unwrap_or_default();
    let (frame, variables, stacks) = cx.read("variables", Extent::Little, |session| {
        let frame = args.select(&selection, session)?;
        let variables = session.variables(&frame)?;
        Ok((frame, variables, session.vm().stacks().clone()))
    })?;
    print(&frame, &variables, &stacks, &mut cx.out)
}

fn print(
    frame: &SelectedFrame,
    variables: &Variables,
    stacks: &Stacks,
    out: &mut Output,
) -> Result<()> {
    if out.json {
        return out.record(&Record {
            place: PlaceRecord::new(frame, stacks),
            locals: variables.locals.iter().map(SlotRecord::new).collect(),
            unnamed: variables.unnamed.iter().map(SlotRecord::new).collect(),
        });
    }
    print_place(frame, stacks, out)?;
    for local in &variables.locals {
        let declared = local
            .type_name
            .as_deref()
            .map(|it| format!("{} ", Safe(it)));
        let declared = out
            .palette
            .paint(Style::Faint, declared.unwrap_or_default());
        let (name, value) = name_and_value(local);
        writeln!(out, "  {declared}{name} = {value}")?;
    }
    if variables.locals.is_empty() {
        writeln!(out, "  no variables")?;
    }
    if !variables.unnamed.is_empty() {
        writeln!(out, "  The frame also refers to these, under no name:")?;
    }
    for slot in &variables.unnamed {
        writeln!(out, "    {}", ContentRecord::new(&slot.content))?;
    }
    Ok(())
}

fn name_and_value(local: &SlotValue) -> (String, String) {
    let name = Safe(local.name.as_deref().unwrap_or_default()).to_string();
    (
        name,
        ContentRecord::new(&local.content).after(local.type_name.as_deref()),
    )
}

/// The name and the text of each variable among a frame's slots, for a debugger's own commands.
pub fn variable_texts(session: &Session, slots: &[Slot]) -> Result<Vec<(String, String)>> {
    let locals = session.variables_among(slots)?.locals;
    let whole = |it: &SlotValue| {
        (
            name_and_value(it).0,
            ContentRecord::new(&it.content).to_string(),
        )
    };
    Ok(locals.iter().map(whole).collect())
}
