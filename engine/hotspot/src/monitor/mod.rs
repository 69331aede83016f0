//! Who owns an object's monitor, in every locking mode.

mod lock_stack;
mod wait;

use std::cell::OnceCell;
use std::ops::Range;

use jweft_classlib::{Library, cached};
use jweft_model::{Class, Context, Error, Heap, Monitor, Object, Owner, Result, limits};
use jweft_target::Address;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::heap::constants::OWNER_MARKERS;
use crate::heap::{JavaHeap, Lock};
use crate::tables::{Field, Tables};

/// A `JavaThread`, and the Java thread that it runs: the mounted one, if there is one.
struct Runner {
    address: Address,
    stack: Range<Address>,
    object: Option<Object>,
    owner: Owner,
}

/// The indexes that [`Locks`] builds on first use. Keep one for each stop.
#[derive(Default)]
pub struct LockCache {
    layout: OnceCell<Layout>,
    runners: OnceCell<Vec<Runner>>,
    on_lock_stacks: OnceCell<FxHashMap<Object, Owner>>,
    in_chunks: OnceCell<FxHashMap<Object, Owner>>,
    monitors: OnceCell<Monitors>,
    init_locks: OnceCell<FxHashMap<Object, Class>>,
    waiter: OnceCell<Option<u32>>,
}

/// The VM's list of monitors.
struct Monitors {
    by_object: FxHashMap<Object, Address>,
    damage: Option<Error>,
}

struct Layout {
    owner: Field,
    object: Field,
    /// Monitors have held their objects through weak handles since JDK 15.
    object_in_handle: bool,
    /// Since JDK 24 the owner is a thread id, and a lock in a frame has a field of its own.
    owner_is_id: bool,
    stack_locker: Option<Field>,
    markers: (u64, u64),
}

/// Answers `Vm::monitor` and `Vm::wait`.
#[derive(Clone, Copy)]
pub struct Locks<'a> {
    /// The VM's heap.
    pub heap: &'a JavaHeap,
    /// Its tables.
    pub tables: &'a Tables,
    /// Its class library.
    pub library: &'a Library,
    /// What earlier calls found.
    pub cache: &'a LockCache,
}

