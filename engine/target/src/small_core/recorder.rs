//! Notes which bytes, symbols and results of searches a small core must hold.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::LACK;
use super::manifest::{KeptSymbols, Manifest};
use crate::{Address, Fault, Memory, PAGE, Process, Registers};

const WORDS: usize = PAGE as usize / 64;

/// What a small core can keep as the result of a search.
pub trait Storable: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Storable for T {}

#[derive(Default)]
pub struct Recorder {
    /// One bit for each byte.
    pages: FxHashMap<u64, Box<[u64; WORDS]>>,
    /// An address in each stretch that gdb and lldb read by themselves.
    pub(super) for_debuggers: Vec<Address>,
    objects: FxHashSet<Address>,
    pub(super) symbols: BTreeMap<u64, KeptSymbols>,
    pub(super) searches: BTreeMap<String, serde_json::Value>,
    /// Of threads that had to be woken for them.
    pub(super) registers: FxHashMap<u32, Registers>,
}

impl Recorder {
    /// The bytes must be readable, which bounds the work.
    pub fn add(&mut self, start: Address, len: usize) {
        let (mut at, end) = (start.0, (start + len as u64).0);
        while at < end {
            let page = self
                .pages
                .entry(at / PAGE)
                .or_insert_with(|| Box::new([0; WORDS]));
            let count = (64 - at % 64).min(end - at);
            page[(at % PAGE / 64) as usize] |= u64::MAX >> (64 - count) << (at % 64);
            at += count;
        }
    }

    pub fn add_symbol(&mut self, module: Address, name: &str, value: u64, size: u64) {
        let known = self.symbols.entry(module.0).or_default();
        let known = known.entry((name.to_owned(), value)).or_default();
        *known = size.max(*known);
    }

    pub fn add_registers(&mut self, tid: u32, registers: Registers) {
        self.registers.insert(tid, registers);
    }

    /// The longest runs of noted bytes, in order.
    pub(super) fn ranges(&self) -> Vec<Range<Address>> {
        let mut pages = Vec::from_iter(&self.pages);
        pages.sort_unstable_by_key(|it| it.0);
        let mut ranges = Vec::<Range<Address>>::new();
        for (page, words) in pages {
            for (base, mut bits) in (0..).map(|it| page * PAGE + it * 64).zip(**words) {
                while bits != 0 {
                    let first = bits.trailing_zeros();
                    let end = first + (bits >> first).trailing_ones();
                    bits &= u64::MAX.unbounded_shl(end);
                    let run = Address(base) + first.into()..Address(base) + end.into();
                    match ranges.last_mut() {
                        Some(last) if last.end == run.start => last.end = run.end,
                        _ => ranges.push(run),
                    }
                }
            }
        }
        ranges
    }
}

/// While it lasts, whatever is read from a process is noted for a small core. Only a session that is opened afterwards
/// reads all that it needs.
pub struct Recording<'a>(pub(super) &'a Process);

impl<'a> Recording<'a> {
    /// Starts it.
    pub fn start(process: &'a Process) -> Self {
        process.memory().swap_recorder(Some(Recorder::default()));
        Self(process)
    }

    /// The objects that have been [seen](Memory::saw_object) since the last call.
    pub fn take_objects(&self) -> FxHashSet<Address> {
        let objects = self.0.memory().record(|it| std::mem::take(&mut it.objects));
        objects.unwrap_or_default()
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.0.memory().swap_recorder(None);
    }
}

impl Memory {
    pub(crate) fn manifest(&self) -> Option<&Manifest> {
        self.space.target.core()?.manifest()
    }

    /// Whether this is a small core, or one is being recorded. Either way, most of the heap is out of bounds.
    pub fn is_small(&self) -> bool {
        self.is_recording() || self.manifest().is_some()
    }

    /// Fails if [`Memory::is_small`].
    pub fn require_whole(&self) -> Result<(), &'static str> {
        if self.is_small() { Err(LACK) } else { Ok(()) }
    }

    /// Says that an object starts at `address`.
    #[inline]
    pub fn saw_object(&self, address: Address) {
        if self.is_recording() {
            self.record_object(address);
        }
    }

    #[cold]
    #[inline(never)]
    fn record_object(&self, address: Address) {
        self.record(|it| it.objects.insert(address));
    }

    /// Runs a search that reads far more than it finds, or gives the result that a small core has under this name.
    /// `None` if it has none. The names and the results are part of the stored format.
    pub fn searched<T: Storable>(
        &self,
        name: impl FnOnce() -> String,
        search: impl FnOnce() -> T,
    ) -> Option<T> {
        if !self.is_small() {
            return Some(search());
        }
        let name = name();
        let known = match self.manifest() {
            Some(manifest) => Some(manifest.searches.get(&name)?.clone()),
            None => self.record(|it| it.searches.get(&name).cloned()).flatten(),
        };
        let result = known.or_else(|| {
            let recorder = self.swap_recorder(None);
            let found = search();
            self.swap_recorder(recorder);
            serde_json::to_value(found).ok()
        })?;
        let found = T::deserialize(&result).ok();
        self.record(|it| it.searches.insert(name, result));
        found
    }

    /// The fault for a search of which a small core has no result.
    pub(crate) fn lack(address: Address) -> Fault {
        Fault::not_dumped(address, LACK)
    }

    /// If a small core is being recorded, keeps as much of a range as can be read from its start.
    #[inline]
    pub fn keep(&self, range: Range<Address>) {
        if self.is_recording() {
            self.read_through(range);
        }
    }

    #[cold]
    fn read_through(&self, range: Range<Address>) {
        let (mut at, mut page) = (range.start, [0; PAGE as usize]);
        while at < range.end {
            let len = (PAGE - at.0 % PAGE).min(range.end - at);
            if self.read(at, &mut page[..len as usize]).is_err() {
                return;
            }
            at += len;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]
        #[test]
        fn the_ranges_are_exactly_the_noted_bytes(reads in prop::collection::vec((0..3 * PAGE, 0..300_usize), 0..40)) {
            let (mut recorder, mut expected) = (Recorder::default(), std::collections::BTreeSet::new());
            for (start, len) in reads {
                recorder.add(Address(start), len);
                expected.extend(start..start + len as u64);
            }
            let ranges = recorder.ranges();
            prop_assert!(ranges.windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert!(ranges.iter().flat_map(|it| it.start.0..it.end.0).eq(expected));
        }
    }
}
