//! Grants that are likely to let in more than their author meant.

use crate::Policy;
use crate::anchors::{Anchor, anchor};
use crate::grant::ClaimGrant;
use crate::issuer::Issuer;

/// What any workload of a CI system can make true of itself.
const CIRCUMSTANCES: [&str; 13] = [
    "sub",
    "aud",
    "ref",
    "ref_path",
    "ref_type",
    "ref_protected",
    "environment",
    "environment_protected",
    "event_name",
    "pipeline_source",
    "workflow",
    "job_workflow_ref",
    "rpo_ref",
];

fn warning(grant: &ClaimGrant, issuer: &Issuer) -> Option<String> {
    let anchors = grant.claims.iter().map(|(claim, patterns)| (anchor(claim, patterns), claim));
    let name = &grant.name;
    let url = &issuer.url;
    // An issuer of one's own may have claims of its own, which mean nothing here.
    let is_loose = |(claim, patterns): (&String, &Vec<String>)| {
        CIRCUMSTANCES.contains(&claim.as_str()) || patterns.iter().any(|one| one.starts_with('*'))
    };
    match anchors.max() {
        Some((Anchor::Stable, _)) => None,
        Some((Anchor::Reusable(id), claim)) => Some(format!(
            "grant \"{name}\" rests on `{claim}`, a name that can be reused after a rename or \
             deletion. Add the claim `{id}`"
        )),
        _ if issuer.is_shared() || grant.claims.iter().all(is_loose) => Some(format!(
            "grant \"{name}\" can be met by any customer or user of {url}, since no claim in it \
             says whose the token is. Add one such as `repository_id`, `project_id` or `groups`"
        )),
        _ => None,
    }
}

impl Policy {
    pub fn warnings(&self) -> Vec<String> {
        self.grants.iter().filter_map(|grant| warning(grant, self.issuer(&grant.issuer)?)).collect()
    }
}

#[cfg(test)]
mod tests {
    use statekeep_formats::hcl;

    use super::*;

    #[test]
    fn open_grants_and_reusable_names_are_told_from_sound_ones() {
        let github = "https://token.actions.githubusercontent.com";
        let own = "https://id.example";
        let open = "any customer";
        let sound = "";
        for (url, claims, expected) in [
            (github, "", open),
            (github, r#"ref = "refs/heads/main", environment = "production""#, open),
            (github, r#"job_workflow_ref = "acme/ci/.github/workflows/a.yml@main""#, open),
            (github, r#"sub = "repo:*""#, open),
            (github, r#"sub = "*:job_workflow_ref:acme/ci/a.yml@main""#, open),
            (github, "actor_id = 12", open),
            (github, r#"sub = "repo:acme*""#, open),
            (github, r#"repository = "*/infra""#, open),
            (github, r#"repository_id = ["4711", "*"]"#, open),
            (github, r#"sub = "repo:acme/infra:*""#, "Add the claim `repository_id`"),
            (github, r#"repository_owner = "acme""#, "Add the claim `repository_owner_id`"),
            (github, r#"sub = "repo:acme@12/infra@4711:*""#, sound),
            (github, r#"repository = "acme/infra", repository_id = 4711"#, sound),
            ("https://gitlab.com", r#"job_project_id = "7""#, open),
            ("https://gitlab.com", r#"project_path = "acme/*""#, "`project_id`"),
            (own, r#"ref = "refs/heads/main""#, open),
            (own, r#"email = "*@acme.example""#, "rests on `email`"),
            (own, r#"sub = "system:serviceaccount:ci:deploy""#, "serviceaccount.uid"),
            (own, r#""kubernetes.io" = { serviceaccount = { uid = "u" } }"#, sound),
            (own, r#"groups = ["platform"]"#, sound),
            (own, r#"department = "platform""#, sound),
        ] {
            let text = format!(
                "issuer \"i\" {{\n url = \"{url}\"\n audience = \"a\"\n}}\n\
                 grant \"g\" {{\n issuer = \"i\"\n claims = {{ {claims} }}\n roles = \"read\"\n paths = \"a\"\n}}"
            );
            let policy = Policy::read(&mut hcl::parse(&text).unwrap(), &|it| it.text()).unwrap();
            let said = policy.warnings().concat();
            assert!(
                said.contains(expected) && said.is_empty() == expected.is_empty(),
                "{claims}: {said}"
            );
        }
    }
}
