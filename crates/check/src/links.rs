//! Paths, and the symbolic links in them.

use std::path::{Component, Path, PathBuf};

/// As Linux's, so a loop of links ends.
const MOST_LINKS: usize = 40;

/// Without `.` and `..`, and with no look at the disk.
pub fn normal(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// The links on the way along `path`, and where it ends, whether or not anything is there.
pub fn follow(path: &Path) -> (Vec<PathBuf>, PathBuf) {
    let mut passed = Vec::new();
    let end = walk(PathBuf::new(), &std::path::absolute(path).unwrap_or(path.into()), &mut passed);
    (passed, end)
}

fn walk(mut at: PathBuf, path: &Path, passed: &mut Vec<PathBuf>) -> PathBuf {
    for part in path.components() {
        let next = normal(&at.join(part));
        at = match next.read_link().ok().filter(|_| passed.len() < MOST_LINKS) {
            Some(target) => {
                passed.push(next);
                walk(at, &target, passed)
            }
            None => next,
        };
    }
    at
}
