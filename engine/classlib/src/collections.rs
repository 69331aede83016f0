//! The JDK's lists, sets, queues and maps: which class keeps its contents where. `storage.rs` reads them.

use jweft_model::{Error, Result, Value};

use crate::ObjectRef;
use crate::storage::{Chain, Entry, Storage};

/// The most entries that are read of a set or a map that is wanted whole.
const MOST: usize = 100_000;
/// Views of views, as of an unmodifiable copy of a synchronized set of a map's keys.
const MOST_WRAPPERS: usize = 32;

/// What a collection is to its user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Its elements have indexes.
    List,
    /// A set or a queue.
    Bag,
    /// Its elements have keys.
    Map,
}

/// One of the JDK's collections or maps, or an object of a subclass.
pub struct Collection<'a> {
    /// What it is.
    pub form: Form,
    /// How many entries it holds, if it counts them.
    pub size: Option<u64>,
    storage: Storage<'a>,
    /// It is the set of the stored keys.
    shows_keys: bool,
}

/// How a class holds its contents.
enum Holds<'a> {
    Itself(Form, Option<i64>, Storage<'a>),
    /// In another collection, in this field.
    Wrapped(&'static str),
    /// As one side of the map in this field.
    View(&'static str, Side),
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Keys,
    Values,
}

impl<'a> ObjectRef<'a> {
    /// `None` for an object that is no collection that jweft knows.
    pub fn collection(self) -> Result<Option<Collection<'a>>> {
        let (mut object, mut of_map) = (self, None);
        for _ in 0..MOST_WRAPPERS {
            let ancestry = object.objects().heap.ancestry(object.class()?)?;
            let mut known = ancestry.iter().map(|(_, info)| holds(object, &info.name));
            let field = match known.find_map(Result::transpose).transpose()? {
                None => return Ok(None),
                Some(Holds::Itself(form, size, storage)) => {
                    return Ok(Some(Collection {
                        form: of_map.map_or(form, |_| Form::Bag),
                        size: size.map(|size| size.max(0) as u64),
                        storage,
                        shows_keys: of_map == Some(Side::Keys),
                    }));
                }
                Some(Holds::Wrapped(field)) => field,
                Some(Holds::View(field, side)) => {
                    of_map = Some(side);
                    field
                }
            };
            // Null while its constructor runs.
            let Some(inner) = object.get(field)? else {
                return Ok(None);
            };
            object = inner;
        }
        Ok(None)
    }

    /// The members of a set, which must be one that jweft knows.
    pub fn members(self) -> Result<Vec<Self>> {
        Ok(self
            .whole()?
            .into_iter()
            .filter_map(|it| it.value)
            .collect())
    }

    /// The entries of such a map, but for one whose key is null.
    pub fn entries(self) -> Result<Vec<(Self, Option<Self>)>> {
        let entries = self.whole()?.into_iter();
        Ok(entries.filter_map(|it| Some((it.key?, it.value))).collect())
    }

    /// The first `most` elements of a list. `None` for any other object.
    pub fn first_of_list(self, most: usize) -> Result<Option<Vec<Option<Self>>>> {
        let Some(list) = self.collection()?.filter(|it| it.form == Form::List) else {
            return Ok(None);
        };
        Ok(Some(list.first(most)?.iter().map(|it| it.value).collect()))
    }

    fn whole(self) -> Result<Vec<Entry<'a>>> {
        let refuse = |why| Error::unsupported(format!("the collection at {} {why}", self.object()));
        let Some(collection) = self.collection()? else {
            return Err(refuse("is of a class that jweft doesn't know"));
        };
        let mut entries = Vec::new();
        collection.visit(None, &mut |entry| {
            entries.push(entry);
            Ok(entries.len() <= MOST)
        })?;
        match entries.len() {
            ..=MOST => Ok(entries),
            _ => Err(refuse("has too many entries")),
        }
    }
}

impl<'a> Collection<'a> {
    /// Visits the entries for as long as `visit` returns true, in the order of an iterator where that is fixed.
    /// With the `hash` of a key, it may leave out those whose keys have another.
    pub fn visit(
        &self,
        hash: Option<i32>,
        visit: &mut dyn FnMut(Entry<'a>) -> Result<bool>,
    ) -> Result<()> {
        self.storage.visit(hash, &mut |entry| {
            let value = if self.shows_keys {
                entry.key
            } else {
                entry.value
            };
            let key = entry.key.filter(|_| self.form == Form::Map);
            visit(Entry { key, value })
        })
    }

    /// The first `most` entries.
    pub fn first(&self, most: usize) -> Result<Vec<Entry<'a>>> {
        // The rest of a table that was once large may be all empty.
        let most = self.size.map_or(most, |size| most.min(size as usize));
        let mut entries = Vec::new();
        if most > 0 {
            self.visit(None, &mut |entry| {
                entries.push(entry);
                Ok(entries.len() < most)
            })?;
        }
        Ok(entries)
    }

