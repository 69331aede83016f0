//! Results that are kept by an interned id.

/// The entry for an interned id in a table that grows on demand, computed on first use.
pub fn memo<T>(table: &mut Vec<Option<T>>, index: usize, compute: impl FnOnce() -> T) -> &T {
    if table.len() <= index {
        table.resize_with(index + 1, || None);
    }
    table[index].get_or_insert_with(compute)
}
