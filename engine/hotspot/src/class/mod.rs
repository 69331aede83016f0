//! Symbols and classes: `Symbol`, `Klass` and the lists that hold them.

mod constants;
mod fields;
mod values;

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use jweft_model::{
    Class, ClassInfo, Context, Error, Kind, Result, java_name, limits, modified_utf8,
};
use jweft_target::{Address, Memory, Process};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::tables::{Deferred, Field, Tables};
use constants::MISC_IS_ANONYMOUS;
use constants::layout_helper::{self, HEADER_SHIFT, T_BOOLEAN, T_FLAT_ELEMENT, TYPE_SHIFT};
use fields::FieldLayout;
use values::ValueLayout;

/// Entries in the cache of checked classes, which every object's header goes through.
const SHAPES: usize = 4096;

/// `Klass::_layout_helper`: an instance's size, or an array's header size and element size.
#[derive(Clone, Copy)]
pub struct Shape(i32);

impl Shape {
    /// The bytes of an instance; `None` for an array class.
    #[inline]
    pub fn instance_size(self) -> Option<u64> {
        (self.0 >= 0).then_some(u64::from(self.0 as u32 & !7))
    }

    /// The offset of an array's element. At the length, that is the array's unaligned size.
    #[inline]
    pub fn element_offset(self, index: u32) -> u64 {
        u64::from((self.0 >> HEADER_SHIFT) as u8) + (u64::from(index) << (self.0 & 0xf))
    }

    /// Whether this is an array that holds its elements' fields in place of references.
    #[inline]
    pub fn is_flat(self) -> bool {
        self.0 < 0 && (self.0 >> TYPE_SHIFT) as u8 == T_FLAT_ELEMENT
    }

    /// An array's element type, numbered as in the `newarray` bytecode.
    pub fn element(self) -> Option<Kind> {
        use Kind::*;
        let kinds = [
            Boolean, Char, Float, Double, Byte, Short, Int, Long, Reference,
        ];
        kinds
            .get(usize::from(
                ((self.0 >> TYPE_SHIFT) as u8).wrapping_sub(T_BOOLEAN),
            ))
            .copied()
            .or(self.is_flat().then_some(Reference))
            .filter(|_| self.0 < 0)
    }
}

/// What follows the name of an anonymous class, the forerunner of hidden ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Anonymity {
    /// In JDK 8, its mirror's identity hash.
    Hashed,
    /// From then on, its address.
    Addressed,
}

/// An entry of the cache of checked classes: a class, and what [`Classes::identify`] says of it.
type Checked = (Option<Class>, Class, Shape);

/// The classes of the boot loader by name, and the first failure to read one's name.
type BootClasses = (FxHashMap<Vec<u8>, Class>, Option<Error>);

/// The classes of one VM.
pub struct Classes {
    process: Rc<Process>,
    tables: Rc<Tables>,
    symbol_length: Field,
    symbol_body: Field,
    layout_helper: Field,
    name: Field,
    superclass: Field,
    primary_supers: Field,
    /// The flags that mark an anonymous class, and its bit, in a VM that has such classes.
    anonymous: Option<(Field, u64, Anonymity)>,
    fields: FieldLayout,
    values: Deferred<ValueLayout>,
    /// Whether one Java array class has a `Klass` for each way of keeping its elements.
    refines_arrays: bool,
    /// `java.lang.Object`.
    root: Class,
    shapes: Box<[Cell<Checked>; SHAPES]>,
    symbols: RefCell<FxHashMap<Address, Rc<str>>>,
    names: RefCell<FxHashMap<Class, Rc<str>>>,
    infos: RefCell<FxHashMap<Class, Rc<ClassInfo>>>,
    boot: RefCell<Option<BootClasses>>,
}

/// One of the few classes, such as `Object` or `Class`, that the tables point at.
pub fn well_known(memory: &Memory, tables: &Tables, name: &str) -> Result<Class> {
    let old = format!("SystemDictionary::_well_known_klasses[SystemDictionary::{name}_klass_knum]");
    let slot = match tables.find_global(&old) {
        Some(slot) => slot,
        None => tables.global(&format!(
            "vmClasses::_klasses[static_cast<int>(vmClassID::{name}_klass_knum)]"
        ))?,
    };
    Class::at(
        memory
            .pointer(slot)
            .reading("the VM's basic classes", slot)?,
    )
    .ok_or_else(|| Error::unsupported("the JVM has not finished starting; try again in a moment"))
}

