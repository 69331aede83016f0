//! `Thread` and `VirtualThread`.

use jweft_model::{Object, State, Thread, Value, VmState};

use crate::heap::{SyntheticHeap, reference, wild_object};
use crate::jdk::{
    PARKED, ROOT, RUNNING, STARTED, STATUS_BLOCKED, STATUS_RUNNABLE, SUSPENDED, VIRTUAL_THREAD,
};

fn read(heap: &SyntheticHeap, thread: Object) -> Thread {
    heap.library().thread(heap, thread).unwrap()
}

#[test]
fn a_platform_threads_state_comes_from_its_status_bits() {
    let mut heap = SyntheticHeap::of_jdk();
    for (status, state) in [
        (0, State::New),
        (STATUS_RUNNABLE, State::Runnable),
        (STATUS_BLOCKED, State::Blocked),
        (0x291, State::Waiting),
        (0xe1, State::TimedWaiting),
        (0x2, State::Terminated),
    ] {
        let thread = heap.platform_thread(3, status);
        let thread = read(&heap, thread);
        assert_eq!((thread.state, thread.is_virtual), (Some(state), false));
    }
}

#[test]
fn a_thread_of_jdk_17_holds_its_own_status_whatever_a_subclass_calls_its_fields() {
    let mut heap = SyntheticHeap::new();
    heap.declare("java.lang.String", &["L value", "B coder"]);
    let fields = ["J tid", "L name", "L parkBlocker", "I threadStatus"];
    heap.declare("java.lang.Thread", &fields);
    heap.declare("app.Worker extends java.lang.Thread", &["L name"]);
    let name = reference(heap.string("the subclass's own"));
    let status = ("threadStatus", Value::Int(STATUS_BLOCKED));
    let worker = heap.object(
        "app.Worker",
        &[("tid", Value::Long(9)), status, ("name", name)],
    );
    let thread = read(&heap, worker);
    assert_eq!((thread.id, thread.state), (Some(9), Some(State::Blocked)));
    assert_eq!((&*thread.name, thread.error), ("", None));
}

#[test]
fn a_virtual_threads_state_is_found_by_the_name_of_its_constant() {
    let mut heap = SyntheticHeap::of_jdk();
    for state in [PARKED, PARKED | SUSPENDED] {
        let thread = heap.virtual_thread(31, state);
        let thread = read(&heap, thread);
        assert!(thread.is_virtual && thread.continuation.is_some());
        assert_eq!(thread.state, Some(State::Waiting));
        assert_eq!(thread.vm_state, Some(VmState::Parked));
    }
}

#[test]
fn a_running_virtual_thread_has_the_state_of_its_carrier() {
    let mut heap = SyntheticHeap::of_jdk();
    let thread = heap.virtual_thread(31, RUNNING);
    assert_eq!(read(&heap, thread).state, Some(State::Runnable));
    let carrier = heap.platform_thread(21, STATUS_BLOCKED);
    heap.set(thread, "carrierThread", reference(carrier));
    assert_eq!(read(&heap, thread).state, Some(State::Blocked));
}

#[test]
fn a_started_virtual_thread_is_new_until_it_has_a_container() {
    let mut heap = SyntheticHeap::of_jdk();
    let thread = heap.virtual_thread(31, STARTED);
    assert_eq!(read(&heap, thread).state, Some(State::New));
    let root = heap.object(ROOT, &[]);
    heap.set(thread, "container", reference(root));
    assert_eq!(read(&heap, thread).state, Some(State::Runnable));
}

#[test]
fn an_unknown_state_is_reported_and_not_guessed() {
    let mut heap = SyntheticHeap::of_jdk();
    let thread = heap.virtual_thread(31, 77);
    let thread = read(&heap, thread);
    assert_eq!((thread.id, thread.state), (Some(31), None));
    assert!(thread.error.unwrap().ends_with("doesn't know its state 77"));
}

#[test]
fn short_and_long_names_are_read_whole() {
    let mut heap = SyntheticHeap::of_jdk();
    let threads = [0, 1, 64, 65, 5000].map(|length| {
        let (thread, name) = (heap.virtual_thread(31, PARKED), "n".repeat(length));
        let string = heap.string(&name);
        heap.set(thread, "name", reference(string));
        (thread, name)
    });
    // The second round is answered from what the library has kept.
    for (thread, name) in threads.iter().chain(&threads) {
        assert_eq!(read(&heap, *thread).name, name);
    }
}

#[test]
fn a_damaged_name_costs_neither_the_state_nor_the_stack() {
    let mut heap = SyntheticHeap::of_jdk();
    let thread = heap.virtual_thread(31, PARKED);
    heap.set(thread, "name", reference(wild_object()));
    let thread = read(&heap, thread);
    assert!(thread.state.is_some() && thread.continuation.is_some());
    assert!(thread.error.unwrap().contains("0xdead0000"));
}

#[test]
fn an_object_that_is_no_thread_says_what_it_is() {
    let mut heap = SyntheticHeap::of_jdk();
    let string = heap.string("");
    let thread = read(&heap, string);
    assert_eq!(thread.id, None);
    assert!(thread.error.unwrap().ends_with("it is a java.lang.String"));
}

#[test]
fn a_parked_thread_with_a_permit_or_an_interrupt_is_not_asleep() {
    let mut heap = SyntheticHeap::of_jdk();
    for flag in ["parkPermit", "interrupted"] {
        let thread = heap.virtual_thread(31, PARKED);
        assert!(heap.view().is_asleep(&read(&heap, thread)).unwrap());
        heap.set(thread, flag, Value::Boolean(true));
        assert!(!heap.view().is_asleep(&read(&heap, thread)).unwrap());
    }
}

#[test]
fn a_continuation_belongs_only_to_the_thread_that_names_it() {
    let mut heap = SyntheticHeap::of_jdk();
    let wrapper = format!("{VIRTUAL_THREAD}$VThreadContinuation$1");
    heap.declare(&wrapper, &["L val$vthread"]);
    let threads = [31, 32].map(|id| heap.virtual_thread(id, PARKED));
    let task = heap.object(&wrapper, &[("val$vthread", reference(threads[0]))]);
    for (thread, owner) in [(threads[0], Some(threads[0])), (threads[1], None)] {
        let continuation = read(&heap, thread).continuation.unwrap();
        heap.set(continuation, "target", reference(task));
        let found = heap.library().thread_of_continuation(&heap, continuation);
        assert_eq!(found.unwrap(), owner);
    }
}
