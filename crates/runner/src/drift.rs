//! Checking one root for drift.

use anyhow::Context;
use serde::Serialize;
use statekeep_api::{DriftCheck, DriftResult, Masked, ReportDrift, StatePath};
use statekeep_check::project::Target;
use statekeep_formats::plan::{NotAPlan, Plan};
use statekeep_scan::Catalog;
use statekeep_scan::mask::Masker;

use crate::checkout::changes::Changes;
use crate::host::Runner;
use crate::roots::affect_unit;
use crate::session::Session;
use crate::steps::{Arguments, Steps};

#[derive(Serialize)]
pub struct Findings {
    pub path: StatePath,
    pub result: DriftResult,
    /// Changed or deleted outside Terraform.
    pub outside: Vec<Masked>,
    /// The code asks for something that has not been applied.
    pub unapplied: Vec<Masked>,
}

fn classify(plan: &Plan) -> Result<[Vec<Masked>; 2], NotAPlan> {
    let drift = plan.drift()?;
    let catalog = Catalog::built_in();
    #[expect(
        clippy::disallowed_methods,
        reason = "its caller holds the plan, and so the whole state"
    )]
    let masker = Masker::offline(&catalog, &[&plan.entries()?]);
    Ok([drift.outside, drift.unapplied]
        .map(|list| list.iter().map(|address| masker.name(address)).collect()))
}

/// Plans, and returns whether an apply would change anything, and the two lists. The plan decides,
/// since a wrapper around the client may turn its exit code for changes into 0.
async fn judge(steps: &Steps, session: &mut Session) -> anyhow::Result<(bool, [Vec<Masked>; 2])> {
    let (file, client_says) = steps.plan(session).await?;
    let warn = |cause: NotAPlan| {
        steps.runner.say(format!("warning: the plan's changes cannot be told apart: {cause}"))
    };
    match Plan::read(&file) {
        Ok(plan) => {
            anyhow::ensure!(!plan.has_errored(), "`plan` failed; the client's error is above");
            let lists = classify(&plan).map_err(warn).unwrap_or_default();
            let is_refresh = plan.mode() == "refresh-only" && !lists[0].is_empty();
            let has_changes =
                plan.changes().chain(plan.output_changes()).any(|it| it.does_something());
            Ok((client_says || has_changes || is_refresh, lists))
        }
        Err(cause) => {
            warn(cause);
            Ok((
                client_says || shows_changes(&steps.show(session, &file).await?)?,
                Default::default(),
            ))
        }
    }
}

/// By the client's own JSON of a plan.
fn shows_changes(shown: &serde_json::Value) -> anyhow::Result<bool> {
    anyhow::ensure!(shown["errored"] != true, "`plan` failed; the client's error is above");
    let acts = |change: &serde_json::Value| {
        change["actions"][0] != "no-op" || change["importing"].is_object()
    };
    let mut resources = shown["resource_changes"].as_array().into_iter().flatten();
    let mut outputs = shown["output_changes"].as_object().into_iter().flat_map(|all| all.values());
    Ok(resources.any(|it| acts(&it["change"]) || it["previous_address"].is_string())
        || outputs.any(acts))
}

/// Plans, and records the result on the server. `None` if the changes do not touch the root.
pub async fn check(
    runner: &Runner,
    target: &Target,
    arguments: &Arguments,
    changes: &Changes,
) -> anyhow::Result<Option<Findings>> {
    let (steps, session) = Steps::begin(runner, target, arguments, None).await?;
    let check = session.scoped_with_status(async |session, status| {
        let plan = async {
            if let Some(unit) = steps.unit(session).await? {
                if !affect_unit(changes, &steps, &unit) {
                    return Ok(None);
                }
                unit.inputs_from(session, &steps.terraform).await?;
            }
            steps.init(session).await?;
            judge(&steps, session).await.map(Some)
        };
        let Some(planned) = plan.await.transpose() else { return Ok(None) };
        let result = match planned {
            Ok((false, _)) => DriftResult::Clean,
            Ok((true, _)) => DriftResult::Changes,
            Err(_) => DriftResult::Error,
        };
        let [outside, unapplied] =
            planned.as_ref().map(|(_, lists)| lists.clone()).unwrap_or_default();
        let report = ReportDrift {
            path: status.path.clone(),
            result,
            outside: outside.len() as u32,
            unapplied: unapplied.len() as u32,
        };
        let recorded = session.client().post::<DriftCheck>("drift", &report).await;
        planned?;
        recorded.context("the result could not be recorded")?;
        Ok(Some(Findings { path: status.path, result, outside, unapplied }))
    });
    check.await
}
