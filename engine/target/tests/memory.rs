//! The cache, on synthetic address spaces.

use std::cell::Cell;
use std::rc::Rc;

use jweft_target::synthetic::Synthetic;
use jweft_target::{Address, Arch, Fault, Observer, PAGE, Target};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Two regions whose blocks share slots, and one at the very end of the address space.
const BASES: [u64; 3] = [0, 0x100_0000_0000, u64::MAX - (41 * PAGE - 1)];

fn patterned(pages: impl IntoIterator<Item = Address>) -> Synthetic {
    let mut synthetic = Synthetic::new(Arch::X86_64);
    for page in pages {
        let words: Vec<_> = (0..PAGE / 8)
            .map(|index| (page.0 + index * 8).wrapping_mul(0x9e37_79b9_7f4a_7c15))
            .collect();
        synthetic.words(page, &words);
    }
    synthetic
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn cached_reads_equal_direct_ones_in_any_order(
        holes in prop::collection::hash_set((0..3usize, 0..40u64), 0..12),
        reads in prop::collection::vec((0..3usize, 0..41 * PAGE, prop_oneof![0..16usize, 0..80_000usize]), 1..150),
    ) {
        let pages = (0..3).flat_map(|region| (0..40).map(move |page| (region, page))).filter(|page| !holes.contains(page));
        let synthetic = patterned(pages.map(|(region, page)| Address(BASES[region] + page * PAGE)));
        let process = synthetic.process();
        for (region, offset, len) in reads {
            let address = Address(BASES[region] + offset);
            let mut direct = vec![0; len];
            let expected = synthetic.read(address, &mut direct).map(|()| direct);
            prop_assert_eq!(process.memory().bytes(address, len), expected);
            let mut word = [0; 8];
            prop_assert_eq!(process.memory().array(address), synthetic.read(address, &mut word).map(|()| word));
        }
    }
}

#[test]
fn a_wild_length_faults_instead_of_allocating() {
    let process = patterned([Address(PAGE)]).process();
    assert_eq!(
        process.memory().bytes(Address(PAGE), usize::MAX),
        Err(Fault::unmapped(Address(2 * PAGE)))
    );
}

#[test]
fn a_string_may_end_at_the_edge_of_its_mapping() {
    let start = Address(2 * PAGE - 4);
    let process = Synthetic::new(Arch::X86_64)
        .write(start, b"jvm\0")
        .process();
    assert_eq!(process.memory().c_string(start, 100).unwrap(), b"jvm");
    assert_eq!(process.memory().c_string(start, 2).unwrap(), b"jv");
}

#[test]
fn reading_through_a_block_takes_two_requests() {
    let process = patterned((16..32).map(|page| Address(page * PAGE))).process();
    for address in (16 * PAGE..32 * PAGE).step_by(8) {
        process.memory().u64(Address(address)).unwrap();
    }
    let stats = process.memory().stats();
    assert_eq!(
        (stats.lookups, stats.reads, stats.bytes_read),
        (8192, 2, 16 * PAGE)
    );
}

struct Impatient(Cell<bool>);

impl Observer for Impatient {
    fn cancelled(&self) -> bool {
        self.0.take()
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

#[test]
fn an_interruption_lasts_until_the_next_command() {
    let process = patterned([Address(PAGE)]).process();
    let memory = process.memory();
    memory.set_observer(Some(Rc::new(Impatient(Cell::new(true)))));
    while memory.check_cancelled().is_ok() {}
    assert_eq!(memory.u8(Address(PAGE)), Err(Fault::cancelled()));
    memory.set_observer(None);
    assert!(memory.u8(Address(PAGE)).is_ok());
}
