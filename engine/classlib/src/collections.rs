//! The entries of the JDK's small maps.

use jweft_model::{Error, Heap, Kind, Object, Result, Value};

use crate::Library;

/// The length of an array of references.
pub(crate) fn references(heap: &dyn Heap, table: Object) -> Result<u32> {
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
