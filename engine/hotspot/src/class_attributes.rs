//! The attributes of a class file that the VM keeps as it found them: the annotations, and the source map.

use std::rc::Rc;

use jweft_model::{
    Annotation, Class, Constants, Context, Error, Heap, Method, Result, SourceMap, modified_utf8,
};
use jweft_target::Address;

use crate::method::Methods;
use crate::tables::{Deferred, Field, Tables};
use crate::vm::HotSpot;

/// The most bytes of an attribute.
const LONGEST: usize = 1 << 20;
/// An `Array<u1>` has its length, an `int`, before its bytes.
const ARRAY_DATA: u64 = 4;
/// The tag of a `CONSTANT_Utf8`.
const UTF8_TAG: u8 = 1;
/// The first field of `Annotations`, which the tables of JDK 21 and older don't list.
const CLASS_ANNOTATIONS: Field = Field::unlisted(0, 8);

struct Pool<'a>(&'a Methods, Address);

impl Constants for Pool<'_> {
    fn text(&self, index: u16) -> Result<Rc<str>> {
        self.0.symbol(self.1, index.into())
    }

    fn int(&self, index: u16) -> Result<i32> {
        Ok(self.0.constant(self.1, index.into())? as i32)
    }
}

/// Where a class keeps the text of its source map.
pub struct SourceMapLayout {
    attribute: Field,
    pool: Field,
    tags: Field,
}

impl SourceMapLayout {
    pub fn new(tables: &Tables) -> Deferred<Self> {
        Deferred::new(|| {
            Ok(Self {
                attribute: tables.field("InstanceKlass::_source_debug_extension")?,
                pool: tables.field("InstanceKlass::_constants")?,
                tags: tables.field("ConstantPool::_tags")?,
            })
        })
    }
}

impl Methods {
    /// See [`Vm::map_source`](jweft_model::Vm::map_source).
    pub fn map_source(&self, method: &Method) {
        self.stacks
            .map_source(method, |class| match self.source_map_of(class) {
                Ok(text) => SourceMap::parse(&text),
                Err(error) => {
                    let note = format!(
                        "the lines of inline functions in {} are not mapped: {error}",
                        method.class
                    );
                    self.heap.warnings().note(note);
                    SourceMap::default()
                }
            });
    }

    /// The VM keeps the attribute only for a debugger. Since Kotlin 1.8 an annotation repeats it, and although the VM
    /// drops that too, its text stays in the constant pool: in several entries in a row, if it is long.
    fn source_map_of(&self, class: Class) -> Result<String> {
        let (memory, layout) = (self.heap.memory(), self.source_map.get()?);
        if let Some(text) = layout
            .attribute
            .pointer(memory, class.address())?
            .non_null()
        {
            return Ok(modified_utf8(&memory.c_string(text, LONGEST)?).to_string());
        }
        let pool = layout.pool.pointer(memory, class.address())?;
        let tags = layout.tags.pointer(memory, pool)?;
        let tags = memory.bytes(
            tags + ARRAY_DATA,
            memory.u32(tags)?.min(u16::MAX.into()) as usize,
        )?;
        let mut map = String::new();
        for (index, _) in (0..).zip(tags).filter(|it| it.1 == UTF8_TAG) {
            let text = self.symbol(pool, index)?;
            if !map.is_empty() || text.starts_with("SMAP\n") {
                map += &text;
            }
            if map.ends_with("*E\n") || map.len() > LONGEST {
                break;
            }
        }
        Ok(map)
    }
}

impl HotSpot {
    /// See [`Vm::annotation`](jweft_model::Vm::annotation).
    pub(crate) fn annotation_of(
        &self,
        class: Class,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Annotation>> {
        let (memory, tables, at) = (self.heap.memory(), &self.tables, class.address());
        let read = || {
            let all = tables
                .field("InstanceKlass::_annotations")?
                .pointer(memory, at)?;
            let own = tables
                .find_field("Annotations::_class_annotations")
                .unwrap_or(CLASS_ANNOTATIONS);
            let array = all
                .non_null()
                .map(|it| own.pointer(memory, it))
                .transpose()?;
            let Some(array) = array.and_then(Address::non_null) else {
                return Ok(None);
            };
            let length = memory.u32(array)? as usize;
            if length > LONGEST {
                return Err(Error::corrupt(
                    "the annotations",
                    array,
                    format!("they claim {length} bytes"),
                ));
            }
            let pool = tables
                .field("InstanceKlass::_constants")?
                .pointer(memory, at)?;
            let pool = Pool(&self.walker.code.methods, pool);
            Annotation::find(&memory.bytes(array + ARRAY_DATA, length)?, &pool, wanted)
        };
        read().reading("the class", at)
    }
}
