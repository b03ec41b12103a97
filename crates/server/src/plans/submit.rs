//! Taking a plan in. All that is said of it comes from the file itself, never from the client.

use std::time::Duration;

use bytes::Bytes;
use statekeep_api::{
    Attachment, Checkout, Plan, PlanStatus, Product, Provider, StatePath, SubmitQuery, Time,
};
use statekeep_formats::conformance::{Expectation, Refusal};
use statekeep_formats::plan;
use statekeep_formats::plan::notes::{self, Notes};
use statekeep_formats::state::Snapshot;
use statekeep_seal::{Shelf, random_hex, sha256_hex};

use super::reads::{self, Claims, Reads};
use super::record::Facts;
use super::review::{self, Details, History};
use super::{Record, automatic, require_allowed_providers};
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::jobs;
use crate::keys::content::{Place, Sealed, Upload};
use crate::locks;
use crate::policy::allows;
use crate::policy::{Deed, Operation, Rules, Scope, perform};
use crate::secrets::Masking;
use crate::secrets::handed_on::Copies;
use crate::states::holds::{self, Intent, Pass};
use crate::states::links::{self, SeenIn};
use crate::states::{State, head, versions};
use crate::store::{Single, change, columns, insert, sql};
use crate::text::tidy;

/// A plan holds its state twice, and each changing object twice more.
const INFLATED_STATES: u64 = 5;

pub(super) struct Reading {
    pub facts: Facts,
    pub essence: String,
    pub details: Details,
    /// For `auto_approve` rules.
    pub deeds: Vec<Deed>,
}

fn refused(refusal: Refusal) -> Error {
    let kind = if refusal.code() == "stale" { Kind::Conflict } else { Kind::Invalid };
    Error::new(kind, refusal.code(), format!("the plan is refused: {refusal}")).kept_from_logs()
}

pub fn read_plan(app: &App, file: &[u8]) -> Result<plan::Plan, plan::NotAPlan> {
    plan::Plan::read_within(file, app.max_state_size.saturating_mul(INFLATED_STATES))
}

