//! A compiled method's debug information: which methods are active at a pc, and where their values are described.

use std::ops::Range;

use jweft_model::{Error, Result};
use jweft_target::{Address, Memory};

use super::place::Place;
use crate::constants::{WORD, extended_frame};
use crate::stream::{Encoding, Stream};
use crate::tables::{Field, Tables};

/// Records without a scope to pass over in search of one that has.
const MAX_EMPTY_RECORDS: u64 = 64;

/// Where the pc records and the scopes are.
enum DebugInfo {
    InBlob {
        records: Field,
        records_end: Field,
        scopes: Place,
    },
    /// Newer VMs keep them outside the code cache.
    Apart {
        data: Field,
        size: Field,
        records: Field,
        scopes: Field,
    },
}

/// Where the tables of the methods and objects that the scopes refer to are.
enum Constants {
    InBlob {
        oops: Field,
        metadata: Field,
    },
    InData {
        data: Field,
        metadata: Field,
    },
    /// The methods follow the relocations, outside the code cache.
    Apart {
        data: Field,
        mutable: Field,
        relocations: Field,
    },
}

#[derive(Clone, Copy)]
struct RecordLayout {
    size: u64,
    pc: Field,
    scope: Field,
    objects: Field,
}

pub struct NmethodLayout {
    method: Field,
    original_pc: Field,
    deopt_handlers: [Option<Place>; 2],
    /// The byte of flags, in a VM that passes values as their fields.
    flags: Option<Field>,
    debug_info: DebugInfo,
    constants: Constants,
    record: RecordLayout,
}

impl NmethodLayout {
    pub fn new(memory: &Memory, tables: &Tables) -> Result<Self> {
        let field = |name: &str| tables.field(&format!("nmethod::{name}"));
        let debug_info = match field("_immutable_data") {
            Ok(data) => DebugInfo::Apart {
                data,
                size: field("_immutable_data_size")?,
                records: field("_scopes_pcs_offset")?,
                scopes: field("_scopes_data_offset")?,
            },
            Err(_) => DebugInfo::InBlob {
                records: field("_scopes_pcs_offset")?,
                records_end: field("_dependencies_offset")?,
                scopes: Place::find(
                    tables,
                    "nmethod::_scopes_data_begin",
                    &["nmethod::_scopes_data_offset"],
                )?,
            },
        };
        let data = field("_data_offset")?;
        let constants = match (field("_mutable_data"), field("_oops_offset")) {
            (Ok(mutable), _) => Constants::Apart {
                data,
                mutable,
                relocations: field("_relocation_size")?,
            },
            (_, Ok(oops)) => Constants::InBlob {
                oops,
                metadata: field("_metadata_offset")?,
            },
            _ => Constants::InData {
                data,
                metadata: field("_metadata_offset")?,
            },
        };
        let handler = [
            "nmethod::_deopt_handler_entry_offset",
            "nmethod::_deopt_handler_offset",
            "nmethod::_deoptimize_offset",
        ];
        let handle_handler = [
            "nmethod::_deopt_mh_handler_offset",
            "nmethod::_deoptimize_mh_offset",
        ];
        // The flag is off unless preview features are on.
        let passes_fields = tables.has_value_classes()?
            && tables.find_switch(memory, "ValueTypePassFieldsAsArgs")? != Some(false);
        let state = passes_fields.then(|| field("_state")).transpose()?;
        Ok(Self {
            flags: state.map(|state| {
                Field::unlisted(
                    state.offset.wrapping_add(extended_frame::FLAGS_AFTER_STATE),
                    1,
                )
            }),
            method: field("_method")?,
            original_pc: field("_orig_pc_offset")?,
            deopt_handlers: [
                Some(Place::find(
                    tables,
                    "nmethod::_deopt_handler_begin",
                    &handler,
                )?),
                Place::find(tables, "nmethod::_deopt_mh_handler_begin", &handle_handler).ok(),
            ],
            debug_info,
            constants,
            record: RecordLayout {
                size: tables.size("PcDesc")?.max(1),
                pc: tables.field("PcDesc::_pc_offset")?,
                scope: tables.field("PcDesc::_scope_decode_offset")?,
                objects: tables.field("PcDesc::_obj_decode_offset")?,
            },
        })
    }