/// The VM joins a hidden class's name and its address with `+`, where Java shows `/`.
fn external_name(internal: &str) -> Rc<str> {
    match internal.rsplit_once("+0x") {
        Some((name, suffix))
            if suffix
                .trim_end_matches(';')
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit()) =>
        {
            format!("{}/0x{suffix}", java_name(name)).into()
        }
        _ => java_name(internal),
    }
}

impl Classes {
    /// Resolves the layouts.
    pub fn new(process: Rc<Process>, tables: Rc<Tables>) -> Result<Self> {
        let anonymous = match tables.find_constant("InstanceKlass::_misc_is_anonymous") {
            Some(bit) => Some((
                tables.field("InstanceKlass::_misc_flags")?,
                bit as u64,
                Anonymity::Addressed,
            )),
            None if tables.release(process.memory())? == 8 => {
                let flags = tables
                    .field("InstanceKlass::_minor_version")?
                    .offset
                    .wrapping_sub(2);
                Some((
                    Field::unlisted(flags, 2),
                    MISC_IS_ANONYMOUS,
                    Anonymity::Hashed,
                ))
            }
            None => None,
        };
        tables.check_constants(&layout_helper::LISTED)?;
        let root = well_known(process.memory(), &tables, "Object")?;
        Ok(Self {
            values: Deferred::new(|| ValueLayout::new(&tables)),
            refines_arrays: tables.has_value_classes()?,
            anonymous,
            symbol_length: tables.field("Symbol::_length")?,
            symbol_body: tables.field("Symbol::_body")?,
            layout_helper: tables.field("Klass::_layout_helper")?,
            name: tables.field("Klass::_name")?,
            superclass: tables.field("Klass::_super")?,
            primary_supers: tables.field("Klass::_primary_supers[0]")?,
            fields: FieldLayout::new(process.memory(), &tables)?,
            root,
            shapes: Box::new(std::array::from_fn(|_| Cell::new((None, root, Shape(0))))),
            symbols: RefCell::default(),
            names: RefCell::default(),
            infos: RefCell::default(),
            boot: RefCell::default(),
            process,
            tables,
        })
    }

    fn memory(&self) -> &Memory {
        self.process.memory()
    }

    fn symbol_bytes(&self, symbol: Address) -> Result<Vec<u8>> {
        let length = self
            .memory()
            .u16(self.symbol_length.at(symbol))
            .reading("the name", symbol)?;
        self.memory()
            .bytes(self.symbol_body.at(symbol), length.into())
            .reading("the name", symbol)
    }

    /// The text of a `Symbol`.
    pub fn symbol(&self, symbol: Address) -> Result<Rc<str>> {
        if let Some(text) = self.symbols.borrow().get(&symbol) {
            return Ok(text.clone());
        }
        let text = modified_utf8(&self.symbol_bytes(symbol)?);
        self.symbols.borrow_mut().insert(symbol, text.clone());
        Ok(text)
    }

    /// The shape of a class's objects. Fails unless there is a class at that address.
    #[inline]
    pub fn shape(&self, class: Class) -> Result<Shape> {
        Ok(self.identify(class)?.1)
    }

    /// The class that Java knows the objects of a `Klass` by, and their shape. Fails unless there is a `Klass` at
    /// that address.
    #[inline]
    pub fn identify(&self, class: Class) -> Result<(Class, Shape)> {
        (self.identified(class)).map_or_else(|| self.identify_anew(class), Ok)
    }

    /// What [`Classes::identify`] has said, if that is still in the cache.
    #[inline]
    pub fn identified(&self, class: Class) -> Option<(Class, Shape)> {
        let (cached, known, shape) = self.slot(class).get();
        (cached == Some(class)).then_some((known, shape))
    }

