//! Finds the dumps in a text file, which may be a log, and hands each one's lines to the parser of its format.

use std::collections::VecDeque;
use std::sync::LazyLock;

use jweft_snapshot::Columns;
use regex::Regex;

use super::builder::Builder;
use super::choice::Choice;
use super::input::Input;
use super::javacore::Javacore;
use super::json;
use super::margin::{Margin, Unprefixed};
use super::thread_header::{Dialect, Header, NAME_LINES};
use super::thread_list::ThreadList;
use super::{CURE, DumpRequest};

const JSTACK_TITLE: &str = "Full thread dump";

/// One dump in any text format.
enum Dump {
    Threads(Box<ThreadList>),
    Javacore(Box<Javacore>),
}

/// Reads the dump that was asked for.
pub fn read(input: &mut Input, request: &DumpRequest) -> Result<Builder, String> {
    let mut finder = Finder {
        columns: request.columns,
        choice: Choice::new(request.number),
        ..Finder::default()
    };
    let mut bytes = Vec::new();
    while input.line(&mut bytes) {
        let line = String::from_utf8_lossy(bytes.trim_ascii_end());
        let line = line.trim_start_matches(['\0', '\u{feff}']);
        finder.line_number += 1;
        if let Some((prefix, rest)) = json::starts_in(line) {
            finder.end_dump();
            finder.empty_title = None;
            let lines = Unprefixed::new(format!("{{{rest}"), input, Margin::of(prefix));
            finder.choice.offer(json::read_in_log(lines, request)?);
        } else if bytes.ends_with(b"\n") {
            finder.line(line);
        } else {
            finder.unfinished_line(line);
        }
    }
    finder.end_dump();
    let none = match (finder.first_unknown_header, finder.empty_title) {
        (Some(line), _) => format!(
            "has stacks, but the header on line {line} is in no form that jweft knows; {CURE}"
        ),
        (_, Some(line)) => format!(
            "has the title of a thread dump on line {line} and no thread after it. It is cut short, or a logger has \
             wrapped its lines, as in JSON, and they must be unwrapped first"
        ),
        _ => format!("is no thread dump, and has none among its lines; {CURE}"),
    };
    let builder = finder.choice.finish(none)?;
    if let (Some(line), None) = (finder.empty_title, request.number) {
        builder.warnings.gap(format!(
            "a later dump, on line {line}, is cut short before its first thread"
        ));
    }
    Ok(builder)
}

/// The first lines of a header, which goes on if its name has a newline in it.
struct PartialHeader {
    text: String,
    lines: usize,
    /// It is a header as it stands, and has opened a thread.
    is_open: bool,
}

#[derive(Default)]
struct Finder {
    columns: Columns,
    choice: Choice,
    current: Option<Dump>,
    /// What came before the last title or header.
    margin: Margin,
    /// The last lines outside any thread. A dump's time, process and version come before its first thread.
    recent: VecDeque<String>,
    partial_header: Option<PartialHeader>,
    line_number: usize,
    /// The line of the last title, if no thread has followed it.
    empty_title: Option<usize>,
    /// The first line that starts with a quoted name, has a stack under it, and is no known header.
    first_unknown_header: Option<usize>,
}

impl Finder {
    fn line(&mut self, whole: &str) {
        if let Some(prefix) = Javacore::starts(whole) {
            self.begin(Dump::Javacore(Box::new(Javacore::new(self.columns))));
            (self.margin, self.empty_title) = (Margin::of(prefix), None);
        }
        if let Some(Dump::Javacore(javacore)) = &mut self.current
            && !javacore.has_ended()
        {
            return javacore.line(self.margin.strip(whole));
        }
        let line = self.without_margin(whole);
        if ThreadList::starts_stack(line)
            && let Some(partial) = self.partial_header.take_if(|it| !it.is_open)
        {
            (self.first_unknown_header).get_or_insert(self.line_number - partial.lines);
            self.list().into_iter().for_each(ThreadList::skip_thread);
        }
        if self.list().is_some_and(|list| list.body_line(line)) {
            self.partial_header = None;
        } else if self.header(whole, line) {
            self.recent.clear();
        } else if let Some((prefix, title)) = whole.split_once(JSTACK_TITLE) {
            let mut list = ThreadList::new(self.columns);
            list.builder.version = version_in(title);
            list.builder.time = self.recent.back().and_then(|line| time_in(line));
            self.begin(Dump::Threads(Box::new(list)));
            (self.margin, self.partial_header) = (Margin::of(prefix), None);
            self.empty_title = Some(self.line_number);
        } else if !whole.is_empty() {
            if self.recent.len() == 4 {
                self.recent.pop_front();
            }
            self.recent.push_back(whole.chars().take(200).collect());
        }
    }

