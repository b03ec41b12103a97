//! Repository, commit, run and person, from each platform's claims.

use reqwest::Url;
use statekeep_api::words::tidy;
use statekeep_api::{Provenance, web};

use crate::Policy;
use crate::claims::Claims;
use crate::issuer::Issuer;

const USUAL_PERSON_CLAIMS: [&str; 5] =
    ["actor", "user_login", "preferred_username", "email", "upn"];

const MAX_LINK: usize = 500;

pub fn human(issuer: &Issuer, claims: &Claims) -> Option<String> {
    match &issuer.person {
        Some(claim) => claims.text(claim),
        None => USUAL_PERSON_CLAIMS.iter().find_map(|claim| claims.text(claim)),
    }
}

/// Each segment is escaped, so that no claim can lead the link to another site.
fn link(site: &str, path: &str) -> Option<Url> {
    let mut url = Url::parse(site).ok()?;
    url.path_segments_mut().ok()?.pop_if_empty().extend(path.split('/'));
    Some(url)
}

fn github_run(issuer: &str, claims: &Claims) -> Option<Url> {
    let run = format!("{}/actions/runs/{}", claims.text("repository")?, claims.text("run_id")?);
    let attempt = claims.text("run_attempt").filter(|attempt| attempt != "1");
    let path = attempt.map_or(run.clone(), |attempt| format!("{run}/attempts/{attempt}"));
    let url = Url::parse(issuer).ok()?;
    let host = url.host_str()?;
    // An issuer on loopback stands in for the real one.
    let is_github = host == "token.actions.githubusercontent.com" || web::is_loopback(&url);
    let tenant = host.strip_prefix("token.actions.").filter(|host| host.ends_with(".ghe.com"));
    match (issuer.strip_suffix("/_services/token"), tenant) {
        (Some(server), _) => link(server, &path),
        (_, Some(tenant)) => link(&format!("https://{tenant}"), &path),
        _ => link("https://github.com", &path).filter(|_| is_github),
    }
}

fn gitlab_run(issuer: &str, claims: &Claims) -> Option<Url> {
    let project = claims.text("job_project_path").or_else(|| claims.text("project_path"))?;
    link(issuer, &format!("{project}/-/jobs/{}", claims.text("job_id")?))
}

fn azure_run(claims: &Claims) -> Option<Url> {
    let subject = claims.text("sub")?;
    let mut names = subject.strip_prefix("p://")?.split('/');
    let path = format!("{}/{}/_build/results", names.next()?, names.next()?);
    let mut url = link("https://dev.azure.com", &path)?;
    url.query_pairs_mut().append_pair("buildId", &claims.text("run_id")?);
    Some(url)
}

pub fn provenance(policy: &Policy, issuer: &str, claims: &Claims) -> Provenance {
    let Some(issuer) = policy.issuer(issuer) else { return Provenance::default() };
    let first =
        |names: &[&str]| names.iter().find_map(|name| claims.text(name)).map(|it| tidy(&it));
    let run = github_run(&issuer.url, claims).or_else(|| gitlab_run(&issuer.url, claims));
    let human = human(issuer, claims);
    let linked = policy.persons.iter().find(|person| {
        human.iter().chain(&claims.text("sub")).any(|identity| person.is(&issuer.name, identity))
    });
    Provenance {
        repository: first(&["repository", "project_path", "rpo_uri"]),
        git_ref: first(&["ref_path", "ref", "rpo_ref"]),
        commit: first(&["sha", "rpo_ver"]),
        run_url: run
            .or_else(|| azure_run(claims))
            .map(String::from)
            .filter(|url| url.len() <= MAX_LINK),
        person: linked.map(|person| person.name.clone()).or(human.as_deref().map(tidy)),
        person_linked: linked.is_some(),
        ..Provenance::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_run_link_leads_to_the_issuers_own_site() {
        let claims = json!({"repository": "acme/a?b", "run_id": "9", "run_attempt": "2"});
        let claims = serde_json::from_value(claims).unwrap();
        for (issuer, site) in [
            ("https://token.actions.githubusercontent.com/acme", "github.com"),
            ("https://token.actions.acme.ghe.com", "acme.ghe.com"),
            ("https://git.example/_services/token", "git.example"),
        ] {
            let expected = format!("https://{site}/acme/a%3Fb/actions/runs/9/attempts/2");
            assert_eq!(github_run(issuer, &claims).unwrap().as_str(), expected);
        }
        assert_eq!(github_run("https://ci.example", &claims), None);
    }
}
