//! Synthetic ELF cores: shapes that are too costly or too rare to get from a real process.

use std::rc::Rc;

use jweft_target::{Address, Arch, Core, FaultKind, PAGE, Process, Search, StackGauge};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const EM_X86_64: u16 = 62;
const EM_AARCH64: u16 = 183;
const BASE: u64 = 0x7000_0000;

fn words(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

fn note(kind: u32, data: &[u8]) -> Vec<u8> {
    let mut note = [5, data.len() as u32, kind].map(u32::to_le_bytes).concat();
    note.extend(b"CORE\0\0\0\0");
    note.extend(data);
    note.resize(note.len().next_multiple_of(4), 0);
    note
}

/// A core in the kernel's layout. Thread 7's registers count up from 100. Segment `n` holds the word `n`, except
/// that the first is a mapping of `file` that the core leaves out.
fn core(machine: u16, segments: u64, file: &str) -> Vec<u8> {
    let status = words([0, 0, 0, 0, 7].into_iter().chain([0; 9]).chain(100..134));
    let files = [&words([1, PAGE, BASE, BASE + 8, 0]), file.as_bytes(), b"\0"].concat();
    let notes = [note(1, &status), note(0x4649_4c45, &files)].concat();
    let notes_at = 64 + 56 * (segments + 1);
    let data_at = notes_at + notes.len() as u64;
    let extended = segments + 1 >= 0xffff;

    let mut bytes = b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0".to_vec();
    bytes.extend([4, machine, 1, 0].map(u16::to_le_bytes).concat());
    bytes.extend(words([
        0,
        64,
        if extended { data_at + 8 * segments } else { 0 },
    ]));
    bytes.extend(
        [
            0,
            0,
            64,
            56,
            (segments + 1).min(0xffff) as u16,
            64,
            extended.into(),
            0,
        ]
        .map(u16::to_le_bytes)
        .concat(),
    );
    bytes.extend(words([4, notes_at, 0, 0, notes.len() as u64, 0, 4]));
    for n in 0..segments {
        bytes.extend(words([
            1 | 6 << 32,
            data_at + 8 * n,
            BASE + n * PAGE,
            0,
            8 * n.min(1),
            8,
            1,
        ]));
    }
    bytes.extend(notes);
    bytes.extend(words(0..segments));
    if extended {
        bytes.extend(words([0, 0, 0, 0, 1, (segments + 1) << 32, 0, 0]));
    }
    bytes
}

fn open(bytes: Vec<u8>) -> Result<Rc<Process>, String> {
    Ok(Process::new(Box::new(Core::parse(bytes)?), &Search::default()).unwrap())
}

#[test]
fn more_than_65535_segments_are_all_read_even_if_the_count_is_cut_off() {
    let whole = core(EM_X86_64, 70_000, "/absent");
    let last = Address(BASE + 69_999 * PAGE);
    assert_eq!(open(whole.clone()).unwrap().memory().u64(last), Ok(69_999));

    let cut = open(whole[..whole.len() - 72].to_vec()).unwrap();
    assert_eq!(cut.memory().u64(last - PAGE), Ok(69_998));
    let fault = cut.memory().u64(last).unwrap_err();
    assert_eq!(fault.kind, FaultKind::NotDumped);
    assert!(fault.to_string().contains("cut short"), "{fault}");
    assert!(cut.warnings()[0].contains("1 of 70000 mappings"));
}

#[test]
fn each_processor_has_its_own_order_of_registers() {
    for (machine, arch, expected) in [
        (EM_X86_64, Arch::X86_64, [116, 119, 104]),
        (EM_AARCH64, Arch::Aarch64, [132, 131, 129]),
    ] {
        let process = open(core(machine, 2, "/absent")).unwrap();
        let registers = process.registers(7).unwrap();
        assert_eq!(process.arch(), arch);
        assert_eq!(
            [registers.pc(), registers.sp(), registers.fp()],
            expected.map(|value| Some(Address(value)))
        );
    }
}

#[test]
fn another_processor_is_refused_by_name() {
    assert!(
        open(core(21, 2, "/absent"))
            .err()
            .unwrap()
            .contains("PPC64")
    );
}

#[test]
fn a_data_file_fills_a_gap_only_once_it_is_vouched_for() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, words([42])).unwrap();
    let process = open(core(EM_X86_64, 2, file.path().to_str().unwrap())).unwrap();
    assert_eq!(
        process.memory().u64(Address(BASE)).unwrap_err().kind,
        FaultKind::NotDumped
    );
    process.vouch_for_file(Address(BASE));
    assert_eq!(process.memory().u64(Address(BASE)), Ok(42));
}

