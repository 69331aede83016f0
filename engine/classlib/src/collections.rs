//! The keys of the JDK's maps and sets.

use jweft_model::{Error, Heap, Kind, Object, Result, Value, limits};

use crate::{Library, required_class, required_offset};

/// A bin holds a handful of nodes unless the keys' hashes collide, so more than this is a cycle.
const BIN_LENGTH: usize = 1 << 20;

fn references(heap: &dyn Heap, table: Object) -> Result<u32> {
    match heap.array(table)? {
        array if array.element == Kind::Reference => Ok(array.length),
        _ => Err(Error::corrupt(
            "the table",
            table.address(),
            "it is no array of references",
        )),
    }
}

impl Library {
    /// Visits the keys of a `ConcurrentHashMap`, or of a set made by `newKeySet()`, in the table's order.
    ///
    /// In mid-resize a bin is read from the old table until it is marked as moved, and from the new one after
    /// that, so no key comes twice. A damaged bin doesn't hide the others: the first error is returned at the end.
    pub fn concurrent_keys(
        &self,
        heap: &dyn Heap,
        map: Object,
        visit: &mut dyn FnMut(Object) -> Result<()>,
    ) -> Result<()> {
        let map = self
            .try_get(heap, map, "map")?
            .and_then(Value::object)
            .unwrap_or(map);
        let Some(table) = self.follow(heap, map, &["table"])? else {
            return Ok(());
        };
        let node_class = required_class(heap, "java.util.concurrent.ConcurrentHashMap$Node")?;
        let (key, next) = (
            required_offset(heap, node_class, "key")?,
            required_offset(heap, node_class, "next")?,
        );
        let mut budget = limits::LIST_LENGTH;
        let mut read_bin =
            |(table, length, index): (Object, u32, u32), moved: &mut Vec<_>| -> Result<()> {
                let Some(head) = heap.element(table, index)? else {
                    return Ok(());
                };
                let mut node = Some(head);
                if heap.class_of(head)? != node_class {
                    if let Some(larger) = self
                        .try_get(heap, head, "nextTable")?
                        .and_then(Value::object)
                    {
                        let doubled = references(heap, larger)?;
                        if u64::from(doubled) != 2 * u64::from(length) {
                            return Err(Error::corrupt(
                                "the map",
                                map.address(),
                                "its next table is not twice the size",
                            ));
                        }
                        moved.extend([(larger, doubled, index + length), (larger, doubled, index)]);
                        return Ok(());
                    }
                    // A tree bin also links its nodes as a list. A reservation has no key and no next.
                    if let Some(first) = self.try_get(heap, head, "first")? {
                        node = first.object();
                    }
                }
                let (mut steps, mut landmark) = (0usize, None);
                while let Some(current) = node {
                    if Some(current) == landmark || steps == BIN_LENGTH || budget == 0 {
                        return Err(Error::corrupt(
                            "the map",
                            map.address(),
                            "its nodes form a cycle",
                        ));
                    }
                    (steps, budget) = (steps + 1, budget - 1);
                    if steps.is_power_of_two() {
                        landmark = node;
                    }
                    if let Some(key) = heap.reference(current, key)? {
                        visit(key)?;
                    }
                    node = heap.reference(current, next)?;
                }
                Ok(())
            };

        let mut length = references(heap, table)?;
        // While G1 copies a long array, it counts its progress in the copy's length. The threshold is 3/4 of the true one.
        if let Value::Int(threshold @ 1..) = self.get(heap, map, "sizeCtl")?
            && !length.is_power_of_two()
        {
            length = length.max(threshold as u32 / 3 * 4);
        }
        if !length.is_power_of_two() || length as usize > 4 * limits::LIST_LENGTH {
            return Err(Error::corrupt(
                "the map",
                map.address(),
                format!("its table has {length} bins"),
            ));
        }
        let (mut pending, mut failure, mut failures) = (Vec::new(), None, 0);
        for index in 0..length {
            pending.push((table, length, index));
            while let Some(bin) = pending.pop() {
                if let Err(error) = read_bin(bin, &mut pending) {
                    failures += 1;
                    if error.is_cancelled() || failures > 100_000 {
                        return Err(error);
                    }
                    failure.get_or_insert(error);
                }
            }
            if index % 4096 == 0 {
                heap.memory().check_cancelled()?;
            }
        }
        failure.map_or(Ok(()), Err)
    }

    /// The entries of one of the small maps that describe modules: immutable, hashed or sorted, wrapped or not.
    pub(crate) fn entries(
        &self,
        heap: &dyn Heap,
        map: Object,
    ) -> Result<Vec<(Object, Option<Object>)>> {
        const MOST: usize = 100_000;
        let field = |object, name| {
            Ok::<_, Error>(self.try_get(heap, object, name)?.and_then(Value::object))
        };
        let map = field(map, "m")?.unwrap_or(map);
        if let Some(key) = field(map, "k0")? {
            return Ok(vec![(key, field(map, "v0")?)]);
        }
        let mut entries = Vec::new();
        let mut nodes = Vec::from_iter(field(map, "root")?);
        if let Some(table) = field(map, "table")? {
            let length = references(heap, table)?.min(MOST as u32);
            let slots = (0..length)
                .map(|index| heap.element(table, index))
                .collect::<Result<Vec<_>>>()?;
            if self.is_a(heap, map, "java.util.HashMap")? {
                nodes.extend(slots.into_iter().flatten());
            } else {
                entries.extend(
                    slots
                        .chunks_exact(2)
                        .filter_map(|pair| Some((pair[0]?, pair[1]))),
                );
            }
        }
        let links: &[_] = if self.is_a(heap, map, "java.util.TreeMap")? {
            &["left", "right"]
        } else {
            &["next"]
        };
        for _ in 0..MOST {
            let Some(node) = nodes.pop() else {
                return Ok(entries);
            };
            entries.extend(field(node, "key")?.zip(Some(field(node, "value")?)));
            for link in links {
                nodes.extend(field(node, link)?);
            }
        }
        Err(Error::corrupt(
            "the map",
            map.address(),
            "its nodes form a cycle",
        ))
    }
}
