//! Findings as SARIF 2.1.0, for code scanning. It has no snippet, which would publish the secret.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::finding::{Confidence, Finding, Rule};

const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Each finding comes with the reason for which a baseline accepts it, if one does.
pub fn report<'f>(
    findings: impl Iterator<Item = (&'f Finding, Option<&'f str>)>,
    problems: &[String],
) -> Value {
    log(
        Rule::VARIANTS.iter().map(|rule| (rule.to_string(), rule.meaning())),
        findings.map(of_secret),
        problems,
    )
}

/// Each rule comes as its id and meaning.
pub fn log(
    rules: impl Iterator<Item = (String, &'static str)>,
    results: impl Iterator<Item = Value>,
    problems: &[String],
) -> Value {
    let rule = |(id, meaning)| json!({"id": id, "shortDescription": {"text": meaning}});
    let problem = |text: &String| json!({"level": "error", "message": {"text": text}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "statekeep",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.map(rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": problems.is_empty(),
                "toolExecutionNotifications": problems.iter().map(problem).collect::<Value>(),
            }],
            "results": results.collect::<Value>(),
        }],
    })
}

pub fn result(
    rule: &str,
    level: &str,
    message: &str,
    (file, line): (&str, usize),
    accepted: Option<&str>,
) -> Value {
    // In SARIF's messages, brackets make links.
    let message = message.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({
        "ruleId": rule,
        "level": level,
        "message": {"text": message},
        "locations": [{
            "physicalLocation": {
                "artifactLocation": {"uri": utf8_percent_encode(file.trim_start_matches("./"), NOT_IN_A_PATH).to_string()},
                "region": {"startLine": line},
            },
        }],
        "suppressions": accepted.map(|reason| json!({"kind": "external", "justification": reason})).into_iter().collect::<Value>(),
    })
}

fn of_secret((finding, accepted): (&Finding, Option<&str>)) -> Value {
    let Finding { file, line, address, attribute, rule, confidence, remedy, part } = finding;
    let place = format!("{address}.{attribute}");
    let level = if *confidence == Confidence::High { "error" } else { "warning" };
    let message = format!("{place}: {}. {}.", rule.meaning(), remedy.advice());
    let mut result = result(
        &rule.to_string(),
        level,
        &message,
        (file.as_deref().unwrap_or_default(), line.unwrap_or(1)),
        accepted,
    );
    result["locations"][0]["logicalLocations"] = json!([{"fullyQualifiedName": place}]);
    result["properties"] = json!({"confidence": confidence, "remedy": remedy, "part": part});
    result
}
