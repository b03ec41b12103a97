//! Paging through states.

use statekeep_api::{Glob, Paging};
use statekeep_db::sql;
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation};

use super::State;
use crate::app::App;
use crate::paging::{Rows, listed_by_path, page_of_paths, within};

const STATES_OPENED_PER_PAGE: usize = 25;

listed_by_path!(State);

/// A page of the states that the actor may do `operation` on, for work that is done state by state.
pub async fn page_of_states(
    app: &App,
    actor: &Actor,
    operation: Operation,
    glob: Option<&Glob>,
    mut paging: Paging,
) -> Result<Rows<State>> {
    paging.limit = Some(paging.limit.unwrap_or(usize::MAX).min(STATES_OPENED_PER_PAGE));
    let query = |after: Option<&str>| {
        Ok(within(sql("SELECT * FROM states WHERE TRUE"), glob)
            .with("AND path > ?", after)
            .push("ORDER BY path"))
    };
    page_of_paths(app, actor, operation, glob, paging, query).await
}
