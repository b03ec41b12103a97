//! Whether a client's write becomes the head.

/// Locks under which a client may have been told `-force`, which leaves no mark on the wire.
const FORCING_OPERATIONS: [&str; 2] = ["state-push", "migration destination state"];

#[derive(Clone, Copy)]
pub struct WriteFacts<'a> {
    /// The bytes are those of the current version.
    pub identical: bool,
    /// A hold or the policy bars changes.
    pub held: bool,
    pub lock: LockFact<'a>,
    /// `None` when there is no current version.
    pub current: Option<Position<'a>>,
    pub incoming: Position<'a>,
    pub may_force: bool,
}

#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub lineage: &'a str,
    pub serial: i64,
}

#[derive(Clone, Copy)]
pub enum LockFact<'a> {
    /// Nobody holds the lock, and the write names none.
    Free,
    Own {
        operation: &'a str,
    },
    /// Someone else's, or the caller's own under another id.
    Others,
    /// The write names a lock, but none is held.
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Unchanged,
    Append,
    Force,
    Quarantine(Cause),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Held,
    OthersLock,
    EndedLock,
    OtherLineage,
    StaleSerial,
}

pub fn decide(facts: WriteFacts) -> Decision {
    if facts.identical {
        return Decision::Unchanged;
    }
    let forcing = match facts.lock {
        LockFact::Others => return Decision::Quarantine(Cause::OthersLock),
        LockFact::Ended => return Decision::Quarantine(Cause::EndedLock),
        _ if facts.held => return Decision::Quarantine(Cause::Held),
        LockFact::Own { operation } => facts.may_force && FORCING_OPERATIONS.contains(&operation),
        LockFact::Free => false,
    };
    let cause = match facts.current {
        Some(current) if current.lineage != facts.incoming.lineage => Cause::OtherLineage,
        // Not the next serial: a refused write uses one up.
        Some(current) if current.serial >= facts.incoming.serial => Cause::StaleSerial,
        _ => return Decision::Append,
    };
    if forcing { Decision::Force } else { Decision::Quarantine(cause) }
}

#[cfg(test)]
mod tests {
    use super::Cause::*;
    use super::Decision::*;
    use super::LockFact::*;
    use super::*;

    #[test]
    fn the_table() {
        let apply = Own { operation: "OperationTypeApply" };
        let push = Own { operation: "state-push" };
        let migration = Own { operation: "migration destination state" };
        let at = |lineage, serial| Position { lineage, serial };
        let base = WriteFacts {
            identical: false,
            held: false,
            lock: apply,
            current: Some(at("a", 5)),
            incoming: at("a", 6),
            may_force: false,
        };
        let operator = WriteFacts { may_force: true, ..base };
        #[rustfmt::skip]
        let table = [
            ("the next serial", base, Append),
            ("a gap", WriteFacts { incoming: at("a", 9), ..base }, Append),
            ("a first write", WriteFacts { current: None, incoming: at("b", 0), ..base }, Append),
            ("-lock=false", WriteFacts { lock: Free, ..base }, Append),
            ("an ordinary push", WriteFacts { lock: push, ..operator }, Append),
            ("a repeat", WriteFacts { identical: true, incoming: at("a", 5), ..base }, Unchanged),
            ("a late repeat", WriteFacts { identical: true, lock: Ended, ..base }, Unchanged),
            ("the same serial", WriteFacts { incoming: at("a", 5), ..base }, Quarantine(StaleSerial)),
            ("an older serial", WriteFacts { incoming: at("a", 4), ..base }, Quarantine(StaleSerial)),
            ("another lineage", WriteFacts { incoming: at("b", 9), ..base }, Quarantine(OtherLineage)),
            ("another's lock", WriteFacts { lock: Others, ..operator }, Quarantine(OthersLock)),
            ("a first write, locked out", WriteFacts { lock: Others, current: None, ..base }, Quarantine(OthersLock)),
            ("a broken lock", WriteFacts { lock: Ended, ..operator }, Quarantine(EndedLock)),
            ("a broken lock and its hold", WriteFacts { held: true, lock: Ended, ..base }, Quarantine(EndedLock)),
            ("a hold", WriteFacts { held: true, ..base }, Quarantine(Held)),
            ("a push on hold", WriteFacts { held: true, lock: push, ..operator }, Quarantine(Held)),
            ("push -force", WriteFacts { lock: push, incoming: at("a", 2), ..operator }, Force),
            ("migration over a state", WriteFacts { lock: migration, incoming: at("b", 1), ..operator }, Force),
            ("push -force by a writer", WriteFacts { lock: push, incoming: at("a", 2), ..base }, Quarantine(StaleSerial)),
            ("an operator's stale apply", WriteFacts { incoming: at("a", 2), ..operator }, Quarantine(StaleSerial)),
            ("an operator with no lock", WriteFacts { lock: Free, incoming: at("b", 9), ..operator }, Quarantine(OtherLineage)),
        ];
        for (case, facts, expected) in table {
            assert_eq!(decide(facts), expected, "{case}");
        }
    }
}
