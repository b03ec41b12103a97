//! Everything that a caller can ask for, with its name in the audit log and the roles that allow it.

use statekeep_api::Role::{
    self, Admin, Apply, Audit, Operate, Outputs, Plan, Read, SensitiveOutputs, Write,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray)]
pub enum Operation {
    ListStates,
    Status,
    History,
    ReadCurrent,
    /// Being told that there is no state, which a client asks again before its first write.
    FindNoState,
    ReadVersion,
    ReadOutputs,
    ReadSensitiveOutputs,
    Write,
    /// A push or migration that lowers the serial or changes the lineage.
    ForceWrite,
    /// A write, to quarantine, under a lock whose holder has lost its right since.
    DeliverLate,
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
    BreakGlass,
    EndBreakGlass,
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
    RevokePrincipal,
    Exchange,
    EndCredential,
    ListAccess,
    ListEvents,
    ExportEvents,
    Verify,
    ReadPublicKey,
    Introspect,
    /// A run's heartbeats, and its own refusals.
    FollowRun,
}

pub struct Rule {
    pub action: &'static str,
    /// Completes "… may not".
    pub deed: &'static str,
    /// Any one of these will do. With none, being known is enough.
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
            Self::FindNoState =>        ("state.read", "read the state", &[Plan, Read, Apply]),
            Self::ReadVersion =>        ("state.read", "read a version by number", &[Read]),
            Self::ReadOutputs =>        ("outputs.read", "read the outputs", &[Outputs, Plan, Read, Apply]),
            Self::ReadSensitiveOutputs => ("outputs.sensitive", "read sensitive outputs", &[SensitiveOutputs, Plan, Read, Apply]),
            Self::Write =>              ("state.write", "write the state", &[Write]),
            Self::ForceWrite =>         ("state.write", "force a write", &[Operate]),
            Self::DeliverLate =>        ("state.write", "write the state", &[]),
            Self::Recover =>            ("state.recover", "recover a state file", &[Write, Operate]),
            Self::Preview =>            ("state.preview", "preview a replacement", &[Operate]),
            Self::Restore =>            ("state.restore", "restore a version", &[Operate]),
            Self::Delete =>             ("state.delete", "delete the state", &[Admin]),
            Self::Undelete =>           ("state.undelete", "undelete the state", &[Admin]),
            Self::LockForPlan =>        ("lock.acquire", "lock the state for a plan", &[Plan]),
            Self::LockForChange =>      ("lock.acquire", "lock the state to change it", &[Write]),
            Self::Unlock =>             ("lock.release", "unlock the state", &[Plan]),
            Self::BreakLock =>          ("lock.break", "break the lock", &[Operate]),
            Self::ListLocks =>          ("lock.list", "list locks", &[Audit]),
            Self::BreakGlass =>         ("break-glass.start", "break the glass", &[Operate]),
            Self::EndBreakGlass =>      ("break-glass.end", "end emergency access", &[Operate]),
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
            Self::RevokePrincipal =>    ("principal.revoke", "revoke principals", &[Admin]),
            Self::Exchange =>           ("credential.create", "get a credential", Role::ALL),
            Self::EndCredential =>      ("credential.end", "end its credential", &[]),
            Self::ListAccess =>         ("access.list", "see who has access", &[Audit, Admin]),
            Self::ListEvents =>         ("audit.list", "list audit events", &[Audit]),
            Self::ExportEvents =>       ("audit.export", "export the audit log", &[Audit]),
            Self::Verify =>             ("store.verify", "verify the store", &[Admin]),
            Self::ReadPublicKey =>      ("audit.key", "see the audit log's key", Role::ALL),
            Self::Introspect =>         ("identity.show", "see its own identity", &[]),
            Self::FollowRun =>          ("run.follow", "follow its own run", &[]),
        };
        Rule { action, deed, roles }
    }
}
