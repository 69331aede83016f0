//! The few ways in which collections keep their contents: arrays, chains, hash tables and trees.

use jweft_model::{Error, Result, limits};

use crate::{CycleCheck, ObjectRef};

/// A balanced tree of any size that a heap can hold is less deep.
const TREE_DEPTH: usize = 128;
/// Tables that one resize after another has left behind.
const MOST_FORWARDINGS: usize = 32;

/// An element, or a key with its value. `None` is null; only a map's entry has a key.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// The key.
    pub key: Option<ObjectRef<'a>>,
    /// The element or the value.
    pub value: Option<ObjectRef<'a>>,
}

impl<'a> Entry<'a> {
    pub(crate) fn of(value: Option<ObjectRef<'a>>) -> Self {
        Self { key: None, value }
    }
}

pub(crate) enum Storage<'a> {
    Few(Vec<Entry<'a>>),
    /// `count` elements from `start` on, which go on at the array's beginning.
    Ring {
        array: Option<ObjectRef<'a>>,
        start: u64,
        count: u64,
    },
    /// Elements, or keys and values in turn, with nulls between them.
    Probed {
        table: Option<ObjectRef<'a>>,
        has_keys: bool,
    },
    /// A chain for each slot. With `spreads`, a key's slot is that of `HashMap`.
    Hashed {
        table: Option<ObjectRef<'a>>,
        spreads: bool,
    },
    Linked(Option<ObjectRef<'a>>, Chain),
    Tree(Option<ObjectRef<'a>>),
}

/// The kinds of linked node.
#[derive(Clone, Copy)]
pub(crate) enum Chain {
    List,
    /// A node without an item is a placeholder.
    Queue,
    /// A `LinkedHashMap`'s order.
    Insertion,
    /// A node without a key or a value is a placeholder.
    SkipList,
    /// One slot of a hash table.
    Bin,
}

/// Takes an entry, and says whether to go on.
type Visit<'a, 'v> = &'v mut dyn FnMut(Entry<'a>) -> Result<bool>;

impl<'a> Storage<'a> {
    /// The entry at an index, where that needs no search.
    pub(crate) fn at(&self, index: u64) -> Option<Result<Option<Entry<'a>>>> {
        let &Self::Ring {
            array,
            start,
            count,
        } = self
        else {
            return None;
        };
        let read = |array: ObjectRef<'a>| {
            let length = u64::from(array.length()?);
            if count > length {
                return Err(corrupt(array, "it is shorter than its collection's count"));
            }
            (array.element(((start + index) % length) as u32)).map(Entry::of)
        };
        Some(array.filter(|_| index < count).map(read).transpose())
    }

    pub(crate) fn visit(&self, hash: Option<i32>, visit: Visit<'a, '_>) -> Result<()> {
        let mut walk = Traversal { visit, steps: 0 };
        let _went_on = match *self {
            Self::Few(ref entries) => walk.each(entries.iter().copied().map(Ok)),
            Self::Ring { .. } => walk.each((0..).map_while(|index| self.at(index)?.transpose())),
            Self::Probed {
                table: Some(table),
                has_keys,
            } => walk.probed(table, has_keys),
            Self::Hashed {
                table: Some(table),
                spreads,
            } => {
                let slots = match (table.length()?, hash.filter(|_| spreads)) {
                    (length @ 1.., Some(hash)) => {
                        let slot = (hash as u32 ^ hash as u32 >> 16) & (length - 1);
                        slot..slot + 1
                    }
                    (length, _) => 0..length,
                };
                all(slots, |slot| walk.bin(table, slot, 0))
            }
            Self::Linked(Some(first), chain) => walk.chain(first, chain),
            Self::Tree(Some(root)) => walk.tree(root, 0),
            _ => Ok(true),
        }?;
        Ok(())
    }
}

/// Does `step` for each item, until one says to stop.
fn all<T>(items: impl IntoIterator<Item = T>, step: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    let stop = items
        .into_iter()
        .map(step)
        .find(|it| !matches!(it, Ok(true)));
    stop.unwrap_or(Ok(true))
}

/// Each method returns whether the visitor wants more.
struct Traversal<'a, 'v> {
    visit: Visit<'a, 'v>,
    steps: usize,
}

