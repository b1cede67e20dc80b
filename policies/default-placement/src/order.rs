//! The policy's one sort. Each use of the standard library's is a copy of it, and the broker
//! compiles this module while its first topic waits.

/// Each key with its position, by key and then by position.
pub fn ranked(keys: impl Iterator<Item = u64>) -> Vec<(u64, usize)> {
    let mut ranked = Vec::from_iter(keys.zip(0..));
    ranked.sort_unstable();
    ranked
}

/// Items with the same key keep their order.
pub fn sorted<T: Copy>(items: &[T], key: impl Fn(T) -> u64) -> Vec<T> {
    Vec::from_iter(ranked(items.iter().map(|&it| key(it))).iter().map(|&(_, at)| items[at]))
}
