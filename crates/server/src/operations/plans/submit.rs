//! Taking a plan in. All that is said of it comes from the file itself, never from the client.

use std::time::Duration;

use bytes::Bytes;
use statekeep_api::words::tidy;
use statekeep_api::{Attachment, Checkout, Code, Plan, Product, Provider, StatePath, SubmitQuery};
use statekeep_db::{change, jobs};
use statekeep_error::{Error, Kind, Result};
use statekeep_formats::conformance::{Expectation, Refusal};
use statekeep_formats::plan;
use statekeep_formats::plan::notes;
use statekeep_formats::plan::notes::Notes;
use statekeep_formats::state::Snapshot;
use statekeep_policy::{Actor, ChangeKind, Intent, Operation, Pass, Rules, Scope, allows};
use statekeep_review::{History, change_kinds, derive};
use statekeep_seal::{random_hex, sha256_hex};

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::Sealed;
use crate::blobs::upload::Upload;
use crate::event::NewEvent;
use crate::history::versions;
use crate::operations::head;
use crate::operations::locks::needs_plan;
use crate::plans::new::NewPlan;
use crate::plans::reads::{ClaimedReads, Reads};
use crate::plans::record::Facts;
use crate::plans::review::Details;
use crate::plans::{Record, automatic, reads, require_allowed_providers};
use crate::secrets::Masking;
use crate::secrets::handed_on::Copies;
use crate::states::links::SeenIn;
use crate::states::{State, holds, links};
use crate::{plans, runs};

/// A plan holds its state twice, and each changing object twice more.
const INFLATED_STATES: u64 = 5;

pub(super) struct Reading {
    pub facts: Facts,
    pub change_fingerprint: String,
    pub details: Details,
    /// For `auto_approve` rules.
    pub change_kinds: Vec<ChangeKind>,
}

fn refused(refusal: Refusal) -> Error {
    let code = match refusal {
        Refusal::Unreadable(_) => Code::NotAPlan,
        Refusal::Errored | Refusal::Deferred | Refusal::Inapplicable => Code::PartialPlan,
        Refusal::UnknownAction(_) => Code::UnknownAction,
        Refusal::OtherBackend | Refusal::BakedIn(_) => Code::BakedInBackend,
        Refusal::OtherLineage | Refusal::Doctored(..) => Code::OtherState,
        Refusal::OtherSerial { .. } => Code::Stale,
        Refusal::Unlocked(_) => Code::UnlockedProvider,
    };
    let kind = if code == Code::Stale { Kind::Conflict } else { Kind::Invalid };
    Error::new(kind, code, format!("the plan is refused: {refusal}")).kept_from_logs()
}

pub fn read_plan(app: &App, file: &[u8]) -> Result<plan::Plan, plan::NotAPlan> {
    plan::Plan::read_within(file, app.max_state_size.saturating_mul(INFLATED_STATES))
}

/// Reads the file, and what it says of its upstreams.
fn unpack(
    app: &App,
    file: &[u8],
) -> Result<(plan::Plan, Notes, ClaimedReads, Copies), plan::NotAPlan> {
    let plan = read_plan(app, file)?;
    let notes = Notes::read(file)?;
    let claims = ClaimedReads {
        server: notes.server.clone(),
        remote: plan.remote_reads()?,
        inputs_from: notes.inputs_from.clone(),
        are_all_fresh: plan.is_full(),
    };
    let entries = match plan.refreshed.contains("terraform_remote_state") {
        true => statekeep_formats::state::entries(&plan.refreshed).unwrap_or_default(),
        false => Vec::new(),
    };
    let copies = Copies::of(&entries);
    Ok((plan, notes, claims, copies))
}

/// What the server knows beside the plan.
struct Context {
    /// Empty for a path with no state.
    stored: Bytes,
    masking: Masking,
    /// Hidden values that upstreams' outputs have handed on.
    handed_on: Vec<String>,
    history: History,
}

