//! What the server has acknowledged, and the check that it still holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard};

use serde_json::{Value, json};

use super::work::Work;
use crate::support::*;

struct Version {
    content: String,
    /// A purge cuts it out once a later version is there.
    secret: Option<String>,
}

#[derive(Default)]
struct Facts {
    versions: BTreeMap<String, Vec<Version>>,
    /// The paths written since the last check.
    touched: BTreeSet<String>,
    held: BTreeSet<String>,
    backup: Option<Vec<u8>>,
    done: BTreeMap<Work, usize>,
    breaches: Vec<String>,
}

#[derive(Default)]
pub struct Model(Mutex<Facts>);

/// The server may take a moment to recover.
fn ask(admin: &Caller, method: &str, route: &str, body: &[u8]) -> Reply {
    let mut reply = None;
    wait_for(route, || {
        reply
            .insert(Reply::to(
                admin.request(method, &format!("/api/v1/{route}")).body(body.to_vec()),
            ))
            .status
            != 503
    });
    reply.unwrap()
}

impl Model {
    fn facts(&self) -> MutexGuard<'_, Facts> {
        self.0.lock().unwrap()
    }

    pub fn require(&self, holds: bool, breach: impl FnOnce() -> String) -> Option<()> {
        self.facts().breaches.extend((!holds).then(breach));
        holds.then_some(())
    }

    pub fn count(&self, work: Work) {
        *self.facts().done.entry(work).or_default() += 1;
    }

    pub fn done(&self) -> BTreeMap<Work, usize> {
        self.facts().done.clone()
    }

    pub fn next_serial(&self, path: &str) -> i64 {
        self.facts().versions.get(path).map_or(0, Vec::len) as i64 + 1
    }

    /// A writer has the lock, and has read this. Returns the serial for it to write.
    pub fn locked(&self, path: &str, (status, read): (u16, Vec<u8>)) -> i64 {
        let was_free = self.facts().held.insert(path.into());
        self.require(was_free, || format!("the lock of {path} had two holders"));
        let last =
            self.facts().versions.get(path).and_then(|all| Some(all.last()?.content.clone()));
        self.require(last.map_or(status == 404, |last| last.as_bytes() == read), || {
            format!("the last write to {path} was lost")
        });
        self.next_serial(path)
    }

    pub fn unlocking(&self, path: &str, written: Option<String>) {
        written.into_iter().for_each(|content| self.written(path, content));
        self.facts().held.remove(path);
    }

    fn add(&self, path: &str, version: Version) {
        self.facts().versions.entry(path.into()).or_default().push(version);
        self.facts().touched.insert(path.into());
    }

    pub fn written(&self, path: &str, content: String) {
        self.add(path, Version { content, secret: None });
    }

    pub fn written_with(&self, path: &str, content: String, secret: String) {
        self.add(path, Version { content, secret: Some(secret) });
    }

    pub fn backed_up(&self, archive: Vec<u8>) {
        self.facts().backup = Some(archive);
    }

    /// Every version must be listed and logged once. The `latest` are compared byte for byte.
    fn check_path(&self, admin: &Caller, path: &str, latest: usize) {
        let count = self.next_serial(path) - 1;
        let numbers: Value = (1..=count).rev().collect();
        for (route, list) in [
            ("states/versions?", "versions"),
            ("audit/events?action=state.write&outcome=ok&", "events"),
        ] {
            let found = each(
                &ask(admin, "GET", &format!("{route}limit=1000&path={path}"), b"").json()[list],
                "version",
            );
            self.require(found == numbers, || {
                format!("one of the {count} {list} of {path} was lost or repeated: {found}")
            });
        }
        for number in (1..=count).rev().take(latest) {
            let stored =
                ask(admin, "GET", &format!("states/content?path={path}&version={number}"), b"")
                    .body;
            let facts = self.facts();
            let Version { content, secret } = &facts.versions[path][number as usize - 1];
            let is_right = match secret
                .as_ref()
                .filter(|_| number < count)
                .and_then(|secret| Some((secret, content.split_once(secret)?)))
            {
                Some((secret, (before, after))) => {
                    stored.starts_with(before)
                        && stored.ends_with(after)
                        && !stored.contains(secret)
                }
                None => stored == *content,
            };
            drop(facts);
            self.require(is_right, || {
                format!("version {number} of {path} was lost or altered: {stored:.200}")
            });
        }
    }

    /// No client may be at work. Returns the breaches since the last check.
    pub fn check(&self, admin: &Caller) -> Vec<String> {
        let touched = std::mem::take(&mut self.facts().touched);
        touched.iter().for_each(|path| self.check_path(admin, path, 3));
        for (route, list) in [("locks", "locks"), ("quarantine", "writes")] {
            let left = ask(admin, "GET", route, b"").json()[list].take();
            self.require(left == json!([]), || format!("{route} has {left}"));
        }
        let plans = each(&ask(admin, "GET", "runs?limit=1000", b"").json()["runs"], "plan_id");
        let distinct: BTreeSet<String> = plans.as_array().unwrap().iter().map(text).collect();
        self.require(distinct.len() == plans.as_array().unwrap().len(), || {
            "an approval was used twice, by the list of runs".into()
        });
        let key = text(&ask(admin, "GET", "audit/public-key", b"").json()["public_key"]);
        let mut verifier = statekeep_api::chain::Verifier::new(key.parse().unwrap());
        ask(admin, "GET", "audit/export", b"").body.lines().for_each(|line| verifier.line(line));
        let report = verifier.finish();
        self.require(report.ok, || {
            format!("the audit chain is broken: {}", json!(report.problems))
        });
        std::mem::take(&mut self.facts().breaches)
    }

    /// Also lets the rotation end, reads every version, and rehearses the last backup.
    pub fn check_everything(&self, admin: &Caller) -> Vec<String> {
        let phase = || text(&ask(admin, "GET", "keys/rotation", b"").json()["phase"]);
        wait_for("the rotation", || ["done", "stalled"].contains(&&*phase()));
        self.require(phase() == "done", || "the rotation has stalled".into());
        let (paths, backup) = {
            let mut facts = self.facts();
            (Vec::from_iter(facts.versions.keys().cloned()), facts.backup.take())
        };
        paths.iter().for_each(|path| self.check_path(admin, path, usize::MAX));
        let rehearsal = ask(admin, "POST", "backups/archive/verify", &backup.unwrap());
        self.require(rehearsal.json()["ok"] == true, || {
            format!("the last backup does not restore: {}", rehearsal.body)
        });
        self.check(admin)
    }
}
