//! What the back end makes of synthetic images.

use jweft_model::{Detail, Object, Owner, Reach, Severity, SlotKind, State, Thread, Value, Vm};
use jweft_target::Address;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::blob::blob;
use super::image::{ARENA, Builder, NEW, PARKED, PINNED, Platform, Stack, Virtual, offset};
use super::stack::STACK_SIZE;
use crate::check_blob;
use crate::linkage::RAS_BLOB;

const WORKER: [&str; 4] = [
    "park:500 interpreted",
    "inner:302 inlined",
    "outer:205 compiled",
    "run:103 interpreted",
];
const CARRIER: [&str; 1] = ["schedule:907 interpreted"];

/// A carrier, and a parked virtual thread on the collector's list.
struct Scene {
    image: Builder,
    carrier: Platform,
    worker: Virtual,
    worker_stack: Stack,
    /// What the worker's frames refer to.
    text: Address,
}

impl Scene {
    fn new(shift: u64) -> Self {
        let mut image = Builder::new(&blob(shift));
        let text = image.string("held");
        let (mut stack, schedule) = (image.stack(false), image.method("schedule", "", 900));
        image.call(&mut stack, schedule, 7, &[]);
        let carrier = image.platform_thread("carrier", stack);

        let (mut stack, run) = (image.stack(true), image.method("run", "LI", 100));
        image.call(&mut stack, run, 3, &[text.0, 42]);
        let [outer, inner, park] = [("outer", 200), ("inner", 300), ("park", 500)]
            .map(|(name, line)| image.method(name, "", line));
        let pc = image.compile((outer, 5), (inner, 2));
        image.call_through(&mut stack, pc, text, park);
        Self {
            worker: image.virtual_thread("worker", PARKED, Some(stack), image.list),
            worker_stack: stack,
            image,
            carrier,
            text,
        }
    }

    fn open(&self) -> Box<dyn Vm> {
        self.image.open().unwrap()
    }

    fn refusal(&self) -> String {
        self.image.open().err().expect("a refusal").to_string()
    }
}

fn list(vm: &dyn Vm, reach: Reach) -> jweft_model::Result<Vec<Thread>> {
    let (mut threads, found) = (Vec::new(), vm.find_virtual_threads(reach)?);
    vm.read_virtual_threads(&found.objects, &mut |thread| {
        threads.push(thread);
        Ok(())
    })?;
    threads.extend(found.unreadable);
    Ok(threads)
}

fn virtual_threads(vm: &dyn Vm) -> Vec<Thread> {
    list(vm, Reach::Alive).unwrap()
}

fn names(threads: &[Thread]) -> Vec<&str> {
    threads.iter().map(|thread| &*thread.name).collect()
}

/// The frames that a stack trace shows, and why some are missing.
fn trace(vm: &dyn Vm, address: Address) -> (Vec<String>, Option<String>) {
    let (mut thread, stacks) = (vm.thread_at(address).unwrap(), vm.stacks());
    vm.trace(&mut thread);
    let stack = thread.stack.unwrap();
    let frames = stacks.frames(stack).map(|id| stacks.frame(id));
    let shown = frames.filter(|frame| !frame.hidden).map(|frame| {
        let name = &stacks.method(frame.method).name;
        format!("{name}:{} {}", frame.line, frame.kind.name().unwrap())
    });
    (shown.collect(), stacks.end(stack).error().map(String::from))
}

#[track_caller]
fn assert_stack(vm: &dyn Vm, address: Address, expected: &[&str]) {
    let (frames, error) = trace(vm, address);
    assert_eq!(error, None);
    assert_eq!(frames, expected);
}

#[test]
fn a_stack_is_walked_whatever_offsets_the_blob_gives() {
    for shift in [0, 8, 40] {
        let scene = Scene::new(shift);
        let vm = scene.open();
        assert_eq!(names(&virtual_threads(&*vm)), ["worker"]);
        assert_stack(&*vm, scene.worker.object, &WORKER);
        assert_eq!(vm.heap().warnings().list(), []);
    }
}

#[test]
fn each_address_that_ddr_prints_names_the_thread() {
    let scene = Scene::new(0);
    let (vm, worker) = (scene.open(), scene.worker);
    for address in [worker.object, worker.continuation, worker.structure] {
        assert_eq!(&*vm.thread_at(address).unwrap().name, "worker");
    }
    assert_stack(&*vm, scene.carrier.structure, &CARRIER);
    let refusal = vm.thread_at(scene.text).unwrap_err().to_string();
    assert!(refusal.contains("is a java.lang.String"), "{refusal}");
}

