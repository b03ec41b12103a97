//! Who can do what on a path, worked out with the rules that decide each request.

use statekeep_api::{Access, AccessEntry, Grant, Role, StatePath};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, granted};

use super::{break_glass, tokens};
use crate::app::App;
use crate::authorize::perform;

/// `None` when the grants give nothing there.
fn entry(
    kind: &str,
    name: &str,
    grants: &[Grant],
    path: &StatePath,
    protected: bool,
) -> Option<AccessEntry> {
    let has = |role: &&Role| grants.iter().any(|it| it.role == **role && it.paths.matches(path));
    let roles: Vec<Role> = Role::ALL.iter().filter(has).copied().collect();
    let may = |operation| granted(grants, operation, Scope::Path(path));
    let abilities = [
        ("outputs", may(Operation::ReadOutputs) && !may(Operation::ReadCurrent)),
        ("read", may(Operation::ReadCurrent)),
        ("write", may(Operation::Write) && !protected),
        ("approve", may(Operation::Approve)),
        ("apply", may(Operation::Apply)),
        ("audit", may(Operation::ListEvents)),
        ("break-locks", may(Operation::BreakLock)),
        ("break-glass", may(Operation::BreakGlass)),
        ("mint-tokens", granted(grants, Operation::CreateToken, Scope::Everywhere)),
    ];
    let can =
        abilities.iter().filter(|(_, able)| *able).map(|(name, _)| name.to_string()).collect();
    let (issuer, claims, networks, expires_at) = Default::default();
    let kind = kind.into();
    let name = name.into();
    Some(AccessEntry { kind, name, issuer, claims, roles, can, networks, expires_at })
        .filter(|entry| !entry.roles.is_empty())
}

pub async fn list(app: &App, actor: &Actor, path: &StatePath) -> Result<Access> {
    perform(app, actor, Operation::ListAccess, Scope::Path(path), async {
        let policy = app.policy.get();
        let protected = policy.protects(path);
        let tokens_approve = policy.rules(path).token_approvers;
        let mut entries = Vec::new();
        for grant in policy.grants.iter().cloned() {
            let found = entry("grant", &grant.name, &grant.gives(), path, protected);
            let issuer = Some(grant.issuer);
            let claims = grant.claims;
            let networks = grant.networks;
            entries.extend(found.map(|found| AccessEntry { issuer, claims, networks, ..found }));
        }
        let mut db = app.store.read().await?;
        for token in tokens::valid(&mut db).await? {
            let mut found = entry("token", &token.name, &token.grants, path, protected);
            found.iter_mut().for_each(|it| it.can.retain(|can| can != "approve" || tokens_approve));
            let networks = token.networks;
            let expires_at = token.expires_at;
            entries.extend(found.map(|found| AccessEntry { networks, expires_at, ..found }));
        }
        for access in break_glass::open(&mut db, None).await? {
            let mut grants = access.upstreams;
            grants.push(Grant { role: Role::Write, paths: (&access.path).into() });
            let found = entry("break-glass", &access.holder, &grants, path, false);
            entries.extend(
                found.map(|found| AccessEntry { expires_at: Some(access.expires_at), ..found }),
            );
        }
        Ok(Access { path: path.clone(), protected, entries })
    })
    .await
}
