//! Why a file cannot be read as a state.

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotAState {
    #[error("it is empty")]
    Empty,
    #[error(
        "its names and keys are so long, and used so often, that they spell out to over 64 times its size"
    )]
    LongNames,
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("its JSON is cut short at line {line}, column {column}")]
    Cut { line: usize, column: usize },
    #[error("its JSON is malformed at line {line}, column {column}")]
    Syntax { line: usize, column: usize },
    #[error("a field is repeated or has the wrong type at line {line}, column {column}")]
    Shape { line: usize, column: usize },
    #[error("it has no `{0}`, which every state from Terraform 0.7 on has")]
    Missing(&'static str),
    #[error("its `serial` is not a whole number from 0 to {}", i64::MAX)]
    Serial,
    #[error("its `{0}` is not plain text of at most {MAX_LABEL} bytes")]
    Label(&'static str),
    #[error("OpenTofu encrypted it; `tofu state pull` prints a state in clear")]
    Encrypted,
    #[error("it is in format {0}, and this release reads 1 to 4")]
    Format(u64),
    #[error("it is not in format 4; an apply with Terraform 0.12 or later converts it")]
    NotCurrent,
    #[error("a field `{0}` is not as a client writes it")]
    Field(&'static str),
    #[error("it has two entries for one resource or object")]
    Repeated,
}

/// Lineage and client version are stored in clear and shown, so they are kept short.
pub const MAX_LABEL: usize = 128;

impl From<serde_json::Error> for NotAState {
    // serde's messages quote the offending value, so only the place is kept.
    fn from(error: serde_json::Error) -> Self {
        let line = error.line();
        let column = error.column();
        match error.classify() {
            serde_json::error::Category::Eof => Self::Cut { line, column },
            serde_json::error::Category::Data => Self::Shape { line, column },
            _ => Self::Syntax { line, column },
        }
    }
}
