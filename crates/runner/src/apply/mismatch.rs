//! A plan that is not of this checkout after all, though a new plan could be.

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Mismatch(String);

pub fn mismatch(cause: impl std::fmt::Display) -> anyhow::Error {
    Mismatch(format!("{cause:#}")).into()
}
