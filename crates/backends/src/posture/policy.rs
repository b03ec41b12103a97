//! What an AWS policy says. It reads plain forms only, and takes no other for a guard.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::web::{items, text};

const NETWORK_KEYS: [&str; 4] =
    ["aws:sourcevpce", "aws:sourcevpc", "aws:sourceip", "aws:vpcsourceip"];

pub struct Policy(pub Value);

fn principals(statement: &Value) -> Vec<&str> {
    let principal = &statement["Principal"];
    principal
        .as_object()
        .map_or(vec![principal], |kinds| kinds.values().flat_map(items).collect())
        .into_iter()
        .filter_map(Value::as_str)
        .collect()
}

/// Each operator, key and value, with the first two in lower case.
fn conditions(statement: &Value) -> Vec<(String, String, &Value)> {
    let operators = statement["Condition"].as_object().into_iter().flatten();
    operators
        .flat_map(|(operator, keys)| {
            keys.as_object()
                .into_iter()
                .flatten()
                .map(move |(key, value)| (operator.to_lowercase(), key.to_lowercase(), value))
        })
        .collect()
}

/// Whom a denial with these conditions spares; `None` if that may be more than a few named principals.
fn exempt<'s>(conditions: &[(String, String, &'s Value)]) -> Option<Vec<&'s str>> {
    let mut all = Vec::new();
    for (operator, key, value) in conditions {
        match &**key {
            "aws:principalarn" if operator.contains("not") => all.extend(items(value).map(text)),
            "aws:viaawsservice" | "aws:principalisawsservice" if is_false(value) => {
                all.push("AWS's services")
            }
            _ => return None,
        }
    }
    let is_broad =
        |it: &&str| *it == "*" || [":*", ":role/*", ":user/*"].iter().any(|end| it.ends_with(end));
    (!all.iter().any(is_broad)).then_some(all)
}

fn is_false(value: &Value) -> bool {
    items(value).all(|it| it == "false" || it == false)
}

/// Whether its conditions say who may call or from where, and not only how.
fn limits_callers(statement: &Value) -> bool {
    conditions(statement).iter().any(|(operator, key, value)| {
        ["principal", "source", "calleraccount", "userid"].iter().any(|it| key.contains(it))
            && !operator.contains("not")
            && !items(value).map(text).any(|it| it == "*" || it.ends_with("/0"))
    })
}

fn covers(statement: &Value, action: &str) -> bool {
    let fits = |pattern: String| {
        pattern.strip_suffix('*').map_or(pattern == action, |start| action.starts_with(start))
    };
    items(&statement["Action"]).any(|pattern| fits(text(pattern).to_lowercase()))
}

impl Policy {
    /// The statements that deny everyone this action, which is in lower case, on the whole bucket.
    fn denials<'p>(&'p self, action: &'p str, bucket: &'p str) -> impl Iterator<Item = &'p Value> {
        let resource = format!(":::{bucket}{}", if action.contains("object") { "/*" } else { "" });
        let is_whole = move |it: &Value| {
            items(&it["Resource"]).map(text).any(|name| name == "*" || name.ends_with(&resource))
        };
        items(&self.0["Statement"]).filter(move |it| {
            it["Effect"] == "Deny"
                && principals(it).contains(&"*")
                && covers(it, action)
                && is_whole(it)
        })
    }

    pub fn requires_tls(&self, bucket: &str) -> bool {
        let is_plain_http = |it: &Value| matches!(&conditions(it)[..], [(operator, key, value)] if operator.starts_with("bool") && key == "aws:securetransport" && is_false(value));
        ["s3:getobject", "s3:putobject", "s3:listbucket"]
            .iter()
            .all(|action| self.denials(action, bucket).any(is_plain_http))
    }

    /// The principals that are exempt, such as an emergency role; `None` if it is not forbidden.
    pub fn forbids<'p>(&'p self, action: &'p str, bucket: &'p str) -> Option<Vec<&'p str>> {
        self.denials(action, bucket).find_map(|it| exempt(&conditions(it)))
    }

    /// The only networks from which objects can be read, and who is exempt.
    pub fn networks<'p>(&'p self, bucket: &'p str) -> Option<(Vec<&'p str>, Vec<&'p str>)> {
        self.denials("s3:getobject", bucket).find_map(|denial| {
            let (limits, others): (Vec<_>, Vec<_>) =
                conditions(denial).into_iter().partition(|(operator, key, _)| {
                    operator.contains("not") && NETWORK_KEYS.contains(&&**key)
                });
            let networks: Vec<_> =
                limits.iter().flat_map(|(.., value)| items(value)).map(text).collect();
            let is_narrow = !networks.is_empty()
                && !networks.iter().any(|it| it.ends_with("/0") || it.ends_with('*'));
            exempt(&others).filter(|_| is_narrow).map(|exempt| (networks, exempt))
        })
    }

    /// Whom it lets in, and what is wrong with that.
    pub fn grantees(&self, whose: &str) -> (BTreeSet<&str>, Vec<String>) {
        let mut all = BTreeSet::new();
        let mut faults = Vec::new();
        for statement in items(&self.0["Statement"]).filter(|it| it["Effect"] == "Allow") {
            for principal in
                principals(statement).into_iter().chain(statement.get("NotPrincipal").map(|_| "*"))
            {
                all.insert(principal);
                if principal == "*" && !limits_callers(statement) {
                    faults.push(format!("the {whose} policy allows anyone"));
                } else if principal.starts_with("AROA") || principal.starts_with("AIDA") {
                    // AWS shows the bare id once the role or user is deleted.
                    faults.push(format!("the {whose} policy still names the deleted {principal}"));
                }
            }
        }
        (all, faults)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(effect: &str, condition: Value) -> Policy {
        Policy(
            json!({"Statement": {"Effect": effect, "Principal": "*", "Action": "s3:*", "Resource": "*", "Condition": condition}}),
        )
    }

    #[test]
    fn a_denial_is_a_guard_only_if_it_spares_few() {
        let role = "arn:aws:iam::1:role/emergency";
        for (operator, spared, expected) in [
            ("ArnNotLike", role, Some(vec![role])),
            ("ArnNotLike", "*", None),
            ("ArnNotLike", "arn:aws:iam::1:role/*", None),
            ("ArnEquals", role, None),
        ] {
            let mut condition = json!({operator: {"aws:PrincipalArn": spared}});
            assert_eq!(policy("Deny", condition.clone()).forbids("s3:deletebucket", "b"), expected);
            condition["NotIpAddress"] = json!({"aws:SourceIp": "10.0.0.0/8"});
            assert_eq!(policy("Deny", condition).networks("b").map(|it| it.1), expected);
        }
    }

    #[test]
    fn a_condition_on_the_transport_still_allows_anyone() {
        let faults = |condition| policy("Allow", condition).grantees("bucket's").1.len();
        assert_eq!(faults(json!({"Bool": {"aws:SecureTransport": "true"}})), 1);
        assert_eq!(faults(json!({"StringEquals": {"aws:PrincipalOrgID": "o-1"}})), 0);
    }
}
