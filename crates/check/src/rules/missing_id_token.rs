use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;
use crate::source::pipeline::{Job, Pipeline, Platform};
use crate::source::yaml::Yaml;

pub const RULE: Rule = Rule {
    id: "missing-id-token",
    severity: Severity::Medium,
    summary: "A job needs an OIDC token and cannot get one",
    fix: "Add `permissions: { id-token: write }`, or `id_tokens` on GitLab",
    check,
};

const CALLS_THE_SERVER: [&str; 6] = ["plan", "apply", "approve", "review", "drift", "run"];

/// The line on which the job relies on OIDC.
fn need(pipeline: &Pipeline, job: &Job) -> Option<usize> {
    let signs_in = |(key, node): &(&str, &Yaml)| {
        let has = |input| node.get("with").is_some_and(|it| it.get(input).is_some());
        let uses = |action| node.text_at("uses").to_lowercase().contains(action);
        uses("configure-aws-credentials")
            && has("role-to-assume")
            && !["aws-access-key-id", "role-chaining", "web-identity-token-file"]
                .into_iter()
                .any(has)
            || uses("azure/login") && has("client-id") && !has("auth-type")
            || uses("google-github-actions/auth") && has("workload_identity_provider")
            || *key == "ARM_USE_OIDC" && node.text() == "true"
    };
    let call = job
        .commands
        .iter()
        .find(|it| it.program == "statekeep" && CALLS_THE_SERVER.contains(&&*it.subcommand));
    let call = call.filter(|_| !pipeline.text.contains("STATEKEEP_TOKEN")).map(|it| it.line);
    let for_all = pipeline.document.get("env").filter(|_| !job.commands.is_empty());
    call.or(job
        .all()
        .chain(for_all.into_iter().flat_map(|it| it.all("")))
        .find(signs_in)
        .map(|(_, node)| node.line))
}

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        for job in pipeline.jobs.iter().filter(|job| !job.name.starts_with('.')) {
            let has_token = match (
                pipeline.platform,
                job.get("permissions").or(pipeline.document.get("permissions")),
            ) {
                (Platform::GitHub, Some(granted)) => {
                    granted.text() == "write-all" || granted.text_at("id-token") == "write"
                }
                (Platform::GitHub, None) => pipeline.is_template(),
                (Platform::GitLab, _) => {
                    pipeline.text.contains("id_tokens")
                        || pipeline.document.get("include").is_some()
                }
                (Platform::Azure, _) => true,
            };
            if let Some(line) = need(pipeline, job).filter(|_| !has_token) {
                found.at(
                    pipeline.at(line),
                    format!("the job {} signs in by OIDC, and may not ask for a token", job.name),
                );
            }
        }
    }
}
