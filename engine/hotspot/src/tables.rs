//! The layouts, constants and flags that HotSpot exports in its `gHotSpotVM…` tables.

use jweft_model::{Context, Error, Result};
use jweft_target::{Address, Memory};
use rustc_hash::FxHashMap;

/// Rows in one table, or flags. The longest real one has about 1,300.
const MAX_ROWS: u64 = 20_000;
/// Bytes in a name.
const MAX_NAME: usize = 256;
/// C++ base classes above a type.
const MAX_BASES: usize = 16;

const MAJOR_VERSION: &str = "Abstract_VM_Version::_vm_major_version";

/// A field of one of the VM's C++ classes.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Bytes from the start of the structure.
    pub offset: u64,
    /// Bytes in it, if it is an integer or a pointer; else 8.
    width: u8,
}

impl Field {
    /// A field that the tables don't list.
    pub const fn unlisted(offset: u64, width: u8) -> Self {
        Self { offset, width }
    }

    /// Where it lies in the structure at `base`.
    #[inline]
    pub fn at(self, base: Address) -> Address {
        base + self.offset
    }

    /// Its value, at whatever width this VM declares it.
    #[inline]
    pub fn unsigned(self, memory: &Memory, base: Address) -> Result<u64> {
        let address = self.at(base);
        Ok(match self.width {
            1 => memory.u8(address)?.into(),
            2 => memory.u16(address)?.into(),
            4 => memory.u32(address)?.into(),
            _ => memory.u64(address)?,
        })
    }

    /// Its value, sign-extended.
    #[inline]
    pub fn signed(self, memory: &Memory, base: Address) -> Result<i64> {
        let spare = 64 - 8 * u32::from(self.width);
        Ok(((self.unsigned(memory, base)? << spare) as i64) >> spare)
    }

    /// Its value as an address.
    #[inline]
    pub fn pointer(self, memory: &Memory, base: Address) -> Result<Address> {
        Ok(memory.pointer(self.at(base))?)
    }
}

/// A layout that only some answers need. What the tables lack is an error for those answers alone.
pub struct Deferred<T>(Result<T>);

impl<T> Deferred<T> {
    /// Resolves a layout, and keeps any failure for whoever asks for it.
    pub fn new(resolve: impl FnOnce() -> Result<T>) -> Self {
        Self(resolve())
    }

    /// The layout, or what the tables lack.
    #[inline]
    pub fn get(&self) -> Result<&T> {
        self.0.as_ref().map_err(Error::clone)
    }
}

struct Member {
    type_name: String,
    is_static: bool,
    /// The address of a static member; the offset of another.
    place: u64,
}

struct Type {
    base: Option<String>,
    size: u64,
}

/// The tables of one libjvm. Members are named as in C++: `"JavaThread::_anchor"`.
///
/// `find_…` is for what some versions lack, where another name or a check stands in. The others fail with a message
/// that names what is missing.
pub struct Tables {
    members: FxHashMap<String, Member>,
    types: FxHashMap<String, Type>,
    constants: FxHashMap<String, i64>,
    flags: FxHashMap<String, Address>,
    release: Deferred<u32>,
}

/// Reads the exported variables that describe one table.
struct Exports<'a> {
    memory: &'a Memory,
    symbol: &'a dyn Fn(&str) -> Option<Address>,
}

impl Exports<'_> {
    fn word(&self, name: &str) -> Result<u64> {
        let address = (self.symbol)(name)
            .ok_or_else(|| Error::unsupported(format!("this JVM does not export {name}")))?;
        self.memory
            .u64(address)
            .reading("the VM's layout tables", address)
    }

    /// Visits the rows of a table with the name in the first column and the addresses of the others.
    fn rows<const N: usize>(
        &self,
        kind: &str,
        key: &str,
        columns: [&str; N],
        mut visit: impl FnMut(String, [Address; N]) -> Result<()>,
    ) -> Result<()> {
        let first = Address(self.word(&format!("gHotSpotVM{kind}s"))?);
        let stride = self.word(&format!("gHotSpotVM{kind}EntryArrayStride"))?;
        let offset = |column| self.word(&format!("gHotSpotVM{kind}Entry{column}Offset"));
        let key = offset(key)?;
        let mut offsets = [0; N];
        for (slot, column) in offsets.iter_mut().zip(columns) {
            *slot = offset(column)?;
        }
        for index in 0..MAX_ROWS {
            let row = first + index.wrapping_mul(stride);
            let Some(name) = text(self.memory, row + key).reading("the VM's layout tables", row)?
            else {
                return Ok(());
            };
            visit(name, offsets.map(|offset| row + offset))
                .reading("the VM's layout tables", row)?;
        }
        Err(Error::corrupt(
            "the VM's layout tables",
            first,
            "a table has no end",
        ))
    }
}

