//! What both forms of the records share: their limit, and the reasons that a stack has no figure.

/// Regions on record. It is far above any real figure.
pub const MAX_REGIONS: usize = 1 << 22;

pub const NOT_FOUND: &str = "this JVM keeps its records in a form that jweft can't read";
pub const NOT_TRACKED: &str = "it has no record of them";
pub const NOT_MEASURED: &str =
    "it measures stacks only when it reports. Run `jcmd PID VM.native_memory` first";
