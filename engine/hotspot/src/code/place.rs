//! Where a part of a code blob lies, in either form that the VM records.

use jweft_model::Result;
use jweft_target::{Address, Memory};

use crate::tables::{Field, Tables};

/// An address that a blob stores either whole or as an offset from itself.
#[derive(Clone, Copy)]
pub enum Place {
    Pointer(Field),
    Offset(Field),
}

impl Place {
    pub fn find(tables: &Tables, pointer: &str, offsets: &[&str]) -> Result<Self> {
        tables.find_field(pointer).map_or_else(
            || tables.any_field(offsets).map(Self::Offset),
            |field| Ok(Self::Pointer(field)),
        )
    }

    pub fn read(self, memory: &Memory, blob: Address) -> Result<Address> {
        match self {
            Self::Pointer(field) => field.pointer(memory, blob),
            Self::Offset(field) => Ok(blob.offset(field.signed(memory, blob)?)),
        }
    }
}
