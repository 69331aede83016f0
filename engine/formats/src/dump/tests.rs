//! Tests on synthetic dumps. Those on dumps that a JVM wrote are in tests/test_dump_formats.py.

use jweft_analysis::diagnose;
use jweft_model::{State, frames};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;

const JAVACORE: &str = include_str!("samples/javacore.txt");
const JSTACK: &str = include_str!("samples/jstack.txt");
const JMX: &str = include_str!("samples/jmx.txt");
const PLAIN: &str = include_str!("samples/plain.txt");
const JSON: &str = include_str!("samples/dump.json");

struct Unwatched;

impl Observer for Unwatched {
    fn cancelled(&self) -> bool {
        false
    }

    fn progress(&self, _: &'static str, _: u64, _: u64) {}
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Snapshot> {
    let request = DumpRequest {
        name: "it",
        size: 0,
        number: None,
        columns: Columns {
            waits: true,
            containers: true,
            locks: true,
            ..Columns::default()
        },
    };
    read_dump(bytes.as_ref(), &request, &Unwatched)
}

/// The names of the threads in each cycle.
fn cycles(snapshot: &Snapshot) -> Vec<Vec<&str>> {
    let findings = snapshot.waits.iter().flat_map(|it| diagnose(it).findings);
    let name = |thread: usize| &*snapshot.threads[thread].name;
    Vec::from_iter(findings.map(|it| it.threads.into_iter().map(name).collect()))
}

fn warns(snapshot: &Snapshot, words: &str) -> bool {
    let warnings = snapshot.warnings.list();
    snapshot.warnings.has_gaps() && warnings.iter().any(|it| it.message.contains(words))
}

#[test]
fn a_javacore_gives_names_states_kinds_and_frames() {
    let snapshot = read(JAVACORE).unwrap();
    let threads = snapshot.threads.iter();
    assert_eq!(
        Vec::from_iter(threads.map(|it| (it.id, &*it.name, it.state, it.is_virtual))),
        [
            (Some(26), "say \"hi\"\ntwice", Some(State::Blocked), false),
            (Some(27), "second", Some(State::Waiting), false),
            (Some(28), "mounted", Some(State::TimedWaiting), true),
            (None, "unmounted", None, true),
        ]
    );
    let shown = frames::shown_of(&snapshot.stacks, snapshot.threads[0].stack, false);
    assert_eq!(
        Vec::from_iter(shown.map(|it| frames::Element(&snapshot.stacks, it).to_string())),
        [
            "shop.Till.<clinit>(Till.java:7)",
            "java.lang.Thread.run(Thread.java:9)"
        ]
    );
}

#[test]
fn a_javacores_class_cycle_is_found_if_it_names_the_initialiser_and_is_a_gap_if_not() {
    let older = read(JAVACORE).unwrap();
    assert!(cycles(&older).is_empty() && warns(&older, "names no owner"));
    let named = (JAVACORE.replace("say \"hi\"\ntwice", "first"))
        .replace("<unowned>", "<unowned> Initializing thread: \"first\"");
    let snapshot = read(named).unwrap();
    assert_eq!(cycles(&snapshot), [["first", "second"]]);
    let awaited = snapshot.waits.as_ref().unwrap().awaited(1).unwrap();
    assert_eq!(&*awaited.class, "shop.Till");
}

#[test]
fn a_cycle_through_a_monitor_and_a_lock_is_found_in_each_form() {
    let unprefixed = JSTACK.replace("0x", "");
    let double_spaced = JSTACK.replace('\n', "\n\n");
    let interleaved = JSTACK.replace("\tat shop", "INFO served \"/\"\n\tat shop");
    for text in [
        JSTACK,
        JMX,
        PLAIN,
        JSON,
        &unprefixed,
        &double_spaced,
        &interleaved,
    ] {
        let snapshot = read(text).unwrap();
        assert_eq!(cycles(&snapshot), [["first", "second"]], "{text}");
        assert_eq!(snapshot.threads.len(), 3, "{text}");
        assert!(!snapshot.warnings.has_gaps(), "{text}");
    }
}

#[test]
fn each_format_is_found_in_a_log_that_has_a_prefix_on_each_line() {
    for text in [JSTACK, JMX, PLAIN, JSON, JAVACORE] {
        let lines = text.lines().map(|it| {
            format!(
                "Jan  1 10:00:00 web java[12]: {}\n",
                it.replace('\t', "#011")
            )
        });
        let log = read(format!("started\n{}", String::from_iter(lines))).unwrap();
        let plain = read(text).unwrap();
        let frames = |it: &Snapshot| {
            Vec::from_iter(it.threads.iter().map(|thread| {
                (
                    thread.name.to_string(),
                    frames::shown_of(&it.stacks, thread.stack, true).count(),
                )
            }))
        };
        assert_eq!(frames(&log), frames(&plain), "{text}");
        assert_eq!(
            (cycles(&log), &log.source.version),
            (cycles(&plain), &plain.source.version)
        );
    }
}

#[test]
fn the_last_dump_is_read_though_its_format_is_another() {
    let snapshot = read(format!(
        "{JSTACK}{}INFO done\n",
        JSON.replace("first", "later")
    ))
    .unwrap();
    assert_eq!(cycles(&snapshot), [["later", "second"]]);
    assert!(
        snapshot
            .warnings
            .list()
            .iter()
            .any(|it| it.message.contains("2 thread dumps"))
    );
}

#[test]
fn a_logged_exception_lends_no_frame_to_a_thread() {
    let trace = "java.io.IOException: boom\n\tat other.Log.write(Log.java:1)\n\tat shop";
    let snapshot = read(JSTACK.replacen("\tat shop", trace, 1)).unwrap();
    let (stacks, thread) = (&snapshot.stacks, &snapshot.threads[1]);
    assert!(
        thread
            .error_in(stacks)
            .unwrap()
            .contains("logged exception")
    );
    assert!(
        frames::shown_of(stacks, thread.stack, true)
            .all(|it| &*stacks.method_of(it).class != "other.Log")
    );
}

#[test]
fn text_after_a_json_dump_is_noted() {
    assert!(
        read(JSON)
            .unwrap()
            .warnings
            .list()
            .iter()
            .all(|it| !it.message.contains("text follows"))
    );
    let warnings = read([JSON, JSTACK].concat()).unwrap().warnings.list();
    assert!(
        warnings
            .iter()
            .any(|it| it.message.contains("text follows"))
    );
}

#[test]
fn a_cycle_with_time_limits_is_a_gap_since_a_dump_has_no_deadlines() {
    let snapshot =
        read(JSTACK.replace("State: WAITING (parking)", "State: TIMED_WAITING (parking)")).unwrap();
    assert!(cycles(&snapshot).is_empty() && warns(&snapshot, "how long"));
}

#[test]
fn the_forms_before_jdk_8_have_no_ids_and_that_of_jdk_5_has_no_states_or_end_mark() {
    let without = |pattern: &str, text: &str| {
        regex::Regex::new(pattern)
            .unwrap()
            .replace_all(text, "")
            .into_owned()
    };
    let sixth = without(r"#\d+ \[\d+\] |java.base@25/", JSTACK);
    let fifth = without(r" +java.lang.Thread.State: .*\n|JNI global.*\n", &sixth);
    for text in [sixth, fifth] {
        let snapshot = read(&text).unwrap();
        // Without ids, a cycle may start at either thread.
        let mut cycles = cycles(&snapshot);
        cycles.iter_mut().for_each(|it| it.sort_unstable());
        assert_eq!(cycles, [["first", "second"]], "{text}");
        assert!(
            !warns(&snapshot, "cut short") && snapshot.threads.iter().all(|it| it.id.is_none())
        );
    }
}

#[test]
fn a_thread_whose_header_is_broken_is_a_gap_and_lends_its_frames_to_no_other() {
    for header in ["\"first\" #21 [15] prINFO served", "io=5"] {
        let start = JSTACK.find("\"first\"").unwrap();
        let end = start + JSTACK[start..].find('\n').unwrap();
        let snapshot = read([&JSTACK[..start], header, &JSTACK[end..]].concat()).unwrap();
        assert!(warns(&snapshot, "1 more thread"), "{header}");
        let stack = snapshot.threads[0].stack.unwrap();
        assert_eq!(snapshot.stacks.frames(stack).count(), 2);
    }
}

#[test]
fn a_blocked_thread_whose_monitor_is_not_named_is_a_gap() {
    let snapshot = read(JSTACK.replace("waiting to lock", "locked")).unwrap();
    assert!(cycles(&snapshot).is_empty() && warns(&snapshot, "which lock"));
}

#[test]
fn an_excerpt_is_no_all_clear() {
    let snapshot = read(JMX.replace("Finalizer", "third")).unwrap();
    assert!(warns(&snapshot, "only some of the threads"));
}

#[test]
fn every_cut_before_a_formats_end_mark_is_reported() {
    for (text, end) in [
        (JSTACK, "JNI"),
        (JAVACORE, "0SECTION       Javadump"),
        (JSON, "}\n"),
    ] {
        for length in 0..text.rfind(end).unwrap() {
            let cut = &text[..length];
            assert!(
                read(cut).ok().is_none_or(|it| warns(&it, "cut short")),
                "{cut}"
            );
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    /// Each edit replaces a stretch of the dump with another of its stretches and a byte.
    #[test]
    fn a_damaged_dump_is_read_or_refused_without_a_panic(
        sample in select(&[JAVACORE, JSTACK, JMX, PLAIN, JSON][..]),
        edits in prop::collection::vec((any::<[Index; 2]>(), 0..40_usize, 0..80_usize, any::<Option<u8>>()), 1..5),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        for ([to, from], removed, copied, byte) in edits {
            let to = to.index(bytes.len());
            let copy = sample.bytes().skip(from.index(sample.len())).take(copied);
            bytes.splice(to..bytes.len().min(to + removed), copy.chain(byte));
        }
        if let Ok(snapshot) = read(bytes) {
            cycles(&snapshot);
            prop_assert_eq!(snapshot.locks.map(|it| it.len()), Some(snapshot.threads.len()));
        }
    }
}
