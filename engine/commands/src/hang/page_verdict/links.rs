//! Finds the threads and resources that a paragraph names.
//!
//! Only the names of those that it is about are looked for, and never between quotes, so a name or a statement that
//! reads like another thread's label leads nowhere.

use std::cmp::Reverse;

use jweft_model::text::Quoted;
use jweft_snapshot::{ResourceKind, WaitGraph};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::hang::phrases;
use crate::page::Numbering;
use crate::resource_names;

/// The threads of one role, and the holders of one resource, whose names are looked for.
const MOST_NAMES: usize = 2000;
const MOST_HOLDERS: usize = 30;

/// The threads and resources that links lead to. A link has their numbers here, and not those in the graph.
#[derive(Default)]
pub struct Targets {
    pub threads: Numbering<usize>,
    pub resources: Numbering<usize>,
}

/// One thread, or the threads that pass all of the other fields.
#[derive(Default, Serialize)]
pub struct Link {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub thread: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<&'static str>,
}

impl Targets {
    pub fn thread(&mut self, index: usize) -> Link {
        Link {
            thread: Some(self.threads.number(index)),
            ..Link::default()
        }
    }

    pub fn resource(&mut self, index: usize) -> Link {
        Link {
            resource: Some(self.resources.number(index)),
            ..Link::default()
        }
    }
}

/// A piece of a line.
#[derive(Serialize)]
pub struct Span {
    text: String,
    link: Option<Link>,
}