impl<'a> Traversal<'a, '_> {
    /// Counts a node or a slot, since damaged ones may be shared without forming a cycle.
    fn step(&mut self, at: ObjectRef<'a>) -> Result<()> {
        self.steps += 1;
        if self.steps.is_multiple_of(4096) {
            at.objects().heap.memory().check_cancelled()?;
        }
        match self.steps {
            ..=limits::LIST_LENGTH => Ok(()),
            _ => Err(corrupt(at, "its collection is longer than jweft follows")),
        }
    }

    fn each(&mut self, entries: impl Iterator<Item = Result<Entry<'a>>>) -> Result<bool> {
        all(entries, |entry| (self.visit)(entry?))
    }

    fn probed(&mut self, table: ObjectRef<'a>, has_keys: bool) -> Result<bool> {
        let null = table
            .objects()
            .static_object("java.util.IdentityHashMap", "NULL_KEY")?;
        all(
            (0..table.length()?).step_by(1 + usize::from(has_keys)),
            |index| {
                self.step(table)?;
                match table.element(index)? {
                    None => Ok(true),
                    key if has_keys => (self.visit)(Entry {
                        key: key.filter(|_| key != null),
                        value: table.element(index + 1)?,
                    }),
                    element => (self.visit)(Entry::of(element)),
                }
            },
        )
    }

    /// A `ConcurrentHashMap` that grows leaves a link to its next table in each slot that it has moved, and puts a
    /// header before a crowded slot's nodes.
    fn bin(&mut self, table: ObjectRef<'a>, slot: u32, forwardings: usize) -> Result<bool> {
        self.step(table)?;
        let Some(node) = table.element(slot)? else {
            return Ok(true);
        };
        match node.get("nextTable")? {
            Some(_) if forwardings == MOST_FORWARDINGS => Err(corrupt(node, "it leads to itself")),
            Some(next) => all([slot, slot.saturating_add(table.length()?)], |slot| {
                self.bin(next, slot, forwardings + 1)
            }),
            None => self.chain(node.get("first")?.unwrap_or(node), Chain::Bin),
        }
    }

    fn chain(&mut self, first: ObjectRef<'a>, chain: Chain) -> Result<bool> {
        let (mut next, mut cycle) = (Some(first), CycleCheck::default());
        while let Some(node) = next {
            self.step(node)?;
            if cycle.has_returned(node.object()) {
                return Err(corrupt(first, "its links form a cycle"));
            }
            let entry = match chain {
                Chain::List => Some(Entry::of(node.get("item")?)),
                Chain::Queue => node.get("item")?.map(|item| Entry::of(Some(item))),
                Chain::SkipList => mapping(node)?.filter(|it| it.key.and(it.value).is_some()),
                Chain::Insertion | Chain::Bin => mapping(node)?,
            };
            if !entry.map_or(Ok(true), &mut *self.visit)? {
                return Ok(false);
            }
            next = match chain {
                Chain::Insertion => node.get("after")?,
                // Its superclass `Reference` has a field of that name too.
                Chain::Bin if node.try_field("referent")?.is_some() => node
                    .field_of("java.util.WeakHashMap$Entry", "next")?
                    .object(),
                _ => node.get("next")?,
            };
        }
        Ok(true)
    }

    fn tree(&mut self, node: ObjectRef<'a>, depth: usize) -> Result<bool> {
        self.step(node)?;
        if depth == TREE_DEPTH {
            return Err(corrupt(node, "its tree has a cycle"));
        }
        let below = |walk: &mut Self, side| {
            (node.get(side)?).map_or(Ok(true), |child| walk.tree(child, depth + 1))
        };
        Ok(below(self, "left")?
            && mapping(node)?.map_or(Ok(true), &mut *self.visit)?
            && below(self, "right")?)
    }
}

/// The entry in a map's node, unless that is a placeholder.
fn mapping(node: ObjectRef<'_>) -> Result<Option<Entry<'_>>> {
    let value = node.get("value")?;
    if let Some(weak) = node.try_field("referent")? {
        let null = node
            .objects()
            .static_object("java.util.WeakHashMap", "NULL_KEY")?;
        let entry = |key| Entry {
            key: Some(key).filter(|&key| Some(key) != null),
            value,
        };
        return Ok(weak.object().map(entry));
    }
    let key = node.get("key")?;
    // The concurrent maps hold no nulls.
    Ok(match node.try_field("val")? {
        Some(value) => value.object().map(|value| Entry {
            key,
            value: Some(value),
        }),
        None => Some(Entry { key, value }),
    })
}

fn corrupt(at: ObjectRef<'_>, detail: &str) -> Error {
    Error::corrupt("the object", at.object().address(), detail)
}