    /// The entry at a place in that order.
    pub fn nth(&self, index: u64) -> Result<Option<Entry<'a>>> {
        if let Some(entry) = self.storage.at(index) {
            return entry;
        }
        let (mut found, mut passed) = (None, 0);
        self.visit(None, &mut |entry| {
            found = (passed == index).then_some(entry);
            passed += 1;
            Ok(found.is_none())
        })?;
        Ok(found)
    }
}

/// How `it` holds its contents, if `class` is one that jweft knows.
fn holds<'a>(it: ObjectRef<'a>, class: &str) -> Result<Option<Holds<'a>>> {
    let Some(class) = class.strip_prefix("java.util.") else {
        return Ok(None);
    };
    let class = class.trim_start_matches("concurrent.");
    let int = |name| it.field(name)?.number();
    let object = |name| it.field(name).map(|field| field.object());
    let stretch = |form, array, start: i64, size: i64| {
        let (start, count) = (start.max(0) as u64, size.max(0) as u64);
        Holds::Itself(
            form,
            Some(size),
            Storage::Ring {
                array,
                start,
                count,
            },
        )
    };
    let array = |name| -> Result<_> {
        let array = object(name)?;
        let length = array.map_or(Ok(0), ObjectRef::length)?;
        Ok(stretch(Form::List, array, 0, length.into()))
    };
    let few = |form, entries: Vec<Entry<'a>>| {
        Holds::Itself(form, Some(entries.len() as i64), Storage::Few(entries))
    };
    let pair = |key, value| -> Result<_> {
        let (key, value) = (object(key)?, object(value)?);
        Ok(few(Form::Map, vec![Entry { key, value }]))
    };
    let chain = |form, size, first, chain| Holds::Itself(form, size, Storage::Linked(first, chain));
    let table = |size, spreads| -> Result<_> {
        let table = object("table")?;
        Ok(Holds::Itself(
            Form::Map,
            Some(size),
            Storage::Hashed { table, spreads },
        ))
    };
    let probed = |form, name| -> Result<_> {
        let (table, has_keys) = (object(name)?, form == Form::Map);
        Ok(Holds::Itself(
            form,
            Some(int("size")?),
            Storage::Probed { table, has_keys },
        ))
    };
    let form = if class.contains("List") {
        Form::List
    } else {
        Form::Bag
    };
    Ok(Some(match class {
        "ArrayList" => stretch(form, object("elementData")?, 0, int("size")?),
        "Vector" => stretch(Form::List, object("elementData")?, 0, int("elementCount")?),
        "ArrayList$SubList" => {
            let root = it.get("root")?.or(it.get("this$0")?);
            let array = root.map_or(Ok(None), |root| root.get("elementData"))?;
            stretch(form, array, int("offset")?, int("size")?)
        }
        "Arrays$ArrayList" => array("a")?,
        "ImmutableCollections$ListN" => array("elements")?,
        "CopyOnWriteArrayList" => array("array")?,
        "PriorityQueue" | "PriorityBlockingQueue" => {
            stretch(form, object("queue")?, 0, int("size")?)
        }
        "ArrayBlockingQueue" => stretch(form, object("items")?, int("takeIndex")?, int("count")?),
        "ArrayDeque" => {
            let (elements, head) = (object("elements")?, int("head")?);
            let length = elements.map_or(Ok(0), ObjectRef::length)?.max(1);
            stretch(
                form,
                elements,
                head,
                (int("tail")? - head).rem_euclid(length.into()),
            )
        }
        "Collections$EmptyList" | "Collections$EmptySet" => few(form, Vec::new()),
        "Collections$EmptyMap" => few(Form::Map, Vec::new()),
        "Collections$SingletonList" | "Collections$SingletonSet" => {
            few(form, vec![Entry::of(object("element")?)])
        }
        "ImmutableCollections$List12" | "ImmutableCollections$Set12" => {
            // Null or a marker stands for the lack of a second element.
            let marker = it
                .objects()
                .static_object("java.util.ImmutableCollections", "EMPTY")?;
            let second = object("e1")?.filter(|&second| Some(second) != marker);
            let both = [object("e0")?, second].into_iter().flatten();
            few(form, both.map(Some).map(Entry::of).collect())
        }
        "Collections$SingletonMap" => pair("k", "v")?,
        "ImmutableCollections$Map1" => pair("k0", "v0")?,
        "ImmutableCollections$SetN" => probed(Form::Bag, "elements")?,
        "ImmutableCollections$MapN" | "IdentityHashMap" => probed(Form::Map, "table")?,
        "RegularEnumSet" | "JumboEnumSet" => few(form, enum_members(it)?),
        "EnumMap" => few(Form::Map, enum_entries(it)?),
        "LinkedList" => chain(form, Some(int("size")?), object("first")?, Chain::List),
        "LinkedBlockingQueue" => chain(form, Some(int("count")?), object("head")?, Chain::Queue),
        "LinkedBlockingDeque" => chain(form, Some(int("count")?), object("first")?, Chain::Queue),
        "ConcurrentLinkedQueue" | "ConcurrentLinkedDeque" => {
            chain(form, None, object("head")?, Chain::Queue)
        }
        "LinkedHashMap" => chain(
            Form::Map,
            Some(int("size")?),
            object("head")?,
            Chain::Insertion,
        ),
        "ConcurrentSkipListMap" => chain(
            Form::Map,
            None,
            it.follow(&["head", "node"])?,
            Chain::SkipList,
        ),
        "HashMap" => table(int("size")?, true)?,
        "ConcurrentHashMap" => table(concurrent_size(it)?, true)?,
        "Properties" if it.try_field("map")?.is_some() => Holds::Wrapped("map"),
        "Hashtable" => table(int("count")?, false)?,
        // Its count includes entries whose keys are gone.
        "WeakHashMap" => {
            let table = object("table")?;
            Holds::Itself(
                Form::Map,
                None,
                Storage::Hashed {
                    table,
                    spreads: false,
                },
            )
        }
        "TreeMap" => Holds::Itself(
            Form::Map,
            Some(int("size")?),
            Storage::Tree(object("root")?),
        ),
        "HashSet" | "ConcurrentHashMap$KeySetView" => Holds::View("map", Side::Keys),
        "TreeSet" | "ConcurrentSkipListSet" | "Collections$SetFromMap" => {
            Holds::View("m", Side::Keys)
        }
        "HashMap$KeySet" => Holds::View("this$0", Side::Keys),
        "TreeMap$KeySet" => Holds::View("m", Side::Keys),
        "HashMap$EntrySet" | "TreeMap$EntrySet" => Holds::Wrapped("this$0"),
        "HashMap$Values" | "TreeMap$Values" => Holds::View("this$0", Side::Values),
        "ConcurrentHashMap$ValuesView" => Holds::View("map", Side::Values),
        "CopyOnWriteArraySet" => Holds::Wrapped("al"),
        "DelayQueue" => Holds::Wrapped("q"),
        "Collections$UnmodifiableCollection"
        | "Collections$SynchronizedCollection"
        | "Collections$CheckedCollection" => Holds::Wrapped("c"),
        "Collections$UnmodifiableMap"
        | "Collections$SynchronizedMap"
        | "Collections$CheckedMap" => Holds::Wrapped("m"),
        _ => return Ok(None),
    }))
}

