//! A file per page.

mod access;
mod alerts;
mod attention;
mod audit;
mod health;
mod overview;
mod plans;
mod review;
mod run;
mod secrets;
mod state;

use axum::Router;
use axum::routing::{get, post};
use statekeep_api::Paging;
use statekeep_api::pages::{ALERTS, HEALTH, OVERVIEW, Tab};

use crate::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route(OVERVIEW, get(overview::show))
        .route("/ui/attention", get(attention::show))
        .route("/ui/plans", get(plans::show))
        .route("/ui/review", get(review::show))
        .route("/ui/review/approve", post(review::approve))
        .route("/ui/review/reject", post(review::reject))
        .route("/ui/run", get(run::show))
        .route("/ui/secrets", get(secrets::show))
        .route(ALERTS, get(alerts::show).post(alerts::acknowledge))
        .route("/ui/audit", get(audit::show).post(audit::verify))
        .route("/ui/access", get(access::show))
        .route(HEALTH, get(health::show))
        .route(Tab::Contents.route(), get(state::contents::show))
        .route(Tab::History.route(), get(state::history::show))
        .route(Tab::Secrets.route(), get(state::secrets::show))
        .route(Tab::Lock.route(), get(state::lock::show).post(state::lock::break_it))
        .route(Tab::Quarantine.route(), get(state::quarantine::show))
        .route(Tab::Access.route(), get(state::access::show))
        .route("/ui/state/diff", get(state::compare::show))
        .route(
            "/ui/state/restore",
            get(state::replace::ask_to_restore).post(state::replace::restore),
        )
        .route("/ui/state/accept", get(state::replace::ask_to_accept).post(state::replace::accept))
        .route("/ui/state/discard", post(state::quarantine::discard))
        .route("/ui/state/unfreeze", post(state::unfreeze))
}

/// A page of a list.
fn rows_after(after: Option<String>) -> Paging {
    Paging { after, limit: Some(50) }
}
