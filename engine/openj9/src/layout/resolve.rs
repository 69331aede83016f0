//! Turns a list of the VM's members and constants into a struct of their values.

use jweft_model::{Error, Result};

/// A value, or the name of the first member that the blob lacks for it.
pub type Lookup<T> = std::result::Result<T, &'static str>;

/// A number that the blob must, or may, give.
pub trait Entry: Sized {
    fn entry(found: Option<u64>, name: &'static str) -> Lookup<Self>;
}

impl Entry for u64 {
    fn entry(found: Option<u64>, name: &'static str) -> Lookup<Self> {
        found.ok_or(name)
    }
}

impl Entry for Option<u64> {
    fn entry(found: Option<u64>, _: &'static str) -> Lookup<Self> {
        Ok(found)
    }
}

/// A layout that only some answers need. If the blob lacks a member of it, those answers alone fail.
pub struct Part<T>(pub(super) Lookup<T>);

impl<T> Part<T> {
    #[inline]
    pub fn get(&self) -> Result<&T> {
        self.0.as_ref().map_err(|name| {
            Error::unsupported(format!(
                "this OpenJ9's DDR blob lacks {name}, which jweft needs for that"
            ))
        })
    }

    /// For a caller that has another way to its answer.
    pub fn if_present(&self) -> Option<&T> {
        self.0.as_ref().ok()
    }
}

macro_rules! entry_type {
    () => {
        u64
    };
    (optional) => {
        Option<u64>
    };
}

/// Defines `Layout`, and one struct for each structure and group of constants in it.
macro_rules! layout {
    (
        structures { $($member:ident: $type:ident $(($size:ident))? {
            $($field:ident: $name:literal $($optional:ident)?),* $(,)?
        })* }
        $(constants { $($group:ident: $group_type:ident {
            $($constant:ident: $constant_name:literal $($constant_optional:ident)?),* $(,)?
        })* })?
        $(parts { $($part:ident),* $(,)? })?
    ) => {
        use $crate::layout::resolve::{Entry, Lookup, entry_type};

        $(#[allow(non_camel_case_types, reason = "the VM's own name")]
        pub struct $type { $(pub $size: u64,)? $(pub $field: entry_type!($($optional)?),)* })*
        $($(pub struct $group_type { $(pub $constant: entry_type!($($constant_optional)?),)* })*)?

        pub struct Layout {
            $(pub $member: $type,)*
            $($(pub $group: $group_type,)*)?
            $($(pub $part: resolve::Part<parts::$part::Layout>,)*)?
        }

        impl Layout {
            pub fn look_up(blob: &dyn $crate::blob::Catalogue) -> Lookup<Self> {
                Ok(Self {
                    $($member: $type {
                        $($size: Entry::entry(blob.size(stringify!($type)), stringify!($type))?,)?
                        $($field: Entry::entry(
                            blob.offset(stringify!($type), $name),
                            concat!(stringify!($type), ".", $name),
                        )?,)*
                    },)*
                    $($($group: $group_type {
                        $($constant: Entry::entry(blob.constant($constant_name), $constant_name)?,)*
                    },)*)?
                    $($($part: resolve::Part(parts::$part::Layout::look_up(blob)),)*)?
                })
            }
        }
    };
}

pub(super) use {entry_type, layout};
