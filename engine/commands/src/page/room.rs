//! How much of a page's size is left for names and requests.

/// A page is no larger, unless its other parts alone are.
pub const PAGE_BYTES: usize = 10_000_000;
const NAME_BYTES: usize = 4_000_000;
const REQUEST_BYTES: usize = 1_500_000;
/// A column has this much in any case, for the threads that the verdict names.
const LEAST_BYTES: usize = 100_000;
/// More than two columns can pass their budgets by.
const MARGIN: usize = 400_000;

/// The compressed bytes for each column.
#[derive(Debug, PartialEq)]
pub struct Room {
    pub names: usize,
    pub requests: usize,
}

impl Room {
    /// What a page leaves that has `bytes` without those columns. Both shrink by the same share.
    pub fn beside(bytes: usize, has_requests: bool) -> Self {
        let requests = if has_requests { REQUEST_BYTES } else { 0 };
        // Base64 makes four bytes of three.
        let left = PAGE_BYTES.saturating_sub(bytes + MARGIN) / 4 * 3;
        let share = |most: usize| (most * left / (NAME_BYTES + requests)).clamp(LEAST_BYTES, most);
        Self {
            names: share(NAME_BYTES),
            requests: share(REQUEST_BYTES),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_requests_shrink_as_the_rest_of_the_page_grows() {
        let room = |names, requests| Room { names, requests };
        assert_eq!(Room::beside(1_000_000, true), room(4_000_000, 1_500_000));
        assert_eq!(Room::beside(5_200_000, true), room(2_400_000, 900_000));
        assert_eq!(Room::beside(5_200_000, false).names, 3_300_000);
        assert_eq!(Room::beside(20_000_000, true), room(100_000, 100_000));
    }
}
