//! The keys of a `ConcurrentHashMap`, which is how the JDK tracks its virtual threads.
//!
//! A million nodes lie all over the heap, and the table has them in the order of their hashes. They are read in one
//! sweep up through the addresses instead, so that each block of a live target is fetched once.
//!
//! A target that runs is read as the map's own iterator would: each link is followed into memory that is read after it.
//! That finds every key that is there throughout.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use jweft_model::{Class, Error, Heap, Object, Result, Value, limits};
use rustc_hash::FxHashSet;

use crate::{Library, cached, required_class, required_offset};

/// A bin holds a handful of nodes unless the keys' hashes collide, so more than this is a cycle.
const BIN_LENGTH: u32 = 1 << 16;
/// A node this far ahead of the sweep shares its cached blocks.
const NEAR: u64 = 1 << 20;
/// How many nodes ahead of the sweep the processor is told to fetch.
const PREFETCH_DISTANCE: usize = 16;
/// A node may lie across two cache lines.
const NODE_SPAN: u64 = 65;
const BINS_AT_ONCE: u32 = 4096;
/// Damaged bins after which the rest of a map is not worth reading.
const MAX_FAILURES: usize = 100_000;

pub(crate) struct NodeLayout {
    class: Class,
    hash: u32,
    key: u32,
    next: u32,
}

/// The keys whose hashes end in certain bits. A key stays in its share when it moves, and when the table grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    /// How many bits.
    pub bits: u32,
    /// Their value.
    pub value: u32,
}

impl Share {
    /// Every key.
    pub const ALL: Self = Self { bits: 0, value: 0 };

    /// Its two halves.
    pub fn halves(self) -> [Self; 2] {
        [0, 1].map(|bit| Self {
            bits: self.bits + 1,
            value: self.value | bit << self.bits,
        })
    }

    fn has(self, hash: u32) -> bool {
        hash & ((1 << self.bits) - 1) == self.value
    }

    /// The bins that may hold its keys, in a table of this length.
    fn bins(self, length: u32) -> impl Iterator<Item = u32> {
        (self.value % length..length).step_by(1 << self.bits)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Node {
    object: Object,
    /// The nodes before it in its bin.
    depth: u32,
}

struct Sweep<'a> {
    library: &'a Library,
    heap: &'a dyn Heap,
    layout: &'a NodeLayout,
    map: Object,
    share: Share,
    keys: &'a mut Vec<Object>,
    /// The table that a resize is filling, and the nodes that stand in the present one for bins that have moved there.
    larger: Option<Object>,
    forwarders: FxHashSet<Object>,
    steps: usize,
    failures: usize,
    failure: Option<Error>,
}

impl Sweep<'_> {
    fn corrupt(&self, detail: impl Into<String>) -> Error {
        Error::corrupt("the map", self.map.address(), detail)
    }

    #[inline]
    fn survive<T>(&mut self, result: Result<Option<T>>) -> Result<Option<T>> {
        result.or_else(|error| {
            self.failures += 1;
            if error.is_cancelled() || self.failures > MAX_FAILURES {
                return Err(error);
            }
            self.failure.get_or_insert(error);
            Ok(None)
        })
    }

    /// Takes a node's key, and returns the next node.
    #[inline]
    fn step(&mut self, node: Node) -> Result<Option<Object>> {
        let (heap, object) = (self.heap, node.object);
        if node.depth == BIN_LENGTH {
            return Err(self.corrupt("its nodes form a cycle"));
        }
        if heap.class_of(object)? != self.layout.class {
            let field = |name| self.library.at(heap, object).try_field(name);
            if let Some(larger) = field("nextTable")? {
                self.larger = larger.value().object();
                self.forwarders.insert(object);
                return Ok(None);
            }
            // A tree bin also links its nodes as a list. A reservation has no key and no next.
            if let Some(first) = field("first")? {
                return Ok(first.value().object());
            }
            self.library.at(heap, object).field("key")?;
        }
        let hash = object.address() + u64::from(self.layout.hash);
        if self.share == Share::ALL || self.share.has(heap.memory().u32(hash)?) {
            self.keys.extend(heap.reference(object, self.layout.key)?);
        }
        heap.reference(object, self.layout.next)
    }

    /// Adds the first node of each of these bins to `heads`.
    fn heads(&mut self, table: Object, bins: Range<u32>, heads: &mut Vec<Object>) -> Result<()> {
        let before = heads.len();
        if self
            .heap
            .present_elements(table, bins.clone(), heads)
            .is_ok()
        {
            return Ok(());
        }
        // One by one, so that a bad bin costs only itself.
        heads.truncate(before);
        self.each_head(table, bins, heads)
    }

    fn each_head(
        &mut self,
        table: Object,
        bins: impl Iterator<Item = u32>,
        heads: &mut Vec<Object>,
    ) -> Result<()> {
        for bin in bins {
            heads.extend(self.survive(self.heap.element(table, bin))?);
        }
        Ok(())
    }

