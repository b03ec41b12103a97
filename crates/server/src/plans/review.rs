//! What an approver is shown. It is derived once, at the upload, and stored masked and sealed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use statekeep_api::{EarlierPlan, PlanStatus, Review, ReviewContent};
use statekeep_db::{Connection, Single, sql};
use statekeep_error::Result;
use statekeep_formats::conformance::Judgement;
use statekeep_policy::{Actor, Operation, Scope, allows};
use statekeep_review::masked_again;

use super::{Record, reads, require};
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::secrets::Masking;
use crate::secrets::masking::MarkedValue;

/// The first clients that were seen to mark what a provider's schema calls sensitive.
const FIRST_TO_MARK: [u32; 2] = [1, 11];

/// What goes when the plan's file does.
#[derive(Serialize, Deserialize)]
pub struct Details {
    pub review: ReviewContent,
    /// The verdict's grounds if the apply writes nothing.
    pub unwritten: Judgement,
    /// What the path is to go on hiding once the plan is applied.
    #[serde(default)]
    pub marked: Vec<MarkedValue>,
}

impl Details {
    pub async fn load(app: &App, db: &mut Connection, id: &str) -> Result<Option<Self>> {
        let query = sql("SELECT details AS value FROM plans WHERE id = $1").bind(id);
        let Single::<Option<Vec<u8>>>(sealed) = query.one(db).await?;
        sealed.map(|sealed| app.keys.unseal(&sealed, &format!("plan-details/{id}"))).transpose()
    }
}

async fn same_as(app: &App, db: &mut Connection, record: &Record) -> Result<Option<EarlierPlan>> {
    let earlier = Record::select()
        .with("AND path = ?", Some(&record.path))
        .with("AND essence = ?", Some(&record.change_fingerprint))
        .with("AND number < ? ORDER BY number DESC LIMIT 1", Some(record.number));
    let Some(earlier) = earlier.optional::<Record>(db).await? else { return Ok(None) };
    let plan = earlier.describe(app, db).await?;
    let approvals =
        plan.approvals.into_iter().filter(|it| !it.rejected && plan.status != PlanStatus::Rejected);
    Ok(Some(EarlierPlan {
        id: plan.id,
        status: plan.status,
        verdict: earlier.runs(db).await?.pop().map(|run| run.verdict),
        approved_by: Vec::from_iter(BTreeSet::from_iter(approvals.map(|it| it.approver))),
    }))
}

pub async fn show(app: &App, actor: &Actor, id: &str) -> Result<Review> {
    let record = require(app, actor, Operation::Review, id).await?;
    let scope = Scope::Path(&record.path);
    perform(app, actor, Operation::Review, scope, async {
        let masking = Masking::of(app, &record.path).await?;
        let mut db = app.store.read().await?;
        let plan = record.describe_to(app, &mut db, actor).await?;
        let details = Details::load(app, &mut db, id).await?;
        let version: Vec<u32> =
            plan.client_version.split('.').map_while(|part| part.parse().ok()).collect();
        let shown = match details {
            _ if !record.is_edit && version[..] < FIRST_TO_MARK[..] => {
                Err("this client's plans do not say which values are secret")
            }
            _ if !allows(actor, Operation::Approve, scope) => Err("only approvers see them"),
            None => Err("they went with the plan's file"),
            Some(details) => Ok(details.review),
        };
        let (content, values_withheld) = match shown {
            Ok(content) => (content, None),
            Err(cause) => {
                let query = sql("SELECT outline AS value FROM plans WHERE id = $1").bind(id);
                let Single::<Vec<u8>>(sealed) = query.one(&mut db).await?;
                (app.keys.unseal(&sealed, &format!("plan-outline/{id}"))?, Some(cause.to_owned()))
            }
        };
        let same_as = same_as(app, &mut db, &record).await?.filter(|_| !content.empty);
        let outputs = content.changes.iter().filter_map(|it| it.address.strip_prefix("output."));
        let outputs = outputs.map(String::from).collect();
        let mut readers = reads::readers(app, &mut db, &record.path, &outputs).await?;
        let other_readers =
            readers.extract_if(.., |it| !actor.has_role_on(&it.path)).count() as u64;
        drop(db);
        let event = NewEvent::new(actor, Operation::Review).path(&record.path).with("plan_id", id);
        app.store.record(event.with("values", values_withheld.is_none())).await?;
        let mask = move || masked_again(content, &masking.masker(&[]));
        let content = tokio::task::spawn_blocking(mask).await?;
        Ok(Review {
            url: app
                .public_url
                .as_ref()
                .map(|origin| format!("{origin}{}", statekeep_api::pages::review(id))),
            plan,
            content,
            other_readers,
            values_withheld,
            same_as,
            readers,
        })
    })
    .await
}
