use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "static-cloud-keys",
    severity: Severity::Medium,
    summary: "A pipeline uses stored cloud keys",
    fix: "Have the job sign in by OIDC, and delete the key",
    check,
};

const KEYS: [&str; 8] = [
    "AWS_SECRET_ACCESS_KEY",
    "aws-secret-access-key",
    "ARM_CLIENT_SECRET",
    "ARM_ACCESS_KEY",
    "AZURE_CLIENT_SECRET",
    "creds",
    "GOOGLE_CREDENTIALS",
    "credentials_json",
];

/// A value that the job has fetched itself may be short-lived.
const FETCHED: [&str; 6] = ["steps.", "needs.", "env.", "$(echo", "$(jq", "$(aws"];

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        for (line, name, value) in pipeline.settings(|name| KEYS.contains(&name)) {
            let text = pipeline.text.lines().nth(line.saturating_sub(1)).unwrap_or(value);
            if !FETCHED.iter().any(|sign| text.contains(sign)) {
                found.at(
                    pipeline.at(line),
                    format!(
                        "{name} is a stored key, which works from anywhere until someone rotates it"
                    ),
                );
            }
        }
    }
}
