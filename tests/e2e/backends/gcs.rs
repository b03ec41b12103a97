//! A mock of Cloud Storage's JSON API.

use serde_json::json;

use super::{Variables, cli, diagnosed, leaky, lock_record, scanned, unsound, with};
use crate::support::*;

#[test]
fn each_layer_the_posture_and_a_scan() {
    let secret = password();
    let old = leaky(1, &secret);
    let stub = Stub::start(move |Request { target, authorization, .. }| {
        let ok = |body: String| (200, vec![("x-goog-generation", "1700".into())], body);
        let item = |generation: &str| json!({"name": "app/default.tfstate", "generation": generation, "size": "99"});
        match (&*authorization, target.strip_prefix("/storage/v1/b/states").unwrap_or("other")) {
            ("Bearer outside", _) => (403, vec![], json!({"error": {"errors": [{"reason": "vpcServiceControls"}]}}).to_string()),
            ("Bearer limited", _) | (_, "/iam") => (403, vec![], String::new()),
            (bearer, _) if bearer != "Bearer good" => (401, vec![], String::new()),
            (_, "") => ok(json!({"versioning": {"enabled": true}, "encryption": {"defaultKmsKeyName": "k"}, "softDeletePolicy": {"retentionDurationSeconds": "0"},
                                 "iamConfiguration": {"publicAccessPrevention": "enforced", "uniformBucketLevelAccess": {"enabled": true}}}).to_string()),
            (_, route) if route.starts_with("/o?") && route.contains("pageToken=next") => ok(json!({"items": [changed(&item("1"), json!({"timeDeleted": "t"}))]}).to_string()),
            (_, route) if route.starts_with("/o?") => ok(json!({"items": [item("2")], "nextPageToken": "next"}).to_string()),
            (_, "/o/app/default.tfstate?alt=media") => ok(state(2)),
            (_, "/o/app/default.tfstate?generation=1&alt=media") => ok(old.clone()),
            (_, "/o/held/default.tflock?alt=media") => ok(lock_record()),
            _ => (404, vec![], String::new()),
        }
    });
    let token = |token| {
        with(
            &with(&Variables::new(), "STORAGE_EMULATOR_HOST", &stub.url),
            "GOOGLE_OAUTH_ACCESS_TOKEN",
            token,
        )
    };
    diagnosed(&token("good"), "gs://states/app", None).says("serial 2");
    diagnosed(&token("good"), "gs://states/held", Some("lock")).says("force-unlock 1700");
    diagnosed(&token("good"), "gs://absent/app", Some("config"));
    for (name, layer) in [("expired", "identity"), ("limited", "permission"), ("outside", "tcp")] {
        diagnosed(&token(name), "gs://states/app", Some(layer));
    }
    let posture = cli(&token("good"), "doctor --posture gs://states --format json").exits(2).json();
    assert_eq!(
        unsound(&posture),
        "deletion-protection fail, network-rules fail, logging fail, roles unknown"
    );
    assert_eq!(
        scanned(&token("good"), "gs://states/app", &secret),
        ["gs://states/app/default.tfstate?generation"]
    );
}