    pub fn read(&self, memory: &Memory, blob: Address, code: Address) -> Result<Nmethod> {
        let number = |field: Field| field.unsigned(memory, blob);
        let (records, scopes) = match self.debug_info {
            DebugInfo::InBlob {
                records,
                records_end,
                scopes,
            } => {
                let records = blob + number(records)?;
                (
                    records..blob + number(records_end)?,
                    scopes.read(memory, blob)?..records,
                )
            }
            DebugInfo::Apart {
                data,
                size,
                records,
                scopes,
            } => {
                let data = data.pointer(memory, blob)?;
                let scopes = data + number(scopes)?;
                (
                    data + number(records)?..scopes,
                    scopes..data + number(size)?,
                )
            }
        };
        let (oops, metadata) = match self.constants {
            Constants::InBlob { oops, metadata } => {
                (blob + number(oops)?, blob + number(metadata)?)
            }
            Constants::InData { data, metadata } => (
                blob + number(data)?,
                blob + number(data)? + number(metadata)?,
            ),
            Constants::Apart {
                data,
                mutable,
                relocations,
            } => (
                blob + number(data)?,
                mutable.pointer(memory, blob)? + number(relocations)?,
            ),
        };
        let handler =
            |place: Option<Place>| place.map(|place| place.read(memory, blob)).transpose();
        Ok(Nmethod {
            method: self.method.pointer(memory, blob)?,
            original_pc: self.original_pc.signed(memory, blob)?,
            deopt_handlers: [
                handler(self.deopt_handlers[0])?,
                handler(self.deopt_handlers[1])?,
            ],
            may_extend_frame: self.flags.map_or(Ok(0), number)? & extended_frame::MAY_EXTEND != 0,
            record: self.record,
            code,
            records,
            scopes,
            oops,
            metadata,
        })
    }
}

/// An `nmethod`.
pub struct Nmethod {
    pub method: Address,
    /// Where a deoptimised frame keeps its real pc, from its stack pointer.
    pub original_pc: i64,
    pub deopt_handlers: [Option<Address>; 2],
    /// Its frames may be larger than its blob says, and record their own size.
    pub may_extend_frame: bool,
    code: Address,
    record: RecordLayout,
    records: Range<Address>,
    scopes: Range<Address>,
    oops: Address,
    metadata: Address,
}

/// A `PcDesc`. Its numbers are offsets into the scopes, and zero is none.
#[derive(Clone, Copy)]
pub struct Record {
    pub pc: Address,
    pub scope: u32,
    pub objects: u32,
}

/// Where a scope's lists of values are, as offsets into the scopes. Zero is an empty list.
#[derive(Clone, Copy)]
pub struct ScopeValues {
    pub locals: u32,
    pub operands: u32,
    pub monitors: u32,
    /// The objects that were replaced by their fields, to which the other lists refer.
    pub objects: u32,
}

pub struct RawScope {
    pub caller: u32,
    pub method: Address,
    pub bci: u32,
    pub values: ScopeValues,
}

impl Nmethod {
    fn record(&self, memory: &Memory, index: u64) -> Result<Record> {
        let at = self.records.start + index.wrapping_mul(self.record.size);
        Ok(Record {
            pc: self.code.offset(self.record.pc.signed(memory, at)?),
            scope: self.record.scope.unsigned(memory, at)? as u32,
            objects: self.record.objects.unsigned(memory, at)? as u32,
        })
    }

    /// The record that describes `pc`: the first at or after it, or else the last before it.
    pub fn record_near(&self, memory: &Memory, pc: Address) -> Result<Option<Record>> {
        let count = self.records.end.0.saturating_sub(self.records.start.0) / self.record.size;
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            if self.record(memory, middle)?.pc < pc {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        let after = low..count.min(low + MAX_EMPTY_RECORDS);
        for index in after.chain((low.saturating_sub(MAX_EMPTY_RECORDS)..low).rev()) {
            let record = self.record(memory, index)?;
            if record.scope != 0 {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }

    /// The debug information from `offset` on.
    pub fn stream<'a>(&self, memory: &'a Memory, encoding: Encoding, offset: u32) -> Stream<'a> {
        Stream::new(
            memory,
            encoding,
            self.scopes.start + u64::from(offset),
            self.scopes.end,
        )
    }

    pub fn scope(
        &self,
        memory: &Memory,
        encoding: Encoding,
        offset: u32,
        objects: u32,
    ) -> Result<RawScope> {
        let mut stream = self.stream(memory, encoding, offset);
        let caller = stream.unsigned()?;
        let method = table_entry(self.metadata, stream.unsigned()?)
            .ok_or_else(|| Error::corrupt("the code", self.code, "a scope names no method"))?;
        Ok(RawScope {
            caller,
            method: memory.pointer(method)?,
            // Stored plus one, since -1 stands for the entry of a synchronized method.
            bci: stream.unsigned()?.saturating_sub(1),
            values: ScopeValues {
                locals: stream.unsigned()?,
                operands: stream.unsigned()?,
                monitors: stream.unsigned()?,
                objects,
            },
        })
    }

    /// Where the code keeps the object with this number; `None` for null.
    pub fn oop_slot(&self, number: u32) -> Option<Address> {
        table_entry(self.oops, number)
    }
}

/// Entries are numbered from one.
fn table_entry(table: Address, number: u32) -> Option<Address> {
    Some(table + u64::from(number.checked_sub(1)?) * WORD)
}
