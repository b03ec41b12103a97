//! Seeded faults in the middle of work, with a model that is held against the server after each.
//! `STATEKEEP_FAULTS` is their number per database, and `STATEKEEP_SEED` chooses them.

mod faults;
mod model;
mod work;

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use statekeep_db::sql;

use self::faults::{Fault, Rig};
use self::model::Model;
use self::work::{Approved, Crew, Work};
use crate::support::*;

on_both_databases!(with_tools: no_invariant_breaks_under_faults);
with_tools!(the_model_notices_each_invariant_that_is_broken_on_purpose);

/// A new store after this many keeps each check of the whole log short.
const FAULTS_PER_STORE: usize = 20;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// Does every kind of work at once around `trouble`, and returns which kinds it has hit.
fn round(crew: &Crew, seed: u64, trouble: impl FnOnce()) -> Vec<Work> {
    let is_over = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let workers = (seed..).zip(Work::ALL).map(|(seed, work)| {
            let is_over = &is_over;
            let mut random = fastrand::Rng::with_seed(seed);
            threads.spawn(move || {
                let mut was_hit = crew.once(work, &mut random);
                while !is_over.load(SeqCst) {
                    std::thread::sleep(work.pause());
                    was_hit |= crew.once(work, &mut random);
                }
                was_hit.then_some(work)
            })
        });
        let workers: Vec<_> = workers.collect();
        let ended = std::panic::catch_unwind(std::panic::AssertUnwindSafe(trouble));
        is_over.store(true, SeqCst);
        ended.unwrap();
        workers.into_iter().filter_map(|worker| worker.join().unwrap()).collect()
    })
}

fn no_invariant_breaks_under_faults(db: Db) {
    let seed = setting("STATEKEEP_SEED", 1);
    let faults = Fault::on(db);
    let mut random = fastrand::Rng::with_seed(seed);
    let vault = Transit::start();
    let plan = Approved::make();
    let mut all = Vec::from_iter(
        faults.iter().copied().cycle().take(setting("STATEKEEP_FAULTS", 12) as usize),
    );
    random.shuffle(&mut all);
    let (mut hits, mut done) =
        (BTreeMap::<(Fault, Option<Work>), usize>::new(), BTreeMap::<Work, usize>::new());
    for batch in all.chunks(FAULTS_PER_STORE) {
        let mut rig = Rig::start(db, &vault);
        let model = Model::default();
        let crew = Crew::new(&rig, &model, &plan);
        let admin = rig.server.admin();
        for fault in batch {
            let before = Duration::from_millis(random.u64(..150));
            let during = Duration::from_millis(random.u64(30..200));
            let hit = round(&crew, random.u64(..1 << 60), || {
                std::thread::sleep(before);
                rig.suffer(*fault, during);
            });
            for work in
                hit.into_iter().map(Some).chain([None]).collect::<std::collections::BTreeSet<_>>()
            {
                *hits.entry((*fault, work)).or_default() += 1;
            }
            assert_eq!(model.check(&admin), [""; 0], "seed {seed}, after {fault}");
        }
        assert_eq!(model.check_everything(&admin), [""; 0], "seed {seed}");
        model.done().into_iter().for_each(|(work, count)| *done.entry(work).or_default() += count);
    }
    let mut report =
        format!("\n{}: acknowledged", if db == Db::Sqlite { "SQLite" } else { "PostgreSQL" });
    report.extend(done.iter().map(|(work, count)| format!(" {work} {count}")));
    for ((fault, work), count) in &hits {
        report +=
            &work.map_or(format!("\n{fault} {count}; hit"), |work| format!(" {work} {count}"));
    }
    // Past the harness, which would hide it.
    std::io::stderr().write_all((report + "\n").as_bytes()).unwrap();
    assert!(hits.keys().any(|(_, work)| work.is_some()), "no fault hit any work");
}

fn the_model_notices_each_invariant_that_is_broken_on_purpose() {
    let vault = Transit::start();
    let plan = Approved::make();
    let sabotage = [
        (
            "was lost",
            "AFTER UPDATE OF head ON states WHEN NEW.head = 2 AND NEW.path LIKE 'shared/%'
            BEGIN DELETE FROM versions WHERE path = NEW.path AND version = 1; END",
        ),
        (
            "two holders",
            "AFTER INSERT ON locks WHEN NEW.path LIKE 'shared/%'
            BEGIN UPDATE locks SET ended_at = 1 WHERE id = NEW.id; END",
        ),
        (
            "used twice",
            "AFTER UPDATE OF used_by ON approvals BEGIN UPDATE approvals SET used_by = NULL; END",
        ),
        (
            "audit chain",
            "AFTER INSERT ON audit_events WHEN NEW.action = 'lock.release'
            BEGIN DELETE FROM audit_events WHERE seq = 2; END",
        ),
    ];
    for (breach, trigger) in sabotage {
        let rig = Rig::start(Db::Sqlite, &vault);
        let model = Model::default();
        rig.server.database.execute(sql("CREATE TRIGGER sabotage").push(trigger));
        let crew = Crew::new(&rig, &model, &plan);
        let is_noticed = |seed: u64| {
            round(&crew, seed * 100, || {});
            model.check(&rig.server.admin()).iter().any(|found| found.contains(breach))
        };
        assert!((0..30).any(is_noticed), "{breach}");
    }
}
