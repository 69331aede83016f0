//! Addresses in the target.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

/// An address in the target. Arithmetic wraps, because operands come from untrusted memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub u64);

impl Address {
    /// The null pointer.
    pub const NULL: Self = Self(0);

    /// Whether this is the null pointer.
    #[inline]
    pub const fn is_null(self) -> bool {
        self.0 == 0
    }

    /// This address, unless it is null.
    #[inline]
    pub const fn non_null(self) -> Option<Self> {
        if self.is_null() { None } else { Some(self) }
    }

    /// The address a signed number of bytes away.
    #[inline]
    pub const fn offset(self, bytes: i64) -> Self {
        Self(self.0.wrapping_add_signed(bytes))
    }

    /// Rounds down to a multiple of `alignment`, a power of two.
    #[inline]
    pub const fn align_down(self, alignment: u64) -> Self {
        Self(self.0 & alignment.wrapping_neg())
    }

    /// Rounds up to a multiple of `alignment`, a power of two.
    #[inline]
    pub const fn align_up(self, alignment: u64) -> Self {
        Self(self.0.wrapping_add(alignment.wrapping_sub(1))).align_down(alignment)
    }
}

impl Add<u64> for Address {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl AddAssign<u64> for Address {
    #[inline]
    fn add_assign(&mut self, bytes: u64) {
        *self = *self + bytes;
    }
}

impl Sub<u64> for Address {
    type Output = Self;

    #[inline]
    fn sub(self, bytes: u64) -> Self {
        Self(self.0.wrapping_sub(bytes))
    }
}

impl Sub for Address {
    type Output = u64;

    #[inline]
    fn sub(self, other: Self) -> u64 {
        self.0.wrapping_sub(other.0)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match f.width() {
            Some(_) => f.pad(&format!("{:#x}", self.0)),
            None => write!(f, "{:#x}", self.0),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Text that is not an address.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not an address: write up to 16 hexadecimal digits, as in 0x7f3a10c04e18")]
pub struct ParseAddressError(String);

impl FromStr for Address {
    type Err = ParseAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.trim().to_ascii_lowercase();
        u64::from_str_radix(lower.strip_prefix("0x").unwrap_or(&lower), 16)
            .map(Self)
            .map_err(|_| ParseAddressError(text.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_addresses_as_people_paste_them() {
        for text in ["0x7f3a", "0X7F3A", "7f3a", " 0x0000000000007f3a\n"] {
            assert_eq!(text.parse(), Ok(Address(0x7f3a)));
        }
        for text in ["", "0x", "main", "-1", "0x10000000000000000"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
