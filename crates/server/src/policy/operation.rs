//! Everything that a caller can ask for, with its name in the audit log and the roles that allow it.

use statekeep_api::Role::{self, Admin, Apply, Audit, Operate, Plan, Read, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Operation {
    ListStates,
    Status,
    History,
    ReadCurrent,
    ReadVersion,
    Write,
    /// A push or migration that lowers the serial or changes the lineage.
    ForceWrite,
    Recover,
    Preview,
    Restore,
    Delete,
    Undelete,
    LockForPlan,
    LockForChange,
    Unlock,
    BreakLock,
    ListLocks,
    ListQuarantine,
    ReadQuarantined,
    AcceptQuarantined,
    DiscardQuarantined,
    Diff,
    Search,
    ListSecrets,
    FindSecret,
    Exposure,
    Evict,
    Purge,
    Prove,
    CreateToken,
    ListTokens,
    RevokeToken,
    ListEvents,
    ExportEvents,
    Verify,
    /// One's own identity and refusals, and the audit log's public key.
    Introspect,
}

pub struct Rule {
    pub action: &'static str,
    /// Completes "… may not".
    pub deed: &'static str,
    /// Any one of these will do.
    pub roles: &'static [Role],
}

impl Operation {
    #[rustfmt::skip]
    pub fn rule(self) -> Rule {
        const WORKS_THERE: &[Role] = &[Plan, Read, Apply, Audit, Admin];
        let (action, deed, roles): (_, _, &[Role]) = match self {
            Self::ListStates =>         ("state.list", "list states", WORKS_THERE),
            Self::Status =>             ("state.status", "use the state", WORKS_THERE),
            Self::History =>            ("state.history", "list versions", &[Read, Audit]),
            Self::ReadCurrent =>        ("state.read", "read the state", &[Plan, Read, Apply]),
            Self::ReadVersion =>        ("state.read", "read a version by number", &[Read]),
            Self::Write =>              ("state.write", "write the state", &[Write]),
            Self::ForceWrite =>         ("state.write", "force a write", &[Operate]),
            Self::Recover =>            ("state.recover", "recover a state file", &[Write, Operate]),
            Self::Preview =>            ("state.preview", "preview a replacement", &[Operate]),
            Self::Restore =>            ("state.restore", "restore a version", &[Operate]),
            Self::Delete =>             ("state.delete", "delete the state", &[Admin]),
            Self::Undelete =>           ("state.undelete", "undelete the state", &[Admin]),
            Self::LockForPlan =>        ("lock.acquire", "lock the state for a plan", &[Plan]),
            Self::LockForChange =>      ("lock.acquire", "lock the state to change it", &[Write]),
            Self::Unlock =>             ("lock.release", "unlock the state", &[Plan]),
            Self::BreakLock =>          ("lock.break", "force-unlock the state", &[Operate]),
            Self::ListLocks =>          ("lock.list", "list locks", &[Audit]),
            Self::ListQuarantine =>     ("quarantine.list", "list quarantined writes", &[Audit]),
            Self::ReadQuarantined =>    ("quarantine.read", "read a quarantined write", &[Read]),
            Self::AcceptQuarantined =>  ("quarantine.accept", "accept a quarantined write", &[Operate]),
            Self::DiscardQuarantined => ("quarantine.discard", "discard a quarantined write", &[Operate]),
            Self::Diff =>               ("state.diff", "compare versions", &[Read, Audit]),
            Self::Search =>             ("state.search", "search states", &[Read, Audit]),
            Self::ListSecrets =>        ("secrets.list", "list secrets", &[Audit]),
            Self::FindSecret =>         ("secrets.find", "look up a value", &[Operate]),
            Self::Exposure =>           ("secrets.exposure", "see who read secrets", &[Audit]),
            Self::Evict =>              ("secrets.evict", "hold the state for an eviction", &[Write]),
            Self::Purge =>              ("secrets.purge", "purge secrets", &[Admin]),
            Self::Prove =>              ("secrets.prove", "prove that secrets are gone", &[Audit, Admin]),
            Self::CreateToken =>        ("token.create", "create tokens", &[Admin]),
            Self::ListTokens =>         ("token.list", "list tokens", &[Admin]),
            Self::RevokeToken =>        ("token.revoke", "revoke tokens", &[Admin]),
            Self::ListEvents =>         ("audit.list", "list audit events", &[Audit]),
            Self::ExportEvents =>       ("audit.export", "export the audit log", &[Audit]),
            Self::Verify =>             ("store.verify", "verify the store", &[Admin]),
            Self::Introspect =>         ("identity.show", "see its own identity", Role::ALL),
        };
        Rule { action, deed, roles }
    }
}
