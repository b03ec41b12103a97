//! The claims that each platform signs, with made-up values.

use serde_json::{Value, json};

pub const COMMIT: &str = "9d2f1c0b7a6e5d4c3b2a19087f6e5d4c3b2a1908";

pub fn github() -> Value {
    json!({
        "sub": "repo:acme/infra:environment:production", "environment": "production",
        "repository": "acme/infra", "repository_id": "4711", "repository_visibility": "private",
        "repository_owner": "acme", "repository_owner_id": "65", "actor": "dev-one", "actor_id": "12",
        "ref": "refs/heads/main", "ref_type": "branch", "head_ref": "", "base_ref": "", "sha": COMMIT,
        "event_name": "push", "workflow": "deploy", "runner_environment": "github-hosted",
        "job_workflow_ref": "acme/infra/.github/workflows/deploy.yml@refs/heads/main",
        "run_id": "900", "run_number": "10", "run_attempt": "1",
    })
}

pub fn gitlab() -> Value {
    json!({
        "sub": "project_path:acme/infra:ref_type:branch:ref:main",
        "namespace_id": "72", "namespace_path": "acme", "project_id": "20", "project_path": "acme/infra",
        "job_project_id": "20", "job_project_path": "acme/infra",
        "user_id": "1", "user_login": "dev-one", "user_email": "dev-one@example.com",
        "pipeline_id": "574", "pipeline_source": "push", "job_id": "302", "runner_id": 1, "sha": COMMIT,
        "ref": "main", "ref_type": "branch", "ref_path": "refs/heads/main", "ref_protected": "true",
        "environment": "production", "environment_protected": "true",
    })
}

pub fn azure_devops() -> Value {
    json!({
        "sub": "p://acme/Core Platform/deploy", "aud": "api://AzureADTokenExchange",
        "org_id": "0ca3ddd9-f0b0-4635-a98c-5866526961b6", "prj_id": "271ef6f7-5998-4b0f-86fb-4b54d9129990",
        "def_id": "1", "rpo_id": "infra", "rpo_uri": "https://dev.azure.com/acme/Core/_git/infra",
        "rpo_ref": "refs/heads/main", "rpo_ver": COMMIT, "run_id": "5",
    })
}

/// An access token for a managed identity.
pub fn entra_workload() -> Value {
    json!({
        "sub": "0f3a6c1e-5b7d-4e29-8a41-d2c9b7e6f013", "oid": "0f3a6c1e-5b7d-4e29-8a41-d2c9b7e6f013",
        "tid": "b9419818-09af-49c2-b0c3-653adc1f376e", "azp": "75dbe77f-10a3-4e59-85fd-8c127544f17c",
        "roles": ["State.Read", "State.Write"], "ver": "2.0",
    })
}

pub fn entra_person() -> Value {
    json!({
        "sub": "AAAAAAAAAAAAAAAAAAAAAIkzqFVrSaSaFHy782bbtaQ", "oid": "00000000-0000-0000-66f3-3332eca7ea81",
        "tid": "b9419818-09af-49c2-b0c3-653adc1f376e", "preferred_username": "Dev.One@example.com",
        "groups": ["everyone", "platform"], "ver": "2.0",
    })
}

pub fn kubernetes() -> Value {
    json!({
        "sub": "system:serviceaccount:ci:deploy", "aud": ["https://kubernetes.default.svc", "statekeep"],
        "kubernetes.io": {
            "namespace": "ci", "pod": {"name": "runner-7", "uid": "778a530c-b3f4-47c0-9cd5-ab018fb64f33"},
            "serviceaccount": {"name": "deploy", "uid": "14ee3fa4-a7e2-420f-9f9a-dbc4507c3798"},
        },
    })
}