    #[inline]
    fn slot(&self, class: Class) -> &Cell<Checked> {
        let address = class.address().0;
        &self.shapes[((address >> 3) ^ (address >> 15)) as usize % SHAPES]
    }

    #[cold]
    fn identify_anew(&self, class: Class) -> Result<(Class, Shape)> {
        let shape = self.check(class)?;
        let known = match shape.element() {
            Some(Kind::Reference) if self.refines_arrays => self.unrefined(class)?,
            _ => class,
        };
        self.slot(class).set((Some(class), known, shape));
        Ok((known, shape))
    }

    /// The array class that the class of an array's elements links to.
    #[cold]
    fn unrefined(&self, array: Class) -> Result<Class> {
        let element = self.tables.field("ObjArrayKlass::_element_klass")?;
        let element = Class::at(element.pointer(self.memory(), array.address())?);
        let linked = element.map(|element| self.array_of(element)).transpose()?;
        // The link is set once the class has been made.
        Ok(linked.flatten().unwrap_or(array))
    }

    /// The class of the arrays of `class`, if there is one.
    fn array_of(&self, class: Class) -> Result<Option<Class>> {
        let link = match self.check(class)?.instance_size() {
            Some(_) => self.tables.field("InstanceKlass::_array_klasses")?,
            None => self.tables.field("ArrayKlass::_higher_dimension")?,
        };
        let array = Class::at(link.pointer(self.memory(), class.address())?);
        array
            .map(|array| self.check(array).map(|_| array))
            .transpose()
    }

    #[cold]
    fn check(&self, class: Class) -> Result<Shape> {
        let at = class.address();
        let first_super = self
            .primary_supers
            .pointer(self.memory(), at)
            .reading("the class", at)?;
        let shape = Shape(
            self.memory()
                .i32(self.layout_helper.at(at))
                .reading("the class", at)?,
        );
        let sound = shape.instance_size().map_or(
            shape.element().is_some()
                && shape.element_offset(0) >= 12
                && (shape.is_flat() || shape.element_offset(1) - shape.element_offset(0) <= 8),
            |size| size > 0,
        );
        if !at.0.is_multiple_of(8) || first_super != self.root.address() || !sound {
            return Err(Error::corrupt("the class", at, "there is no class there"));
        }
        Ok(shape)
    }

    /// How a class's name ends, if it is anonymous.
    pub fn anonymity(&self, class: Class) -> Result<Option<Anonymity>> {
        let (Some((flags, bit, kind)), Some(_)) =
            (self.anonymous, self.shape(class)?.instance_size())
        else {
            return Ok(None);
        };
        Ok((flags.unsigned(self.memory(), class.address())? & bit != 0).then_some(kind))
    }

    /// `Class.getName()`, but for [`Anonymity::Hashed`].
    pub fn name(&self, class: Class) -> Result<Rc<str>> {
        if let Some(name) = self.names.borrow().get(&class) {
            return Ok(name.clone());
        }
        self.shape(class)?;
        let symbol = self
            .name
            .pointer(self.memory(), class.address())
            .reading("the class", class.address())?;
        let mut name = external_name(&modified_utf8(&self.symbol_bytes(symbol)?));
        if self.anonymity(class)? == Some(Anonymity::Addressed) {
            name = format!("{name}/{:#018x}", class.address().0).into();
        }
        self.names.borrow_mut().insert(class, name.clone());
        Ok(name)
    }

    /// A class's name, superclass and fields.
    pub fn info(&self, class: Class) -> Result<Rc<ClassInfo>> {
        if let Some(info) = self.infos.borrow().get(&class) {
            return Ok(info.clone());
        }
        let at = class.address();
        let element = self.shape(class)?.element();
        let info = Rc::new(match element {
            // The VM links `String[]` below `Object[]`; Java doesn't.
            Some(_) => ClassInfo {
                name: self.name(class)?,
                superclass: Some(self.root),
                fields: Vec::new(),
                element,
            },
            None => ClassInfo {
                name: self.name(class)?,
                superclass: Class::at(
                    self.superclass
                        .pointer(self.memory(), at)
                        .reading("the class", at)?,
                ),
                fields: self
                    .flattened_fields(at)
                    .reading("the fields of the class", at)?,
                element,
            },
        });
        self.infos.borrow_mut().insert(class, info.clone());
        Ok(info)
    }

