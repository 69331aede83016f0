//! `--dump`: the JDK's own JSON thread dump in place of a JVM.

mod parse;

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::rc::Rc;

use encoding_rs_io::DecodeReaderBytes;
use jweft_model::{Stacks, Thread, Warnings};
use serde_json::error::Category;

use crate::Console;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::filter::Filter;
use crate::roster::Roster;
use crate::selection::{Selection, report_gaps};

const CURE: &str = "`jcmd PID Thread.dump_to_file -format=json FILE` writes one";

pub struct Dump {
    stacks: Rc<Stacks>,
    threads: Rc<Vec<Thread>>,
    /// Its members go with `threads`.
    pub roster: Roster,
}

impl Dump {
    /// The refusal of something that no dump can answer.
    pub fn lacks(what: &str) -> Failure {
        Failure::Usage(format!("a thread dump has no {what}; use --core or --pid"))
    }

    pub fn read(path: &Path, cx: &Context) -> Result<Self> {
        let name = path.display();
        let file = File::open(path)
            .map_err(|error| Failure::NoAnswer(format!("cannot open {name}: {error}")))?;
        let total = file.metadata().map_or(0, |metadata| metadata.len());
        let mut watched = Watched {
            file,
            console: cx.console,
            start: Vec::new(),
            done: 0,
            total,
        };
        let parsed = parse::dump(BufReader::with_capacity(
            1 << 18,
            DecodeReaderBytes::new(&mut watched),
        ));
        parsed.map_err(|error| {
            Failure::NoAnswer(match (error.classify(), &watched.start[..]) {
                (Category::Io, _) if error.io_error_kind() == Some(io::ErrorKind::ConnectionAborted) => return Failure::Cancelled,
                (Category::Io, _) => format!("cannot read {name}: {error}"),
                (_, []) => format!("{name} is empty; {CURE}"),
                (_, [0x7f, b'E', b'L']) => format!("{name} is no thread dump but an ELF file; give a core to --core"),
                (_, [0x1f, 0x8b, ..] | [0x28, 0xb5, 0x2f] | [b'P', b'K', 3]) => format!("{name} is compressed; unpack it first"),
                (Category::Eof, _) => format!(
                    "{name} is cut short at line {}. jcmd leaves half a file when the disk is full, or when a thread's name holds \
                     a control character; --core and --pid read the JVM itself",
                    error.line()
                ),
                (Category::Syntax, _) if error.line() > 2 => format!("{name} is damaged: {error}"),
                _ if error.line() > 2 => format!("{name} is not in the form of the JDK's JSON thread dump: {error}"),
                (_, [b'{', ..]) => format!("{name} is no JSON thread dump ({error}); {CURE}"),
                _ => format!("{name} is no JSON thread dump; {CURE}"),
            })
        })
    }

    pub fn select(
        &self,
        filter: &Filter,
        limit: Option<usize>,
        warnings: &Warnings,
    ) -> Result<Selection> {
        if filter.wants_pinned() {
            return Err(Self::lacks("record of pinning"));
        }
        if !self.roster.detailed && filter.needs_states() {
            return Err(Self::lacks(
                "states or carriers before JDK 25, which --state and --mounted need",
            ));
        }
        warnings.note(if self.roster.detailed {
            "a thread dump has no addresses, stack sizes, hidden frames, pinning or ended threads, and takes each thread at a different instant"
        } else {
            "a thread dump from before JDK 25 has no states, carriers, addresses, stack sizes, hidden frames or pinning, and takes each \
             thread at a different instant; threads count as virtual by their frames"
        });
        let asked = self
            .threads
            .iter()
            .filter(|thread| filter.in_scope(thread) && filter.may_match(thread));
        report_gaps(asked, &self.stacks, warnings);
        Selection::new(self.stacks.clone(), self.threads.clone(), filter, limit)
    }

    /// The roster of the threads that were selected from this dump.
    pub fn into_roster(mut self, selection: &Selection) -> Roster {
        let members = selection
            .indexes()
            .map(|index| std::mem::take(&mut self.roster.members[index]))
            .collect();
        Roster {
            members,
            ..self.roster
        }
    }
}

/// Shows progress, polls for Ctrl-C, and keeps the first bytes to say what a wrong file is.
struct Watched<'a> {
    file: File,
    console: &'a dyn Console,
    start: Vec<u8>,
    done: u64,
    total: u64,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const STEP: u64 = 8 << 20;
        let length = self.file.read(buffer)?;
        self.start
            .extend(buffer[..length].iter().take(3 - self.start.len()));
        if self.done % STEP + length as u64 >= STEP {
            self.console
                .progress("reading the dump", self.done, self.total);
            if self.console.cancelled() {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        }
        self.done += length as u64;
        Ok(length)
    }
}
