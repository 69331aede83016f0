//! Finds the dumps in a text file, which may be a log, and hands each one's lines to the parser of its format.

use std::collections::VecDeque;
use std::sync::LazyLock;

use jweft_model::text::Plural;
use jweft_snapshot::Columns;
use regex::Regex;

use super::builder::Builder;
use super::input::Input;
use super::javacore::Javacore;
use super::thread_header::{Dialect, Header};
use super::thread_list::ThreadList;
use super::{CURE, DumpRequest};

const JSTACK_TITLE: &str = "Full thread dump";
/// The lines that a thread's name may take.
const NAME_LINES: usize = 16;

/// One dump in any text format.
enum Dump {
    Threads(Box<ThreadList>),
    Javacore(Box<Javacore>),
}

/// Reads the dump that was asked for. Each earlier one is dropped as the next begins.
pub fn read(input: &mut Input, request: &DumpRequest) -> Result<Builder, String> {
    let mut finder = Finder {
        columns: request.columns,
        wanted: request.number,
        ..Finder::default()
    };
    let mut bytes = Vec::new();
    while input.line(&mut bytes) {
        finder.line(&String::from_utf8_lossy(bytes.trim_ascii_end()));
    }
    finder.end_dump();
    let (count, dumps) = (finder.count, Plural(finder.count, "thread dump"));
    let Some(builder) = finder.chosen else {
        return Err(match count {
            0 => format!("is no thread dump, and has none among its lines; {CURE}"),
            _ => format!("has only {dumps}"),
        });
    };
    if count > 1 && request.number.is_none() {
        (builder.warnings).note(format!(
            "the file has {dumps}, and this is the last; --nth N reads another"
        ));
    }
    Ok(builder)
}

#[derive(Default)]
struct Finder {
    columns: Columns,
    wanted: Option<usize>,
    count: usize,
    current: Option<Dump>,
    chosen: Option<Builder>,
    /// The characters that a logger puts before each line of the current dump.
    margin: usize,
    /// The last lines outside any thread. A dump's time, process and version come before its first thread.
    recent: VecDeque<String>,
    /// The first lines of a header whose name has newlines in it.
    partial_header: Option<(String, usize)>,
}

impl Finder {
    fn line(&mut self, whole: &str) {
        let cut = whole.char_indices().nth(self.margin);
        let line = cut.map_or("", |(at, _)| &whole[at..]);
        if Javacore::starts(whole) {
            self.begin(Dump::Javacore(Box::new(Javacore::new(self.columns))), 0);
        }
        if let Some(Dump::Javacore(javacore)) = &mut self.current
            && !javacore.has_ended()
        {
            return javacore.line(whole);
        }
        if let Some(Dump::Threads(list)) = &mut self.current
            && list.body_line(line.trim())
        {
            self.partial_header = None;
        } else if self.header(line) {
            self.recent.clear();
        } else if let Some((margin, title)) = whole.split_once(JSTACK_TITLE) {
            let mut list = ThreadList::new(self.columns);
            list.builder.version = version_in(title);
            list.builder.time = self.recent.back().and_then(|line| time_in(line));
            self.begin(Dump::Threads(Box::new(list)), margin.chars().count());
        } else if !line.trim().is_empty() {
            if self.recent.len() == 3 {
                self.recent.pop_front();
            }
            self.recent.push_back(whole.chars().take(200).collect());
        }
    }

    /// Takes a line that opens a thread, and tells whether it did.
    fn header(&mut self, line: &str) -> bool {
        let earlier = self.partial_header.take();
        let header = Header::may_start(line)
            .then(|| Header::parse(line))
            .flatten();
        if let Some(header) = header {
            self.open_thread(header);
            return true;
        }
        let (text, lines) = match earlier {
            _ if Header::may_start(line) && line.matches('"').count() == 1 => (line.to_owned(), 1),
            Some((text, lines)) if lines < NAME_LINES => (format!("{text}\n{line}"), lines + 1),
            _ => return false,
        };
        match Header::parse(&text).filter(|_| lines > 1) {
            Some(header) => self.open_thread(header),
            None => self.partial_header = Some((text, lines)),
        }
        self.partial_header.is_none()
    }

    fn open_thread(&mut self, header: Header) {
        let goes_on =
            matches!(&self.current, Some(Dump::Threads(list)) if list.goes_on_with(&header));
        if !goes_on {
            let mut list = ThreadList::new(self.columns);
            if let [pid, time, version] = &*self.recent.make_contiguous()
                && let (Dialect::DumpToFile, Ok(pid)) = (header.dialect, pid.parse())
            {
                list.builder.pid = Some(pid).filter(|&pid| pid > 0);
                (list.builder.time, list.builder.version) =
                    (Some(time.clone()), Some(version.clone()));
            }
            self.begin(Dump::Threads(Box::new(list)), self.margin);
        }
        if let Some(Dump::Threads(list)) = &mut self.current {
            list.open(header);
        }
    }

    fn begin(&mut self, dump: Dump, margin: usize) {
        self.end_dump();
        (self.current, self.margin) = (Some(dump), margin);
    }

    fn end_dump(&mut self) {
        let builder = match self.current.take() {
            Some(Dump::Threads(list)) if list.dialect.is_some() => list.finish(),
            Some(Dump::Javacore(javacore)) => javacore.finish(),
            // A log may speak of a dump without having one.
            _ => return,
        };
        self.count += 1;
        if self.wanted.is_none_or(|wanted| wanted == self.count) {
            self.chosen = Some(builder);
        }
    }
}

/// The Java version in a title such as `OpenJDK 64-Bit Server VM (21.0.2+13 mixed mode):`.
fn version_in(title: &str) -> Option<String> {
    let version = title.rsplit_once('(')?.1.split([' ', ')', ',']).next()?;
    // From 6 to 8 HotSpot gave a number of its own there, such as 25.472-b08.
    let is_hotspots_own = version.contains("-b") && !version.starts_with("1.");
    (!is_hotspots_own && version.starts_with(|c: char| c.is_ascii_digit())).then(|| version.into())
}

/// The time at the end of the line before a title.
fn time_in(line: &str) -> Option<String> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9:]{8}$").expect("the pattern is a constant")
    });
    TIME.find(line).map(|time| time.as_str().into())
}