#[test]
fn each_thread_keeps_its_own_frames_at_every_step_of_mounting() {
    let mut scene = Scene::new(0);
    scene
        .image
        .put_narrow(scene.worker.object + offset::VIRTUAL_STATE, PINNED);
    for step in [Builder::pair, Builder::swap, Builder::record] {
        step(&mut scene.image, scene.worker, scene.carrier);
        let vm = scene.open();
        assert_stack(&*vm, scene.worker.object, &WORKER);
        assert_stack(&*vm, scene.carrier.object, &CARRIER);
        let worker = vm.thread_at(scene.worker.object).unwrap();
        assert_eq!(&*worker.carrier().unwrap().name, "carrier");
        assert_eq!(vm.inconsistencies(&worker).unwrap(), [""; 0]);
    }
}

#[test]
fn a_running_thread_is_walked_from_where_it_is_and_never_from_its_old_record() {
    let mut scene = Scene::new(0);
    let image = &mut scene.image;
    let (mut stack, outer, inner) = (
        image.stack(false),
        image.method("outer", "", 10),
        image.method("inner", "", 50),
    );
    image.call(&mut stack, outer, 1, &[]);
    let thread = image.platform_thread("busy", stack);
    image.call(&mut stack, inner, 4, &[]);
    let registers = image.interpret(thread, stack.top);

    let vm = scene.open();
    let (frames, error) = trace(&*vm, thread.object);
    assert!(frames.is_empty() && error.unwrap().contains("lacks its registers"));

    let tid = vm.thread_at(thread.object).unwrap().os_tid().unwrap();
    scene.image.memory.thread(tid, registers);
    assert_stack(
        &*scene.open(),
        thread.object,
        &["inner:54 interpreted", "outer:11 interpreted"],
    );
}

#[test]
fn objects_are_told_from_numbers_in_interpreted_and_compiled_frames() {
    let scene = Scene::new(0);
    let vm = scene.open();
    let walk = vm.walk(&vm.thread_at(scene.worker.object).unwrap(), Detail::Slots);
    let values = |depth: usize, kind| {
        let slots = walk.activations[depth].slots.iter();
        let slots = slots.filter(|slot| slot.kind == kind);
        slots
            .map(|slot| slot.value.clone().unwrap())
            .collect::<Vec<_>>()
    };
    let text = Value::Reference(Object::at(scene.text));
    assert_eq!(
        values(2, SlotKind::Operand),
        [text, Value::Raw(0), Value::Raw(0)]
    );
    assert_eq!(values(3, SlotKind::Local), [text, Value::Int(42)]);
}

#[test]
fn continuations_still_in_a_threads_buffer_are_listed() {
    let mut scene = Scene::new(0);
    for name in ["first", "second"] {
        let stack = Some(scene.image.stack(true));
        scene
            .image
            .virtual_thread(name, PARKED, stack, scene.carrier.buffer);
    }
    assert_eq!(
        names(&virtual_threads(&*scene.open())),
        ["worker", "first", "second"]
    );
}

#[test]
fn a_continuation_without_a_structure_says_so_and_the_list_goes_on() {
    let mut scene = Scene::new(0);
    let list = scene.image.list;
    let unstarted = scene.image.virtual_thread("unstarted", NEW, None, list);
    let lost = scene.image.virtual_thread("lost", PARKED, None, list);
    let vm = scene.open();
    let threads = virtual_threads(&*vm);
    assert_eq!(names(&threads), ["worker", "unstarted", "lost"]);
    assert_stack(&*vm, unstarted.object, &[]);
    assert!(vm.details(&threads[1]).unwrap()[0].1.starts_with("none"));
    assert!(
        trace(&*vm, lost.object)
            .1
            .unwrap()
            .contains("no J9VMContinuation")
    );
}

#[test]
fn a_dump_without_os_threads_has_every_java_thread_and_its_java_stack() {
    let mut scene = Scene::new(0);
    let stack = scene.image.stack(false);
    scene.image.platform_thread("second", stack);
    let vm = scene.open();
    let threads = vm.platform_threads().unwrap();
    assert_eq!(names(&threads), ["carrier", "second"]);
    assert_eq!(threads[1].state, Some(State::Waiting));
    let stacks = vm.os_stacks().unwrap();
    assert_eq!(Some(stacks[1].os_tid), threads[1].os_tid());
    let java = stacks[1].java_stack.as_ref().unwrap();
    assert_eq!(java.range.end - java.range.start, STACK_SIZE);
    assert_eq!(java.range.end - java.used, stack.top.sp);
}

