//! Prints the address of each word of a core that a command reads, so that tests can damage just those.
//!
//! `words_read CORE COMMAND [ARGUMENTS]`

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use jweft_commands::{Console, run_in_debugger};
use jweft_session::{Layouts, Session};
use jweft_target::{
    Address, Arch, Core, Fault, Mapping, Observer, Origin, OsThread, Process, Registers, Search,
    Target,
};

const WORD: u64 = 8;

/// Lends a core's bytes a word at a time, so that the cache must ask for each.
struct Watched {
    core: Core,
    words: Rc<RefCell<BTreeSet<Address>>>,
}

impl Target for Watched {
    fn arch(&self) -> Arch {
        self.core.arch()
    }

    fn origin(&self) -> Origin {
        self.core.origin()
    }

    fn read(&self, address: Address, buffer: &mut [u8]) -> Result<(), Fault> {
        self.core.read(address, buffer)
    }

    fn mapped(&self, address: Address) -> Option<(Address, &[u8])> {
        let ((start, bytes), word) = (self.core.mapped(address)?, address.align_down(WORD));
        self.words.borrow_mut().insert(word);
        Some((word, bytes[(word - start) as usize..].get(..WORD as usize)?))
    }

    fn mappings(&self) -> Vec<Mapping> {
        self.core.mappings()
    }

    fn threads(&self) -> Vec<OsThread> {
        self.core.threads()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        self.core.registers(tid)
    }
}

struct Silent;

impl Observer for Silent {
    fn cancelled(&self) -> bool {
        false
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

impl Console for Silent {
    fn write(&self, _: &str) -> io::Result<()> {
        Ok(())
    }

    fn warn(&self, _: &str) {}

    fn colour(&self) -> bool {
        false
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [core, command, rest @ ..] = &arguments[..] else {
        return Err("usage: words_read CORE COMMAND [ARGUMENTS]".into());
    };
    let words = Rc::default();
    let watched = Watched {
        core: Core::open(core.as_ref())?,
        words: Rc::clone(&words),
    };
    let process = Process::new(Box::new(watched), &Search::default())?;
    let session = Rc::new(Session::open(process, &Layouts::default())?);
    run_in_debugger(command, &rest.join(" "), Rc::new(Silent), &|_| {
        Ok(session.clone())
    })?;
    words.take().iter().for_each(|word| println!("{word}"));
    Ok(())
}
