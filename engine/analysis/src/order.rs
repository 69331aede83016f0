//! The order of a listing: mounted threads first, then by id.

use jweft_model::Thread;

/// The bits of a key that hold a thread's index. The id takes the rest.
const INDEX_BITS: u32 = 27;

/// Threads, by their indexes in a list.
#[derive(Default)]
pub struct Order {
    /// Nearly all threads, each as one word, which takes half the room of a tuple and sorts faster.
    packed: Vec<u64>,
    others: Vec<Rank>,
}

/// What a listing is ordered by: whether a thread is unmounted, its id and its index.
pub type Rank = (bool, u64, u32);

pub fn rank(thread: &Thread, index: u32) -> Rank {
    (
        !thread.is_mounted(),
        thread.id.map_or(u64::MAX, |id| id as u64),
        index,
    )
}

impl Order {
    #[inline]
    pub fn add(&mut self, thread: &Thread, index: u32) {
        let rank @ (is_unmounted, id, _) = rank(thread, index);
        let fits = id >> (u64::BITS - INDEX_BITS) == 0 && index >> INDEX_BITS == 0;
        if fits && is_unmounted {
            self.packed.push(id << INDEX_BITS | u64::from(index));
        } else {
            self.others.push(rank);
        }
    }

    /// The indexes of the first `limit` threads.
    pub fn first(mut self, limit: usize) -> Vec<u32> {
        if limit < self.packed.len() {
            self.packed.select_nth_unstable(limit);
            self.packed.truncate(limit);
        }
        self.packed.sort_unstable();
        self.others.sort_unstable();
        let (mounted, rest) = self
            .others
            .split_at(self.others.partition_point(|it| !it.0));
        let index = |other: &Rank| other.2;
        let packed = self
            .packed
            .iter()
            .map(|key| (key % (1 << INDEX_BITS)) as u32);
        let all = mounted.iter().map(index).chain(packed);
        all.chain(rest.iter().map(index)).take(limit).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mounted_come_first_then_rising_ids_of_any_size() {
        let ids = [
            Some(1 << 50),
            None,
            Some(9),
            Some(7),
            Some(1 << 40),
            Some(8),
            Some(7),
        ];
        for limit in 0..=ids.len() + 1 {
            let mut order = Order::default();
            for (index, id) in (0..).zip(ids) {
                let thread = Thread {
                    id,
                    is_virtual: true,
                    on_os: (id == Some(9)).then(Box::default),
                    ..Thread::default()
                };
                order.add(&thread, index);
            }
            assert_eq!(order.first(limit), [2, 3, 6, 5, 4, 0, 1][..limit.min(7)]);
        }
    }
}