/// The C string that the pointer at `slot` points to.
pub fn text(memory: &Memory, slot: Address) -> Result<Option<String>> {
    long_text(memory, slot, MAX_NAME)
}

/// [`text`], up to `most` bytes.
pub fn long_text(memory: &Memory, slot: Address, most: usize) -> Result<Option<String>> {
    let start = memory.pointer(slot)?.non_null();
    Ok(start.map(|it| memory.c_text(it, most)).transpose()?)
}

fn missing(name: &str) -> Error {
    Error::unsupported(format!(
        "this JVM's layout tables have no {name}, so jweft doesn't know its version"
    ))
}

impl Tables {
    /// Reads the tables, given libjvm's dynamic symbols.
    pub fn read(memory: &Memory, symbol: &dyn Fn(&str) -> Option<Address>) -> Result<Self> {
        let exports = Exports { memory, symbol };
        let mut tables = Self {
            members: FxHashMap::default(),
            types: FxHashMap::default(),
            constants: FxHashMap::default(),
            flags: FxHashMap::default(),
            release: Deferred::new(|| Err(missing(MAJOR_VERSION))),
        };
        let columns = ["FieldName", "TypeString", "IsStatic", "Offset", "Address"];
        exports.rows(
            "Struct",
            "TypeName",
            columns,
            |owner, [name, type_name, is_static, offset, address]| {
                let is_static = memory.i32(is_static)? != 0;
                let member = Member {
                    type_name: text(memory, type_name)?.unwrap_or_default(),
                    is_static,
                    place: memory.u64(if is_static { address } else { offset })?,
                };
                tables.members.insert(
                    format!("{owner}::{}", text(memory, name)?.unwrap_or_default()),
                    member,
                );
                Ok(())
            },
        )?;
        exports.rows(
            "Type",
            "TypeName",
            ["SuperclassName", "Size"],
            |name, [base, size]| {
                tables.types.insert(
                    name,
                    Type {
                        base: text(memory, base)?,
                        size: memory.u64(size)?,
                    },
                );
                Ok(())
            },
        )?;
        exports.rows("IntConstant", "Name", ["Value"], |name, [value]| {
            tables.constants.insert(name, memory.i32(value)?.into());
            Ok(())
        })?;
        exports.rows("LongConstant", "Name", ["Value"], |name, [value]| {
            tables.constants.insert(name, memory.i64(value)?);
            Ok(())
        })?;
        tables.flags = tables.read_flags(memory)?;
        tables.release = Deferred::new(|| tables.release(memory));
        Ok(tables)
    }

    /// The C++ class of the `-XX` flags, and the address of each.
    pub fn flag_rows(
        &self,
        memory: &Memory,
    ) -> Result<(&'static str, impl Iterator<Item = Address>)> {
        let class = if self.types.contains_key("JVMFlag") {
            "JVMFlag"
        } else {
            "Flag"
        };
        let first = memory.pointer(self.global(&format!("{class}::flags"))?)?;
        let count = memory.u64(self.global(&format!("{class}::numFlags"))?)?;
        let stride = self.size(class)?;
        Ok((
            class,
            (0..count.min(MAX_ROWS)).map(move |index| first + index.wrapping_mul(stride)),
        ))
    }

    fn read_flags(&self, memory: &Memory) -> Result<FxHashMap<String, Address>> {
        let (class, rows) = self.flag_rows(memory)?;
        let (name, value) = (
            self.field(&format!("{class}::_name"))?,
            self.field(&format!("{class}::_addr"))?,
        );
        let mut flags = FxHashMap::default();
        for row in rows {
            if let Some(name) = text(memory, name.at(row)).reading("the VM's flags", row)? {
                flags.insert(name, value.pointer(memory, row)?);
            }
        }
        Ok(flags)
    }

    /// A member of a class or of one of its bases, since members move up and down between versions.
    fn member(&self, name: &str) -> Option<&Member> {
        if let Some(member) = self.members.get(name) {
            return Some(member);
        }
        let (class, member) = name.rsplit_once("::")?;
        std::iter::successors(Some(class), |class| self.types.get(*class)?.base.as_deref())
            .take(MAX_BASES)
            .find_map(|class| self.members.get(&format!("{class}::{member}")))
    }

    /// A field that some versions lack.
    pub fn find_field(&self, name: &str) -> Option<Field> {
        let member = self.member(name).filter(|member| !member.is_static)?;
        let plain = member
            .type_name
            .trim_start_matches("const ")
            .trim_start_matches("volatile ");
        let size = self
            .find_size(&member.type_name)
            .or_else(|| self.find_size(plain));
        let width = size.filter(|size| matches!(size, 1 | 2 | 4)).unwrap_or(8) as u8;
        Some(Field {
            offset: member.place,
            width,
        })
    }