/// Whom and what a paragraph is about.
pub struct Cast {
    pub kind: &'static str,
    /// In a chain, its own threads and then those behind them.
    pub roles: Vec<(&'static str, Vec<usize>)>,
    pub is_chain: bool,
    /// Threads that it may name, besides the first of each role.
    pub mentioned: Vec<usize>,
    pub resources: Vec<usize>,
    /// The first and the last resource of a chain whose middle is not told.
    pub leads_to: Option<(usize, usize)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Named {
    Thread(usize),
    Resource(usize),
}

/// Names, the longest first.
pub struct Names(Vec<(String, Named)>);

impl Cast {
    pub fn new(kind: &'static str) -> Self {
        Self {
            kind,
            roles: Vec::new(),
            is_chain: false,
            mentioned: Vec::new(),
            resources: Vec::new(),
            leads_to: None,
        }
    }

    pub fn of_chain(
        kind: &'static str,
        threads: &[usize],
        behind: &[usize],
        resources: Vec<usize>,
    ) -> Self {
        Self {
            roles: vec![("cause", threads.to_vec()), ("held up", behind.to_vec())],
            is_chain: true,
            resources,
            ..Self::new(kind)
        }
    }

    pub fn names(&self, graph: &WaitGraph) -> Names {
        let lists = self.roles.iter().map(|it| &it.1).chain([&self.mentioned]);
        let mut threads = Vec::from_iter(lists.flat_map(|it| it.iter().take(MOST_NAMES)).copied());
        let running = threads.iter().filter_map(|it| graph.running_tasks.get(it));
        threads.extend(Vec::from_iter(running.flatten().copied()));
        let awaited = threads.iter().flat_map(|&it| {
            graph
                .edge(it)
                .map(|it| it.resource)
                .into_iter()
                .chain(graph.carriers_needed(it))
        });
        let mut resources = Vec::from_iter(self.resources.iter().copied().chain(awaited));
        resources.extend(Vec::from_iter(
            resources
                .iter()
                .filter_map(|&it| graph.resources[it].behind),
        ));
        resources.sort_unstable();
        resources.dedup();

        // A name that fits two things leads to neither. A future is both a resource and a task, which has the stack.
        let mut names = FxHashMap::<String, Option<Named>>::default();
        let mut add = |name, named| {
            let known = names.entry(name).or_insert(Some(named));
            match (*known, named) {
                (Some(Named::Resource(_)), Named::Thread(_)) => *known = Some(named),
                _ => *known = known.filter(|it| *it == named),
            }
        };
        for index in resources {
            let resource = &graph.resources[index];
            threads.extend(
                resource
                    .holders
                    .iter()
                    .take(MOST_HOLDERS)
                    .copied()
                    .chain(resource.front),
            );
            threads.extend(
                resource
                    .facts()
                    .loans
                    .iter()
                    .take(MOST_NAMES)
                    .map(|it| it.thread),
            );
            let name = match resource.kind {
                // These are named after a thread, which has a link of its own.
                ResourceKind::Join | ResourceKind::Exit => continue,
                ResourceKind::Socket | ResourceKind::File => {
                    resource_names::place(resource.kind, resource.facts())
                }
                _ => phrases::bare(graph, resource),
            };
            add(name, Named::Resource(index));
        }
        let under = FxHashSet::from_iter(
            threads
                .iter()
                .filter_map(|&it| graph.thread(it).carrier()?.id),
        );
        let all = 0..if under.is_empty() {
            0
        } else {
            graph.thread_count()
        };
        let carriers = all.filter(|&it| graph.thread(it).id.is_some_and(|id| under.contains(&id)));
        for index in threads {
            add(phrases::list(graph, &[index]), Named::Thread(index));
            add(phrases::ids(graph, &[index]), Named::Thread(index));
        }
        for index in carriers {
            add(
                Quoted(&graph.thread(index).name).to_string(),
                Named::Thread(index),
            );
        }
        let mut names =
            Vec::from_iter(names.into_iter().filter_map(|(name, it)| Some((name, it?))));
        names.retain(|it| !it.0.is_empty());
        names.sort_by_key(|it| Reverse(it.0.len()));
        Names(names)
    }
}

impl Names {
    /// The line in pieces, each name with its link.
    pub fn link(&self, line: &str, targets: &mut Targets) -> Vec<Span> {
        let (mut spans, mut plain, mut at) = (Vec::new(), 0, 0);
        let mut push = |text: &str, link| {
            spans.push(Span {
                text: text.into(),
                link,
            })
        };
        while at < line.len() {
            let rest = &line[at..];
            let starts_word = !line[..at].ends_with(char::is_alphanumeric);
            let is_here = |name: &str| {
                (rest.strip_prefix(name))
                    .is_some_and(|after| !after.starts_with(char::is_alphanumeric))
            };
            match starts_word
                .then(|| self.0.iter().find(|it| is_here(&it.0)))
                .flatten()
            {
                Some((name, named)) => {
                    push(&line[plain..at], None);
                    let link = match *named {
                        Named::Thread(index) => targets.thread(index),
                        Named::Resource(index) => targets.resource(index),
                    };
                    push(name, Some(link));
                    at += name.len();
                    plain = at;
                }
                None => at += token_length(rest),
            }
        }
        push(&line[plain..], None);
        spans
    }
}

/// The bytes of the string literal that `text` starts with, or else of its first character.
fn token_length(text: &str) -> usize {
    let first = text.chars().next().map_or(1, char::len_utf8);
    if !text.starts_with('"') {
        return first;
    }
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    });
    end.map_or(first, |end| end + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn linked(line: &str) -> Vec<String> {
        let names = [r#"#3 "a\"b""#, "#3"].map(|it| (it.to_owned(), Named::Thread(0)));
        let spans = Names(names.into()).link(line, &mut Targets::default());
        assert_eq!(String::from_iter(spans.iter().map(|it| &*it.text)), line);
        spans
            .into_iter()
            .filter(|it| it.link.is_some())
            .map(|it| it.text)
            .collect()
    }

    #[test]
    fn the_longest_whole_name_is_linked() {
        assert_eq!(linked(r#"#3 "a\"b" é, #31 and #3"#), [r#"#3 "a\"b""#, "#3"]);
    }

    #[test]
    fn nothing_between_quotes_is_linked() {
        assert_eq!(linked(r##"#9 "#3 \" #3 \\" runs "#3", by #3"##), ["#3"]);
    }
}
