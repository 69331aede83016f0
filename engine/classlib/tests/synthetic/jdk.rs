//! The classes of a recent JDK, with the fields that jweft reads.

use jweft_model::{Object, Value};

use crate::heap::{SyntheticHeap, reference};

pub const VIRTUAL_THREAD: &str = "java.lang.VirtualThread";
pub const MAP: &str = "java.util.concurrent.ConcurrentHashMap";
pub const NODE: &str = "java.util.concurrent.ConcurrentHashMap$Node";
pub const CONTAINER: &str = "jdk.internal.vm.ThreadContainer";
pub const CONTAINERS: &str = "jdk.internal.vm.ThreadContainers";
pub const ROOT: &str = "jdk.internal.vm.ThreadContainers$RootContainer$TrackingRootContainer";
const KEY_SET: &str = "java.util.concurrent.ConcurrentHashMap$KeySetView";

/// The numbers are no JDK's, since only the names may matter.
pub const NEW: i32 = 0;
pub const STARTED: i32 = 41;
pub const RUNNING: i32 = 42;
pub const PARKED: i32 = 43;
pub const TERMINATED: i32 = 44;
pub const SUSPENDED: i32 = 1 << 9;

/// JVM TI's bits for a platform thread's states.
pub const STATUS_RUNNABLE: i32 = 0x5;
pub const STATUS_BLOCKED: i32 = 0x401;

impl SyntheticHeap {
    pub fn of_jdk() -> Self {
        let mut heap = Self::new();
        heap.declare("java.lang.String", &["L value", "B coder"]);
        heap.declare("java.lang.Thread$FieldHolder", &["I threadStatus"]);
        let fields = [
            "J tid",
            "L name",
            "L holder",
            "Z interrupted",
            "L parkBlocker",
            "L container",
            "L headStackableScopes",
        ];
        heap.declare("java.lang.Thread", &fields);
        heap.declare(
            &format!("{VIRTUAL_THREAD} extends java.lang.Thread"),
            &["I state", "L cont", "L carrierThread", "Z parkPermit"],
        );
        for (name, value) in [
            ("NEW", NEW),
            ("STARTED", STARTED),
            ("RUNNING", RUNNING),
            ("PARKED", PARKED),
            ("TERMINATED", TERMINATED),
            ("SUSPENDED", SUSPENDED),
        ] {
            heap.set_static(VIRTUAL_THREAD, name, Value::Int(value));
        }
        heap.declare("java.lang.VirtualThread$VThreadContinuation", &["L target"]);
        heap.declare(KEY_SET, &["L map"]);
        heap.declare(MAP, &["L table", "I sizeCtl"]);
        heap.declare(NODE, &["L key", "L next", "I hash"]);
        heap.declare("jdk.internal.vm.StackableScope", &["L owner", "L previous"]);
        heap.declare(
            &format!("{CONTAINER} extends jdk.internal.vm.StackableScope"),
            &[],
        );
        heap.declare(&format!("{ROOT} extends {CONTAINER}"), &[]);
        heap.declare(CONTAINERS, &[]);
        heap
    }

    /// A string of ASCII characters.
    pub fn string(&mut self, text: &str) -> Object {
        let value = self.primitives("[B", text.as_bytes());
        self.object("java.lang.String", &[("value", reference(value))])
    }

    pub fn platform_thread(&mut self, id: i64, status: i32) -> Object {
        let status = [("threadStatus", Value::Int(status))];
        let holder = self.object("java.lang.Thread$FieldHolder", &status);
        let fields = [("tid", Value::Long(id)), ("holder", reference(holder))];
        self.object("java.lang.Thread", &fields)
    }

    pub fn virtual_thread(&mut self, id: i64, state: i32) -> Object {
        let continuation = self.object("java.lang.VirtualThread$VThreadContinuation", &[]);
        let fields = [
            ("tid", Value::Long(id)),
            ("state", Value::Int(state)),
            ("cont", reference(continuation)),
        ];
        self.object(VIRTUAL_THREAD, &fields)
    }

    /// The first node of a map's bin that has these keys.
    pub fn bin(&mut self, keys: &[Object]) -> Option<Object> {
        keys.iter().fold(None, |next, &key| {
            let fields = [("key", reference(key)), ("next", Value::Reference(next))];
            Some(self.object(NODE, &fields))
        })
    }

    /// A `ConcurrentHashMap.newKeySet()` with these bins.
    pub fn key_set(&mut self, bins: &[Option<Object>]) -> Object {
        let table = self.references(bins);
        let map = self.object(MAP, &[("table", reference(table))]);
        self.object(KEY_SET, &[("map", reference(map))])
    }

    pub fn set_of(&mut self, keys: &[Object]) -> Object {
        let bin = self.bin(keys);
        self.key_set(&[bin, None])
    }

    /// Makes the root container, which tracks the threads in `set`.
    pub fn root(&mut self, set: Object) -> Object {
        let root = self.object(ROOT, &[]);
        self.set_static(CONTAINERS, "ROOT_CONTAINER", reference(root));
        self.set_static(ROOT, "VTHREADS", reference(set));
        root
    }
}
