//! Finds the secrets in a state, masks them for showing, and cuts them out.
//!
//! A [`Hit`] holds its secret and can be neither printed nor serialised. A [`Finding`] is what may
//! be shown of it.

pub mod baseline;
mod catalog;
mod decode;
mod detect;
mod entering;
mod finding;
pub mod mask;
mod needles;
mod placeholder;
pub mod redact;
pub mod sarif;
mod scanner;
mod schema;
mod series;
#[cfg(test)]
mod tests;

pub use catalog::Catalog;
pub use detect::names::{Hint, hint};
pub use detect::values::is_distinctive;
pub use entering::entering;
pub use finding::{Confidence, Finding, Remedy, Rule};
pub use needles::{Needles, search_json};
pub use scanner::{Hit, Scan, Scanner, Unread};
pub use schema::{CatalogError, catalog_from_schemas};
pub use series::Series;
