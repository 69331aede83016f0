//! Loaded classes. Each has a part in RAM, the `J9Class`, and a read-only part that processes may share.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use jweft_model::{Class, ClassInfo, Context, Error, Kind, Result, java_name};
use jweft_target::Address;
use rustc_hash::FxHashMap;

use crate::fields;
use crate::image::Image;
use crate::linkage::{CLASS_EYECATCHER, SLOT};

const PRIMITIVES: [&str; 8] = ["Z", "B", "C", "S", "I", "J", "F", "D"];

/// The classes of one VM.
pub struct Classes {
    image: Rc<Image>,
    /// Bytes in a reference, and in an object's header.
    reference_size: u64,
    infos: RefCell<FxHashMap<Class, Rc<ClassInfo>>>,
    boot: OnceCell<FxHashMap<Rc<str>, Class>>,
}

impl Image {
    /// The class at `address`, if there is one.
    #[inline]
    pub fn class_at(&self, address: Address) -> Result<Class> {
        let eyecatcher = self
            .word(address + self.layout.class.eyecatcher)
            .reading("the class", address)?;
        Class::at(address)
            .filter(|_| eyecatcher == CLASS_EYECATCHER)
            .ok_or_else(|| Error::corrupt("the class", address, "no class is there"))
    }

    /// A class's read-only part.
    pub fn rom_class(&self, class: Class) -> Result<Address> {
        self.pointer(class.address() + self.layout.class.rom)
    }

    /// Whether a class was defined without a name of its own, as a lambda's is.
    pub fn is_hidden(&self, rom: Address) -> Result<bool> {
        let flags = &self.layout.classes;
        Ok(self.u32(rom + self.layout.rom_class.extra_modifiers)?
            & (flags.anonymous | flags.hidden)
            != 0)
    }

    /// `Class.getName()` of a class that is no array.
    pub fn class_name(&self, rom: Address) -> Result<Rc<str>> {
        let internal = self.relative_text(rom + self.layout.rom_class.name)?;
        Ok(match internal.rsplit_once('/') {
            Some((name, suffix)) if self.is_hidden(rom)? => {
                format!("{}/{suffix}", java_name(name)).into()
            }
            _ => java_name(&internal),
        })
    }

    /// `None` for `java.lang.Object`.
    pub fn superclass(&self, class: Class) -> Result<Option<Class>> {
        let depth =
            self.word(class.address() + self.layout.class.depth)? & self.layout.classes.depth;
        let Some(parent) = depth.checked_sub(1) else {
            return Ok(None);
        };
        let ancestors = self.pointer(class.address() + self.layout.class.superclasses)?;
        self.class_at(self.pointer(ancestors + parent.wrapping_mul(SLOT))?)
            .map(Some)
    }

    /// Whether a class has any of the bits in `modifier`.
    pub fn has_modifier(&self, class: Class, modifier: u64) -> Result<bool> {
        Ok(self.u32(self.rom_class(class)? + self.layout.rom_class.modifiers)? & modifier != 0)
    }

    /// Whether a class stands for a type such as `int`.
    pub fn is_primitive(&self, class: Class) -> Result<bool> {
        self.has_modifier(class, self.layout.classes.primitive)
    }

    /// The name and the elements' type of an array class.
    pub fn array_type(&self, class: Class) -> Result<Option<(Rc<str>, Kind)>> {
        if !self.has_modifier(class, self.layout.classes.array)? {
            return Ok(None);
        }
        let leaf = self.class_at(self.pointer(class.address() + self.layout.array_class.leaf)?)?;
        let leaf_name = self.class_name(self.rom_class(leaf)?)?;
        let primitive = PRIMITIVES
            .into_iter()
            .find(|code| Kind::of(code).is_some_and(|kind| kind.name() == &*leaf_name));
        let descriptor = primitive.map_or_else(|| format!("L{leaf_name};"), str::to_owned);
        let name = "[".repeat(self.u8(class.address() + self.layout.array_class.arity)? as usize)
            + &descriptor;
        let element = name.strip_prefix('[').and_then(Kind::of);
        let element = element
            .ok_or_else(|| Error::corrupt("the class", class.address(), "it has no dimensions"))?;
        Ok(Some((name.into(), element)))
    }
}

impl Classes {
    pub fn new(image: Rc<Image>, reference_size: u64) -> Self {
        Self {
            image,
            reference_size,
            infos: RefCell::default(),
            boot: OnceCell::new(),
        }
    }

    /// Describes a class.
    pub fn info(&self, class: Class) -> Result<Rc<ClassInfo>> {
        if let Some(info) = self.infos.borrow().get(&class) {
            return Ok(info.clone());
        }
        let info = Rc::new(self.read(class).reading("the class", class.address())?);
        self.infos.borrow_mut().insert(class, info.clone());
        Ok(info)
    }

    fn read(&self, class: Class) -> Result<ClassInfo> {
        let image = &*self.image;
        let superclass = image.superclass(image.class_at(class.address())?)?;
        if let Some((name, element)) = image.array_type(class)? {
            return Ok(ClassInfo {
                name,
                superclass,
                fields: Vec::new(),
                element: Some(element),
            });
        }
        Ok(ClassInfo {
            name: image.class_name(image.rom_class(class)?)?,
            superclass,
            fields: fields::of(image, class, superclass, self.reference_size)?,
            element: None,
        })
    }

    /// Every class that is in use, those of primitive types included.
    pub fn all(&self) -> Result<Vec<Class>> {
        let (image, layout) = (&*self.image, &self.image.layout);
        let first = image
            .pointer(image.pointer(image.vm + layout.vm.class_segments)? + layout.segments.first)?;
        let mut classes = Vec::new();
        for segment in image.list("the list of class segments", first, layout.segment.next)? {
            if image.word(segment + layout.segment.kind)? & layout.classes.segment == 0 {
                continue;
            }
            let newest = image.pointer(image.pointer(segment + layout.segment.base)?);
            let chain = newest.and_then(|newest| {
                image.follow("the list of classes", newest, |address| {
                    let class = image.class_at(address)?;
                    if image.word(address + layout.class.depth)?
                        & (layout.classes.dying | layout.classes.replaced)
                        == 0
                    {
                        classes.push(class);
                    }
                    image.pointer(address + layout.class.next)
                })
            });
            image.warnings.survive("some classes", chain)?;
        }
        Ok(classes)
    }

    /// The boot loader's class of that name.
    pub fn boot(&self, name: &str) -> Result<Option<Class>> {
        if self.boot.get().is_none() {
            let image = &*self.image;
            let loader = image.pointer(image.vm + image.layout.vm.boot_loader)?;
            let mut by_name = FxHashMap::default();
            for class in self.all()? {
                if image.pointer(class.address() + image.layout.class.loader)? == loader {
                    let name = image.rom_class(class).and_then(|rom| image.class_name(rom));
                    by_name.insert(name.reading("the class", class.address())?, class);
                }
            }
            self.boot.get_or_init(|| by_name);
        }
        Ok(self
            .boot
            .get()
            .and_then(|classes| classes.get(name))
            .copied())
    }
}