fn read(
    app: &App,
    client: Product,
    file: &[u8],
    (plan, notes): (plan::Plan, Notes),
    Context { stored, masking, handed_on, history }: &Context,
) -> Result<Reading> {
    let snapshot = if stored.is_empty() { Ok(Snapshot::default()) } else { Snapshot::read(stored) };
    let snapshot = snapshot.map_err(|cause| {
        Error::conflict(
            Code::Unreadable,
            format!("no plan can be checked against the stored state: {cause}"),
        )
    })?;

    let expectation = Expectation::new(&plan, snapshot).map_err(|cause| refused(cause.into()))?;
    expectation.admit().map_err(refused)?;
    let configuration = plan.configuration();
    if configuration.encrypts_state {
        let message = "the plan is refused: its apply would write a state that OpenTofu encrypted, which cannot be checked. Remove the `encryption` block";
        return Err(Error::invalid(Code::Encrypted, message));
    }
    let locks = plan.locks().map_err(|cause| refused(cause.into()))?.into_iter();
    let providers: Vec<Provider> = locks
        .map(|(source, it)| Provider {
            source: tidy(&source),
            version: tidy(&it.version),
            hashes: it.hashes.into_iter().collect(),
        })
        .collect();

    let sources = statekeep_review::Sources {
        plan: &plan,
        configuration: &configuration,
        expectation: &expectation,
        stored,
        providers: &providers,
        history,
        catalog: &app.catalog,
        memory: masking,
        handed_on,
        fingerprints: &app.keys.fingerprints,
    };
    let statekeep_review::Derived {
        review,
        counts,
        changed_outputs,
        inputs,
        inputs_fingerprint,
        marked,
    } = derive(&sources).map_err(|cause| refused(cause.into()))?;
    let facts = Facts {
        providers,
        full: plan.is_full(),
        given_variables: notes.given_variables,
        changed_outputs: Some(changed_outputs),
        inputs,
        checkout: notes.tree.as_ref().map(checkout),
        attach: notes.attach,
        attachments: notes.attachments.iter().map(attachment).collect(),
        ..Facts::new(sha256_hex(file), client, tidy(plan.client_version()), counts)
    };
    // A provisioner may run any script of the tree.
    let tree =
        facts.checkout.iter().filter(|_| !configuration.provisioners.is_empty()).map(|it| &it.tree);
    let extras =
        tree.chain(facts.attachments.iter().map(|it| &it.sha256)).flat_map(|hash| hash.bytes());
    let inputs = inputs_fingerprint.bytes();
    let change_fingerprint: Vec<u8> =
        plan.canonical_changes(&configuration).into_iter().chain(extras).chain(inputs).collect();
    Ok(Reading {
        change_kinds: change_kinds(&plan),
        change_fingerprint: app.keys.fingerprints.fingerprint(&change_fingerprint),
        details: Details {
            review,
            unwritten: expectation.judge_unwritten(),
            marked: masking.unremembered(marked.iter().map(String::as_str)),
        },
        facts,
    })
}

fn checkout(tree: &notes::Tree) -> Checkout {
    let notes::Tree { commit, dirty, root, places, .. } = tree;
    Checkout {
        tree: sha256_hex(&tree.identity()),
        commit: commit.as_deref().map(tidy),
        dirty: *dirty,
        root: root.clone(),
        places: places.clone(),
    }
}

fn attachment(notes::Attachment { name, content, .. }: &notes::Attachment) -> Attachment {
    Attachment { name: name.clone(), size: content.len() as u64, sha256: sha256_hex(content) }
}

/// The latest version's number, and the current content, which is empty if there is none.
pub(super) async fn base(app: &App, path: &StatePath) -> Result<(i64, Bytes)> {
    let Some(state) = State::find(&mut app.store.read().await?, path).await? else {
        return Ok(Default::default());
    };
    let content = match state.current() {
        Some(number) => versions::open(app, &state, number).await?,
        None => Bytes::new(),
    };
    Ok((state.head.unwrap_or(0), content))
}

/// The path's rules, unless they take no plan from this caller.
pub(super) fn rules_for(app: &App, actor: &Actor, path: &StatePath) -> Result<Rules> {
    let rules = app.policy.get().rules(path);
    if rules.require_person && !actor.provenance.person_linked {
        let message = format!(
            "{path} takes plans only from someone known as a person, and {} is not; add it to a `person` block",
            actor.name
        );
        return Err(Error::conflict(Code::Unlinked, message));
    }
    Ok(rules)
}

