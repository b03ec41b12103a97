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
        let is_plain_http = |it: &Value| matches!(&conditions(it)[..], [(operator, key, value)] if operator.starts_with("bool") && key == "aws:securetransport" && items(value).all(|it| it == "false" || it == false));
        ["s3:getobject", "s3:putobject", "s3:listbucket"]
            .iter()
            .all(|action| self.denials(action, bucket).any(is_plain_http))
    }

    /// Apart from principals that it names, such as an emergency role.
    pub fn forbids(&self, action: &str, bucket: &str) -> bool {
        self.denials(action, bucket).any(|it| {
            conditions(it)
                .iter()
                .all(|(operator, key, _)| operator.contains("not") && key == "aws:principalarn")
        })
    }

    /// The only networks from which objects can be read.
    pub fn networks(&self, bucket: &str) -> BTreeSet<&str> {
        let denials = items(&self.0["Statement"]).filter(|it| {
            self.denials("s3:getobject", bucket).any(|denial| std::ptr::eq(denial, *it))
        });
        let limits = denials.flat_map(conditions).filter(|(operator, key, _)| {
            operator.contains("not") && NETWORK_KEYS.contains(&&**key)
        });
        limits.flat_map(|(.., value)| items(value)).map(text).collect()
    }

    /// Whom it lets in, and what is wrong with that.
    pub fn grantees(&self, whose: &str) -> (BTreeSet<&str>, Vec<String>) {
        let (mut all, mut faults) = (BTreeSet::new(), Vec::new());
        for statement in items(&self.0["Statement"]).filter(|it| it["Effect"] == "Allow") {
            for principal in
                principals(statement).into_iter().chain(statement.get("NotPrincipal").map(|_| "*"))
            {
                all.insert(principal);
                if principal == "*" && conditions(statement).is_empty() {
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
