//! A plain view of an HCL file: blocks, literal values and their lines.
//!
//! Readers take what they know out of a [`Block`] and then call [`Block::finish`], which turns
//! whatever is left into an error.

mod code;
mod json;

use std::ops::Range;

use hcl_edit::Span;
use hcl_edit::expr::{Expression, ObjectKey, ObjectValue, Traversal, TraversalOperator};
use hcl_edit::structure::Body;
use hcl_edit::visit::{self, Visit};

pub use self::code::parse_code;
pub use self::json::parse_json;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Error {
    pub line: usize,
    pub message: String,
}

/// A block, or a whole file.
pub struct Block {
    pub kind: String,
    pub labels: Vec<String>,
    pub line: usize,
    /// Its bytes in the file.
    pub span: Range<usize>,
    attributes: Vec<Attribute>,
    blocks: Vec<Block>,
    asked: Vec<&'static str>,
}

pub struct Attribute {
    name: String,
    pub line: usize,
    value: Expression,
}

pub fn parse(text: &str) -> Result<Block, Error> {
    let body =
        hcl_edit::parser::parse_body(text).map_err(|error| Error::of_parser(&error, text))?;
    Ok(Block::of_file(&body, text))
}

impl Error {
    /// The parser's own rendering quotes the source line, which may hold a password.
    fn of_parser(error: &hcl_edit::parser::Error, text: &str) -> Self {
        let before = text.bytes().take(error.location().offset().min(text.len().saturating_sub(1)));
        Self { line: before.filter(|it| *it == b'\n').count() + 1, message: error.message().into() }
    }
}

/// Writes `text` as a string literal in which nothing is interpolated.
pub fn quote(text: &str) -> String {
    Expression::from(text).to_string()
}

/// The text of a string literal.
pub fn unquote(literal: &str) -> Option<String> {
    hcl_edit::parser::parse_expr(literal).ok()?.as_str().map(String::from)
}

fn literal(value: &Expression) -> Option<String> {
    match value {
        Expression::String(text) => Some(text.value().clone()),
        Expression::Number(number) => Some(number.value().to_string()),
        Expression::Bool(flag) => Some(flag.value().to_string()),
        _ => None,
    }
}

fn line_of(item: &impl Span, newlines: &[usize]) -> usize {
    let start = item.span().map_or(0, |span| span.start);
    newlines.partition_point(|&newline| newline < start) + 1
}

impl Block {
    fn of_file(body: &Body, text: &str) -> Self {
        let newlines: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        Self::new(String::new(), Vec::new(), 1, body, &newlines)
    }

    fn new(
        kind: String,
        labels: Vec<String>,
        line: usize,
        body: &Body,
        newlines: &[usize],
    ) -> Self {
        let attributes = body.attributes().map(|attribute| Attribute {
            name: attribute.key.as_str().into(),
            line: line_of(&attribute.key, newlines),
            value: attribute.value.clone(),
        });
        let blocks = body.blocks().map(|block| {
            let labels = block.labels.iter().map(|label| label.as_str().into()).collect();
            let line = line_of(&block.ident, newlines);
            Self {
                span: block.span().unwrap_or_default(),
                ..Self::new(block.ident.as_str().into(), labels, line, &block.body, newlines)
            }
        });
        let attributes = attributes.collect();
        let blocks = blocks.collect();
        Self { kind, labels, line, span: 0..0, attributes, blocks, asked: Vec::new() }
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error { line: self.line, message: message.into() }
    }

    pub fn blocks(&self) -> &[Block] {
        &self.blocks
    }

    pub fn attributes(&self) -> &[Attribute] {
        &self.attributes
    }

    /// The line on which a dotted path is set to anything but null, through nested and dynamic blocks.
    pub fn line_of(&self, path: &str) -> Option<usize> {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        let dynamic = self
            .blocks
            .iter()
            .filter(|it| it.kind == "dynamic" && it.labels == [name])
            .flat_map(Self::blocks);
        let mut nested = self.blocks.iter().filter(|it| it.kind == name).chain(dynamic);
        let in_block =
            nested.find_map(|it| if rest.is_empty() { Some(it.line) } else { it.line_of(rest) });
        in_block.or(self.peek(name).filter(|it| it.sets(rest)).map(|it| it.line))
    }

    /// Each reference in it, with its line.
    pub fn traversals(&self) -> Vec<(usize, Vec<Step>)> {
        let own = self.attributes.iter().flat_map(|attribute| {
            attribute.traversals().into_iter().map(|steps| (attribute.line, steps))
        });
        own.chain(self.blocks.iter().flat_map(Self::traversals)).collect()
    }

