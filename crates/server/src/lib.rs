//! The statekeep server: a module per feature, over `store`, `policy` and `jobs`, with `http` as
//! its front end.

mod alerts;
mod app;
mod audit;
pub mod backups;
mod clock;
pub mod config;
mod cursor;
mod error;
mod folder;
mod http;
mod identity;
pub mod jobs;
mod key_dir;
mod keys;
mod load;
mod local_tls;
mod locks;
mod metrics;
mod narrowing;
mod paging;
mod plans;
mod policy;
mod replicas;
mod runs;
mod secrets;
mod server;
mod startup;
mod states;
pub mod storage;
pub mod store;
mod text;
mod webhook;

pub use error::{Error, Result};
pub use folder::{ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE};
pub use http::{cloud_route_list, route_list};
pub use identity::oidc::provider as oauth;
pub use local_tls::use_local_certificate;
pub use server::Server;
