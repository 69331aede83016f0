//! What a VM knows of the memory that stacks take.

use std::ops::Range;

use jweft_target::Address;

use crate::Name;

/// What an OS thread is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ThreadRole {
    /// It runs Java code.
    Java,
    /// It compiles.
    Compiler,
    /// It collects garbage.
    Collector,
    /// Other work of the VM.
    Vm,
}

/// The VM's record of one OS thread's stack. Threads that it has no record of are the target's to describe.
#[derive(Clone, Debug)]
pub struct OsStack {
    /// The OS thread, as the target numbers it.
    pub os_tid: u32,
    /// Its full name, which the OS cuts short.
    pub name: Option<Name>,
    /// What it is for.
    pub role: ThreadRole,
    /// The stack as the VM records it, with the VM's own guard pages and without the C library's.
    pub range: Option<Range<Address>>,
    /// Bytes at the low end of `range` that the VM keeps as a guard.
    pub guard: Option<u64>,
    /// The bytes that native memory tracking counts as committed, if it is on; or why there is no figure.
    pub tracked_committed: Option<Result<u64, &'static str>>,
    /// The thread's Java stack, in a VM that keeps it apart.
    pub java_stack: Option<JavaStack>,
}

/// A Java stack outside the OS stack.
#[derive(Clone, Debug)]
pub struct JavaStack {
    /// Its bounds.
    pub range: Range<Address>,
    /// Bytes from its stack pointer to its top.
    pub used: u64,
}

/// A total of memory that the VM holds for stacks and that belongs to no thread, such as a cache.
#[derive(Clone, Debug)]
pub struct StackPool {
    /// As in "cached continuation stacks".
    pub name: &'static str,
    /// How many stacks.
    pub count: u64,
    /// Their size in all.
    pub bytes: u64,
}
