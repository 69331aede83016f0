//! A position on a stack, from which a walk goes on.

use jweft_model::Result;
use jweft_target::{Address, Arch, Memory};

use crate::constants::LINKAGE;

/// The registers that locate a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    pub pc: Address,
    /// Just above its callee's return address and saved frame pointer.
    pub sp: Address,
    /// The stack pointer as the frame's own code had it, before an interpreted callee made room beneath it.
    pub unextended_sp: Address,
    pub fp: Address,
}

impl Cursor {
    pub fn new(pc: Address, sp: Address, fp: Address) -> Self {
        Self {
            pc,
            sp,
            unextended_sp: sp,
            fp,
        }
    }

    /// The frame whose callee's linkage lies just beneath `sp`.
    #[inline]
    pub fn linked(arch: Arch, memory: &Memory, sp: Address) -> Result<Self> {
        let linkage = u128::from_le_bytes(memory.array(sp - LINKAGE)?);
        Ok(Self::new(
            arch.strip_return_address(Address((linkage >> 64) as u64)),
            sp,
            Address(linkage as u64),
        ))
    }
}
