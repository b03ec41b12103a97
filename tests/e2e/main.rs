//! The built binary, driven as users drive it. `scripts/test` supplies the clients and PostgreSQL.

// A test's helpers fail by panicking, as the tests themselves do.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
// They give each child its whole environment.
#![allow(clippy::disallowed_methods)]

#[macro_use]
mod support;

mod access;
mod alerts;
mod audit;
mod backends;
mod backups;
mod bad_input;
mod campaign;
mod check;
mod clients;
mod cloud;
mod console;
mod contract;
mod crash;
mod deploy;
mod eviction;
mod faults;
mod guarantees;
mod history;
mod identities;
mod keys;
mod limits;
mod login;
mod manual;
mod outputs;
mod plans;
mod promises;
mod purge;
mod replicas;
mod repository;
mod retention;
mod run;
mod scan;
mod scenarios;
mod secrecy;
mod secrets;
mod serve;
mod shipping;
mod signals;
mod store;
mod stuck_locks;
mod workloads;
