//! The statekeep server: a module per feature, over `store`, `policy` and `jobs`, with `http` as
//! its front end.

mod app;
mod audit;
pub mod config;
mod error;
mod http;
mod identity;
pub mod jobs;
mod keys;
mod locks;
mod metrics;
mod paging;
mod plans;
mod policy;
mod runs;
mod secrets;
mod server;
mod startup;
mod states;
pub mod store;
mod text;

pub use error::{Error, Result};
pub use http::route_list;
pub use server::Server;
pub use startup::ADMIN_TOKEN_FILE;