    /// The first two names of each reference in it, such as `random_password.db`, with its line.
    pub fn references(&self) -> Vec<(usize, String)> {
        let start = |(line, steps): (usize, Vec<Step>)| match &steps[..] {
            [Step::Name(first), Step::Name(second), ..] => {
                Some((line, format!("{first}.{second}")))
            }
            _ => None,
        };
        self.traversals().into_iter().filter_map(start).collect()
    }

    pub fn peek(&self, name: &str) -> Option<&Attribute> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    pub fn take(&mut self, name: &'static str) -> Option<Attribute> {
        self.asked.push(name);
        self.attributes.extract_if(.., |attribute| attribute.name == name).next()
    }

    /// Reads a key that may be absent.
    pub fn take_with<T>(
        &mut self,
        name: &'static str,
        read: impl FnOnce(&Attribute) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        self.take(name).as_ref().map(read).transpose()
    }

    pub fn require(&mut self, name: &'static str) -> Result<Attribute, Error> {
        self.take(name).ok_or_else(|| self.error(format!("`{}` needs `{name}`", self.kind)))
    }

    pub fn take_blocks(&mut self, kind: &'static str) -> Vec<Block> {
        self.asked.push(kind);
        self.blocks.extract_if(.., |block| block.kind == kind).collect()
    }

    /// Takes a block that may appear once.
    pub fn take_block(&mut self, kind: &'static str) -> Result<Option<Block>, Error> {
        let mut blocks = self.take_blocks(kind).into_iter();
        match (blocks.next(), blocks.next()) {
            (_, Some(second)) => Err(second.error(format!("a second `{kind}` block; keep one"))),
            (first, None) => Ok(first),
        }
    }

    /// Takes the block's only label.
    pub fn take_label(&mut self) -> Result<String, Error> {
        match (self.labels.pop(), self.labels.is_empty()) {
            (Some(label), true) => Ok(label),
            _ => Err(self.error(format!("write `{} \"…\" {{`, with one label", self.kind))),
        }
    }

    /// Fails on the first thing that no reader took.
    pub fn finish(self) -> Result<(), Error> {
        if !self.labels.is_empty() {
            return Err(self.error(format!("`{}` takes no label", self.kind)));
        }
        let attributes = self.attributes.iter().map(|left| (left.line, &left.name, "key"));
        let blocks = self.blocks.iter().map(|left| (left.line, &left.kind, "block"));
        let Some((line, name, form)) = attributes.chain(blocks).min() else { return Ok(()) };
        let message = match (self.asked.contains(&name.as_str()), form) {
            (true, "key") => format!("`{name}` is a block; write `{name} {{ … }}`"),
            (true, _) => format!("`{name}` is a key; write `{name} = …`"),
            _ if self.asked.is_empty() => format!("unknown {form} `{name}`; remove it"),
            _ => format!("unknown {form} `{name}`; known here: {}", self.asked.join(", ")),
        };
        Err(Error { line, message })
    }
}

/// Part of a reference.
pub enum Step {
    Name(String),
    /// A literal string in brackets.
    Key(String),
    Other,
}

struct Traversals(Vec<Vec<Step>>);

impl Visit for Traversals {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        if let Some(first) = traversal.expr.as_variable() {
            let rest = traversal.operators.iter().map(|operator| match operator.value() {
                TraversalOperator::GetAttr(name) => Step::Name(name.as_str().into()),
                TraversalOperator::Index(Expression::String(key)) => Step::Key(key.value().clone()),
                _ => Step::Other,
            });
            self.0.push([Step::Name(first.as_str().into())].into_iter().chain(rest).collect());
        }
        visit::visit_traversal(self, traversal);
    }
}

impl Attribute {
    pub fn error(&self, problem: impl std::fmt::Display) -> Error {
        Error { line: self.line, message: format!("`{}`: {problem}", self.name) }
    }

    pub fn text(&self) -> Result<String, Error> {
        let text = self.value.as_str().ok_or_else(|| self.error("expected a quoted string"))?;
        Ok(text.into())
    }

    pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(&self) -> Result<T, Error> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    pub fn flag(&self) -> Result<bool, Error> {
        self.value.as_bool().ok_or_else(|| self.error("expected true or false"))
    }

    pub fn texts(&self) -> Result<Vec<String>, Error> {
        self.value
            .as_array()
            .and_then(|items| items.iter().map(|item| item.as_str().map(String::from)).collect())
            .ok_or_else(|| self.error("expected a list of quoted strings"))
    }

