//! Showing that secrets are gone, by opening everything again and searching for the values
//! themselves. It relies on no stored scan.

use std::collections::BTreeSet;
use std::sync::Arc;

use statekeep_api::{Code, Proof, Selection, StatePath, Survivor, Time, Unscanned};
use statekeep_db::{Single, sql};
use statekeep_error::Result;
use statekeep_formats::entry::Entry;
use statekeep_formats::plan::notes::Notes;
use statekeep_policy::{Actor, Operation, Scope, allows};
use statekeep_scan::{Scanner, search_json};

use super::purge;
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::operations::plans::submit;
use crate::plans;
use crate::secrets::find::{paths_holding, permitted};
use crate::secrets::inventory::{Inventory, PURGED};
use crate::secrets::known::KnownSecrets;
use crate::secrets::read;
use crate::secrets::report::unscanned;

const PAST_LIMITS: &str = "a value in it is past the limits of decoding";
const OUT_OF_REACH: [&str; 3] = [
    "Backups and snapshots of the database made before the purge",
    "Earlier downloads, plans saved elsewhere and local copies; `statekeep secrets exposure` lists who had them",
    "Blocks that the file system or the disk has freed but not overwritten",
];

const OUT_OF_REACH_ON_POSTGRES: &str = "PostgreSQL's WAL, its archives, its replicas and its freed pages, until the root key that they were written under is destroyed";
const SHORT_ELSEWHERE: &str = "Copies of a short secret on paths that the caller may not read; `statekeep secrets find` names those";

pub async fn prove(app: &App, actor: &Actor, selection: Selection) -> Result<Proof> {
    let path = &selection.path;
    perform(app, actor, Operation::Prove, Scope::Path(path), async {
        let _undisturbed = app.purging.lock().await;
        let inventory = Inventory::take(app, path).await?;
        let live = match inventory.live(app).await {
            // The search below names it.
            Err(error) if error.code == Code::Unreadable => BTreeSet::new(),
            other => other?,
        };
        let mut wanted = inventory.select(&selection, &live)?;
        if selection.retired {
            // One that was purged and has come back must fail the proof, not drop out of it.
            let purged = sql("SELECT fingerprint AS value FROM secrets WHERE path = $1 AND purged_at IS NOT NULL").bind(path);
            wanted.extend(purged.all(&mut app.store.read().await?).await?.into_iter().map(|Single(fingerprint)| fingerprint));
        }
        let known = Arc::new(KnownSecrets::among(app, path, &wanted).await?);
        let mut proof = Proof {
            path: path.clone(),
            passed: false,
            time: Time::now(),
            requested_by: actor.name.clone(),
            searched_for: inventory.ids(&wanted),
            versions: inventory.state.versions().count() as i64,
            quarantined: 0,
            plans: 0,
            found: Vec::new(),
            unscanned: Vec::new(),
            purge_unfinished: purge::started(&mut app.store.read().await?, path).await?.is_some(),
            remaining: inventory.describe(|fingerprint, secret| !wanted.contains(fingerprint) && secret.status != PURGED),
            elsewhere: elsewhere(app, actor, path, &wanted, &known).await?,
            out_of_reach: OUT_OF_REACH.into_iter().chain((!app.store.is_sqlite()).then_some(OUT_OF_REACH_ON_POSTGRES)).map(String::from).collect(),
            public_key: String::new(),
            signature: String::new(),
        };
        if wanted.iter().any(|it| known.is_guessable(it)) {
            proof.out_of_reach.push(SHORT_ELSEWHERE.into());
        }
        let places = BlobOwner::all(&mut app.store.read().await?, &inventory.state).await?;
        for owner in places {
            search(app, owner, &known, &mut proof).await?;
        }
        let stored = plans::stored(&mut app.store.read().await?, path).await?;
        for plan in stored {
            search_plan(app, &plan, &known, &mut proof).await?;
        }
        proof.passed = proof.found.is_empty() && proof.unscanned.is_empty() && !proof.purge_unfinished;
        proof.sign(&app.keys.signing)?;
        let event = NewEvent::new(actor, Operation::Prove).path(path).with("passed", proof.passed);
        app.store.record(event.with("secrets", wanted.len()).with("signature", proof.signature.as_str())).await?;
        Ok(proof)
    })
    .await
}

