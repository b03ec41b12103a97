//! The states of a plan and of a run, and every step between them.

use statekeep_api::{PlanStatus, Verdict};

#[derive(Clone, Copy, Debug)]
pub enum PlanEvent {
    Rejected,
    /// Its state, or an output that it read, has changed.
    Voided,
    Expired,
    RunStarted,
    /// It comes again when the client's exit code changes the verdict.
    RunEnded {
        verdict: Verdict,
        has_written: bool,
    },
}

/// The stored status after the event, or `None` if the event does not affect such a plan.
/// `Approved` is never stored: see [`approval::status`](super::approval::status).
pub fn next_status(stored: PlanStatus, event: PlanEvent) -> Option<PlanStatus> {
    use PlanStatus::*;
    match (stored, event) {
        (Pending, PlanEvent::Rejected) => Some(Rejected),
        (Pending, PlanEvent::Voided) => Some(Stale),
        (Pending, PlanEvent::Expired) => Some(Expired),
        (Pending, PlanEvent::RunStarted) => Some(Applying),
        (Pending | Applying | Applied, PlanEvent::RunEnded { verdict, has_written }) => {
            // A run that failed before it wrote has used up the approval, but not the plan.
            let is_unused = verdict == Verdict::Incomplete && !has_written;
            Some(if is_unused { Pending } else { Applied })
        }
        _ => None,
    }
}

/// `judged` is what the run's writes show when they are compared with its plan.
#[derive(Clone, Copy, Debug)]
pub enum RunEvent {
    WriteViolated,
    LockEnded { judged: Verdict },
    ClientFailed,
    ClientSucceeded { judged: Verdict },
}

/// Nothing clears a violation, and the applier's word counts only once its lock has ended.
pub fn next_verdict(current: Verdict, event: RunEvent) -> Verdict {
    match (current, event) {
        (Verdict::Violation, _) | (_, RunEvent::WriteViolated) => Verdict::Violation,
        (_, RunEvent::LockEnded { judged }) => judged,
        (Verdict::Running, _) => Verdict::Running,
        (_, RunEvent::ClientFailed) => Verdict::Incomplete,
        (_, RunEvent::ClientSucceeded { judged }) => judged,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_step_of_a_plan() {
        use PlanStatus::*;
        let ended = |verdict, has_written| PlanEvent::RunEnded { verdict, has_written };
        let after_a_run = &[Pending, Applying, Applied][..];
        for (event, from, to) in [
            (PlanEvent::Rejected, &[Pending][..], Rejected),
            (PlanEvent::Voided, &[Pending], Stale),
            (PlanEvent::Expired, &[Pending], Expired),
            (PlanEvent::RunStarted, &[Pending], Applying),
            (ended(Verdict::Incomplete, false), after_a_run, Pending),
            (ended(Verdict::Incomplete, true), after_a_run, Applied),
            (ended(Verdict::Complete, false), after_a_run, Applied),
            (ended(Verdict::Complete, true), after_a_run, Applied),
            (ended(Verdict::Violation, false), after_a_run, Applied),
            (ended(Verdict::Violation, true), after_a_run, Applied),
        ] {
            for stored in [Pending, Approved, Rejected, Stale, Expired, Applying, Applied] {
                let expected = from.contains(&stored).then_some(to);
                assert_eq!(next_status(stored, event), expected, "{stored} {event:?}");
            }
        }
    }

    #[test]
    fn every_step_of_a_run() {
        use RunEvent::*;
        use Verdict::*;
        // From Running, Complete, Incomplete and Violation.
        for (event, expected) in [
            (WriteViolated, [Violation; 4]),
            (LockEnded { judged: Complete }, [Complete, Complete, Complete, Violation]),
            (LockEnded { judged: Incomplete }, [Incomplete, Incomplete, Incomplete, Violation]),
            (LockEnded { judged: Violation }, [Violation; 4]),
            (ClientFailed, [Running, Incomplete, Incomplete, Violation]),
            (ClientSucceeded { judged: Complete }, [Running, Complete, Complete, Violation]),
            (ClientSucceeded { judged: Incomplete }, [Running, Incomplete, Incomplete, Violation]),
        ] {
            let found =
                [Running, Complete, Incomplete, Violation].map(|it| next_verdict(it, event));
            assert_eq!(found, expected, "{event:?}");
        }
    }
}
