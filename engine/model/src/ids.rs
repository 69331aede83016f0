//! The ids of interned methods, frames and stacks.

use std::num::NonZeroU32;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU32);

        impl $name {
            pub(crate) fn new(index: u32) -> Self {
                Self(NonZeroU32::MIN.saturating_add(index))
            }
            /// Ids count up from zero, so they can index a vector.
            pub fn index(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    };
}

id!(
    /// An interned [`Method`](crate::Method).
    MethodId
);
id!(
    /// An interned [`Frame`](crate::Frame).
    FrameId
);
id!(
    /// An interned stack: its frames, and why the walk ended.
    StackId
);
