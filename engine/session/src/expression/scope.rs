//! The names that a frame's code can use without a qualifier, and which of them hides which.

use std::rc::Rc;

use jweft_model::{Class, Error, Result, Slot, SlotKind};

use super::{Evaluator, Found, of_slot};
use crate::selected_frame::variable_name;

/// Classes within classes.
const MOST_OUTER: usize = 16;

/// The frame's class or one around it.
struct Level {
    class: Class,
    /// Its object, or why there is none.
    object: std::result::Result<Found, String>,
}

impl Evaluator<'_> {
    /// What Java code in the frame would mean by `name`; or else a field that such code could not see.
    pub(super) fn in_frame(&self, name: &str) -> Result<Option<Found>> {
        if let Some(slot) = self.locals()?.find(|it| &*variable_name(it) == name) {
            return of_slot(slot).map(Some);
        }
        let (heap, levels) = (self.session.vm().heap(), self.levels()?);
        if let ("super", Some(level)) = (name, levels.first())
            && let (Ok(Found::Declared(this, _)), Some(above)) =
                (&level.object, heap.class(level.class)?.superclass)
        {
            return Ok(Some(Found::Declared(*this, heap.name_of(above)?)));
        }
        for level in &levels {
            // A local class keeps the variables that it captures in fields.
            for name in [name, &format!("val${name}")] {
                if let Some(found) = self.visible_field(level, name)? {
                    return Ok(Some(found));
                }
            }
        }
        for level in &levels {
            match &level.object {
                Ok(object) if self.member_names(object)?.contains(&name.into()) => {
                    return self.try_member(object, name);
                }
                _ => {}
            }
            if let Some(found) = self.static_member(level.class, name)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// The field that a class declares or inherits.
    fn visible_field(&self, level: &Level, name: &str) -> Result<Option<Found>> {
        let ancestry = self.session.vm().heap().ancestry(level.class)?;
        let mut in_package = true;
        for (declarer, info) in &ancestry {
            in_package &= package_of(&info.name) == package_of(&ancestry[0].1.name);
            let Some(field) = info.fields.iter().find(|it| &*it.name == name) else {
                continue;
            };
            return match &level.object {
                _ if *declarer != level.class && !field.is_inherited(in_package) => Ok(None),
                _ if field.is_static => self.static_member(*declarer, name),
                Ok(object) => self.try_member(object, name),
                Err(why) => Err(Error::not_found(format!(
                    "{name} is a field of {}, and {why}",
                    info.name
                ))),
            };
        }
        Ok(None)
    }

    fn locals(&self) -> Result<impl Iterator<Item = &Slot>> {
        let slots = self.frame()?.1.iter();
        Ok(slots.filter(|it| it.kind == SlotKind::Local))
    }

    /// The frame's class.
    pub(super) fn holder(&self) -> Result<Option<Class>> {
        let stacks = self.session.vm().stacks();
        Ok(stacks.method_of(self.frame()?.0.id).holder)
    }

    /// Innermost first.
    fn levels(&self) -> Result<Vec<Level>> {
        let (heap, lack) = (self.session.vm().heap(), "the frame has no object of that");
        let this = self.locals()?.find(|it| it.name.as_deref() == Some("this"));
        let object = this.map_or(Err(lack.into()), |it| {
            of_slot(it).map_err(|why| why.to_string())
        });
        let mut next = self.holder()?.map(|class| Level { class, object });
        let mut levels = Vec::new();
        while let Some(level) = next.take().filter(|_| levels.len() < MOST_OUTER) {
            let info = heap.class(level.class)?;
            let link = info.fields.iter().find(|it| it.name.starts_with("this$"));
            let object = level.object.clone().and_then(|inner| {
                let outer = self.member(&inner, &link.ok_or(lack)?.name);
                outer.map_err(|why| why.to_string())
            });
            let mut around = info.name.rmatch_indices('$').take(MOST_OUTER);
            let class = around.find_map(|(end, _)| self.class_named(&info.name[..end]).ok()?);
            next = class.map(|class| Level { class, object });
            levels.push(level);
        }
        Ok(levels)
    }

    pub(super) fn names_in_scope(&self) -> Result<Vec<Rc<str>>> {
        let mut names = Vec::from_iter(self.locals()?.map(variable_name));
        for level in self.levels()? {
            for owner in level.object.into_iter().chain([Found::Class(level.class)]) {
                let fields = self.member_names(&owner)?.into_iter();
                let plain = fields.map(|it| Rc::from(it.trim_start_matches("val$")));
                names.extend(plain.filter(|it: &Rc<str>| !it.contains('$')));
            }
        }
        Ok(names)
    }
}

fn package_of(class: &str) -> &str {
    class.rsplit_once('.').map_or("", |it| it.0)
}
