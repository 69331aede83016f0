//! A heap whose classes and objects a test declares.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::rc::Rc;

use jweft_classlib::{Library, ObjectRef, Objects};
use jweft_model::{
    Array, Class, ClassInfo, Context, Error, Field, Heap, Kind, Object, Result, Value, Warnings,
};
use jweft_target::synthetic::Synthetic;
use jweft_target::{Address, Arch, Memory, Process};

const START: Address = Address(0x10_0000);
/// An object starts with its class and an array's length. Each field and each reference takes a word.
const HEADER: u64 = 16;
const WORD: u64 = 8;

/// An object that lies in no mapped memory.
pub fn wild_object() -> Object {
    Object::at(Address(0xdead_0000)).unwrap()
}

pub fn reference(object: Object) -> Value {
    Value::Reference(Some(object))
}

/// The text of the error that a result must be.
pub fn error<T>(result: Result<T>) -> String {
    result.err().expect("an error").to_string()
}

pub struct SyntheticHeap {
    image: Synthetic,
    end: Address,
    /// A class's address is its index plus one.
    classes: Vec<Rc<ClassInfo>>,
    statics: HashMap<(Class, Rc<str>), Value>,
    objects: Vec<Object>,
    warnings: Warnings,
    /// Each change starts a new stop, which has nothing cached.
    stop: OnceCell<(Rc<Process>, Library)>,
    /// What [`Heap::used_bytes`] claims.
    pub used_bytes: u64,
}

impl SyntheticHeap {
    pub fn new() -> Self {
        Self {
            image: Synthetic::new(Arch::X86_64),
            end: START,
            classes: Vec::new(),
            statics: HashMap::new(),
            objects: Vec::new(),
            warnings: Warnings::default(),
            stop: OnceCell::new(),
            used_bytes: 0,
        }
    }

    /// Declares a class, as in `a.Child extends a.Parent`. A field is a descriptor and a name, as in `J id`, and
    /// `L` stands for any reference.
    pub fn declare(&mut self, declaration: &str, fields: &[&str]) {
        let (name, superclass) = match declaration.split_once(" extends ") {
            Some((name, superclass)) => (name, Some(self.named(superclass))),
            None => (declaration, None),
        };
        let ancestors = superclass.map_or(Vec::new(), |it| self.ancestry(it).unwrap());
        let inherited: usize = ancestors.iter().map(|(_, info)| info.fields.len()).sum();
        let fields = (inherited as u64..).zip(fields).map(|(position, field)| {
            let (descriptor, name) = field.split_once(' ').unwrap();
            Field {
                name: name.into(),
                descriptor: descriptor.into(),
                kind: Kind::of(descriptor).unwrap(),
                offset: (HEADER + WORD * position) as u32,
                is_static: false,
                access: 0,
            }
        });
        self.classes.push(Rc::new(ClassInfo {
            name: name.into(),
            superclass,
            fields: fields.collect(),
            element: name.strip_prefix('[').and_then(Kind::of),
        }));
        self.stop.take();
    }

    /// Gives a class a static field.
    pub fn set_static(&mut self, class: &str, name: &str, value: Value) {
        let class = self.named(class);
        let info = Rc::make_mut(&mut self.classes[class.address().0 as usize - 1]);
        info.fields.push(Field {
            access: 0,
            name: name.into(),
            descriptor: "L".into(),
            kind: Kind::Reference,
            offset: 0,
            is_static: true,
        });
        self.statics.insert((class, name.into()), value);
        self.stop.take();
    }

    /// A new object. Its other fields are zero.
    pub fn object(&mut self, class: &str, fields: &[(&str, Value)]) -> Object {
        let ancestry = self.ancestry(self.named(class)).unwrap();
        let count: usize = ancestry.iter().map(|(_, info)| info.fields.len()).sum();
        let object = self.allocate(class, 0, &vec![0; count * WORD as usize]);
        for &(name, value) in fields {
            self.set(object, name, value);
        }
        object
    }

    /// Sets a field. Of two with one name, it is the subclass's.
    pub fn set(&mut self, object: Object, name: &str, value: Value) {
        let field = self.field(self.class_of(object).unwrap(), name).unwrap();
        let bits = match value {
            Value::Boolean(flag) => flag.into(),
            Value::Byte(number) => number as u64,
            Value::Int(number) => number as u64,
            Value::Long(number) => number as u64,
            Value::Reference(object) => object.map_or(0, |it| it.address().0),
            other => panic!("no test sets a field to {other:?}"),
        };
        let address = object.address() + u64::from(field.expect(name).offset);
        self.image.words(address, &[bits]);
        self.stop.take();
    }

    /// A new array of a class such as `[B`, from its elements' bytes.
    pub fn primitives(&mut self, class: &str, bytes: &[u8]) -> Object {
        let width = Kind::of(&class[1..]).and_then(Kind::size).unwrap();
        self.allocate(class, bytes.len() / width, bytes)
    }

    /// A new array of references.
    pub fn references(&mut self, elements: &[Option<Object>]) -> Object {
        let addresses = elements.iter().map(|it| it.map_or(0, |it| it.address().0));
        let bytes = Vec::from_iter(addresses.flat_map(u64::to_le_bytes));
        self.allocate("[Ljava.lang.Object;", elements.len(), &bytes)
    }