    /// Reads the bins that start with `heads`, of a table that has `length`.
    fn bins(&mut self, mut heads: Vec<Object>, length: u32) -> Result<()> {
        self.keys.reserve(heads.len());
        // A table is doubled when it is three quarters full.
        let (most, mut depth) = (self.steps + 4 * (length + BIN_LENGTH) as usize, 0);
        while !heads.is_empty() {
            self.heap.memory().refresh();
            heads = self.sweep(heads, depth, most)?;
            depth += 1;
        }
        self.heap.memory().refresh();
        Ok(())
    }

    /// Reads nodes of one depth and all that follow them. If the target runs, it returns the next ones unread.
    fn sweep(&mut self, mut heads: Vec<Object>, depth: u32, most: usize) -> Result<Vec<Object>> {
        heads.sort_unstable();
        let (is_running, mut unread) = (self.heap.memory().is_running(), Vec::new());
        let mut ahead = BinaryHeap::<Reverse<Node>>::new();
        let mut upcoming = heads.iter().skip(PREFETCH_DISTANCE);
        let mut heads = heads
            .iter()
            .map(|&object| Node { object, depth })
            .peekable();
        while let Some(mut node) = heads
            .next_if(|head| ahead.peek().is_none_or(|next| head.object <= next.0.object))
            .or_else(|| ahead.pop().map(|next| next.0))
        {
            if let Some(soon) = upcoming.next() {
                self.heap.memory().prefetch(soon.address(), NODE_SPAN);
            }
            let reached = node.object.address() + NEAR;
            loop {
                self.steps += 1;
                if self.steps > most {
                    return Err(self.corrupt("it has more nodes than its table could hold"));
                }
                if self.steps.is_multiple_of(4096) {
                    self.heap.memory().check_cancelled()?;
                }
                let next = self.step(node);
                let Some(object) = self.survive(next)? else {
                    break;
                };
                if is_running {
                    unread.push(object);
                    break;
                }
                node = Node {
                    object,
                    depth: node.depth + 1,
                };
                if object.address() > reached {
                    ahead.push(Reverse(node));
                    break;
                }
            }
        }
        Ok(unread)
    }

    /// In mid-resize a bin is read from the old table until it is marked as moved, and from the new one after that.
    fn tables(&mut self, mut table: Object) -> Result<()> {
        let mut length = self.library.at(self.heap, table).length()?;
        // While G1 copies a long array, it counts its progress in the copy's length. The threshold is 3/4 of the true one.
        if let Value::Int(threshold @ 1..) = self
            .library
            .at(self.heap, self.map)
            .field("sizeCtl")?
            .value()
        {
            let implied = threshold as u32 / 3 * 4;
            if implied.is_power_of_two() {
                length = length.max(implied);
            }
        }
        if !length.is_power_of_two() || length as usize > 4 * limits::LIST_LENGTH {
            return Err(self.corrupt(format!("its table has {length} bins")));
        }
        let mut heads = Vec::new();
        if self.share == Share::ALL {
            for first in (0..length).step_by(BINS_AT_ONCE as usize) {
                self.heap.memory().check_cancelled()?;
                self.heads(table, first..length.min(first + BINS_AT_ONCE), &mut heads)?;
            }
        } else {
            self.each_head(table, self.share.bins(length), &mut heads)?;
        }
        self.bins(heads, length)?;
        while let Some(larger) = self.larger.take() {
            if self.library.at(self.heap, larger).length()? != 2 * length {
                return Err(self.corrupt("its next table is not twice the size"));
            }
            let (forwarders, mut heads) = (std::mem::take(&mut self.forwarders), Vec::new());
            for bin in self.share.bins(length) {
                if matches!(self.heap.element(table, bin), Ok(Some(head)) if forwarders.contains(&head))
                {
                    self.each_head(larger, [bin, bin + length].into_iter(), &mut heads)?;
                }
            }
            (table, length) = (larger, 2 * length);
            self.bins(heads, length)?;
        }
        self.failure.take().map_or(Ok(()), Err)
    }
}

impl Library {
    /// Adds a share of the keys of a set made by `ConcurrentHashMap.newKeySet()` to `keys`, in no order.
    /// A damaged bin doesn't hide the others: the first error is returned at the end.
    pub(crate) fn key_set(
        &self,
        heap: &dyn Heap,
        set: Object,
        share: Share,
        keys: &mut Vec<Object>,
    ) -> Result<()> {
        let Some(map) = self.at(heap, set).follow(&["map"])? else {
            return Ok(());
        };
        let Some(table) = map.follow(&["table"])? else {
            return Ok(());
        };
        let (map, table) = (map.object(), table.object());
        heap.memory().refresh();
        let layout = cached(&self.nodes, || {
            let class = required_class(heap, "java.util.concurrent.ConcurrentHashMap$Node")?;
            Ok(NodeLayout {
                class,
                hash: required_offset(heap, class, "hash")?,
                key: required_offset(heap, class, "key")?,
                next: required_offset(heap, class, "next")?,
            })
        })?;
        let mut sweep = Sweep {
            library: self,
            heap,
            layout,
            map,
            share,
            keys,
            larger: None,
            forwarders: FxHashSet::default(),
            steps: 0,
            failures: 0,
            failure: None,
        };
        sweep.tables(table)
    }
}
