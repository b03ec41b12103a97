//! Terraform accepts two things that the parser refuses: a line break beside an operator in a
//! `for` expression, and an object that repeats a key. Each is written over in place, so that all
//! offsets stay as they are in the file.

use std::ops::Range;

use hcl_edit::expr::Expression;
use hcl_edit::parser::parse_body;
use hcl_edit::visit::Visit;
use hcl_edit::{Span, parser, visit};

use super::{Block, Error};

/// Each one costs another parse of the file.
const MOST_REPAIRS: usize = 50;

/// Parses a file of Terraform's. Of two equal keys in an object, the first is seen.
pub fn parse_code(text: &str) -> Result<Block, Error> {
    let first = match parse_body(text) {
        Ok(body) => return Ok(Block::of_file(&body, text)),
        Err(error) => error,
    };
    let mut repaired = text.to_owned();
    let mut joins = Vec::new();
    let mut error = first;
    for _ in 0..MOST_REPAIRS {
        let offset = error.location().offset();
        if is_repeated_key(&error) {
            let Some(letter) =
                repaired.bytes().skip(offset).position(|it| it.is_ascii_alphanumeric())
            else {
                break;
            };
            repaired.replace_range(offset + letter..=offset + letter, "_");
        } else if let Some(gap) = line_break_at(&repaired, offset) {
            repaired.replace_range(gap.clone(), &" ".repeat(gap.len()));
            joins.push((gap.start, Error::of_parser(&error, text)));
        } else {
            break;
        }
        match parse_body(&repaired) {
            Ok(body) => {
                let mut loops = Loops(Vec::new());
                loops.visit_body(&body);
                let stray =
                    joins.into_iter().find(|(at, _)| !loops.0.iter().any(|it| it.contains(at)));
                return stray.map_or_else(|| Ok(Block::of_file(&body, text)), |(_, it)| Err(it));
            }
            Err(next) => error = next,
        }
    }
    Err(joins.into_iter().next().map_or_else(|| Error::of_parser(&error, text), |(_, it)| it))
}

fn is_repeated_key(error: &parser::Error) -> bool {
    error.message().contains("redefined object key")
}

/// The blanks around `offset`, if they hold a line break that does not end a comment.
fn line_break_at(text: &str, offset: usize) -> Option<Range<usize>> {
    let (before, after) = text.split_at_checked(offset)?;
    let before = before.trim_ascii_end();
    let gap = before.len()..text.len() - after.trim_ascii_start().len();
    let line = before.rsplit('\n').next()?;
    (text[gap.clone()].contains('\n') && !line.contains('#') && !line.contains("//")).then_some(gap)
}

struct Loops(Vec<Range<usize>>);

impl Visit for Loops {
    fn visit_expr(&mut self, expression: &Expression) {
        self.0.extend(expression.span().filter(|_| expression.is_for_expr()));
        visit::visit_expr(self, expression);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_terraform_accepts_is_read_with_its_lines() {
        let text = "a = {\n for k in b :\n k =>\n c &&\n d\n ? { x = 1 }\n : {}\n}\n\
                    e = [for k in f ?\n g : h : k]\n\
                    tags = {\n k = 1\n k = 2\n \"q\" = 1\n \"q\" = 2\n}\nlast = 1\n";
        for text in [text.into(), text.replace('\n', "\r\n")] {
            assert_eq!(parse_code(&text).unwrap().peek("last").unwrap().line, 17);
        }
    }

    #[test]
    fn what_terraform_refuses_is_refused() {
        for text in ["z = 1\na = b &&\n c\n", "z = 1\na =\n 1\n", "z = 1\na = {"] {
            assert_eq!(parse_code(text).err().unwrap().line, 2, "{text}");
        }
    }
}