    /// A last line without a newline is half written, unless it ends as only a whole line can.
    fn unfinished_line(&mut self, whole: &str) {
        let line = self.without_margin(whole);
        let follows_thread = self.recent.is_empty();
        match &mut self.current {
            Some(Dump::Threads(list)) if !list.is_whole_line(line) => {
                list.ends_in_half_a_line = follows_thread;
            }
            Some(Dump::Javacore(_)) => {}
            _ => self.line(whole),
        }
    }

    /// A logger that is given a whole stack as one message puts its prefix before the first line only.
    fn without_margin<'a>(&self, whole: &'a str) -> &'a str {
        match whole.trim_start() {
            bare if ThreadList::is_body(bare) || Header::may_start(bare) => bare,
            _ => self.margin.strip(whole),
        }
    }

    fn list(&mut self) -> Option<&mut ThreadList> {
        match &mut self.current {
            Some(Dump::Threads(list)) => Some(list),
            _ => None,
        }
    }

    /// Takes a line that opens a thread, and tells whether it did.
    fn header(&mut self, whole: &str, line: &str) -> bool {
        let earlier = self.partial_header.take();
        let may_start = Header::may_start(line);
        if may_start && self.header_at_end(whole, line) {
            return true;
        }
        if let Some(mut partial) = earlier.filter(|it| it.lines < NAME_LINES && !may_start) {
            partial.text.extend(["\n", line]);
            partial.lines += 1;
            if let Some(header) = line
                .contains('"')
                .then(|| Header::parse(&partial.text))
                .flatten()
            {
                if let Some(list) = self.list().filter(|_| partial.is_open) {
                    list.discard_thread();
                }
                self.open_thread(header);
                return true;
            }
            self.partial_header = Some(partial);
        } else if may_start {
            self.start_partial(line, false);
        }
        // A dump that has no title shows its logger's prefix first at a header.
        let quote = whole.find('"').filter(|_| !may_start);
        let number = quote.and_then(|quote| whole[..quote].rfind('#'));
        (number.into_iter().chain(quote)).any(|at| self.header_at_end(whole, &whole[at..]))
    }

    /// Opens a thread if `end`, which is the end of the line `whole`, is a header.
    fn header_at_end(&mut self, whole: &str, end: &str) -> bool {
        let Some(header) = Header::parse(end) else {
            return false;
        };
        self.margin = Margin::of(&whole[..whole.len() - end.len()]);
        self.partial_header = None;
        // Nothing need follow the name in this format, so the first line of a longer name can pass for a header.
        if header.dialect == Dialect::DumpToFile && header.thread.state.is_none() {
            self.start_partial(end, true);
        }
        self.open_thread(header);
        true
    }

    fn start_partial(&mut self, line: &str, is_open: bool) {
        self.partial_header = Some(PartialHeader {
            text: line.into(),
            lines: 1,
            is_open,
        });
    }

    fn open_thread(&mut self, header: Header) {
        self.empty_title = None;
        if !self.list().is_some_and(|list| list.goes_on_with(&header)) {
            let mut list = ThreadList::new(self.columns);
            let recent = self.recent.iter().map(|it| self.margin.strip(it));
            if let [.., pid, time, version] = Vec::from_iter(recent.filter(|it| !it.is_empty()))[..]
                && let (Dialect::DumpToFile, Ok(pid)) = (header.dialect, pid.parse())
            {
                list.builder.pid = Some(pid).filter(|&pid| pid > 0);
                (list.builder.time, list.builder.version) =
                    (Some(time.into()), Some(version.into()));
            }
            self.begin(Dump::Threads(Box::new(list)));
        }
        if let Some(list) = self.list() {
            list.open(header);
        }
    }

    fn begin(&mut self, dump: Dump) {
        self.end_dump();
        self.current = Some(dump);
    }

    fn end_dump(&mut self) {
        match self.current.take() {
            Some(Dump::Threads(mut list)) if list.dialect.is_some() => {
                let half_a_header = self.partial_header.as_ref().is_some_and(|it| !it.is_open);
                list.ends_in_half_a_line |= half_a_header;
                self.choice.offer(list.finish());
            }
            Some(Dump::Javacore(javacore)) => self.choice.offer(javacore.finish()),
            // A log may speak of a dump without having one.
            _ => {}
        }
    }
}

/// The Java version in a title such as `OpenJDK 64-Bit Server VM (21.0.2+13 mixed mode):`.
fn version_in(title: &str) -> Option<String> {
    let version = title.rsplit_once('(')?.1.split([' ', ')', ',']).next()?;
    // From 6 to 8 HotSpot gave a number of its own there, such as 25.472-b08.
    let is_hotspots_own =
        version.contains("-b") && !version.starts_with("1.") && !version.contains('+');
    (!is_hotspots_own && version.starts_with(|c: char| c.is_ascii_digit())).then(|| version.into())
}

/// The time at the end of the line before a title.
fn time_in(line: &str) -> Option<String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}$").expect("the pattern is a constant")
    });
    TIME.find(line).map(|time| time.as_str().into())
}
