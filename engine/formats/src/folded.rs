//! Collapsed stacks: one line for each, outermost frame first, then its weight.

use std::collections::BTreeMap;
use std::io::{Result, Write};

use jweft_analysis::{Group, Selection, groups};
use jweft_model::frames;
use jweft_model::text::Safe;

use crate::Weight;

/// Writes the profile.
pub fn write(selection: &Selection, weight: Weight, out: &mut impl Write) -> Result<()> {
    let stacks = selection.stacks;
    // Groups that differ only in state or in lines make one line here.
    let mut lines = BTreeMap::<String, u64>::new();
    for group in groups(selection, &Default::default())
        .iter()
        .filter(|group| weight.of(group) > 0)
    {
        let shown = frames::shown_of(stacks, group.stack, selection.hidden);
        let mut names: Vec<_> = shown
            .map(|frame| {
                Safe(&frames::method_name(stacks, frame))
                    .to_string()
                    .replace(';', "\\u003b")
            })
            .collect();
        names.extend(missing_root(selection, group).map(String::from));
        names.reverse();
        // A mark in a method's name would split that method's box in a flame graph.
        if is_approximate(selection, group) {
            names.push("[approximate]".into());
        }
        let total = lines.entry(names.join(";")).or_default();
        *total = total.saturating_add(weight.of(group));
    }
    (lines.iter()).try_for_each(|(line, total)| writeln!(out, "{line} {total}"))
}

/// Whether the line or the inlining of any of a group's frames may be a little off.
pub(crate) fn is_approximate(selection: &Selection, group: &Group) -> bool {
    let stacks = selection.stacks;
    frames::shown_of(stacks, group.stack, selection.hidden)
        .any(|frame| stacks.frame(frame).approximate)
}

/// What a profile puts in place of outermost frames that a stack lacks.
pub(crate) fn missing_root(selection: &Selection, group: &Group) -> Option<&'static str> {
    let stacks = selection.stacks;
    match group.stack {
        Some(stack) if stacks.end(stack).error().is_some() => Some("[incomplete]"),
        Some(stack)
            if frames::shown(stacks, stack, selection.hidden)
                .next()
                .is_some() =>
        {
            None
        }
        _ => Some("[no frames]"),
    }
}
