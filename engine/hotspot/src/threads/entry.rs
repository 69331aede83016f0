//! The layout of a `ContinuationEntry`, which marks where a continuation is mounted on an OS stack.

use jweft_model::{Error, Heap, Result};

use crate::constants::CONTINUATION;
use crate::constants::continuation_entry::{KNOWN_SIZES, PARENT, UNLISTED_BYTES};
use crate::constants::{FRAME_ALIGNMENT, LINKAGE, WORD};
use crate::frames::Walker;
use crate::method::Role;
use crate::tables::{Field, Tables};

/// The longest that `Continuation.enterSpecial` can be.
const MAX_ENTER_CODE: u64 = 4096;

fn entry_bytes(tables: &Tables) -> Result<u64> {
    // JDK 26 listed the type and the thread's field together.
    match tables.size("ContinuationEntry") {
        Err(_) if tables.find_field("JavaThread::_cont_entry").is_none() => Ok(UNLISTED_BYTES),
        size => size,
    }
}

/// The field of an entry that counts the critical sections that its continuation is in.
pub fn pin_count(tables: &Tables) -> Result<Field> {
    match entry_bytes(tables)? {
        bytes if KNOWN_SIZES.contains(&bytes) => Ok(Field::unlisted(bytes - WORD, 4)),
        _ => Err(Error::unsupported(
            "this JVM counts critical sections in a place that jweft doesn't know",
        )),
    }
}

/// Where a thread keeps its innermost entry, and how large the frame around one is.
pub struct EntryLayout {
    pub innermost: Field,
    pub frame_bytes: u64,
}

impl EntryLayout {
    /// `None` if no continuation has ever run.
    pub fn derive(walker: &Walker, tables: &Tables) -> Result<Option<Self>> {
        let Some(class) = walker.heap.boot_class(CONTINUATION)? else {
            return Ok(None);
        };
        let Some(code) = walker.code.methods.code_of(class, Role::EnterSpecial)? else {
            return Ok(None);
        };
        let enter = walker.code.blob(code)?;
        // The tables list the field from JDK 26 on. Before that, the code that stores into it tells.
        let offset = match tables.find_field("JavaThread::_cont_entry") {
            Some(field) => Some(field.offset),
            None => {
                let length = (enter.code.end - enter.code.start).min(MAX_ENTER_CODE);
                let code = walker.memory().bytes(enter.code.start, length as usize)?;
                walker.cpu.instructions.continuation_entry_offset(&code)
            }
        };
        let aligned = entry_bytes(tables)?.checked_next_multiple_of(FRAME_ALIGNMENT);
        let fits = aligned == enter.frame_bytes.checked_sub(LINKAGE)
            && tables
                .find_field("ContinuationEntry::_parent")
                .is_none_or(|parent| parent.offset == PARENT.offset);
        match offset {
            Some(offset) if fits && offset < tables.size("JavaThread")? => Ok(Some(Self {
                innermost: Field::unlisted(offset, 8),
                frame_bytes: enter.frame_bytes,
            })),
            _ => Err(Error::unsupported(
                "this JVM mounts continuations in a way that jweft doesn't know",
            )),
        }
    }
}