/// `upload` is not polled unless the caller may plan.
pub async fn submit(
    app: &App,
    actor: &Actor,
    SubmitQuery { path, client }: SubmitQuery,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Plan> {
    perform(app, actor, Operation::SubmitPlan, Scope::Path(&path), async {
        let rules = rules_for(app, actor, &path)?;
        if client == Product::Statekeep {
            return Err(Error::invalid(Code::NotAPlan, "a plan's client is terraform or opentofu"));
        }
        let file = upload.await?.checked().await?;
        let (base_version, stored) = base(app, &path).await?;
        let shared = app.clone();
        let content = file.clone();
        let unpacked = tokio::task::spawn_blocking(move || unpack(&shared, &content)).await?;
        let (plan, notes, claims, copies) = unpacked.map_err(|cause| refused(cause.into()))?;
        let context = Context {
            stored,
            handed_on: claims.handed_on(app, actor, copies).await?,
            masking: Masking::of(app, &path).await?,
            history: history(app, &path).await?,
        };
        let shared = app.clone();
        let content = file.clone();
        let reading = move || read(&shared, client, &content, (plan, notes), &context);
        let reading = tokio::task::spawn_blocking(reading).await??;
        require_allowed_providers(&rules, &reading.facts.providers)?;
        let reads = Reads::admit(app, actor, &path, claims).await?;
        store(app, actor, (&path, base_version), file, reading, reads).await
    })
    .await
}

pub(super) async fn store(
    app: &App,
    actor: &Actor,
    (path, base_version): (&StatePath, i64),
    file: Bytes,
    Reading { facts, change_fingerprint, details, change_kinds }: Reading,
    reads: Reads,
) -> Result<Plan> {
    let id = random_hex::<8>()?;
    let rules = app.policy.get().rules(path);
    let sealed = Sealed::plan(file).await?;
    let facts = Facts { upstreams: reads.upstreams(), untracked_reads: reads.untracked, ..facts };
    // Another applier's own plan would lack them, and so could not confirm this one.
    let is_repeatable = !facts.given_variables
        || allows(actor, plans::apply_operation(app, path), Scope::Path(path));
    let change_kinds = if is_repeatable && automatic::is_plain(&details.review, &facts) {
        change_kinds
    } else {
        Vec::new()
    };
    let expires_at = rules.expiry(rules.plan_ttl);
    let new = NewPlan {
        id: &id,
        path,
        base_version,
        expires_at,
        change_fingerprint,
        facts: &facts,
        details: &details,
    };
    let row = new.seal(app, actor)?;
    let record = change!(app.store, path, [app, actor, path], |tx| {
        let state = State::lock_or_create(&app, tx, &path).await?;
        if facts.full && needs_plan::has_planned(tx, &actor, &path).await? {
            let event = NewEvent::new(&actor, Operation::ReportPlan).with("plan_id", id.as_str());
            needs_plan::lift(tx, &state, event).await?;
        }
        holds::check(&app, tx, &path, Intent::Apply, Pass::Approved).await??;
        head::require_unmoved(&state, Some(base_version))?;
        let digest = row.insert(&app, tx, &state, sealed).await?;
        let event =
            NewEvent::new(&actor, Operation::SubmitPlan).path(&path).with("plan_id", id.as_str());
        tx.record(event.with("base_version", base_version).with("plan_digest", digest));
        if facts.client != Product::Statekeep {
            links::replace(
                tx,
                &state,
                SeenIn::Plan,
                facts.upstreams.into_iter().map(|it| it.path).collect(),
            )
            .await?;
        }
        reads.store(tx, &id).await?;
        let lasts_until = rules.expiry(rules.approval_ttl).min(expires_at);
        automatic::approve(tx, &rules, (&path, &id), &change_kinds, lasts_until).await?;
        jobs::enqueue(tx, jobs::EXPIRE_PLANS, path.as_str(), Duration::ZERO).await?;
        Record::load(tx, &id).await
    });
    let record = reads::refresh(app, record.await?).await?;
    record.describe_to(app, &mut app.store.read().await?, actor).await
}

pub async fn history(app: &App, path: &StatePath) -> Result<History> {
    let mut db = app.store.read().await?;
    let facts = match runs::last_to_write(&mut db, path).await? {
        Some(run) => Some(Record::load(&mut db, &run.plan_id).await?.facts(app)?),
        None => None,
    };
    let (providers, inputs) = facts.map(|facts| (facts.providers, facts.inputs)).unzip();
    Ok(History {
        providers,
        inputs: inputs.unwrap_or_default(),
        uncreated: runs::uncreated(app, &mut db, path).await?,
    })
}
