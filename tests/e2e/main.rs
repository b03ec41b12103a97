//! The built binary, driven as users drive it. `scripts/test` supplies the clients and PostgreSQL.

// A test's helpers fail by panicking, as the tests themselves do.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[macro_use]
mod support;

mod access;
mod audit;
mod backends;
mod bad_input;
mod check;
mod clients;
mod contract;
mod crash;
mod eviction;
mod faults;
mod history;
mod login;
mod outputs;
mod plans;
mod purge;
mod repository;
mod run;
mod scan;
mod scenarios;
mod secrecy;
mod secrets;
mod serve;
mod signals;
mod store;
mod stuck_locks;
mod workloads;