#[test]
fn an_unmounted_thread_is_named_as_a_monitors_owner() {
    let mut scene = Scene::new(0);
    let (layout, owner) = (scene.image.layout.clone(), scene.worker.structure);
    let (locks, unmounted) = (
        layout.locks.get().unwrap(),
        layout.unmounted_locks.get().unwrap(),
    );
    let image = &mut scene.image;
    // The mark that stands in for an OS thread is in no blob before 0.53, so any value must do.
    let raw = image.structure(&[
        (locks.raw_monitor.owner, 1),
        (locks.raw_monitor.object, scene.text.0),
    ]);
    let monitor = image.structure(&[
        (locks.monitor.raw, raw.0),
        (unmounted.monitor.owner, owner.0),
    ]);
    image.put(
        monitor + locks.monitor.lock_word,
        monitor.0 | locks.bits.inflated,
    );
    let buckets = image.table(&[monitor.0]);
    let table = image.structure(&[
        (locks.table.buckets, buckets.0),
        (locks.table.length, 1),
        (locks.table.node_size, 256),
    ]);
    let tables = image.table(&[table.0]);
    image.fill(
        image.vm,
        &[
            (locks.vm.tables, tables.0),
            (locks.vm.table_count, 1),
            (
                layout.vm.runtime_flags3.unwrap(),
                layout.options.unmount_with_monitors.unwrap(),
            ),
        ],
    );

    let vm = scene.open();
    let worker = vm.thread_at(scene.worker.object).unwrap();
    let monitor = vm.monitor(Object::at(scene.text).unwrap()).unwrap();
    assert_eq!(monitor.owner, Owner::Thread(worker.id.unwrap()));
}

#[test]
fn a_broken_list_is_made_good_from_the_heap() {
    let mut scene = Scene::new(0);
    let (stack, list) = (Some(scene.image.stack(true)), scene.image.list);
    let head = scene.image.virtual_thread("head", PARKED, stack, list);
    scene
        .image
        .put_narrow(head.continuation + offset::LINK, scene.text.0);
    let vm = scene.open();
    assert_eq!(names(&virtual_threads(&*vm)), ["worker", "head"]);
    let warnings = vm.heap().warnings().list();
    assert_eq!(warnings[0].severity, Severity::Note);
    assert!(warnings[0].message.contains("the heap was searched"));
}

#[test]
fn a_smashed_return_address_keeps_the_frames_above_it() {
    let mut scene = Scene::new(0);
    let slot = scene.worker_stack.top.sp + scene.image.layout.j2i_frame.pc;
    scene.image.put(slot, 0x4141_4141);
    let (frames, error) = trace(&*scene.open(), scene.worker.object);
    assert_eq!(frames, WORKER[..1]);
    assert!(error.unwrap().contains("0x41414141"));
}

#[test]
fn a_missing_blob_is_named_as_the_cause() {
    let mut scene = Scene::new(0);
    scene.image.put(scene.image.ras + RAS_BLOB, 0);
    let refusal = scene.refusal();
    for part in ["no DDR blob", "the VM loaded none", "j9ddr.dat", "--jdk"] {
        assert!(refusal.contains(part), "{refusal}");
    }
}

#[test]
fn another_builds_blob_is_named_as_the_cause() {
    let mut scene = Scene::new(0);
    scene.image.load_blob(&blob(8));
    assert!(scene.refusal().contains("another build's"));
}

#[test]
fn a_blob_that_lacks_a_member_names_it() {
    let mut bytes = blob(0);
    let name = memchr::memmem::find(&bytes, b"callInReturnPC").unwrap();
    bytes[name] = b'C';
    let refusal = check_blob(&bytes).unwrap_err().to_string();
    assert!(refusal.contains("J9JavaVM.callInReturnPC"), "{refusal}");
}

/// A scene whose VM has a blob without the member or constant `name`.
fn without(name: &str) -> Scene {
    let (mut scene, mut bytes) = (Scene::new(0), blob(0));
    let place = memchr::memmem::find(&bytes, name.as_bytes()).unwrap();
    bytes[place] = b'?';
    scene.image.load_blob(&bytes);
    scene
}

#[test]
fn a_member_that_one_answer_needs_costs_that_answer_alone() {
    type Question = fn(&dyn Vm, &Scene) -> Option<jweft_model::Error>;
    let questions: [(&str, Question); 5] = [
        ("monitorTableCount", |vm, scene| {
            vm.monitor(Object::at(scene.text)?).err()
        }),
        ("hashSaltTable", |vm, scene| {
            vm.heap().identity_hash(Object::at(scene.text)?).err()
        }),
        ("_tableRegionCount", |vm, _| {
            vm.heap().objects(&mut |_, _| Ok(())).err()
        }),
        ("J9THREAD_CATEGORY_SYSTEM_THREAD", |vm, _| {
            vm.stack_pools().err()
        }),
        ("debugEventData1", |vm, scene| {
            vm.details(&vm.thread_at(scene.carrier.object).unwrap())
                .err()
        }),
    ];
    for (missing, _) in questions {
        let scene = without(missing);
        let vm = scene.open();
        assert_eq!(names(&virtual_threads(&*vm)), ["worker"]);
        assert_stack(&*vm, scene.worker.object, &WORKER);
        for (needed, ask) in questions {
            let refusal = ask(&*vm, &scene).map(|error| error.to_string());
            assert_eq!(
                refusal.is_some(),
                needed == missing,
                "{needed}: {refusal:?}"
            );
            assert!(refusal.is_none_or(|refusal| refusal.contains(missing)));
        }
    }
}

