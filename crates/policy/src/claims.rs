//! An issuer's claims, and the patterns that grants hold against them.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Claims(pub Map<String, Value>);

/// A key may hold a dot itself, as `kubernetes.io` does, so each dot is tried as the step down.
fn find<'a>(object: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    object.get(name).or_else(|| {
        name.match_indices('.')
            .find_map(|(dot, _)| find(object.get(&name[..dot])?.as_object()?, &name[dot + 1..]))
    })
}

fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

impl Claims {
    pub fn text(&self, name: &str) -> Option<String> {
        find(&self.0, name).and_then(as_text).filter(|text| !text.is_empty())
    }

    /// The claim's value, or each of them if it is a list.
    pub fn values(&self, name: &str) -> Vec<String> {
        match find(&self.0, name) {
            Some(Value::Array(items)) => items.iter().filter_map(as_text).collect(),
            _ => self.text(name).into_iter().collect(),
        }
    }

    pub fn seconds(&self, name: &str) -> Option<i64> {
        self.0.get(name)?.as_f64().map(|seconds| seconds as i64)
    }

    /// Whether some value of the claim fits some pattern. A missing claim fits none.
    pub fn meet(&self, name: &str, patterns: &[String]) -> bool {
        self.values(name).iter().any(|value| patterns.iter().any(|pattern| fits(pattern, value)))
    }
}

/// `*` stands for any run of characters.
pub(super) fn fits(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('*') else { return pattern == text };
    let (middle, end) = pattern.rsplit_once('*').unwrap_or(("", pattern));
    let rest = text.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    rest.and_then(|rest| {
        middle.split('*').try_fold(rest, |rest, part| Some(rest.split_once(part)?.1))
    })
    .is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_claim_meets_a_pattern_by_value_list_or_nesting() {
        let claims: Claims = serde_json::from_value(json!({
            "ref": "refs/heads/main", "runner_id": 7, "protected": true, "empty": "", "none": null,
            "groups": ["dev", "on-call"], "kubernetes.io": {"serviceaccount": {"uid": "u-1"}},
        }))
        .unwrap();
        for (name, pattern, expected) in [
            ("ref", "refs/heads/main", true),
            ("ref", "refs/heads/mai", false),
            ("ref", "refs/heads/MAIN", false),
            ("ref", "refs/*", true),
            ("ref", "*/heads/*n", true),
            ("ref", "*/tags/*", false),
            ("ref", "refs/heads/main*main", false),
            ("runner_id", "7", true),
            ("protected", "true", true),
            ("groups", "on-call", true),
            ("groups", "call", false),
            ("kubernetes.io.serviceaccount.uid", "u-1", true),
            ("kubernetes.io.serviceaccount", "*", false),
            ("missing", "*", false),
            ("empty", "*", false),
            ("none", "*", false),
        ] {
            assert_eq!(claims.meet(name, &[pattern.into()]), expected, "{name} = {pattern}");
        }
    }
}
