//! Every path, kept in memory, since no index finds any part of one.

use std::sync::Arc;

use memchr::memmem::Finder;
use statekeep_api::StatePath;
use statekeep_db::{Single, Store, sql};
use statekeep_error::Result;
use tokio::sync::Mutex;

#[derive(Default)]
pub struct NameCache(Mutex<Arc<Names>>);

#[derive(Default)]
pub struct Names {
    /// In order, each with where it begins in `lower_case`.
    paths: Vec<(StatePath, usize)>,
    /// A line each.
    lower_case: String,
}

impl NameCache {
    /// A state's row is never removed, so their number shows whether any replica has added one.
    pub async fn current(&self, store: &Store) -> Result<Arc<Names>> {
        let mut names = self.0.lock().await;
        let mut db = store.read().await?;
        let Single::<i64>(count) = sql("SELECT count(*) AS value FROM states").one(&mut db).await?;
        if count != names.paths.len() as i64 {
            let paths = sql("SELECT path AS value FROM states ORDER BY path").all(&mut db).await?;
            *names = Arc::new(Names::new(paths.into_iter().map(|Single(path)| path)));
        }
        Ok(names.clone())
    }
}

impl Names {
    fn new(sorted: impl Iterator<Item = StatePath>) -> Self {
        let mut names = Self::default();
        for path in sorted {
            let start = names.lower_case.len();
            names.lower_case.extend([&path.as_str().to_ascii_lowercase(), "\n"]);
            names.paths.push((path, start));
        }
        names
    }

    /// The paths later than `after` that have `text` in them, whatever its case, in order.
    pub fn containing(
        &self,
        text: &str,
        after: &str,
    ) -> impl Iterator<Item = &StatePath> + use<'_> {
        let finder = Finder::new(&text.to_ascii_lowercase().replace('\n', " ")).into_owned();
        let mut next = self.paths.partition_point(|(path, _)| path.as_str() <= after);
        std::iter::from_fn(move || {
            let (_, from) = self.paths.get(next)?;
            let found = from + finder.find(&self.lower_case.as_bytes()[*from..])?;
            next = self.paths.partition_point(|(_, start)| *start <= found);
            Some(&self.paths[next - 1].0)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_path_is_found_once_and_no_match_spans_two() {
        let names = Names::new(["Ab/ab", "b", "c/a_b"].map(|it| it.parse().unwrap()).into_iter());
        for (text, after, expected) in [
            ("aB", "", &["Ab/ab"][..]),
            ("b", "", &["Ab/ab", "b", "c/a_b"]),
            ("b", "Ab/ab", &["b", "c/a_b"]),
            ("", "b", &["c/a_b"]),
            ("_", "", &["c/a_b"]),
            ("b\nb", "", &[]),
            ("é", "", &[]),
            ("", "z", &[]),
        ] {
            assert_eq!(
                Vec::from_iter(names.containing(text, after).map(StatePath::as_str)),
                expected,
                "{text:?}"
            );
        }
    }
}