async fn search(
    app: &App,
    owner: BlobOwner<'_>,
    known: &Arc<KnownSecrets>,
    proof: &mut Proof,
) -> Result<()> {
    let shared = app.clone();
    let ids = known;
    let known = known.clone();
    let look = move |text: &str, entries: &[Entry]| {
        let mut found = BTreeSet::new();
        let complete =
            search_json(text, &*known, &mut |secret| found.extend(known.recognise(secret)));
        // The detector reaches what a search cannot: plain words, and keys indented into YAML.
        let scan = Scanner::new(&shared.catalog).scan(entries);
        found.extend(scan.hits.iter().filter_map(|hit| known.recognise(&hit.secret)));
        (found, complete && scan.unread.is_empty())
    };
    let (version, quarantine_id) = owner.numbers();
    proof.quarantined += i64::from(quarantine_id.is_some());
    let gap = match read(app, owner, look).await? {
        Ok((found, complete)) => {
            proof.found.extend(found.iter().map(|it| Survivor {
                secret: ids.id(it),
                version,
                quarantine_id,
                plan_id: None,
            }));
            (!complete).then(|| PAST_LIMITS.into())
        }
        Err(cause) => Some(cause),
    };
    proof.unscanned.extend(gap.map(|cause| unscanned(owner, cause)));
    Ok(())
}

/// `texts` are whole files. What is not text cannot be searched.
fn secrets_in_files<'a>(
    texts: impl IntoIterator<Item = &'a [u8]>,
    known: &KnownSecrets,
) -> Result<BTreeSet<String>, String> {
    let mut found = BTreeSet::new();
    for text in texts {
        let text = str::from_utf8(text)
            .map_err(|_| "it holds a file that is not text; apply or reject it first")?;
        let json = serde_json::Value::from(text).to_string();
        if !search_json(&json, known, &mut |secret| found.extend(known.recognise(secret))) {
            return Err(PAST_LIMITS.into());
        }
    }
    Ok(found)
}

fn secrets_in_plan(
    app: &App,
    file: &[u8],
    known: &KnownSecrets,
) -> Result<BTreeSet<String>, String> {
    let plan = submit::read_plan(app, file).map_err(|cause| cause.to_string())?;
    let entries = plan.entries().map_err(|cause| cause.to_string())?;
    let attachments = Notes::read(file).map_err(|cause| cause.to_string())?.attachments;
    let scan = Scanner { known: Some(known), ..Scanner::new(&app.catalog) }.scan(&entries);
    let code = plan.configuration_files().map(|(.., code)| code);
    let mut found =
        secrets_in_files(code.chain(attachments.iter().map(|it| &it.content[..])), known)?;
    found.extend(scan.hits.iter().filter_map(|hit| known.recognise(&hit.secret)));
    if scan.unread.is_empty() { Ok(found) } else { Err(PAST_LIMITS.into()) }
}

async fn search_plan(
    app: &App,
    plan: &plans::Record,
    known: &Arc<KnownSecrets>,
    proof: &mut Proof,
) -> Result<()> {
    let shared = app.clone();
    let ids = known;
    let known = known.clone();
    let found = match plans::open(app, plan).await {
        Ok(file) if plan.is_edit => secrets_in_files([&*file], &known),
        Ok(file) => {
            tokio::task::spawn_blocking(move || secrets_in_plan(&shared, &file, &known)).await?
        }
        Err(error) if error.is_damage() => Err(error.message),
        Err(error) if error.code == Code::Stale => return Ok(()),
        Err(error) => return Err(error),
    };
    proof.plans += 1;
    let version = None;
    let quarantine_id = None;
    match found {
        Ok(found) => proof.found.extend(found.iter().map(|it| Survivor {
            secret: ids.id(it),
            version,
            quarantine_id,
            plan_id: Some(plan.id.clone()),
        })),
        Err(cause) => proof.unscanned.push(Unscanned {
            path: plan.path.clone(),
            version,
            quarantine_id,
            cause: format!("plan {}: {cause}", plan.id),
        }),
    }
    Ok(())
}

async fn elsewhere(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    wanted: &BTreeSet<String>,
    known: &KnownSecrets,
) -> Result<Vec<StatePath>> {
    let mut paths = BTreeSet::new();
    for fingerprint in wanted {
        let holding = paths_holding(fingerprint).push("AND purged_at IS NULL");
        // It could be a guess, which only someone who may read the secret anyway gets confirmed.
        let may_know = |path: &StatePath| {
            !known.is_guessable(fingerprint)
                || allows(actor, Operation::ReadCurrent, Scope::Path(path))
        };
        paths.extend(
            permitted(app, actor, Operation::Prove, holding).await?.into_iter().filter(may_know),
        );
    }
    paths.remove(path);
    Ok(paths.into_iter().collect())
}
