//! Keeps the lists of a session's memory from growing without end.

/// Adds the item, and drops the oldest beyond `most`.
pub(super) fn push_within<T>(items: &mut Vec<T>, item: T, most: usize) {
    items.push(item);
    items.drain(..items.len().saturating_sub(most));
}