    pub fn number(&self) -> Result<u64, Error> {
        let number = self.value.as_number().and_then(|number| number.as_u64());
        number.ok_or_else(|| self.error("expected a whole number"))
    }

    /// A string, number or boolean, or a list of them that is not empty, as text.
    pub fn one_or_more(&self) -> Result<Vec<String>, Error> {
        let values: Option<Vec<String>> = match self.value.as_array() {
            Some(items) => items.iter().map(literal).collect(),
            None => literal(&self.value).map(|value| vec![value]),
        };
        values
            .filter(|values| !values.is_empty() && values.iter().all(|value| !value.is_empty()))
            .ok_or_else(|| {
                self.error("expected a quoted string, or a list of one or more, and none empty")
            })
    }

    pub fn parse_each<T: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
    ) -> Result<Vec<T>, Error> {
        let parse = |text: &String| text.parse().map_err(|error| self.error(error));
        self.one_or_more()?.iter().map(parse).collect()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Each reference in it.
    pub fn traversals(&self) -> Vec<Vec<Step>> {
        let mut found = Traversals(Vec::new());
        found.visit_expr(&self.value);
        found.0
    }

    /// Whether it is this keyword, in quotes or not.
    pub fn is_word(&self, word: &str) -> bool {
        self.value.to_string().trim().trim_matches('"') == word
            || self.value.as_variable().is_some_and(|name| name.as_str() == word)
    }

    /// The items of a list.
    pub fn items(&self) -> Result<Vec<Self>, Error> {
        let item = |value: &Expression| Self {
            name: self.name.clone(),
            line: self.line,
            value: value.clone(),
        };
        Ok(self
            .value
            .as_array()
            .ok_or_else(|| self.error("expected a list"))?
            .iter()
            .map(item)
            .collect())
    }

    pub fn is_null(&self) -> bool {
        self.value.is_null()
    }

    /// A string, number or boolean, as text.
    pub fn literal(&self) -> Option<String> {
        literal(&self.value)
    }

    /// A reference such as `a.b[0].c`, or a string that spells one, as `a.b.c`.
    pub fn name_path(&self) -> Option<String> {
        let Expression::Traversal(traversal) = &self.value else {
            return self
                .value
                .as_variable()
                .map(|name| name.as_str())
                .or(self.value.as_str())
                .map(String::from);
        };
        let names = traversal.operators.iter().filter_map(|operator| match operator.value() {
            TraversalOperator::GetAttr(name) => Some(name.as_str()),
            _ => None,
        });
        Some(
            [traversal.expr.as_variable()?.as_str()]
                .into_iter()
                .chain(names)
                .collect::<Vec<_>>()
                .join("."),
        )
    }

    fn sets(&self, path: &str) -> bool {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        match (self.items(), self.members()) {
            _ if path.is_empty() => !self.is_null(),
            (Ok(items), _) => items.iter().any(|item| item.sets(path)),
            (_, members) => members.iter().flatten().any(|it| it.name == name && it.sets(rest)),
        }
    }

    pub fn is_object(&self) -> bool {
        self.value.is_object()
    }

    /// The members of `{ a = …, "b.c" = … }`.
    pub fn members(&self) -> Result<Vec<Self>, Error> {
        let wrong = || self.error("expected { key = value, … }, with a dotted key in quotes");
        let member = |(key, value): (&ObjectKey, &ObjectValue)| {
            let name = match key {
                ObjectKey::Ident(name) => name.as_str(),
                ObjectKey::Expression(name) => name.as_str().ok_or_else(wrong)?,
            };
            Ok(Self { name: name.into(), line: self.line, value: value.expr().clone() })
        };
        self.value.as_object().ok_or_else(wrong)?.iter().map(member).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_leftover_is_reported_with_its_line() {
        let mut file = parse("# note\r\nlisten = \"a\"\r\n\r\nlisen = \"b\"\r\n").unwrap();
        assert_eq!(file.take("listen").unwrap().text().unwrap(), "a");
        let error = file.finish().unwrap_err().to_string();
        assert_eq!(error, "line 4: unknown key `lisen`; known here: listen");
    }

    #[test]
    fn a_syntax_error_does_not_quote_the_source() {
        let error = parse("a = 1\nurl = \"postgres://u:hunter2@db\n").err().unwrap().to_string();
        assert!(error.starts_with("line 2") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn quoted_text_reads_back_the_same() {
        for text in ["plain", "a\"b\\c\n", "${file(\"x\")}", "%{ if x }", "$${kept}"] {
            let mut file = parse(&format!("id = {}", quote(text))).unwrap();
            assert_eq!(file.take("id").unwrap().text().unwrap(), text);
        }
    }
}
