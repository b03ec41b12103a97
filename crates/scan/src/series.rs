//! Scanning successive versions of one state, of which little changes from one to the next.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use statekeep_formats::entry::Entry;

use crate::scanner::{Scan, Scanner};

/// What the last version's scan has shown. It holds secrets, so it stays in memory.
#[derive(Default)]
pub struct Series {
    /// Keyed at random, so that no writer can make a changed entry pass for an old one.
    hasher: RandomState,
    /// The entries in which nothing was found, with these secrets as needles.
    clean: HashSet<u64>,
    secrets: HashSet<String>,
}

impl Series {
    /// Finds what [`Scanner::scan`] would, provided that the scanner has come to know no other
    /// secrets than those of this series. The scan's hits refer to the entries returned.
    pub fn scan<'s, 'a>(
        &mut self,
        scanner: &Scanner<'s>,
        all: &[Entry<'a>],
    ) -> (Vec<Entry<'a>>, Scan<'s>) {
        let hashes: Vec<u64> = all.iter().map(|entry| self.hasher.hash_one(entry)).collect();
        let changed = all.iter().zip(&hashes).filter(|(_, hash)| !self.clean.contains(hash));
        let mut entries: Vec<Entry> = changed.map(|(entry, _)| entry.clone()).collect();
        let mut scan = scanner.scan(&entries);
        // An old entry may hold a copy of a new secret.
        if entries.len() < all.len()
            && scan.hits.iter().any(|hit| !self.secrets.contains(&hit.secret))
        {
            entries = all.to_vec();
            scan = scanner.scan(&entries);
        }
        self.secrets = scan.hits.iter().map(|hit| hit.secret.clone()).collect();
        self.clean = hashes.into_iter().filter(|_| scan.unread.is_empty()).collect();
        for hit in &scan.hits {
            self.clean.remove(&self.hasher.hash_one(&entries[hit.entry]));
        }
        (entries, scan)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Catalog;

    #[test]
    fn a_copy_of_another_form_of_a_secret_id_is_found_in_every_version() {
        let hex = "9f3ac47be1d05a62";
        let dec = "11473699044816542306";
        let all = [
            ("random_id", json!({"hex": hex, "dec": dec})),
            ("aws_db_instance", json!({"password": hex})),
            ("x", json!({"note": format!("n={dec}")})),
        ];
        let resources = all.map(|(kind, attributes)| json!({"mode": "managed", "type": kind, "name": "n", "instances": [{"attributes": attributes}]}));
        let text = json!({"version": 4, "resources": resources}).to_string();
        let catalog = Catalog::built_in();
        let mut series = Series::default();
        for _ in 0..2 {
            let (_, scan) = series
                .scan(&Scanner::new(&catalog), &statekeep_formats::state::entries(&text).unwrap());
            assert!(scan.hits.iter().any(|hit| hit.attribute == "note" && hit.secret == dec));
        }
    }

    #[test]
    fn it_finds_what_whole_scans_do_and_looks_at_less() {
        let catalog = Catalog::built_in();
        let mut series = Series::default();
        let scanner = Scanner::new(&catalog);
        let a = "Xq7-rT2pLm9-vB4n";
        let b = "Zk3-wY8hJd5-cF6s";
        let versions = [
            (a, "1", 4, 1),
            (a, "2", 2, 1),
            (b, "2", 4, 2),
            (b, "2", 2, 2),
            (b, b, 3, 3),
            ("", b, 3, 0),
            (b, b, 4, 3),
        ];
        for (password, note, looked_at, found) in versions {
            let all = [
                ("aws_db_instance", json!({"password": password})),
                ("x", json!({"note": note})),
                ("y", json!({"note": b})),
                ("z", json!({})),
            ];
            let resources = all.map(|(kind, attributes)| json!({"mode": "managed", "type": kind, "name": "n", "instances": [{"attributes": attributes}]}));
            let text = json!({"version": 4, "resources": resources}).to_string();
            let all = statekeep_formats::state::entries(&text).unwrap();
            let (entries, scan) = series.scan(&scanner, &all);
            let whole = scanner.scan(&all);
            assert!(
                scan.hits
                    .iter()
                    .map(|hit| scan.finding(&entries, hit))
                    .eq(whole.hits.iter().map(|hit| whole.finding(&all, hit)))
            );
            assert_eq!((entries.len(), scan.hits.len()), (looked_at, found), "{password} {note}");
        }
    }
}
