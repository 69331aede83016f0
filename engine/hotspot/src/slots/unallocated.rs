//! Puts together an object that the compiler took apart. Its description is a row of values without names.

use std::rc::Rc;

use jweft_model::{Class, Heap, Kind, Slot, SlotKind, Unallocated, Value};

use super::Reader;
use super::compiled::Described;

/// Fields and elements that are read for one variable. Objects may share parts, so depth alone bounds little.
const MOST_MEMBERS: usize = 1024;
const DEEPEST: usize = 8;
/// From this release on, the fields are described in the order of their declaration, and before it by their offsets.
const DECLARED_ORDER_SINCE: u32 = 25;

/// A field's name and declared type, or nothing for an element; and its basic type.
type Part = (Option<(Rc<str>, Rc<str>)>, Kind);

impl Reader<'_> {
    /// `None` for any other value, and for a description that doesn't fit its class.
    pub(super) fn put_together(&self, value: &Described) -> Option<Rc<Unallocated>> {
        self.assemble(value, 0, &mut { MOST_MEMBERS })
    }

    fn assemble(
        &self,
        value: &Described,
        depth: usize,
        room: &mut usize,
    ) -> Option<Rc<Unallocated>> {
        let (mirror, values) = match value {
            _ if depth == DEEPEST => return None,
            Described::Replaced(mirror, values) => (mirror, values.as_deref()?),
            Described::Merge {
                selector,
                candidates,
                ..
            } => {
                let selected = self.evaluate(SlotKind::Local, 0, selector, Some(Kind::Int));
                let Ok(Value::Int(index)) = selected.value else {
                    return None;
                };
                let chosen = candidates.get(usize::try_from(index).ok()?)?;
                return self.assemble(chosen, depth + 1, room);
            }
            _ => return None,
        };
        *room = room.checked_sub(values.len())?;
        let class = self.replaced_class(mirror)?;
        let parts = self.parts(class, values.len())?;
        if parts.iter().map(|(_, kind)| kind.slots()).sum::<usize>() != values.len() {
            return None;
        }
        let (mut members, mut end) = (Vec::new(), 0);
        for (index, (field, kind)) in (0..).zip(parts) {
            // A long or a double is described in the second of its two places.
            end += kind.slots();
            let (name, type_name) = field.unzip();
            members.push(Slot {
                name,
                type_name,
                unallocated: self.assemble(&values[end - 1], depth + 1, room),
                ..self.evaluate(SlotKind::Local, index, &values[end - 1], Some(kind))
            });
        }
        let class = self.vm.heap.class_name(class).ok()?;
        Some(Rc::new(Unallocated { class, members }))
    }

    /// What `count` values of an object of `class` stand for.
    fn parts(&self, class: Class, count: usize) -> Option<Vec<Part>> {
        let ancestry = self.vm.heap.ancestry(class).ok()?;
        if let Some(kind) = ancestry.first()?.1.element {
            return Some(vec![(None, kind); count / kind.slots()]);
        }
        let declared = ancestry.iter().rev().flat_map(|(_, info)| &info.fields);
        let mut fields = Vec::from_iter(declared.filter(|field| !field.is_static));
        if self.vm.description.release? < DECLARED_ORDER_SINCE {
            fields.sort_by_key(|field| field.offset);
        }
        let parts = fields.into_iter().map(|field| {
            let declaration = (field.name.clone(), Kind::spell(&field.descriptor).into());
            (Some(declaration), field.kind)
        });
        Some(parts.collect())
    }
}
