//! Who may approve a plan, and whether an approval still counts.

use statekeep_api::{Approval, Code, Plan, PlanStatus, Time};
use statekeep_error::{Error, Kind, Result};

use crate::Policy;
use crate::caller::Actor;
use crate::protect::Rules;

/// What the server knows now of whoever gave an approval.
#[derive(Clone, Copy, Default)]
pub struct Approver {
    pub is_token: bool,
    /// Its token is revoked, or its identity has been since the approval.
    pub is_revoked: bool,
}

/// Judges an approval by the rules, the time and the revocations as they are now.
pub fn counts(
    approval: &Approval,
    approver: Approver,
    stored: PlanStatus,
    rules: &Rules,
) -> Result<bool> {
    let is_current = approval.expires_at > Time::now() && !approval.created_at.is_ahead();
    let is_unused =
        !approval.rejected && approval.used_by.is_none() && stored == PlanStatus::Pending;
    if !is_current || !is_unused || approver.is_revoked {
        return Ok(false);
    }
    if approval.automatic {
        // The principal is a hash of the rules, so changing them takes back what they approved.
        return Ok(approval.principal == rules.automatic_principal()?);
    }
    let is_known = approval.provenance.person_linked || approval.delegated;
    Ok((rules.token_approvers || !approver.is_token) && (is_known || !rules.require_person))
}

/// The status that callers see. `approvals` have been judged by [`counts`].
pub fn status(
    stored: PlanStatus,
    expires_at: Time,
    approvals: &[Approval],
    rules: &Rules,
) -> PlanStatus {
    let valid = || approvals.iter().filter(|approval| approval.valid);
    let is_approved = valid().any(|it| it.automatic) || valid().count() as u64 >= rules.approvals;
    match stored {
        PlanStatus::Pending if expires_at <= Time::now() => PlanStatus::Expired,
        PlanStatus::Pending if is_approved => PlanStatus::Approved,
        other => other,
    }
}

/// Fails unless the actor's approval would count, its role apart.
pub fn require_eligible(policy: &Policy, actor: &Actor, plan: &Plan) -> Result<()> {
    let rules = policy.rules(&plan.path);
    let name = &actor.name;
    let is_delegated = actor.is_delegated(policy, &plan.path);
    // Behind a gate, the person in a job's token started it and need not be who let it through.
    let is_also = |principal: &str, person: &Option<String>| {
        actor.is_same(principal, if is_delegated { &None } else { person })
    };
    let mut valid = plan.approvals.iter().filter(|it| it.valid && it.principal != actor.principal);
    let (code, message) = if is_also(&plan.principal, &plan.provenance.person) {
        (
            Code::SelfApproval,
            format!(
                "{name} counts as the planner of {}, and a planner cannot approve; ask someone else",
                plan.id
            ),
        )
    } else if actor.is_token() && !rules.token_approvers {
        (
            Code::TokenApprover,
            format!(
                "a token cannot approve on {}, since an admin could mint two. Use `statekeep login`, or set `token_approvers = true` in its `protect` block",
                plan.path
            ),
        )
    } else if rules.require_person && !actor.provenance.person_linked && !is_delegated {
        (
            Code::Unlinked,
            format!(
                "{} takes approvals only from someone known as a person; add {name} to a `person` block",
                plan.path
            ),
        )
    } else if let Some(earlier) = valid.find(|it| is_also(&it.principal, &it.provenance.person)) {
        (
            Code::SamePerson,
            format!(
                "{name} has approved already, as {}; the next approval must be another person's",
                earlier.approver
            ),
        )
    } else {
        return Ok(());
    };
    Err(Error::new(Kind::Denied, code, message))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    struct Case {
        approval: Approval,
        approver: Approver,
        stored: PlanStatus,
        rules: Rules,
    }

    fn approval() -> Approval {
        Approval {
            approver: "approver".into(),
            principal: "https://id.example#approver".into(),
            provenance: Default::default(),
            rejected: false,
            comment: None,
            delegated: false,
            automatic: false,
            created_at: Time::now(),
            expires_at: Time::now().plus(DAY),
            used_by: None,
            valid: true,
            revoked: false,
        }
    }

    #[test]
    fn an_approval_counts_only_while_every_condition_is_met() {
        type Change = fn(&mut Case);
        let by_rule: Change = |it| {
            it.approval.automatic = true;
            it.approval.principal = it.rules.automatic_principal().unwrap();
        };
        let token: Change = |it| it.approver.is_token = true;
        let needs_person: Change = |it| it.rules.require_person = true;
        let cases: [(&str, &[Change], bool); 15] = [
            ("a person's", &[], true),
            ("a rejection", &[|it| it.approval.rejected = true], false),
            ("used", &[|it| it.approval.used_by = Some("run".into())], false),
            ("expired", &[|it| it.approval.expires_at = Time::now().minus(DAY)], false),
            ("from the future", &[|it| it.approval.created_at = Time::now().plus(DAY)], false),
            ("of a stale plan", &[|it| it.stored = PlanStatus::Stale], false),
            ("of a running plan", &[|it| it.stored = PlanStatus::Applying], false),
            ("revoked", &[|it| it.approver.is_revoked = true], false),
            ("a token's", &[token], false),
            ("an allowed token's", &[token, |it| it.rules.token_approvers = true], true),
            ("unlinked", &[needs_person], false),
            ("linked", &[needs_person, |it| it.approval.provenance.person_linked = true], true),
            ("delegated", &[needs_person, |it| it.approval.delegated = true], true),
            ("a rule's", &[needs_person, by_rule], true),
            ("an earlier rule's", &[|it| it.approval.automatic = true], false),
        ];
        for (name, changes, expected) in cases {
            let mut rules = Rules::default();
            rules.token_approvers = false;
            let mut case = Case {
                approval: approval(),
                approver: Approver::default(),
                stored: PlanStatus::Pending,
                rules,
            };
            changes.iter().for_each(|change| change(&mut case));
            let found = counts(&case.approval, case.approver, case.stored, &case.rules);
            assert_eq!(found.unwrap(), expected, "{name}");
        }
    }

    #[test]
    fn a_plan_is_approved_by_enough_people_or_by_a_rule() {
        use PlanStatus::*;
        let mut rules = Rules::default();
        rules.approvals = 2;
        let later = Time::now().plus(DAY);
        let earlier = Time::now().minus(DAY);
        let by_rule = Approval { automatic: true, ..approval() };
        let void = Approval { valid: false, ..by_rule.clone() };
        for (stored, expires_at, approvals, expected) in [
            (Pending, later, vec![approval()], Pending),
            (Pending, later, vec![approval(), void], Pending),
            (Pending, later, vec![approval(), approval()], Approved),
            (Pending, later, vec![by_rule.clone()], Approved),
            (Pending, earlier, vec![by_rule.clone()], Expired),
            (Stale, later, vec![by_rule], Stale),
        ] {
            assert_eq!(status(stored, expires_at, &approvals, &rules), expected);
        }
    }
}
