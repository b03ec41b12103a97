//! Requests and replies. Within `/api/v1/`, keys are only ever added.

mod access;
mod alerts;
mod audit;
mod backups;
mod identity;
mod imports;
mod keys;
mod locks;
mod plans;
mod runs;
mod secrets;
mod states;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

pub use self::access::*;
pub use self::alerts::*;
pub use self::audit::*;
pub use self::backups::*;
pub use self::identity::*;
pub use self::imports::*;
pub use self::keys::*;
pub use self::locks::*;
pub use self::plans::*;
pub use self::runs::*;
pub use self::secrets::*;
pub use self::states::*;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorReply {
    pub error: Problem,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// Stable, for programs.
    pub code: String,
    /// The cause and the next step, for people.
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The `next` of the previous page.
    pub after: Option<String>,
    /// Items per page: 200 by default, 1000 at most.
    pub limit: Option<usize>,
}

/// One page of a list.
pub trait Page {
    type Item;

    fn new(items: Vec<Self::Item>, next: Option<String>) -> Self;
    fn into_parts(self) -> (Vec<Self::Item>, Option<String>);
}

macro_rules! pages {
    ($($name:ident { $key:ident: $item:ty })*) => {$(
        #[derive(Debug, Serialize, Deserialize, ToSchema)]
        pub struct $name {
            pub $key: Vec<$item>,
            /// Pass as `after` for the next page; null on the last.
            pub next: Option<String>,
        }

        impl Page for $name {
            type Item = $item;

            fn new($key: Vec<$item>, next: Option<String>) -> Self {
                Self { $key, next }
            }

            fn into_parts(self) -> (Vec<$item>, Option<String>) {
                (self.$key, self.next)
            }
        }
    )*};
}

pages! {
    StatePage { states: StateSummary }
    VersionPage { versions: Version }
    PlanPage { plans: Plan }
    RunPage { runs: Run }
    LockPage { locks: Lock }
    QuarantinePage { writes: QuarantinedWrite }
    TokenPage { tokens: Token }
    EventPage { events: Event }
    SecretsPage { states: StateSecrets }
    SearchPage { states: StateMatches }
    BackupPage { backups: Backup }
    RemovalPage { removals: Removal }
    AlertPage { alerts: Alert }
    CheckPage { checks: StateCheck }
    ColumnPage { events: ColumnCheck }
}