/// Contended updates are counted apart.
fn concurrent_size(map: ObjectRef<'_>) -> Result<i64> {
    let mut size = map.field("baseCount")?.int()?;
    if let Some(cells) = map.get("counterCells")? {
        for cell in cells.elements()?.take(MOST) {
            size = size.wrapping_add(cell?.map_or(Ok(0), |it| it.field("value")?.int())?);
        }
    }
    Ok(size)
}

/// One bit for each constant, in a `long` or an array of them.
fn enum_members(set: ObjectRef<'_>) -> Result<Vec<Entry<'_>>> {
    let (heap, bits) = (set.objects().heap, set.field("elements")?);
    let word = |index: u32| {
        let value = match bits.value().object() {
            Some(array) if index < heap.array(array)?.length => heap.element_value(array, index)?,
            _ => bits.value(),
        };
        Ok::<_, Error>(if let Value::Long(word) = value {
            word
        } else {
            0
        })
    };
    let mut members = Vec::new();
    let constants = set.field("universe")?.required()?.elements()?.take(MOST);
    for (ordinal, constant) in (0..).zip(constants) {
        if word(ordinal / 64)? >> (ordinal % 64) & 1 != 0 {
            members.push(Entry::of(constant?));
        }
    }
    Ok(members)
}

fn enum_entries(map: ObjectRef<'_>) -> Result<Vec<Entry<'_>>> {
    let null = map.objects().static_object("java.util.EnumMap", "NULL")?;
    let array = |name| map.field(name)?.required()?.elements();
    let mut entries = Vec::new();
    for (key, value) in array("keyUniverse")?.zip(array("vals")?).take(MOST) {
        if let Some(value) = value? {
            let (key, value) = (key?, Some(value).filter(|&it| Some(it) != null));
            entries.push(Entry { key, value });
        }
    }
    Ok(entries)
}
