//! The methods and fields that bytecodes name.
//!
//! Linking a class rewrites each such operand into an index of its pool's cache, whose entry names the constant.

use std::rc::Rc;

use jweft_model::{Class, Code, Context, Error, Heap, Instruction, Mention, Result, java_name};
use jweft_target::Address;

use crate::constants::WORD;
use crate::method::MethodInfo;
use crate::opcode::{GETFIELD, GETSTATIC, INVOKEINTERFACE, INVOKEVIRTUAL};
use crate::slots::flow::successors;
use crate::vm::HotSpot;

/// The two 16-bit indexes in an entry of a constant pool, the lower first.
fn halves(entry: u64) -> (u64, u64) {
    (entry & 0xffff, entry >> 16 & 0xffff)
}

impl HotSpot {
    /// See [`Vm::code`](jweft_model::Vm::code).
    pub(crate) fn code_in(&self, class: Class, name: Option<&str>) -> Result<Vec<Code>> {
        let (methods, mut found) = (&self.walker.code.methods, Vec::new());
        if self.heap.class_name(class)?.starts_with('[') {
            return Ok(found);
        }
        for address in methods.of_class(class)? {
            let own = methods.name(address).reading("the method", address)?;
            if name.is_none_or(|name| name == &*own) {
                let code = self.follow(&*methods.get(address)?);
                found.push(code.reading("the method", address)?);
            }
        }
        Ok(found)
    }

    fn follow(&self, method: &MethodInfo) -> Result<Code> {
        let (methods, quickened) = (&self.walker.code.methods, self.quickened()?);
        let (code, standard) = (self.original_bytecodes(method)?, |it| {
            quickened.standard(it)
        });
        let invalid = || {
            Error::corrupt(
                "the bytecodes",
                method.bytecodes.start,
                "they can't be followed",
            )
        };
        let decode = |at: usize| {
            let next = successors(&code, at, &standard).ok_or_else(invalid)?;
            let opcode = standard(code[at]).ok_or_else(invalid)?;
            let mut mention = None;
            if let GETSTATIC | GETFIELD | INVOKEVIRTUAL..=INVOKEINTERFACE = opcode {
                let operand = *code[at + 1..].first_chunk().ok_or_else(invalid)?;
                let index =
                    self.constant_index(method.constants, operand, opcode >= INVOKEVIRTUAL)?;
                mention = Some(self.mention(method, at as u32, index)?);
            }
            Ok(Instruction {
                next,
                mention,
                opcode,
            })
        };
        let handlers = methods
            .handlers(method)?
            .into_iter()
            .map(|it| it.bci as usize);
        let followed = Code::follow(
            &self.interned().method(method.id),
            code.len(),
            handlers,
            decode,
        )?;
        Ok(Code {
            first_line: method.first_line(),
            ..followed
        })
    }

    fn constant_index(&self, pool: Address, operand: [u8; 2], is_call: bool) -> Result<u64> {
        let (memory, tables) = (self.heap.memory(), &self.tables);
        let Some(cache) = tables
            .field("ConstantPool::_cache")?
            .pointer(memory, pool)?
            .non_null()
        else {
            return Ok(u16::from_be_bytes(operand).into());
        };
        let index = u64::from(u16::from_le_bytes(operand));
        let (array, entry, field) = match is_call {
            true => (
                "ConstantPoolCache::_resolved_method_entries",
                "ResolvedMethodEntry",
                "ResolvedMethodEntry::_cpool_index",
            ),
            false => (
                "ConstantPoolCache::_resolved_field_entries",
                "ResolvedFieldEntry",
                "ResolvedFieldEntry::_cpool_index",
            ),
        };
        if let Some(array) = tables.find_field(array) {
            let first = array.pointer(memory, cache)? + WORD;
            return tables
                .field(field)?
                .unsigned(memory, first + index * tables.size(entry)?);
        }
        // Before JDK 22, one kind of entry follows the cache's header.
        let entry = cache
            + tables.size("ConstantPoolCache")?
            + index * tables.size("ConstantPoolCacheEntry")?;
        Ok(halves(memory.u64(tables.field("ConstantPoolCacheEntry::_indices")?.at(entry))?).0)
    }

    fn mention(&self, method: &MethodInfo, bci: u32, index: u64) -> Result<Mention> {
        let (methods, pool) = (&self.walker.code.methods, method.constants);
        let (class, names) = halves(methods.constant(pool, index)?);
        let (name, descriptor) = halves(methods.constant(pool, names)?);
        let (class, holder) = self.class_constant(pool, class)?;
        Ok(Mention {
            bci,
            line: method.line(bci),
            class,
            holder,
            name: methods.symbol(pool, name)?,
            descriptor: methods.symbol(pool, descriptor)?,
        })
    }

    fn class_constant(&self, pool: Address, index: u64) -> Result<(Rc<str>, Option<Class>)> {
        let (memory, methods) = (self.heap.memory(), &self.walker.code.methods);
        let entry = methods.constant(pool, index)?;
        let (holder, name) = match self.tables.find_field("ConstantPool::_resolved_klasses") {
            Some(resolved) => {
                let (slot, name) = halves(entry);
                let holder = memory.pointer(resolved.pointer(memory, pool)? + (slot + 1) * WORD)?;
                (Class::at(holder), name)
            }
            // JDK 8 has the class itself there, or its name with the lowest bit set.
            None => (Class::at(Address(entry)).filter(|_| entry & 1 == 0), index),
        };
        let name = match holder {
            Some(holder) => self.heap.class_name(holder)?,
            None => java_name(&methods.symbol(pool, name)?),
        };
        Ok((name, holder))
    }
}
