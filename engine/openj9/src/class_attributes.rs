//! The optional attributes of a class's read-only part: the source file, the annotations, and the source map.

use std::rc::Rc;

use jweft_model::{
    Annotation, Class, Constants, Context, Error, Method, Result, SourceMap, modified_utf8,
};
use jweft_target::Address;

use crate::image::Image;
use crate::layout::parts::annotations;
use crate::methods::Methods;

/// The most bytes of an attribute.
const LONGEST: u64 = 1 << 20;

/// The constants that follow a `J9ROMClass`. The VM renumbers the indexes in annotations to match them.
struct Pool<'a> {
    image: &'a Image,
    layout: &'a annotations::Layout,
    rom: Address,
}

impl Pool<'_> {
    /// The value of the constant at `index`, which must be of the type `expected`.
    fn value(&self, index: u16, expected: u64) -> Result<Address> {
        let (image, class, index) = (self.image, &self.layout.rom_class, u64::from(index));
        if index >= image.u32(self.rom + class.pool)?
            || image.u8(image.relative(self.rom + class.pool_types)? + index)? != expected
        {
            return Err(Error::corrupt(
                "the constant pool",
                self.rom + class.size,
                format!("its entry {index} is not what an annotation takes it for"),
            ));
        }
        let constant = &self.layout.constant;
        Ok(self.rom + class.size + index * constant.size + constant.data)
    }
}

impl Constants for Pool<'_> {
    fn text(&self, index: u16) -> Result<Rc<str>> {
        self.image
            .relative_text(self.value(index, self.layout.types.text)?)
    }

    fn int(&self, index: u16) -> Result<i32> {
        let value = self.value(index, self.layout.types.int)?;
        Ok(self.image.memory().i32(value)?)
    }
}

impl Image {
    /// A class has one pointer for each bit in its optional flags, in their order.
    fn attribute(&self, rom: Address, flag: u64) -> Result<Option<Address>> {
        let class = &self.layout.rom_class;
        let present = self.u32(rom + class.optional_flags)?;
        if present & flag == 0 {
            return Ok(None);
        }
        let index = u64::from((present & (flag - 1)).count_ones());
        let pointers = self.relative(rom + class.optional)?;
        self.relative(pointers + 4 * index).map(Some)
    }

    /// The contents of an attribute that begins with its 32-bit length.
    fn attribute_bytes(&self, rom: Address, flag: u64) -> Result<Option<Vec<u8>>> {
        let Some(at) = self.attribute(rom, flag)? else {
            return Ok(None);
        };
        let length = self.u32(at)?;
        if length > LONGEST {
            let claim = format!("it claims {length} bytes");
            return Err(Error::corrupt("the attribute", at, claim));
        }
        Ok(Some(self.memory().bytes(at + 4, length as usize)?))
    }

    /// The name of the file that a class was compiled from.
    pub fn source_file(&self, rom: Address) -> Result<Option<Rc<str>>> {
        let name = self.attribute(rom, self.layout.code.source_file)?;
        name.map(|it| self.text(it)).transpose()
    }

    /// See [`Vm::annotation`](jweft_model::Vm::annotation).
    pub fn annotation(
        &self,
        class: Class,
        wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Option<Annotation>> {
        let (image, layout) = (self, self.layout.annotations.get()?);
        let read = || {
            let rom = image.rom_class(class)?;
            match image.attribute_bytes(rom, layout.attributes.annotations)? {
                Some(bytes) => Annotation::find(&bytes, &Pool { image, layout, rom }, wanted),
                None => Ok(None),
            }
        };
        read().reading("the class", class.address())
    }

    /// The VM keeps the attribute only if it is asked to. Unlike HotSpot, it drops the text of Kotlin's copy too.
    fn source_map(&self, class: Class) -> Result<SourceMap> {
        let flag = self.layout.source_maps.get()?.attributes.source_map;
        let bytes = self.attribute_bytes(self.rom_class(class)?, flag)?;
        Ok(bytes.map_or_else(SourceMap::default, |it| {
            SourceMap::parse(&modified_utf8(&it))
        }))
    }
}

impl Methods {
    /// See [`Vm::map_source`](jweft_model::Vm::map_source).
    pub fn map_source(&self, method: &Method) {
        self.stacks.map_source(method, |class| {
            self.image.source_map(class).unwrap_or_else(|error| {
                self.image.warnings.note(format!(
                    "the lines of inline functions in {} are not mapped: {error}",
                    method.class
                ));
                SourceMap::default()
            })
        });
    }
}
