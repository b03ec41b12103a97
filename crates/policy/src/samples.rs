//! One example path for each way in which a set of globs can match, so that two policies can be
//! compared on every path by looking at a few.

use std::collections::{BTreeSet, HashSet, VecDeque};

use statekeep_api::{Glob, StatePath};

/// Real policies have about as many ways as globs. Only many `**` in mid-glob reach this.
const MOST_STEPS: usize = 100_000;

/// Each glob that can still match, with how many of its segments are used up.
type Positions = BTreeSet<(usize, usize)>;

struct Globs<'a>(Vec<Vec<&'a str>>);

impl Globs<'_> {
    fn segment(&self, (glob, used): (usize, usize)) -> Option<&str> {
        self.0[glob].get(used).copied()
    }

    /// Adds the positions past each `**`, which may match nothing.
    fn with_skips(&self, positions: impl Iterator<Item = (usize, usize)>) -> Positions {
        let skips = |position| {
            std::iter::successors(Some(position), |&(glob, used)| {
                (self.segment((glob, used)) == Some("**")).then_some((glob, used + 1))
            })
        };
        positions.flat_map(skips).collect()
    }

    fn after(&self, positions: &Positions, name: &str) -> Positions {
        self.with_skips(positions.iter().filter_map(|&(glob, used)| {
            match self.segment((glob, used))? {
                "**" => Some((glob, used)),
                segment => (segment == "*" || segment == name).then_some((glob, used + 1)),
            }
        }))
    }
}

/// Shortest first. `None` if there are too many ways to try.
pub fn sample_paths(globs: &[&Glob]) -> Option<Vec<StatePath>> {
    let globs = Globs(globs.iter().map(|glob| glob.as_str().split('/').collect()).collect());
    let mut other = String::from("x");
    while globs.0.iter().flatten().any(|segment| *segment == other) {
        other.push('x');
    }
    let start = globs.with_skips((0..globs.0.len()).map(|glob| (glob, 0)));
    let mut waiting = VecDeque::from([(String::new(), start)]);
    let mut reached = HashSet::new();
    let mut ways = HashSet::new();
    let mut samples = Vec::new();
    while let Some((folder, positions)) = waiting.pop_front() {
        let named: BTreeSet<&str> = positions.iter().filter_map(|it| globs.segment(*it)).collect();
        for name in [&*other].into_iter().chain(named).filter(|name| !name.contains('*')) {
            let next = globs.after(&positions, name);
            if next.is_empty() || !reached.insert(next.clone()) {
                continue;
            }
            let path = format!("{folder}{name}");
            let ended = next.iter().filter(|it| globs.segment(**it).is_none());
            if ways.insert(ended.map(|(glob, _)| *glob).collect::<Vec<_>>()) {
                samples.push(path.parse().ok()?);
            }
            waiting.push_back((path + "/", next));
        }
        if reached.len() > MOST_STEPS {
            return None;
        }
    }
    Some(samples)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_samples_match_in_every_way_that_any_path_does() {
        let all = ["**", "a/**", "a/*", "*/b", "**/b/**", "a/b", "x/*/a", "a/**/a"];
        let mut paths = vec![String::new()];
        for at in 0..(1 + 4 + 16 + 64 + 256) {
            let folder = paths[at].clone();
            paths.extend(["a", "b", "x", "y"].map(|name| format!("{folder}/{name}")));
        }
        for chosen in 1..1 << all.len() {
            let texts = all.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
            let globs: Vec<Glob> = texts.map(|(_, text)| text.parse().unwrap()).collect();
            let way = |path: &StatePath| Vec::from_iter(globs.iter().map(|it| it.matches(path)));
            let samples = sample_paths(&Vec::from_iter(&globs)).unwrap();
            let found: HashSet<_> = samples.iter().map(way).collect();
            for path in paths[1..].iter().step_by(3) {
                let way = way(&path[1..].parse().unwrap());
                assert!(found.contains(&way) || !way.contains(&true), "{globs:?} {path}");
            }
        }
    }
}