/// A library whose constants and relocated data share one page of the file, as small ones' do, and a core that is cut
/// after the library's first page.
#[test]
fn a_file_fills_a_cut_with_its_constants_and_never_with_relocated_data() {
    const LOAD: u64 = 1;
    const NOTE: u64 = 4;
    const READ: u64 = 4 << 32;
    const WRITE: u64 = 2 << 32;
    let header = |kind: u16, segments: u16| {
        let mut bytes = core(EM_X86_64, 0, "")[..64].to_vec();
        bytes[16..18].copy_from_slice(&kind.to_le_bytes());
        bytes[56..58].copy_from_slice(&segments.to_le_bytes());
        bytes
    };
    let mut library = header(3, 3);
    library.extend(words([LOAD | READ, 0, 0, 0, 0x100, 0x100, PAGE]));
    library.extend(words([LOAD | READ, PAGE, PAGE, 0, 8, 8, PAGE]));
    library.extend(words([
        LOAD | READ | WRITE,
        PAGE + 8,
        2 * PAGE + 8,
        0,
        8,
        8,
        PAGE,
    ]));
    library.resize(PAGE as usize, 0);
    library.extend(words([42, 43]));
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &library).unwrap();

    let mut files = words([3, PAGE]);
    for (n, page) in [(0, 0), (1, 1), (2, 1)] {
        files.extend(words([BASE + n * PAGE, BASE + (n + 1) * PAGE, page]));
    }
    files.extend(format!("{}\0", file.path().display()).repeat(3).bytes());
    let notes = [note(1, &[0; 336]), note(0x4649_4c45, &files)].concat();
    let mut bytes = header(4, 4);
    bytes.extend(words([NOTE, 64 + 4 * 56, 0, 0, notes.len() as u64, 0, 4]));
    for n in 0..3 {
        bytes.extend(words([
            LOAD | READ,
            (n + 1) * PAGE,
            BASE + n * PAGE,
            0,
            PAGE,
            PAGE,
            PAGE,
        ]));
    }
    bytes.extend(notes);
    bytes.resize(PAGE as usize, 0);
    bytes.extend(&library[..PAGE as usize]);

    let process = open(bytes).unwrap();
    assert_eq!(process.memory().u64(Address(BASE + PAGE)), Ok(42));
    let fault = process
        .memory()
        .u64(Address(BASE + 2 * PAGE + 8))
        .unwrap_err();
    assert!(fault.to_string().contains("cut short"), "{fault}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_core_is_refused_or_read_without_a_panic(
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![Just(0xff), any::<u8>()], 1..9usize), 1..6),
        keep in 400..1200usize,
    ) {
        let mut bytes = core(EM_X86_64, 4, "/absent/libjvm.so");
        for (at, value, len) in changes {
            let at = at.index(bytes.len());
            bytes[at..].iter_mut().take(len).for_each(|byte| *byte = value);
        }
        bytes.truncate(keep);
        match open(bytes) {
            Err(message) => prop_assert!(!message.is_empty()),
            Ok(process) => {
                prop_assert!(process.modules().iter().all(|module| module.symbol("main").is_none()));
                for mapping in process.mappings() {
                    let _ = process.memory().u64(mapping.end - 4);
                    let _ = StackGauge::new(&process).bounds_around(mapping.start);
                }
            }
        }
    }
}