impl<'a> Locks<'a> {
    fn layout(self) -> Result<&'a Layout> {
        cached(&self.cache.layout, || {
            let tables = self.tables;
            let marker = |name| tables.find_constant(name).map(|value| value as u64);
            let markers = marker("ObjectMonitor::ANONYMOUS_OWNER")
                .zip(marker("ObjectMonitor::DEFLATER_MARKER"));
            Ok(Layout {
                owner: tables.field("ObjectMonitor::_owner")?,
                object: tables.field("ObjectMonitor::_object")?,
                object_in_handle: tables.is_at_least(15)?,
                owner_is_id: tables.is_at_least(24)?,
                stack_locker: tables.find_field("ObjectMonitor::_stack_locker"),
                markers: markers.unwrap_or(OWNER_MARKERS),
            })
        })
    }

    fn runners(self) -> Result<&'a [Runner]> {
        let (heap, memory) = (self.heap, self.heap.memory());
        let runners = cached(&self.cache.runners, || {
            let (base, size) = (
                self.tables.field("JavaThread::_stack_base")?,
                self.tables.field("JavaThread::_stack_size")?,
            );
            let runner = |address| {
                let mounted = heap.thread_root(address, "JavaThread::_vthread")?;
                let object = mounted.or(heap.thread_root(address, "JavaThread::_threadObj")?);
                let id = object
                    .map(|object| self.library.thread_id(heap, object))
                    .transpose()?;
                let base = base.pointer(memory, address)?;
                let stack = base - size.unsigned(memory, address)?..base;
                Ok(Runner {
                    address,
                    stack,
                    object,
                    owner: id.map_or(Owner::Unknown, Owner::Thread),
                })
            };
            let survive = |address| {
                heap.warnings()
                    .survive("a thread's locks are missing", runner(address))
                    .transpose()
            };
            heap.java_threads()?
                .into_iter()
                .filter_map(survive)
                .collect()
        });
        runners.map(Vec::as_slice)
    }

    /// The thread that `address` is, or whose stack it lies in.
    fn runner_at(self, address: Address) -> Result<Owner> {
        let runner = self
            .runners()?
            .iter()
            .find(|runner| runner.address == address || runner.stack.contains(&address));
        Ok(runner.map_or(Owner::Unknown, |runner| runner.owner))
    }

    /// The object that an `ObjectMonitor` belongs to; `None` once that is dead.
    fn object_of(self, monitor: Address) -> Result<Option<Object>> {
        let (layout, heap) = (self.layout()?, self.heap);
        let mut slot = layout.object.at(monitor);
        if layout.object_in_handle {
            slot = heap
                .memory()
                .pointer(slot)
                .reading("the monitor", monitor)?;
        }
        heap.oop_handle(slot)
    }

    /// An object's monitor.
    pub fn monitor(self, object: Object) -> Result<Monitor> {
        let owner = match self.heap.lock(object)? {
            Lock::Free => Owner::Nobody,
            Lock::Biased => Owner::Unknown,
            Lock::InFrame(lock) => self.runner_at(lock)?,
            Lock::OnLockStack => self.lock_stack_owner(object)?,
            Lock::Inflated(Some(monitor)) => self
                .owner_of(monitor, object)
                .reading("the monitor", monitor)?,
            Lock::Inflated(None) => {
                let monitors = self.monitors()?;
                match (monitors.by_object.get(&object), &monitors.damage) {
                    (Some(&monitor), _) => self
                        .owner_of(monitor, object)
                        .reading("the monitor", monitor)?,
                    (None, Some(damage)) => return Err(damage.clone()),
                    // A monitor joins the list just after it is installed, while its first owner still has it.
                    (None, None) => self.lock_stack_owner(object)?,
                }
            }
        };
        Ok(Monitor { owner })
    }

    fn owner_of(self, monitor: Address, object: Object) -> Result<Owner> {
        let (layout, memory) = (self.layout()?, self.heap.memory());
        let (anonymous, deflating) = layout.markers;
        match layout.owner.unsigned(memory, monitor)? {
            owner if owner == 0 || owner == deflating => Ok(Owner::Nobody),
            owner if owner == anonymous => {
                let lock = layout
                    .stack_locker
                    .map(|locker| locker.pointer(memory, monitor))
                    .transpose()?;
                lock.and_then(Address::non_null).map_or_else(
                    || self.lock_stack_owner(object),
                    |lock| self.runner_at(lock),
                )
            }
            owner if layout.owner_is_id => Ok(Owner::Thread(owner as i64)),
            owner => self.runner_at(Address(owner)),
        }
    }

    /// Every monitor in use, by its object. If the list is broken, they are those before the break.
    fn monitors(self) -> Result<&'a Monitors> {
        cached(&self.cache.monitors, || {
            let mut by_object = FxHashMap::default();
            match self.read_monitors(&mut by_object) {
                Err(error) if error.is_cancelled() => Err(error),
                read => Ok(Monitors {
                    by_object,
                    damage: read.err(),
                }),
            }
        })
    }

    fn read_monitors(self, monitors: &mut FxHashMap<Object, Address>) -> Result<()> {
        let (memory, next) = (
            self.heap.memory(),
            self.tables.field("ObjectMonitor::_next_om")?,
        );
        let mut seen = FxHashSet::default();
        let mut monitor =
            memory.pointer(self.tables.global("ObjectSynchronizer::_in_use_list")?)?;
        while !monitor.is_null() {
            if !seen.insert(monitor) || seen.len() > limits::LIST_LENGTH {
                return Err(Error::corrupt(
                    "the monitor",
                    monitor,
                    "the list of monitors has a cycle",
                ));
            }
            // A deflated monitor stays on the list for a while, behind its object's newer one.
            if let Some(object) = self.object_of(monitor)? {
                monitors.entry(object).or_insert(monitor);
            }
            monitor = next
                .pointer(memory, monitor)
                .reading("the monitor", monitor)?;
        }
        Ok(())
    }
}
