//! A made-up target, for tests of faults that a real process can't be made to show.

use std::collections::BTreeMap;
use std::rc::Rc;

use crate::{
    Address, Arch, Fault, Mapping, Origin, OsThread, PAGE, Process, Registers, Search, Target,
};

/// An address space built page by page. Writing maps the pages it touches, filled with zeros.
#[derive(Clone)]
pub struct Synthetic {
    arch: Arch,
    pages: BTreeMap<Address, Vec<u8>>,
    names: BTreeMap<Address, String>,
    threads: BTreeMap<u32, Registers>,
}

impl Synthetic {
    /// An empty address space.
    pub fn new(arch: Arch) -> Self {
        Self {
            arch,
            pages: BTreeMap::new(),
            names: BTreeMap::new(),
            threads: BTreeMap::new(),
        }
    }

    /// Stores bytes.
    pub fn write(&mut self, mut address: Address, mut bytes: &[u8]) -> &mut Self {
        while !bytes.is_empty() {
            let page = self
                .pages
                .entry(address.align_down(PAGE))
                .or_insert_with(|| vec![0; PAGE as usize]);
            let room = &mut page[(address.0 % PAGE) as usize..];
            let len = room.len().min(bytes.len());
            room[..len].copy_from_slice(&bytes[..len]);
            (address, bytes) = (address + len as u64, &bytes[len..]);
        }
        self
    }

    /// Stores consecutive 64-bit words.
    pub fn words(&mut self, address: Address, words: &[u64]) -> &mut Self {
        self.write(
            address,
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
        )
    }

    /// Starts a mapping of the file `path` at the page `start`.
    pub fn name(&mut self, start: Address, path: &str) -> &mut Self {
        self.names.insert(start, path.to_owned());
        self
    }

    /// Adds an OS thread.
    pub fn thread(&mut self, tid: u32, registers: Registers) -> &mut Self {
        self.threads.insert(tid, registers);
        self
    }

    /// A process with a copy of what has been built so far.
    pub fn process(&self) -> Rc<Process> {
        Process::new(Box::new(self.clone()), &Search::default())
            .expect("an empty search names no directory")
    }
}

impl Target for Synthetic {
    fn arch(&self) -> Arch {
        self.arch
    }

    fn origin(&self) -> Origin {
        Origin::Remote
    }

    fn read(&self, mut address: Address, mut buffer: &mut [u8]) -> Result<(), Fault> {
        while !buffer.is_empty() {
            let page = self
                .pages
                .get(&address.align_down(PAGE))
                .ok_or(Fault::unmapped(address))?;
            let bytes = &page[(address.0 % PAGE) as usize..];
            let len = bytes.len().min(buffer.len());
            buffer[..len].copy_from_slice(&bytes[..len]);
            (address, buffer) = (address + len as u64, &mut buffer[len..]);
        }
        Ok(())
    }

    fn mappings(&self) -> Vec<Mapping> {
        let mut mappings: Vec<Mapping> = Vec::new();
        for &start in self.pages.keys() {
            let path = self.names.get(&start).map(Into::into);
            match mappings.last_mut() {
                Some(last) if last.end == start && path.is_none() => last.end += PAGE,
                _ => mappings.push(Mapping {
                    start,
                    end: start + PAGE,
                    readable: true,
                    writable: true,
                    path,
                    ..Mapping::default()
                }),
            }
        }
        mappings
    }

    fn threads(&self) -> Vec<OsThread> {
        self.threads
            .keys()
            .map(|&tid| OsThread {
                tid,
                ..OsThread::default()
            })
            .collect()
    }

    fn registers(&self, tid: u32) -> Option<Registers> {
        self.threads.get(&tid).cloned()
    }
}