/// Reads the file, and what it says of its upstreams.
fn unpack(app: &App, file: &[u8]) -> Result<(plan::Plan, Notes, Claims, Copies), plan::NotAPlan> {
    let (plan, notes) = (read_plan(app, file)?, Notes::read(file)?);
    let claims = Claims {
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
            "unreadable",
            format!("no plan can be checked against the stored state: {cause}"),
        )
    })?;

    let expectation = Expectation::new(&plan, snapshot).map_err(|cause| refused(cause.into()))?;
    expectation.admit().map_err(refused)?;
    let configuration = plan.configuration();
    if configuration.encrypts_state {
        let message = "the plan is refused: its apply would write a state that OpenTofu encrypted, which cannot be checked. Remove the `encryption` block";
        return Err(Error::invalid("encrypted", message));
    }
    let locks = plan.locks().map_err(|cause| refused(cause.into()))?.into_iter();
    let providers: Vec<Provider> = locks
        .map(|(source, it)| Provider {
            source: tidy(&source),
            version: tidy(&it.version),
            hashes: it.hashes.into_iter().collect(),
        })
        .collect();

    let sources = review::Sources {
        plan: &plan,
        configuration: &configuration,
        expectation: &expectation,
        stored,
        providers: &providers,
        history,
        masking,
        handed_on,
        fingerprints: &app.keys.fingerprints,
    };
    let review::Derived { review, counts, changed_outputs, inputs, essence_of_inputs, marked } =
        review::derive(&sources).map_err(|cause| refused(cause.into()))?;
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
    let inputs = essence_of_inputs.bytes();
    let essence: Vec<u8> =
        plan.essence(&configuration).into_iter().chain(extras).chain(inputs).collect();
    Ok(Reading {
        deeds: automatic::deeds(&plan),
        essence: app.keys.fingerprints.fingerprint(&essence),
        details: Details { review, unwritten: expectation.judge_unwritten(), marked },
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
        return Err(Error::conflict("unlinked", message));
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
            return Err(Error::invalid("not_a_plan", "a plan's client is terraform or opentofu"));
        }
        let file = upload.await?.checked().await?;
        let (base_version, stored) = base(app, &path).await?;
        let (shared, content) = (app.clone(), file.clone());
        let unpacked = tokio::task::spawn_blocking(move || unpack(&shared, &content)).await?;
        let (plan, notes, claims, copies) = unpacked.map_err(|cause| refused(cause.into()))?;
        let context = Context {
            stored,
            handed_on: claims.handed_on(app, actor, copies).await?,
            masking: Masking::of(app, &path).await?,
            history: History::of(app, &path).await?,
        };
        let (shared, content) = (app.clone(), file.clone());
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
    Reading { facts, essence, details, deeds }: Reading,
    reads: Reads,
) -> Result<Plan> {
    let (id, rules, sealed) =
        (random_hex::<8>()?, app.policy.get().rules(path), Sealed::plan(file).await?);
    let facts = Facts { upstreams: reads.upstreams(), untracked_reads: reads.untracked, ..facts };
    // Another applier's own plan would lack them, and so could not confirm this one.
    let is_repeatable = !facts.given_variables
        || allows(actor, super::apply_operation(app, path), Scope::Path(path));
    let deeds = if is_repeatable && automatic::is_plain(&details.review, &facts) {
        deeds
    } else {
        Vec::new()
    };
    let (outline, expires_at) =
        (review::without_values(details.review.clone()), rules.expiry(rules.plan_ttl));
    let mut row = columns! {
        id: &id,
        path: path,
        status: PlanStatus::Pending.to_string(),
        base_version: base_version,
        is_edit: facts.client == Product::Statekeep,
        planner: &actor.name,
        principal: &actor.principal,
        provenance: &actor.provenance_on(path),
        created_at: Time::now(),
        expires_at: expires_at,
        essence: essence,
        facts: app.keys.seal(&facts, &format!("plan-facts/{id}"))?,
        outline: app.keys.seal(&outline, &format!("plan-outline/{id}"))?,
        details: app.keys.seal(&details, &format!("plan-details/{id}"))?,
    };
    let record = change!(app.store, path, [app, actor, path], |tx| {
        let state = State::lock_or_create(&app, tx, &path).await?;
        if facts.full && locks::planned::has_planned(tx, &actor, &path).await? {
            let event = NewEvent::new(&actor, Operation::ReportPlan).with("plan_id", id.as_str());
            locks::planned::lift(tx, &path, event).await?;
        }
        holds::check(&app, tx, &path, Intent::Apply, Pass::Approved).await??;
        head::require_unmoved(&state, Some(base_version))?;
        let next = sql("SELECT coalesce(max(number), 0) + 1 AS value FROM plans WHERE path = $1");
        let Single(number) = next.bind(&path).one(tx).await?;
        let filed =
            sealed.file(&app, tx, Place { state: &state, shelf: Shelf::Plan, number }).await?;
        let event =
            NewEvent::new(&actor, Operation::SubmitPlan).path(&path).with("plan_id", id.as_str());
        tx.record(
            event.with("base_version", base_version).with("plan_digest", filed.digest.as_str()),
        );
        row.extend(columns! {
            number: number,
            has_base: state.current().is_some(),
            size: filed.size,
            digest: filed.digest,
            content_id: filed.content_id,
            wrapped_key: filed.wrapped_key,
        });
        insert("plans", row).execute(tx).await?;
        if facts.client != Product::Statekeep {
            links::replace(
                tx,
                &path,
                SeenIn::Plan,
                facts.upstreams.into_iter().map(|it| it.path).collect(),
            )
            .await?;
        }
        reads.store(tx, &id).await?;
        let lasts_until = rules.expiry(rules.approval_ttl).min(expires_at);
        automatic::approve(tx, &rules, (&path, &id), &deeds, lasts_until).await?;
        jobs::enqueue(tx, jobs::EXPIRE_PLANS, path.as_str(), Duration::ZERO).await?;
        Record::load(tx, &id).await
    });
    let record = reads::refresh(app, record.await?).await?;
    record.describe_to(app, &mut app.store.read().await?, actor).await
}
