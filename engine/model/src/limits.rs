//! Bounds on what is read from a target. Each lies well above real use, so reaching one means damage.

/// Frames in one stack. A thread with a 1 GiB stack of the smallest frames holds more, and is cut here.
pub const STACK_DEPTH: usize = 4_000_000;

/// Characters read from one string, such as a thread's name.
pub const STRING_LENGTH: usize = 1 << 20;

/// Nodes followed in one linked list or table.
pub const LIST_LENGTH: usize = 64_000_000;

/// OS threads on a VM's own list.
pub const PLATFORM_THREADS: usize = 1 << 20;

/// Superclasses above a class, or methods inlined into one another.
pub const NESTING: usize = 1024;

/// Distinct warnings kept for one stop. Further ones are counted.
pub const WARNINGS: usize = 100;
