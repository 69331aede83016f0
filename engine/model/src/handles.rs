//! The addresses of objects and classes, each with a type of its own.

use std::fmt;
use std::num::NonZeroU64;

use jweft_target::Address;

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(NonZeroU64);

        impl $name {
            /// The one at `address`, unchecked; `None` for a null address.
            #[inline]
            pub fn at(address: Address) -> Option<Self> {
                NonZeroU64::new(address.0).map(Self)
            }

            /// Where it is.
            #[inline]
            pub fn address(self) -> Address {
                Address(self.0.get())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(&self.address(), f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    };
}

handle!(
    /// A heap object at its current address: decompressed, uncoloured and forwarded, so equal objects compare equal.
    Object
);
handle!(
    /// The VM's own structure for a class.
    Class
);

impl Class {
    /// Its place in a table with one class in each of `count` slots. VMs align classes to anything from 8 bytes to 1 KiB.
    #[inline(always)]
    pub fn slot(self, count: usize) -> usize {
        (self.0.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize % count
    }
}