    /// Collects the classes that `links` lead to from `first`. A bad link ends its branch, and is returned too.
    fn follow(&self, first: Address, links: &[Field]) -> Result<(Vec<Class>, Option<Error>)> {
        let (mut found, mut seen, mut failure) = (Vec::new(), FxHashSet::default(), None);
        let mut pending = Vec::from_iter(Class::at(first));
        while let Some(class) = pending.pop() {
            let step = self.shape(class).and_then(|_| {
                if !seen.insert(class) || found.len() == limits::LIST_LENGTH {
                    return Err(Error::corrupt(
                        "the class",
                        class.address(),
                        "the list of classes has a cycle",
                    ));
                }
                found.push(class);
                for link in links {
                    pending.extend(Class::at(link.pointer(self.memory(), class.address())?));
                }
                Ok(())
            });
            match step {
                Err(error) if error.is_cancelled() => return Err(error),
                step => failure = failure.or(step.err()),
            }
        }
        Ok((found, failure))
    }

    /// Every loaded class, from the tree of subclasses, and the first damage in that tree.
    pub fn all(&self) -> Result<(Vec<Class>, Option<Error>)> {
        let links = [
            self.tables.field("Klass::_next_sibling")?,
            self.tables.field("Klass::_subklass")?,
        ];
        let (mut classes, mut failure) = self.follow(self.root.address(), &links)?;
        // Of the several `Klass`es of one array class, only one is a class to Java.
        classes.retain(|&class| self.identify(class).is_ok_and(|known| known.0 == class));
        // An array class that comes from an archive is linked only from the class of its elements.
        let mut seen = FxHashSet::from_iter(classes.iter().copied());
        let mut next = 0;
        while let Some(&class) = classes.get(next) {
            next += 1;
            match self.array_of(class) {
                Ok(array) => classes.extend(array.filter(|&array| seen.insert(array))),
                Err(error) if error.is_cancelled() => return Err(error),
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Ok((classes, failure))
    }

    fn boot_classes(&self) -> Result<BootClasses> {
        let (memory, tables) = (self.memory(), &self.tables);
        let loader = tables.field("InstanceKlass::_class_loader_data")?;
        let boot = loader.pointer(memory, self.root.address())?;
        // The loader's own list spares reading an application's tens of thousands of classes.
        let (classes, mut failure) = match tables.find_field("ClassLoaderData::_klasses") {
            Some(first) => self.follow(
                first.pointer(memory, boot)?,
                &[tables.field("Klass::_next_link")?],
            )?,
            None => self.all()?,
        };
        let mut by_name = FxHashMap::default();
        // Newest come first, so a class wins over the scratch copies that redefining it leaves.
        for class in classes {
            if loader.pointer(memory, class.address())? == boot {
                match self.symbol_bytes(self.name.pointer(memory, class.address())?) {
                    Ok(name) => drop(by_name.insert(name, class)),
                    Err(error) if error.is_cancelled() => return Err(error),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
        }
        Ok((by_name, failure))
    }

    /// The boot loader's class of that name. A class that isn't found in a damaged list is an error.
    pub fn boot(&self, name: &str) -> Result<Option<Class>> {
        let mut cache = self.boot.borrow_mut();
        let (by_name, failure) = match &mut *cache {
            Some(boot) => boot,
            empty => empty.insert(
                self.boot_classes()
                    .reading("the boot loader's classes", self.root.address())?,
            ),
        };
        match (by_name.get(name.replace('.', "/").as_bytes()), failure) {
            (None, Some(failure)) => Err(failure.clone()),
            (class, _) => Ok(class.copied()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_class_is_named_as_java_names_it() {
        assert_eq!(
            &*external_name("a/B$$Lambda+0x000000007f0c1a08"),
            "a.B$$Lambda/0x000000007f0c1a08"
        );
        assert_eq!(&*external_name("[La/B+0x800000010;"), "[La.B/0x800000010;");
        assert_eq!(&*external_name("a/B+0xyz"), "a.B+0xyz");
    }
}
