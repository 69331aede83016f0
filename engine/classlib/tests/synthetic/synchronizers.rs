//! The queue of an `AbstractQueuedSynchronizer`, and the state of a read-write lock.

use jweft_classlib::{ReadWriteLock, Synchronizer};
use jweft_model::{Object, Value};

use crate::heap::{SyntheticHeap, reference};
use crate::jdk::PARKED;

const SYNC: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer";
const NODE: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer$Node";
const SHARED: &str = "java.util.concurrent.locks.AbstractQueuedSynchronizer$SharedNode";
const NULL: Value = Value::Reference(None);

/// A lock for which a writer waits, and behind it two readers.
struct Queue {
    heap: SyntheticHeap,
    lock: Object,
    /// The head, and then a node for each thread.
    nodes: Vec<Object>,
    threads: [Object; 3],
}

impl Queue {
    fn since_jdk_14() -> Self {
        Self::new(&["L waiter", "I status"], |heap, thread, is_shared| {
            let fields = [("waiter", thread), ("status", Value::Int(1))];
            heap.object(if is_shared { SHARED } else { NODE }, &fields)
        })
    }

    fn before_jdk_14() -> Self {
        let fields = ["L thread", "I waitStatus", "L nextWaiter"];
        Self::new(&fields, |heap, thread, is_shared| {
            let marker = Value::Reference(is_shared.then(|| heap.object(NODE, &[])));
            let signal = ("waitStatus", Value::Int(-1));
            heap.object(NODE, &[("thread", thread), signal, ("nextWaiter", marker)])
        })
    }

    fn new(fields: &[&str], node: fn(&mut SyntheticHeap, Value, bool) -> Object) -> Self {
        let mut heap = SyntheticHeap::of_jdk();
        heap.declare(SYNC, &["L head", "L tail"]);
        heap.declare(NODE, &[fields, &["L prev", "L next"]].concat());
        heap.declare(&format!("{SHARED} extends {NODE}"), &[]);
        let threads = [31, 32, 33].map(|id| heap.virtual_thread(id, PARKED));
        let mut nodes = vec![node(&mut heap, NULL, false)];
        for (ahead, thread) in threads.into_iter().enumerate() {
            let new = node(&mut heap, reference(thread), ahead > 0);
            heap.set(new, "prev", reference(nodes[ahead]));
            heap.set(nodes[ahead], "next", reference(new));
            nodes.push(new);
        }
        let ends = [("head", reference(nodes[0])), ("tail", reference(nodes[3]))];
        let lock = heap.object(SYNC, &ends);
        Self {
            heap,
            lock,
            nodes,
            threads,
        }
    }

    /// From front to back, the index of each thread that is found; and the damage.
    fn read(&self) -> (Vec<usize>, Option<String>) {
        let queue = Synchronizer(self.heap.at(self.lock)).queue().unwrap();
        let index = |thread| self.threads.iter().position(|&it| it == thread).unwrap();
        let found = queue.nodes.iter().rev().map(|node| index(node.thread));
        (found.collect(), queue.damage.map(|it| it.to_string()))
    }

    /// From front to back, whether each thread is a reader and whether it has been signalled.
    fn flags(&self) -> Vec<(bool, bool)> {
        let queue = Synchronizer(self.heap.at(self.lock)).queue().unwrap();
        let nodes = queue.nodes.iter().rev();
        Vec::from_iter(nodes.map(|it| (it.is_shared().unwrap(), it.is_signalled().unwrap())))
    }
}

#[test]
fn both_forms_of_the_queue_read_alike() {
    // Since JDK 14 a signal is marked in the thread's own node, and before that in the one ahead.
    for (mut queue, marked, status) in [
        (Queue::since_jdk_14(), 1, "status"),
        (Queue::before_jdk_14(), 0, "waitStatus"),
    ] {
        assert_eq!(queue.read(), (vec![0, 1, 2], None));
        assert_eq!(
            queue.flags(),
            [(false, false), (true, false), (true, false)]
        );
        queue.heap.set(queue.nodes[marked], status, Value::Int(0));
        assert_eq!(queue.flags(), [(false, true), (true, false), (true, false)]);
    }
}

#[test]
fn a_cancelled_node_and_a_forward_link_that_is_not_yet_set_lose_nobody() {
    let mut queue = Queue::since_jdk_14();
    queue.heap.set(queue.nodes[2], "waiter", NULL);
    queue.heap.set(queue.nodes[2], "next", NULL);
    assert_eq!(queue.read(), (vec![0, 2], None));
}

#[test]
fn only_the_thread_that_is_becoming_the_head_may_lack_a_backward_link() {
    let mut queue = Queue::since_jdk_14();
    queue.heap.set(queue.nodes[1], "prev", NULL);
    assert_eq!(queue.read(), (vec![0, 1, 2], None));
    queue.heap.set(queue.nodes[2], "prev", NULL);
    let (found, damage) = queue.read();
    assert_eq!(found, [2]);
    assert!(damage.unwrap().ends_with("its links end before its head"));
}

#[test]
fn a_cyclic_queue_is_damage() {
    let mut queue = Queue::since_jdk_14();
    queue
        .heap
        .set(queue.nodes[1], "prev", reference(queue.nodes[3]));
    let (mut found, damage) = queue.read();
    found.sort_unstable();
    found.dedup();
    assert_eq!(found, [0, 1, 2]);
    assert!(damage.unwrap().ends_with("its links form a cycle"));
}

#[test]
fn a_foreign_object_in_the_queue_is_damage_that_names_its_class() {
    let mut queue = Queue::since_jdk_14();
    queue.heap.declare("app.Link", &["L waiter", "L prev"]);
    let foreign = queue.heap.object("app.Link", &[]);
    queue.heap.set(queue.nodes[2], "prev", reference(foreign));
    let damage = format!("cannot read the queue's node at {foreign}: it is a app.Link");
    assert_eq!(queue.read(), (vec![1, 2], Some(damage)));
}

#[test]
fn read_holds_are_the_upper_half_of_a_state_of_either_width() {
    for (field, state, holds) in [
        ("I state", Value::Int(3 << 16), 3),
        ("I state", Value::Int(-1 << 16), 65_535),
        ("J state", Value::Long(70_000 << 32), 70_000),
        ("J state", Value::Long(3 << 16), 0),
    ] {
        let mut heap = SyntheticHeap::new();
        heap.declare(SYNC, &[field]);
        let lock = heap.object(SYNC, &[("state", state)]);
        assert_eq!(ReadWriteLock(heap.at(lock)).read_holds().unwrap(), holds);
    }
}
