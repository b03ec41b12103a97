use std::collections::BTreeSet;

use serde_json::Value;

use super::{Verdict, faultless, known, unless_hopeless, verdict};
use crate::Result;
use crate::gcs::Gcs;
use crate::web::{items, text};

const EVERYONE: [&str; 2] = ["allUsers", "allAuthenticatedUsers"];
const WHOLE_GROUPS: [&str; 3] = ["projectViewer:", "projectEditor:", "domain:"];

fn roles(policy: &Value) -> Verdict {
    let members: BTreeSet<&str> =
        items(&policy["bindings"]).flat_map(|it| items(&it["members"])).map(text).collect();
    let fault = |member: &&str| match member.strip_prefix("deleted:") {
        Some(name) => Some(format!("{name} is deleted, and still has a role")),
        None => (EVERYONE.contains(member) || WHOLE_GROUPS.iter().any(|it| member.starts_with(it)))
            .then(|| format!("all of {member} have a role")),
    };
    let faults = members.iter().filter_map(fault).collect();
    faultless(
        faults,
        format!(
            "its policy names [{}]; the project's may allow others",
            Vec::from_iter(members).join(", ")
        ),
    )
}

pub async fn assess(gcs: &Gcs) -> Result<Vec<(&'static str, Verdict)>> {
    let get = async |route, permission| {
        Ok(Gcs::accept(gcs.request(route, &[], None).await?, permission)?.json())
    };
    let bucket = unless_hopeless(get("", "storage.buckets.get").await)?;
    let policy = get("/iam", "storage.buckets.getIamPolicy").await;
    let named = |pointer, bad: &str| {
        known(&bucket).map(|it| {
            it.pointer(pointer)
                .and_then(Value::as_str)
                .map_or((false, bad.into()), |name| (true, name.into()))
        })
    };
    let is = |pointer, wanted: Value, good, bad| {
        known(&bucket).and_then(|it| verdict(it.pointer(pointer) == Some(&wanted), good, bad))
    };
    let deletion = known(&bucket).and_then(|it| {
        let is_kept = |seconds: &Value| !matches!(text(seconds), "" | "0");
        let is_guarded = is_kept(&it["softDeletePolicy"]["retentionDurationSeconds"])
            || is_kept(&it["retentionPolicy"]["retentionPeriod"]);
        verdict(
            is_guarded,
            "soft delete or retention is on",
            "neither soft delete nor retention is on",
        )
    });
    Ok(vec![
        (
            "dedicated-key",
            named("/encryption/defaultKmsKeyName", "the default key is Google's own"),
        ),
        ("versioning", is("/versioning/enabled", true.into(), "it is on", "it is off")),
        ("deletion-protection", deletion),
        (
            "public-access",
            is(
                "/iamConfiguration/publicAccessPrevention",
                "enforced".into(),
                "it is prevented",
                "the bucket itself does not prevent it",
            ),
        ),
        (
            "object-acls",
            is(
                "/iamConfiguration/uniformBucketLevelAccess/enabled",
                true.into(),
                "they are off",
                "an object can have readers of its own",
            ),
        ),
        (
            "network-rules",
            is(
                "/ipFilter/mode",
                "Enabled".into(),
                "IP filtering is on",
                "IP filtering is off; a service perimeter is not looked at",
            ),
        ),
        (
            "logging",
            named("/logging/logBucket", "usage logs are off; audit logs are not looked at"),
        ),
        ("roles", known(&policy).and_then(roles)),
    ])
}