    /// A field.
    pub fn field(&self, name: &str) -> Result<Field> {
        self.find_field(name).ok_or_else(|| missing(name))
    }

    /// A field that came with Java `release`. Only an older VM may lack it: a newer one has renamed it, and reading
    /// that VM in the old way would give wrong answers.
    pub fn field_since(&self, release: u32, name: &str) -> Result<Option<Field>> {
        match self.find_field(name) {
            None if self.is_at_least(release)? => Err(missing(name)),
            field => Ok(field),
        }
    }

    /// Whether the VM is of that Java release or a later one.
    pub fn is_at_least(&self, release: u32) -> Result<bool> {
        Ok(*self.release.get()? >= release)
    }

    /// Whether the VM can have value classes, which JDK 28 brought as a preview.
    pub fn has_value_classes(&self) -> Result<bool> {
        // Either sign will do, so that the renaming of one doesn't hide them.
        Ok(self.find_size("FlatArrayKlass").is_some()
            || self
                .find_constant("FieldInfo::FieldFlags::_ff_flat")
                .is_some())
    }

    /// The first of a field's names that this version has.
    pub fn any_field(&self, names: &[&str]) -> Result<Field> {
        names
            .iter()
            .find_map(|name| self.find_field(name))
            .ok_or_else(|| missing(&names.join(" or ")))
    }

    /// The C++ type of a field or static member.
    pub fn type_of(&self, name: &str) -> Option<&str> {
        Some(&self.member(name)?.type_name)
    }

    /// The address of a static member that some versions lack.
    pub fn find_global(&self, name: &str) -> Option<Address> {
        self.member(name)
            .filter(|member| member.is_static)
            .map(|member| Address(member.place))
    }

    /// The address of a static member.
    pub fn global(&self, name: &str) -> Result<Address> {
        self.find_global(name).ok_or_else(|| missing(name))
    }

    /// The size of a type that some versions lack.
    pub fn find_size(&self, name: &str) -> Option<u64> {
        Some(self.types.get(name)?.size)
    }

    /// The size of a type.
    pub fn size(&self, name: &str) -> Result<u64> {
        self.find_size(name).ok_or_else(|| missing(name))
    }

    /// An `int` or `long` constant that some versions lack.
    pub fn find_constant(&self, name: &str) -> Option<i64> {
        self.constants.get(name).copied()
    }

    /// An `int` or `long` constant.
    pub fn constant(&self, name: &str) -> Result<i64> {
        self.find_constant(name).ok_or_else(|| missing(name))
    }

    /// Fails if the tables give one of these constants another value than the one that jweft assumes.
    pub fn check_constants(&self, assumed: &[(&str, i64)]) -> Result<()> {
        for &(name, expected) in assumed {
            if let Some(found) = self.find_constant(name).filter(|&found| found != expected) {
                return Err(Error::unsupported(format!(
                    "this JVM's {name} is {found}, and jweft knows only {expected}"
                )));
            }
        }
        Ok(())
    }

    /// The first of a constant's names that this version has.
    pub fn any_constant(&self, names: &[&str]) -> Result<i64> {
        names
            .iter()
            .find_map(|name| self.find_constant(name))
            .ok_or_else(|| missing(&names.join(" or ")))
    }

    /// The Java release, for the few facts that nothing else betrays.
    pub fn release(&self, memory: &Memory) -> Result<u32> {
        // JDK 8 calls itself HotSpot 25. It is the last to have a single code heap.
        if self.find_global("CodeCache::_heap").is_some() {
            return Ok(8);
        }
        Ok(memory.u32(self.global(MAJOR_VERSION)?)?)
    }

    /// Where the value of a `-XX` flag lies, if this version has the flag.
    pub fn find_flag(&self, name: &str) -> Option<Address> {
        self.flags.get(name)?.non_null()
    }

    /// Where the value of a `-XX` flag lies.
    pub fn flag(&self, name: &str) -> Result<Address> {
        self.find_flag(name)
            .ok_or_else(|| missing(&format!("flag {name}")))
    }

    /// The value of a boolean `-XX` flag; `None` if this version lacks it. That doesn't mean "off": a flag is also
    /// removed once its feature is always on.
    pub fn find_switch(&self, memory: &Memory, name: &str) -> Result<Option<bool>> {
        self.find_flag(name)
            .map(|_| self.switch(memory, name))
            .transpose()
    }

    /// The value of a boolean `-XX` flag.
    pub fn switch(&self, memory: &Memory, name: &str) -> Result<bool> {
        let address = self.flag(name)?;
        Ok(memory.u8(address).reading("a flag of the VM", address)? != 0)
    }
}
