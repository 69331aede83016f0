//! What the first name of a path stands for: a variable, a field of the frame's object or class, or a class.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use jweft_classlib::cached;
use jweft_model::{Class, Error, Result, SlotKind, Value, frames};

use super::parser::Step;
use super::{COLLECTED, Evaluator, Found, STALE, listing};

/// The loaded classes by name, read when an expression first needs one. Several loaders may each have one of a name.
#[derive(Default)]
pub(crate) struct ClassIndex(OnceCell<BTreeMap<Rc<str>, Vec<Class>>>);

impl Evaluator<'_> {
    /// What a path begins with, and how many of its `steps` belong to that as a class's package.
    pub(super) fn first_name(
        &self,
        name: &str,
        steps: &[(Step, Range<usize>)],
    ) -> Result<(Found, usize)> {
        let native = (self.scope.native)(name);
        let in_frame = match native {
            Some((_, true)) => Ok(None),
            _ => self.frame().map(Some),
        };
        if in_frame.as_ref().is_ok_and(Option::is_some)
            && let Some(found) = self.in_frame(name)?
        {
            return Ok((found, 0));
        }
        if let Some((word, _)) = native {
            let os_tid = self.scope.os_tid;
            let object = match word.non_null() {
                None => None,
                Some(_) if name.starts_with('$') => Some(self.session.object_for(word, os_tid)?),
                Some(_) => {
                    let reference = self.session.jni_reference(word, os_tid)?;
                    let refuse = |what| Error::not_found(format!("{word} is {what}"));
                    let reference = reference.ok_or_else(|| refuse(STALE))?;
                    Some(reference.object.ok_or_else(|| refuse(COLLECTED))?)
                }
            };
            return Ok((Found::Value(Value::Reference(object)), 0));
        }
        let mut qualified = name.to_owned();
        for taken in 0.. {
            if let Some(class) = self.class_named(&qualified)? {
                return Ok((Found::Class(class), taken));
            }
            match steps.get(taken) {
                Some((Step::Field(next), _)) => qualified = format!("{qualified}.{next}"),
                _ => break,
            }
        }
        if let Some(class) = self.class_called(name)? {
            return Ok((Found::Class(class), 0));
        }
        let unknown = match self.names_in_package(name)?.is_empty() {
            true => format!("no variable, field or loaded class is called {name}"),
            false => format!("{qualified} names no class that is loaded"),
        };
        let (frame, slots) = match self.frame() {
            Err(error) if error.is_cancelled() => return Err(error),
            Err(error) => return Err(Error::not_found(format!("{unknown}, and {error}"))),
            Ok(frame) => frame,
        };
        let place = frames::Element(self.session.vm().stacks(), frame.id);
        let mut message = format!("{unknown}. Frame #{}, {place}, has ", frame.number);
        let names = self.names_in_scope()?;
        message += &if names.is_empty() {
            "none".to_owned()
        } else {
            listing(&names)
        };
        let is_unnamed = |it: &jweft_model::Slot| it.kind == SlotKind::Local && it.name.is_none();
        if slots.iter().any(is_unnamed) && self.session.vm().stacks().frame(frame.id).line >= 0 {
            message += ". Locals have their names if the class was compiled with javac -g";
        }
        Err(Error::not_found(message))
    }

    fn classes(&self) -> Result<&BTreeMap<Rc<str>, Vec<Class>>> {
        cached(&self.session.class_index().0, || {
            let (heap, mut all) = (self.session.vm().heap(), BTreeMap::<_, Vec<_>>::new());
            for class in heap.classes()? {
                let name = self
                    .session
                    .warnings()
                    .survive("a class is missing", heap.name_of(class))?;
                name.into_iter()
                    .for_each(|name| all.entry(name).or_default().push(class));
            }
            Ok(all)
        })
    }

    /// The classes and packages directly in a package.
    pub(super) fn names_in_package(&self, package: &str) -> Result<Vec<Rc<str>>> {
        let prefix = format!("{package}.");
        let inside = self
            .classes()?
            .keys()
            .filter_map(|name| name.strip_prefix(&prefix));
        Ok(inside
            .filter_map(|rest| rest.split(['.', '$']).next())
            .map(Rc::from)
            .collect())
    }

    /// The class with this whole name. Of several, the one whose loader loaded the frame's class.
    pub(super) fn class_named(&self, name: &str) -> Result<Option<Class>> {
        let all = self.classes()?.get(name).map_or(&[][..], Vec::as_slice);
        if all.len() < 2 {
            return Ok(all.first().copied());
        }
        let (heap, objects) = (self.session.vm().heap(), self.session.objects());
        let loader = |class| {
            objects
                .at(heap.mirror(class).ok()??)
                .get("classLoader")
                .ok()
        };
        let own = self.holder().ok().flatten().and_then(loader);
        if let Some(&class) = all
            .iter()
            .find(|&&class| own.is_some() && loader(class) == own)
        {
            return Ok(Some(class));
        }
        let mirrors = all.iter().filter_map(|&class| heap.mirror(class).ok()?);
        Err(Error::not_found(format!(
            "{} loaders each have a class {name}. Begin with the address of one: {}",
            all.len(),
            listing(&Vec::from_iter(mirrors.map(|it| it.to_string().into())))
        )))
    }

    /// The class with this simple name: within the frame's class, in its package, in `java.lang`, or else the only one.
    fn class_called(&self, simple: &str) -> Result<Option<Class>> {
        let holder = self.holder().ok().flatten();
        let own = holder
            .map(|it| self.session.vm().heap().name_of(it))
            .transpose()?
            .unwrap_or_default();
        let around = [own.len()]
            .into_iter()
            .chain(own.rmatch_indices('$').map(|it| it.0));
        let nested = around.map(|end| format!("{}${simple}", &own[..end]));
        let packages = own
            .rsplit_once('.')
            .map(|it| it.0)
            .into_iter()
            .chain(["java.lang"]);
        for name in nested.chain(packages.map(|package| format!("{package}.{simple}"))) {
            if let Some(class) = self.class_named(&name)? {
                return Ok(Some(class));
            }
        }
        let ends_so = |name: &&Rc<str>| {
            name.strip_suffix(simple)
                .is_some_and(|it| it.ends_with(['.', '$']))
        };
        match &Vec::from_iter(self.classes()?.keys().filter(ends_so).cloned())[..] {
            [] => Ok(None),
            [only] => self.class_named(only),
            several => Err(Error::not_found(format!(
                "several classes are called {simple}: {}",
                listing(several)
            ))),
        }
    }
}
