//! The objects near some others: those that a few references lead to.

use std::rc::Rc;

use jweft_model::{Class, Kind, Object, Result};
use rustc_hash::FxHashSet;

use crate::{ObjectRef, Objects};

/// Classes whose instances lead to everything, or to nothing of interest.
const DEAD_ENDS: [&str; 7] = [
    "java.lang.Thread",
    "java.lang.Class",
    "java.lang.ClassLoader",
    "java.lang.ThreadGroup",
    "java.lang.Module",
    "java.lang.String",
    "java.lang.ref.Reference",
];
/// The elements of one array that are followed.
const ELEMENTS: usize = 32;

/// How the instances of one class are followed.
#[derive(Clone)]
pub(crate) enum Links {
    Elements,
    /// The names and offsets.
    Fields(Rc<[(Rc<str>, u32)]>),
}

/// An object, and how the search came to it.
pub struct Neighbour<'a> {
    /// The object.
    pub object: ObjectRef<'a>,
    /// The index of the neighbour that refers to it, and the field, unless that is an array.
    pub from: Option<(usize, Option<Rc<str>>)>,
    /// References between it and a start.
    pub distance: usize,
}

/// The result of a search, nearest first.
pub struct Neighbourhood<'a> {
    /// The starts, and what they lead to.
    pub found: Vec<Neighbour<'a>>,
    /// Whether every object within the distance is there.
    pub is_whole: bool,
}

impl<'a> Neighbourhood<'a> {
    /// The objects alone.
    pub fn objects(&self) -> impl Iterator<Item = ObjectRef<'a>> + '_ {
        self.found.iter().map(|neighbour| neighbour.object)
    }
}

impl<'a> Objects<'a> {
    /// About `most` of the objects within `distance` of `starts`. A subclass of `Thread` is followed through its own
    /// fields alone. The search goes through no object that `is_barrier`.
    pub fn near(
        self,
        starts: impl IntoIterator<Item = ObjectRef<'a>>,
        (distance, most): (usize, usize),
        is_barrier: impl Fn(Object) -> bool,
    ) -> Result<Neighbourhood<'a>> {
        let mut seen = FxHashSet::default();
        let starts = starts.into_iter().filter(|it| seen.insert(it.object()));
        let mut found = Vec::from_iter(starts.map(|object| Neighbour {
            object,
            from: None,
            distance: 0,
        }));
        let mut done = 0;
        while let Some(next) = found.get(done).filter(|it| it.distance < distance) {
            if found.len() >= most {
                return Ok(Neighbourhood {
                    found,
                    is_whole: false,
                });
            }
            let (at, distance) = (next.object, next.distance + 1);
            let mut add = |object: Option<Object>, field| {
                let object = object.filter(|&it| seen.insert(it)).map(|it| self.at(it));
                found.extend(object.map(|object| Neighbour {
                    object,
                    from: Some((done, field)),
                    distance,
                }));
            };
            match self.links(at.class()?)? {
                _ if is_barrier(at.object()) => {}
                Links::Elements => {
                    for element in at.elements()?.take(ELEMENTS) {
                        add(element?.map(ObjectRef::object), None);
                    }
                }
                Links::Fields(fields) => {
                    for (name, offset) in fields.iter() {
                        add(
                            self.heap.reference(at.object(), *offset)?,
                            Some(name.clone()),
                        );
                    }
                }
            }
            done += 1;
        }
        Ok(Neighbourhood {
            found,
            is_whole: true,
        })
    }

    fn links(self, class: Class) -> Result<Links> {
        if let Some(links) = self.library.references.borrow().get(&class) {
            return Ok(links.clone());
        }
        let ancestry = self.heap.ancestry(class)?;
        let links = if ancestry[0].1.element == Some(Kind::Reference) {
            Links::Elements
        } else {
            let own = ancestry
                .iter()
                .take_while(|(_, info)| !DEAD_ENDS.contains(&&*info.name));
            let fields = own.flat_map(|(_, info)| &info.fields);
            let references =
                fields.filter(|field| field.kind == Kind::Reference && !field.is_static);
            Links::Fields(
                references
                    .map(|field| (field.name.clone(), field.offset))
                    .collect(),
            )
        };
        self.library
            .references
            .borrow_mut()
            .insert(class, links.clone());
        Ok(links)
    }

    /// The objects in a class's own static fields, each with the field's name.
    pub fn statics(self, class: Class) -> Result<Vec<(Rc<str>, ObjectRef<'a>)>> {
        let mut found = Vec::new();
        for field in &self.heap.class(class)?.fields {
            if field.is_static && field.kind == Kind::Reference {
                let value = self.heap.static_value(class, field)?.object();
                found.extend(value.map(|object| (field.name.clone(), self.at(object))));
            }
        }
        Ok(found)
    }
}