    /// Leaves room before the next object.
    pub fn skip(&mut self, bytes: u64) {
        self.end += bytes;
    }

    pub fn library(&self) -> &Library {
        &self.stop().1
    }

    pub fn at(&self, object: Object) -> ObjectRef<'_> {
        self.library().at(self, object)
    }

    pub fn view(&self) -> Objects<'_> {
        Objects {
            library: self.library(),
            heap: self,
        }
    }

    /// The texts of the warnings so far.
    pub fn messages(&self) -> Vec<String> {
        Vec::from_iter(self.warnings.list().into_iter().map(|it| it.message))
    }

    fn stop(&self) -> &(Rc<Process>, Library) {
        (self.stop).get_or_init(|| (self.image.process(), Library::default()))
    }

    fn named(&self, class: &str) -> Class {
        self.boot_class(class).unwrap().expect(class)
    }

    fn allocate(&mut self, class: &str, length: usize, body: &[u8]) -> Object {
        if class.starts_with('[') && self.boot_class(class).unwrap().is_none() {
            self.declare(class, &[]);
        }
        let (address, class) = (self.end, self.named(class));
        self.image
            .words(address, &[class.address().0, length as u64]);
        self.image.write(address + HEADER, body);
        self.end += HEADER + (body.len() as u64).next_multiple_of(WORD);
        self.stop.take();
        self.objects.extend(Object::at(address));
        Object::at(address).unwrap()
    }

    fn word(&self, object: Object, offset: u64) -> Result<Address> {
        let word = self.memory().pointer(object.address() + offset);
        word.reading("the object", object.address())
    }
}

impl Heap for SyntheticHeap {
    fn memory(&self) -> &Memory {
        self.stop().0.memory()
    }

    fn warnings(&self) -> &Warnings {
        &self.warnings
    }

    fn class_of(&self, object: Object) -> Result<Class> {
        let class = Class::at(self.word(object, 0)?);
        (class.filter(|it| it.address().0 <= self.classes.len() as u64))
            .ok_or_else(|| Error::corrupt("the object", object.address(), "it has no class"))
    }

    fn reference(&self, object: Object, offset: u32) -> Result<Option<Object>> {
        self.word(object, offset.into()).map(Object::at)
    }

    fn array(&self, array: Object) -> Result<Array> {
        let element = self.class(self.class_of(array)?)?.element;
        let no_array = || Error::corrupt("the object", array.address(), "it is no array");
        Ok(Array {
            element: element.ok_or_else(no_array)?,
            length: self.word(array, WORD)?.0 as u32,
        })
    }

    fn element(&self, array: Object, index: u32) -> Result<Option<Object>> {
        assert!(index < self.array(array)?.length, "a read past the end");
        self.reference(array, (HEADER + WORD * u64::from(index)) as u32)
    }

    fn elements(&self, array: Object, first: u32, bytes: &mut [u8]) -> Result<()> {
        let Array { element, length } = self.array(array)?;
        let width = element.size().unwrap();
        let start = first as usize * width;
        assert!(
            start + bytes.len() <= length as usize * width,
            "a read past the end"
        );
        Ok((self.memory()).read(array.address() + HEADER + start as u64, bytes)?)
    }

    fn class(&self, class: Class) -> Result<Rc<ClassInfo>> {
        Ok(self.classes[class.address().0 as usize - 1].clone())
    }

    fn boot_class(&self, name: &str) -> Result<Option<Class>> {
        let index = self.classes.iter().position(|it| &*it.name == name);
        Ok(index.and_then(|it| Class::at(Address(it as u64 + 1))))
    }

    fn static_value(&self, class: Class, field: &Field) -> Result<Value> {
        Ok(self.statics[&(class, field.name.clone())])
    }

    fn used_bytes(&self) -> Result<u64> {
        Ok(self.used_bytes)
    }

    fn objects(&self, visit: &mut dyn FnMut(Object, Class) -> Result<()>) -> Result<()> {
        (self.objects.iter()).try_for_each(|&it| visit(it, self.class_of(it)?))
    }

    fn object_at(&self, _: Address) -> Result<Object> {
        unreachable!("the class library checks no addresses")
    }

    fn measure(&self, _: Object) -> Result<jweft_model::Measured> {
        unreachable!("the class library needs no sizes")
    }

    fn regions(&self) -> Result<Vec<jweft_model::Region>> {
        unreachable!("the class library goes through all objects")
    }

    fn walk_region(&self, _: &jweft_model::Region, _: &mut jweft_model::RegionWalk) -> Result<()> {
        unreachable!("the class library goes through all objects")
    }

    fn classes(&self) -> Result<Vec<Class>> {
        unreachable!("the class library finds classes by name")
    }

    fn mirror(&self, _: Class) -> Result<Option<Object>> {
        Ok(None)
    }

    fn mirrored(&self, _: Object) -> Result<Option<Class>> {
        Ok(None)
    }

    fn roots(&self, _: &mut dyn FnMut(Object, jweft_model::RootKind) -> Result<()>) -> Result<()> {
        Ok(())
    }
}
