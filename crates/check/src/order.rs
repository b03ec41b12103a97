//! Putting roots after those that they depend on.

use std::collections::{BTreeMap, BTreeSet};

pub struct Order<T> {
    /// Otherwise in the order given.
    pub sorted: Vec<T>,
    /// One that had to be cut, with its first member again at its end.
    pub cycle: Option<Vec<T>>,
}

/// A dependency that is not among `items` is left out.
pub fn upstream_first<T: Ord + Clone>(items: &[(T, Vec<T>)]) -> Order<T> {
    let needs: BTreeMap<&T, &Vec<T>> = items.iter().map(|(item, needs)| (item, needs)).collect();
    let mut order = Order { sorted: Vec::new(), cycle: None };
    let mut seen = BTreeSet::new();
    for (start, its) in items {
        let mut trail = Vec::from_iter(seen.insert(start).then(|| (start, its.iter())));
        while let Some((item, left)) = trail.last_mut() {
            let Some(next) = left.next() else {
                order.sorted.push((*item).clone());
                trail.pop();
                continue;
            };
            if let Some(at) = trail.iter().position(|(it, _)| *it == next) {
                order.cycle =
                    Some(trail[at..].iter().map(|(it, _)| *it).chain([next]).cloned().collect());
            } else if let Some(its) = needs.get(next).filter(|_| seen.insert(next)) {
                trail.push((next, its.iter()));
            }
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upstreams_come_first_and_a_cycle_is_named() {
        let Order { sorted, cycle } =
            upstream_first(&[(3, vec![2, 1]), (4, vec![9]), (2, vec![1]), (1, vec![])]);
        assert_eq!((sorted, cycle), (vec![1, 2, 3, 4], None));
        assert_eq!(
            upstream_first(&[(1, vec![2]), (2, vec![3]), (3, vec![2])]).cycle,
            Some(vec![2, 3, 2])
        );
    }
}
