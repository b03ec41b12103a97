//! Findings as SARIF 2.1.0, for code scanning. It has no snippet, which would publish the secret.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use strum::VariantArray;

use crate::{Confidence, Finding, Rule};

const NOT_IN_A_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Each finding comes with the reason for which a baseline accepts it, if one does.
pub fn report<'f>(
    findings: impl Iterator<Item = (&'f Finding, Option<&'f str>)>,
    problems: &[String],
) -> Value {
    let rule = |rule: &Rule| json!({"id": rule, "shortDescription": {"text": rule.meaning()}});
    let problem = |text: &String| json!({"level": "error", "message": {"text": text}});
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {
                "name": "statekeep",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Rule::VARIANTS.iter().map(rule).collect::<Value>(),
            }},
            "invocations": [{
                "executionSuccessful": problems.is_empty(),
                "toolExecutionNotifications": problems.iter().map(problem).collect::<Value>(),
            }],
            "results": findings.map(result).collect::<Value>(),
        }],
    })
}

fn result((finding, accepted): (&Finding, Option<&str>)) -> Value {
    let Finding { address, attribute, rule, confidence, remedy, .. } = finding;
    let file = finding.file.as_deref().unwrap_or_default().trim_start_matches("./");
    let place = format!("{address}.{attribute}");
    // In SARIF's messages, brackets make links.
    let shown = place.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    json!({
        "ruleId": rule,
        "level": if *confidence == Confidence::High { "error" } else { "warning" },
        "message": {"text": format!("{shown}: {}. {}.", rule.meaning(), remedy.advice())},
        "locations": [{
            "physicalLocation": {
                "artifactLocation": {"uri": utf8_percent_encode(file, NOT_IN_A_PATH).to_string()},
                "region": {"startLine": finding.line.unwrap_or(1)},
            },
            "logicalLocations": [{"fullyQualifiedName": place}],
        }],
        "suppressions": accepted.map(|reason| json!({"kind": "external", "justification": reason})).into_iter().collect::<Value>(),
        "properties": {"confidence": confidence, "remedy": remedy, "part": finding.part},
    })
}
