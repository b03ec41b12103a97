//! Reviews, as text for a terminal and as Markdown for a pull request.

pub mod combined;
pub mod markdown;
pub mod text;
