//! The DDR blob: the VM's description of its own structures and constants.
//!
//! A header, then one record per structure with its fields and constants, then the strings that they name.

use jweft_model::{Error, Result};
use rustc_hash::FxHashMap;

/// Bytes before the first structure.
pub const HEADER: usize = 20;
/// Real blobs take under 2 MiB.
const LARGEST: usize = 64 << 20;
/// C++ base classes above one structure.
const DEEPEST: usize = 32;
const FIELD: usize = 12;
const CONSTANT: usize = 12;

/// Names and numbers from which layouts are resolved.
pub trait Catalogue {
    /// `sizeof(structure)`.
    fn size(&self, structure: &str) -> Option<u64>;
    /// `offsetof(structure, field)`, inherited fields included.
    fn offset(&self, structure: &str, field: &str) -> Option<u64>;
    /// A constant by its bare name, or as `Scope.name`. Macros move between scopes from release to release.
    fn constant(&self, name: &str) -> Option<u64>;
}

struct Structure<'a> {
    base: Option<&'a [u8]>,
    size: u32,
    fields: &'a [u8],
    constants: &'a [u8],
}

/// A parsed blob.
pub struct Blob<'a> {
    strings: &'a [u8],
    structures: FxHashMap<&'a [u8], Structure<'a>>,
    constants: FxHashMap<&'a [u8], u64>,
}

fn word(bytes: &[u8], index: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(index * 4..)?.first_chunk()?))
}

fn damaged(detail: &str) -> Error {
    Error::unsupported(format!("it is no DDR blob that jweft can read: {detail}"))
}

/// The size of the whole blob that begins with `header`.
pub fn length(header: &[u8]) -> Result<usize> {
    let (Some(version), Some(records), Some(strings)) =
        (word(header, 0), word(header, 2), word(header, 3))
    else {
        return Err(damaged("it is shorter than a header"));
    };
    if version != 1 {
        return Err(damaged(&format!("its format is {version:#x}, not 1")));
    }
    if header[5] != 8 {
        return Err(damaged("it doesn't describe a 64-bit VM"));
    }
    let length = HEADER + records as usize + strings as usize;
    if length > LARGEST {
        return Err(damaged(&format!("it claims to take {length} bytes")));
    }
    Ok(length)
}

impl<'a> Blob<'a> {
    /// Indexes `bytes`.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let whole = bytes
            .get(..length(bytes)?)
            .ok_or_else(|| damaged("it is cut short"))?;
        Self::index(whole).ok_or_else(|| damaged("a record points outside it"))
    }

    fn index(bytes: &'a [u8]) -> Option<Self> {
        let (mut records, strings) = bytes[HEADER..].split_at(word(bytes, 2)? as usize);
        let mut blob = Self {
            strings,
            structures: FxHashMap::default(),
            constants: FxHashMap::default(),
        };
        for _ in 0..word(bytes, 4)? {
            let head = records.split_off(..20)?;
            let structure = Structure {
                base: blob.string(word(head, 1)?),
                size: word(head, 2)?,
                fields: records.split_off(..word(head, 3)? as usize * FIELD)?,
                constants: records.split_off(..word(head, 4)? as usize * CONSTANT)?,
            };
            for record in structure.constants.chunks_exact(CONSTANT) {
                let (name, value) = blob.constant_in(record)?;
                blob.constants.entry(name).or_insert(value);
            }
            blob.structures
                .insert(blob.string(word(head, 0)?)?, structure);
        }
        Some(blob)
    }

    fn string(&self, offset: u32) -> Option<&'a [u8]> {
        let (length, rest) = self.strings.get(offset as usize..)?.split_first_chunk()?;
        rest.get(..usize::from(u16::from_le_bytes(*length)))
    }

    fn constant_in(&self, record: &[u8]) -> Option<(&'a [u8], u64)> {
        Some((
            self.string(word(record, 0)?)?,
            u64::from_le_bytes(*record.last_chunk()?),
        ))
    }
}

impl Catalogue for Blob<'_> {
    fn size(&self, structure: &str) -> Option<u64> {
        Some(self.structures.get(structure.as_bytes())?.size.into())
    }

    fn offset(&self, structure: &str, field: &str) -> Option<u64> {
        std::iter::successors(self.structures.get(structure.as_bytes()), |derived| {
            self.structures.get(derived.base?)
        })
        .take(DEEPEST)
        .flat_map(|structure| structure.fields.chunks_exact(FIELD))
        .find(|record| word(record, 0).and_then(|name| self.string(name)) == Some(field.as_bytes()))
        .and_then(|record| word(record, 2))
        .map(u64::from)
    }

    fn constant(&self, name: &str) -> Option<u64> {
        let Some((scope, name)) = name.split_once('.') else {
            return self.constants.get(name.as_bytes()).copied();
        };
        let records = self
            .structures
            .get(scope.as_bytes())?
            .constants
            .chunks_exact(CONSTANT);
        let mut constants = records.filter_map(|record| self.constant_in(record));
        constants.find_map(|(found, value)| (found == name.as_bytes()).then_some(value))
    }
}
