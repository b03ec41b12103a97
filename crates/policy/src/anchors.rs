//! Which claims say whose a token is, as opposed to what it is doing.

use crate::issuer::Issuer;

/// Issuers that sign for every customer of a service, or for anyone with an account.
const SHARED_ISSUERS: [&str; 9] = [
    "https://token.actions.githubusercontent.com",
    "https://gitlab.com",
    "https://accounts.google.com",
    "https://agent.buildkite.com",
    "https://app.terraform.io",
    "https://oidc.circleci.com",
    "https://login.microsoftonline.com/common/v2.0",
    "https://login.microsoftonline.com/organizations/v2.0",
    "https://login.microsoftonline.com/9188040d-6c67-4c5b-b112-36a304b66dad/v2.0",
];

/// Ids that are never given out twice.
const STABLE: [&str; 14] = [
    "repository_id",
    "repository_owner_id",
    "enterprise_id",
    "project_id",
    "namespace_id",
    "org_id",
    "prj_id",
    "def_id",
    "tid",
    "oid",
    "kubernetes.io.serviceaccount.uid",
    "organization_id",
    "terraform_organization_id",
    "terraform_workspace_id",
];

/// Memberships, which the issuer's own administrators hand out.
const MEMBERSHIPS: [&str; 3] = ["groups", "roles", "hd"];
/// Names that are free again after a rename or deletion, each with the claim to add.
const REUSABLE: [(&str, &str); 13] = [
    ("repository", "repository_id"),
    ("repository_owner", "repository_owner_id"),
    ("workflow_ref", "repository_id"),
    ("enterprise", "enterprise_id"),
    ("groups_direct", "sub"),
    ("project_path", "project_id"),
    ("namespace_path", "namespace_id"),
    ("email", "sub"),
    ("preferred_username", "sub"),
    ("upn", "oid"),
    ("organization_slug", "organization_id"),
    ("kubernetes.io.namespace", "kubernetes.io.serviceaccount.uid"),
    ("kubernetes.io.serviceaccount.name", "kubernetes.io.serviceaccount.uid"),
];

/// Subjects that are made of such names.
const NAMED_SUBJECTS: [(&str, &str); 5] = [
    ("repo:", "repository_id"),
    ("project_path:", "project_id"),
    ("p://", "def_id"),
    ("sc://", "prj_id"),
    ("system:serviceaccount:", "kubernetes.io.serviceaccount.uid"),
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Anchor {
    /// Anybody's token may fit.
    None,
    /// It holds the claim that would be safer.
    Reusable(&'static str),
    Stable,
}

impl Issuer {
    pub fn is_shared(&self) -> bool {
        SHARED_ISSUERS.contains(&self.url.trim_end_matches('/'))
    }
}

/// Whether a wildcard leaves the owner open: `acme/*` and `*@acme.example` do not, `acme*` does.
fn is_open(claim: &str, pattern: &str) -> bool {
    let (Some((start, _)), Some((_, end))) = (pattern.split_once('*'), pattern.rsplit_once('*'))
    else {
        return false;
    };
    let is_in_domain = ["email", "preferred_username", "upn"].contains(&claim) && end.contains('@');
    !start.contains(['/', ':']) && !is_in_domain
}

fn of_pattern(claim: &str, pattern: &str) -> Anchor {
    let named = |(prefix, id): &(&str, &'static str)| Some((pattern.strip_prefix(prefix)?, *id));
    let (pattern, anchor) = match NAMED_SUBJECTS.iter().find_map(named) {
        // GitHub's newer form, `repo:OWNER@ID/NAME@ID:…`.
        Some((rest, _))
            if claim == "sub" && rest.split('/').next().unwrap_or_default().contains('@') =>
        {
            (rest, Anchor::Stable)
        }
        Some((rest, id)) if claim == "sub" => (rest, Anchor::Reusable(id)),
        // GitHub lets a subject be built of other claims.
        _ if claim == "sub" && pattern.starts_with("job_workflow_ref:") => return Anchor::None,
        _ if claim == "sub" || STABLE.contains(&claim) => (pattern, Anchor::Stable),
        _ if MEMBERSHIPS.contains(&claim) => (pattern, Anchor::Stable),
        _ => match REUSABLE.iter().find(|(name, _)| *name == claim) {
            Some((_, id)) => (pattern, Anchor::Reusable(id)),
            None => return Anchor::None,
        },
    };
    if is_open(claim, pattern) { Anchor::None } else { anchor }
}

/// A claim holds as well as the loosest of its patterns.
pub fn anchor(claim: &str, patterns: &[String]) -> Anchor {
    patterns.iter().map(|pattern| of_pattern(claim, pattern)).min().unwrap_or(Anchor::None)
}
