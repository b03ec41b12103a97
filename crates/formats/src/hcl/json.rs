//! Terraform's JSON syntax, as the same blocks. Only a schema tells a nested block from an object,
//! so those that Terraform does not define itself stay attributes.

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::template::StringTemplate;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Attribute, Block, Error};

/// How many labels a block of this kind has inside `parent`, if it is a block there.
fn labels_of(parent: &str, kind: &str) -> Option<usize> {
    match (parent, kind) {
        ("", "resource" | "data" | "ephemeral") => Some(2),
        ("", "provider" | "module" | "variable" | "output" | "check") => Some(1),
        ("", _) | ("terraform", "cloud" | "required_providers") | ("resource", "lifecycle") => {
            Some(0)
        }
        ("terraform", "backend") | ("resource" | "removed", "provisioner") => Some(1),
        _ => None,
    }
}

fn expression(value: Value) -> Expression {
    match value {
        Value::Null => Expression::null(),
        Value::Bool(flag) => flag.into(),
        Value::Number(number) => {
            hcl_edit::parser::parse_expr(&number.to_string()).unwrap_or(Expression::null())
        }
        Value::String(text) => match hcl_edit::parser::parse_template(&text) {
            Ok(template) if text.contains("${") => {
                template.into_iter().collect::<StringTemplate>().into()
            }
            _ => text.into(),
        },
        Value::Array(items) => Expression::Array(items.into_iter().map(expression).collect()),
        Value::Object(members) => {
            let member = |(key, value): (String, Value)| {
                (ObjectKey::Expression(key.into()), expression(value))
            };
            Expression::Object(members.into_iter().map(member).collect())
        }
    }
}

struct Reader<'t> {
    text: &'t str,
    newlines: Vec<usize>,
}

/// Any level may be a list of objects.
fn objects(raw: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(raw.get()).unwrap_or(vec![raw])
}

fn members(raw: &RawValue) -> impl Iterator<Item = (String, &RawValue)> {
    let all: IndexMap<String, &RawValue> = serde_json::from_str(raw.get()).unwrap_or_default();
    all.into_iter().filter(|(name, _)| name != "//")
}

impl Reader<'_> {
    fn line(&self, raw: &RawValue) -> usize {
        let offset = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        self.newlines.partition_point(|newline| *newline < offset) + 1
    }

    fn blocks(
        &self,
        kind: &str,
        labels: Vec<String>,
        missing: usize,
        raw: &RawValue,
    ) -> Vec<Block> {
        let objects = objects(raw).into_iter().filter(|it| it.get().starts_with('{'));
        if missing == 0 {
            return objects.map(|body| self.block(kind, labels.clone(), body)).collect();
        }
        let below = |(label, inner)| {
            self.blocks(kind, [&labels[..], &[label]].concat(), missing - 1, inner)
        };
        objects.flat_map(members).flat_map(below).collect()
    }

    fn block(&self, kind: &str, labels: Vec<String>, body: &RawValue) -> Block {
        let (span, attributes, blocks, asked) = Default::default();
        let mut block = Block {
            kind: kind.into(),
            labels,
            line: self.line(body),
            span,
            attributes,
            blocks,
            asked,
        };
        for (name, raw) in members(body) {
            match labels_of(kind, &name) {
                Some(count) => block.blocks.extend(self.blocks(&name, Vec::new(), count, raw)),
                None => {
                    let value = expression(serde_json::from_str(raw.get()).unwrap_or_default());
                    block.attributes.push(Attribute { name, line: self.line(raw), value });
                }
            }
        }
        block
    }
}

pub fn parse_json(text: &str) -> Result<Block, Error> {
    // Reading it whole first finds every fault, and sets a limit on nesting.
    let whole = serde_json::from_str::<serde_json::Map<_, _>>(text)
        .and_then(|_| serde_json::from_str(text));
    let whole = whole.map_err(|error| Error {
        line: error.line().max(1),
        message: "it is not a well-formed JSON object".into(),
    })?;
    let newlines = text.match_indices('\n').map(|(offset, _)| offset).collect();
    Ok(Reader { text, newlines }.block("", Vec::new(), whole))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_labels_lines_and_references() {
        let text = "{\"resource\": [{\"t\": {\"//\": \"note\",\n\"a\": {\"x\": \"${local.m[\\\"k\\\"]}\",\n\"provisioner\": [{\"file\": {}}]}}}]}";
        let file = parse_json(text).unwrap();
        let [resource] = file.blocks() else { panic!() };
        assert_eq!(
            (resource.labels.join("."), resource.line, resource.blocks()[0].line),
            ("t.a".into(), 2, 3)
        );
        assert_eq!(file.references(), [(2, "local.m".into())]);
        assert_eq!(parse_json("{\n\"a\": }").err().unwrap().line, 2);
    }
}
