//! The entries of the JDK's small maps, and the elements of its lists.

use jweft_model::{Error, Result};

use crate::ObjectRef;

/// The most entries that are read.
const MOST: usize = 100_000;
const LIST_WRAPPERS: [&str; 2] = [
    "java.util.Collections$UnmodifiableList",
    "java.util.Collections$SynchronizedList",
];

impl ObjectRef<'_> {
    /// The members of a set that keeps them in a map, as `HashSet` and `ConcurrentHashMap.newKeySet` do.
    pub fn members(self) -> Result<Vec<Self>> {
        let set = self.get("c")?.unwrap_or(self);
        let entries = set.get("map")?.unwrap_or(set).entries()?;
        Ok(entries.into_iter().map(|(member, _)| member).collect())
    }

    /// The first `most` elements of one of the JDK's lists, wrapped or not. `None` for any other object.
    pub fn first_of_list(self, most: usize) -> Result<Option<Vec<Option<Self>>>> {
        let list = match self.is_any_of(&LIST_WRAPPERS)? {
            true => self.field("list")?.required()?,
            false => self,
        };
        let (array, size) = match &*list.class_name()? {
            "java.util.ArrayList" => ("elementData", Some("size")),
            "java.util.Vector" | "java.util.Stack" => ("elementData", Some("elementCount")),
            "java.util.Arrays$ArrayList" => ("a", None),
            "java.util.ImmutableCollections$ListN" => ("elements", None),
            "java.util.concurrent.CopyOnWriteArrayList" => ("array", None),
            "java.util.Collections$SingletonList" => return Ok(Some(vec![list.get("element")?])),
            "java.util.ImmutableCollections$List12" => {
                // A plain `Object` stands for the lack of a second element.
                let second = match list.get("e1")? {
                    Some(it) if &*it.class_name()? != "java.lang.Object" => Some(Some(it)),
                    _ => None,
                };
                return Ok(Some(
                    [list.get("e0")?]
                        .into_iter()
                        .chain(second)
                        .take(most)
                        .collect(),
                ));
            }
            "java.util.LinkedList" => {
                let nodes = list
                    .get("first")?
                    .into_iter()
                    .flat_map(|it| it.list("next"));
                return nodes
                    .take(most)
                    .map(|node| node?.get("item"))
                    .collect::<Result<_>>()
                    .map(Some);
            }
            _ => return Ok(None),
        };
        let size = match size {
            Some(size) => most.min(list.field(size)?.int()?.max(0) as usize),
            None => most,
        };
        let elements = list.field(array)?.required()?.elements()?;
        elements.take(size).collect::<Result<_>>().map(Some)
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
