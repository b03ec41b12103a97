//! The statekeep server. Its modules form layers, which `docs/design.md` draws and
//! `tests/layers.rs` enforces: `http` and `worker` call `operations`, and those call the features.

mod alerts;
mod app;
mod audit;
mod authorize;
mod backups;
mod blobs;
mod clock;
pub mod config;
mod current_policy;
mod event;
mod folder;
mod history;
mod http;
mod identity;
mod instance;
mod key_dir;
mod keys;
mod load;
mod local_tls;
mod locks;
mod metrics;
mod oidc;
mod operations;
mod paging;
mod path_index;
mod plans;
mod replicas;
mod runs;
mod secrets;
mod server;
mod startup;
mod states;
pub mod storage;
mod throttle;
mod webhook;
mod worker;

pub use backups::{Archive, Rollback};
pub use folder::{ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE};
pub use http::{cloud_route_list, route_list};
pub use local_tls::use_local_certificate;
pub use oidc::provider as oauth;
pub use operations::backups::rehearse::verify_alone;
pub use operations::backups::restore::{Restored, restore};
pub use server::Server;
pub use statekeep_error::{Error, Result};