#[test]
fn frames_are_given_where_their_slots_cannot_be() {
    let scene = without("scalarTempSlots");
    let vm = scene.open();
    let walk = vm.walk(&vm.thread_at(scene.worker.object).unwrap(), Detail::Slots);
    assert_eq!(walk.end.error(), None);
    assert!(walk.activations.len() >= WORKER.len());
    assert!(
        vm.heap().warnings().list()[0]
            .message
            .contains("scalarTempSlots")
    );
}

#[test]
fn the_heap_stands_in_for_lists_that_the_blob_does_not_describe() {
    assert_eq!(
        names(&virtual_threads(&*without("_priorHead").open())),
        ["worker"]
    );
}

/// A scene whose VM says that it implements this release of Java.
fn of_release(release: &str) -> Scene {
    let mut scene = Scene::new(0);
    let image = &mut scene.image;
    let level = Address(image.get(image.ras + image.layout.ras.service_level));
    image.memory.write(
        level,
        format!("JRE {release} Linux amd64-64 (build synthetic)\0").as_bytes(),
    );
    scene
}

#[test]
fn releases_with_other_strings_and_method_handles_are_refused_by_name() {
    assert!(of_release("1.8.0").refusal().contains("OpenJ9 for Java 8,"));
    assert!(of_release("11").refusal().contains("OpenJ9 for Java 11,"));
    assert_eq!(of_release("17").open().description().release, Some(17));
}

#[test]
fn a_release_newer_than_any_tested_is_read_with_one_note() {
    let scene = of_release("99");
    let vm = scene.open();
    assert_stack(&*vm, scene.worker.object, &WORKER);
    let [note] = &vm.heap().warnings().list()[..] else {
        panic!("not one warning")
    };
    assert!(note.severity == Severity::Note && note.message.contains("Java 99 is newer"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(9),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_blob_that_is_cut_short_is_refused(end: prop::sample::Index) {
        let bytes = blob(0);
        prop_assert!(check_blob(&bytes[..end.index(bytes.len())]).is_err());
    }

    #[test]
    fn no_damage_to_a_blob_causes_a_panic(damage: [(prop::sample::Index, u8); 3]) {
        let (mut scene, mut bytes) = (Scene::new(0), blob(0));
        // The records, where a byte matters most, take the first third or so.
        for (place, byte) in damage {
            let place = place.index(bytes.len() / 3);
            bytes[place] = byte;
        }
        scene.image.load_blob(&bytes);
        read_everything(&scene);
    }

    #[test]
    fn no_damage_to_a_vm_causes_a_panic(
        damage: [(prop::sample::Index, prop::sample::Index); 2],
        wild in prop::option::of(prop_oneof![Just(0), Just(u64::MAX), any::<u64>()]),
    ) {
        let mut scene = Scene::new(0);
        let words = (ARENA.0..scene.image.arena_top.0).step_by(8).map(Address);
        let used: Vec<_> = words.filter(|&word| scene.image.get(word) != 0).collect();
        for (place, source) in damage {
            let word = wild.unwrap_or(scene.image.get(*source.get(&used)));
            scene.image.put(*place.get(&used), word);
        }
        read_everything(&scene);
    }
}

/// Asks every question, and takes any answer.
fn read_everything(scene: &Scene) {
    let Ok(vm) = scene.image.open() else { return };
    let mut threads = vm.platform_threads().unwrap_or_default();
    threads.extend(list(&*vm, Reach::Heap).unwrap_or_default());
    for thread in &mut threads {
        vm.trace(thread);
        let _ = (vm.walk(thread, Detail::Slots), vm.wait(thread));
        let _ = (vm.details(thread), vm.inconsistencies(thread));
        let _ = vm.loose_references(thread);
    }
    let _ = (vm.os_stacks(), vm.stack_pools());
    let _ = (vm.settings(), vm.full_heap(), vm.heap().unfinalized());
    let _ = vm.heap().roots(&mut |_, _| Ok(()));
    let _ = vm.heap().objects(&mut |_, _| Ok(()));
}
