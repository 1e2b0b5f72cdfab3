//! Walking a graph, such as the one of a project's models.

use std::collections::BTreeSet;

/// All that is one or more steps from `start`. It holds one of `start` only if another leads to it.
pub fn reachable<T: Ord + Copy, Next: IntoIterator<Item = T>>(
    start: impl IntoIterator<Item = T>,
    next: impl Fn(T) -> Next,
) -> BTreeSet<T> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(start));
    while let Some(one) = waiting.pop() {
        waiting.extend(next(one).into_iter().filter(|other| found.insert(*other)));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cycle_ends_and_the_start_is_left_out() {
        let edges = [vec![1], vec![2], vec![1, 3], vec![], vec![0]];
        assert_eq!(reachable([0], |at: usize| edges[at].clone()), [1, 2, 3].into());
    }
}
