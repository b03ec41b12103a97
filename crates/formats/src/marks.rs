//! The paths that a state or a plan marks as sensitive.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;

use crate::tree::Step;

/// Past this many marks that may yet fit one path, it counts as marked. No client writes that.
const MOST_CANDIDATES: usize = 32;

/// List indices are steps like any other.
#[derive(Clone, Default)]
pub struct Marks {
    paths: Vec<Vec<String>>,
    /// The same as a tree, with its root first, so that a look-up does not grow with their number.
    index: OnceLock<Vec<Branch>>,
}

#[derive(Clone, Default)]
struct Branch {
    is_marked: bool,
    next: BTreeMap<String, usize>,
}

impl Hash for Marks {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.paths.hash(state);
    }
}

impl FromIterator<Vec<String>> for Marks {
    fn from_iter<I: IntoIterator<Item = Vec<String>>>(paths: I) -> Self {
        Self { paths: paths.into_iter().collect(), index: OnceLock::new() }
    }
}

impl Marks {
    pub const ANY_INDEX: &str = "*";

    pub fn whole_value(sensitive: bool) -> Self {
        sensitive.then(|| vec!["value".into()]).into_iter().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    pub fn add(&mut self, other: &Self) {
        self.paths.extend_from_slice(&other.paths);
        self.index.take();
    }

    pub fn cover(&self, path: &[Step]) -> bool {
        self.start_in(path).is_some()
    }

    /// The length of the shortest start of `path` that is marked.
    pub fn start_in(&self, path: &[Step]) -> Option<usize> {
        if self.is_empty() {
            return None;
        }
        // A state wraps a value of dynamic type in `{"value": …}`, which its marks leave out.
        let is_wrapper = |(at, step): &(usize, &Step)| *at > 0 && **step == Step::Key("value");
        let steps = || path.iter().enumerate();
        let unwrapped = steps()
            .any(|it| is_wrapper(&it))
            .then(|| self.walk(steps().filter(|it| !is_wrapper(it))));
        self.walk(steps()).into_iter().chain(unwrapped.flatten()).min()
    }

    fn walk<'p>(&self, steps: impl Iterator<Item = (usize, &'p Step<'p>)>) -> Option<usize> {
        let branches = self.index.get_or_init(|| index(&self.paths));
        let mut reached = vec![0];
        for (at, step) in steps {
            let text = match step {
                Step::Key(key) => std::borrow::Cow::Borrowed(*key),
                Step::Index(index) => index.to_string().into(),
            };
            let names = [Some(&*text), text.parse::<u64>().is_ok().then_some(Self::ANY_INDEX)];
            let below = |from: &usize| names.map(|name| branches[*from].next.get(name?).copied());
            reached = reached.iter().flat_map(below).flatten().collect();
            let is_marked = reached.iter().chain([&0]).any(|it| branches[*it].is_marked);
            if is_marked || reached.len() > MOST_CANDIDATES {
                return Some(at + 1);
            }
            if reached.is_empty() {
                return None;
            }
        }
        branches[0].is_marked.then_some(0)
    }
}

fn index(paths: &[Vec<String>]) -> Vec<Branch> {
    let mut branches = vec![Branch::default()];
    for path in paths {
        let end = path.iter().fold(0, |at, step| {
            let new = branches.len();
            let next = *branches[at].next.entry(step.clone()).or_insert(new);
            branches.extend((next == new).then(Branch::default));
            next
        });
        branches[end].is_marked = true;
    }
    branches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_is_found_through_wrappers_and_any_index() {
        let marks = [&["a", "b"][..], &["list", "*", "key"], &["list", "2"]];
        let marks: Marks =
            marks.iter().map(|it| it.iter().map(|step| step.to_string()).collect()).collect();
        let key = Step::Key;
        let index = Step::Index;
        for (path, start) in [
            (&[key("a"), key("b"), key("c")][..], Some(2)),
            (&[key("a"), key("value"), key("b")], Some(3)),
            (&[key("a")], None),
            (&[key("value"), key("a"), key("b")], None),
            (&[key("list"), index(7), key("key")], Some(3)),
            (&[key("list"), index(2), key("key")], Some(2)),
            (&[key("list"), key("x"), key("key")], None),
        ] {
            assert_eq!(marks.start_in(path), start);
        }
    }
}
