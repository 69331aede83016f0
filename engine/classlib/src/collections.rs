//! The entries of the JDK's small maps.

use jweft_model::{Error, Result};

use crate::ObjectRef;

/// The most entries that are read.
const MOST: usize = 100_000;

impl ObjectRef<'_> {
    /// The members of a set that keeps them in a map, as `HashSet` and `ConcurrentHashMap.newKeySet` do.
    pub fn members(self) -> Result<Vec<Self>> {
        let set = self.get("c")?.unwrap_or(self);
        let entries = set.get("map")?.unwrap_or(set).entries()?;
        Ok(entries.into_iter().map(|(member, _)| member).collect())
    }

    /// The entries of a map that is immutable, hashed, concurrent or sorted, wrapped or not.
    pub fn entries(self) -> Result<Vec<(Self, Option<Self>)>> {
        let map = self.get("m")?.unwrap_or(self);
        if let Some(key) = map.get("k0")? {
            return Ok(vec![(key, map.get("v0")?)]);
        }
        let (mut entries, mut nodes) = (Vec::new(), Vec::from_iter(map.get("root")?));
        if let Some(table) = map.get("table")? {
            let slots = table.elements()?.take(MOST).collect::<Result<Vec<_>>>()?;
            if !map
                .class_name()?
                .starts_with("java.util.ImmutableCollections")
            {
                nodes.extend(slots.into_iter().flatten());
            } else {
                entries.extend(
                    slots
                        .chunks_exact(2)
                        .filter_map(|pair| Some((pair[0]?, pair[1]))),
                );
            }
        }
        let is_sorted = map.is_a("java.util.TreeMap")?;
        let links: &[_] = if is_sorted {
            &["left", "right"]
        } else {
            &["next"]
        };
        for _ in 0..MOST {
            let Some(node) = nodes.pop() else {
                return Ok(entries);
            };
            let value = node.get("value")?.or(node.get("val")?);
            entries.extend(node.get("key")?.zip(Some(value)));
            // A crowded bin of a `ConcurrentHashMap` has its nodes in a list too.
            nodes.extend(node.get("first")?);
            for link in links {
                nodes.extend(node.get(link)?);
            }
        }
        Err(Error::corrupt(
            "the map",
            map.object().address(),
            "its nodes form a cycle",
        ))
    }
}
