//! Completes a command's words in a debugger, from the same grammar that parses them.

use clap::{Arg, Command};
use pyo3::prelude::*;

/// What the debugger should complete by itself, or else the candidates.
#[derive(IntoPyObject)]
pub(crate) enum Completion {
    /// `file`, `expression` for one of its own, `java` for a path, or `thread`.
    Kind(&'static str),
    Words(Vec<String>),
}

/// Completes `partial`, which follows the command `name` and the words `before`.
#[pyfunction]
pub(crate) fn complete(name: &str, before: Vec<String>, partial: &str) -> Completion {
    let mut grammar = jweft_commands::debugger_grammar();
    grammar.build();
    let mut command = grammar.find_subcommand(name).unwrap_or(&grammar);
    let mut awaited: Option<&Arg> = None;
    for word in &before {
        if awaited.take().is_none() {
            command = command.find_subcommand(word).unwrap_or(command);
            awaited = command
                .get_arguments()
                .find(|arg| arg.get_action().takes_values() && is_called(arg, word));
        }
    }
    let candidates: Vec<String> = match awaited {
        Some(arg) if takes_path(arg) => return Completion::Kind("file"),
        Some(arg) => choices(arg),
        None if partial.starts_with('-') => flags(command).collect(),
        None if command.get_positionals().next().is_some() => {
            let positional = command
                .get_positionals()
                .next()
                .and_then(Arg::get_value_names);
            return match positional.and_then(<[_]>::first).map(|name| name.as_str()) {
                Some("ADDR") => Completion::Kind("expression"),
                Some("EXPR") => Completion::Kind("java"),
                Some("ID") => Completion::Kind("thread"),
                _ => Completion::Words(Vec::new()),
            };
        }
        None => (command.get_subcommands())
            .map(|it| it.get_name().to_owned())
            .chain(flags(command))
            .collect(),
    };
    let matching = candidates.into_iter().filter(|it| it.starts_with(partial));
    Completion::Words(matching.collect())
}

/// A flag's long and short name, its help, how many values it takes, whether those are paths, and their choices.
type Flag = (String, Option<char>, String, usize, bool, Vec<String>);

/// The flags of a command and of its subcommands, for lldb, which completes only what it parses itself.
#[pyfunction]
pub(crate) fn all_flags(name: &str) -> Vec<Flag> {
    let mut grammar = jweft_commands::debugger_grammar();
    grammar.build();
    let command = grammar.find_subcommand(name).unwrap_or(&grammar);
    let family = std::iter::once(command).chain(command.get_subcommands());
    let shown = family
        .flat_map(Command::get_arguments)
        .filter(|arg| !arg.is_hide_set());
    let describe = |arg: &Arg| {
        Some((
            arg.get_long()?.to_owned(),
            arg.get_short(),
            arg.get_help().map(ToString::to_string).unwrap_or_default(),
            arg.get_num_args().map_or(0, |count| count.min_values()),
            takes_path(arg),
            choices(arg),
        ))
    };
    let mut all: Vec<Flag> = Vec::new();
    for flag in shown.filter_map(describe) {
        match all.iter_mut().find(|known| known.0 == flag.0) {
            Some((_, _, help, .., choices)) if *choices != flag.5 => {
                *help += &format!("; or: {}", flag.2);
                choices.extend(flag.5);
            }
            Some(_) => {}
            None => all.push(flag),
        }
    }
    all
}

fn choices(arg: &Arg) -> Vec<String> {
    let values = arg.get_possible_values();
    values.iter().map(|it| it.get_name().to_owned()).collect()
}

fn flags(command: &Command) -> impl Iterator<Item = String> {
    let shown = command.get_arguments().filter(|arg| !arg.is_hide_set());
    shown.filter_map(|arg| Some(format!("--{}", arg.get_long()?)))
}

fn is_called(arg: &Arg, word: &str) -> bool {
    arg.get_long().is_some_and(|it| word == format!("--{it}"))
        || arg.get_short().is_some_and(|it| word == format!("-{it}"))
}

fn takes_path(arg: &Arg) -> bool {
    arg.get_value_hint() == clap::ValueHint::AnyPath
}
