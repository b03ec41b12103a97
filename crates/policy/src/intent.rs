//! What a lock or a write means to do, and what bars that.

use statekeep_api::{Code, HoldKind, StatePath};
use statekeep_error::{Error, Kind};

/// The operation of a lock from the cloud API, which cannot tell a plan from an apply. It counts as
/// an edit, since such a client could never lift a hold that waits for a plan.
pub const CLOUD_LOCK: &str = "cloud";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Reading, or locking for a plan.
    Read,
    /// An apply, or anything that may be one.
    Apply,
    /// A change to the state alone, such as an import.
    Edit,
    /// `state rm`.
    Removal,
    /// An operator's restore or accept.
    Repair,
}

/// What lets a change onto a protected path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    None,
    Approved,
    /// It passes a freeze too.
    BrokenGlass,
}

impl Intent {
    /// What a lock's operation declares.
    pub fn of(operation: &str) -> Self {
        match operation {
            "OperationTypePlan" => Self::Read,
            "state-rm" => Self::Removal,
            CLOUD_LOCK => Self::Edit,
            // `import` and `console` declare an invalid operation.
            "OperationTypeInvalid" | "OperationTypeRefresh" | "taint" | "untaint" => Self::Edit,
            _ if operation.starts_with("state-") || operation.starts_with("migration ") => {
                Self::Edit
            }
            _ => Self::Apply,
        }
    }

    pub fn is_change(self) -> bool {
        matches!(self, Self::Apply | Self::Edit | Self::Removal)
    }

    pub fn is_barred_by(self, hold: HoldKind, pass: Pass) -> bool {
        match hold {
            HoldKind::Importing => self != Self::Repair,
            HoldKind::NeedsPlan => self == Self::Apply,
            HoldKind::Evicting => matches!(self, Self::Apply | Self::Edit),
            HoldKind::Frozen => self.is_change() && pass != Pass::BrokenGlass,
            HoldKind::Deleted | HoldKind::Unknown => self.is_change(),
        }
    }
}

/// `operation` is the lock's, and tells which stock command was tried.
pub fn protected(path: &StatePath, operation: &str) -> Error {
    let way = match operation {
        "state-rm" => {
            format!("Run `statekeep state edit {path} rm ADDRESS`, or plan with a `removed` block")
        }
        "state-mv" => {
            format!("Run `statekeep state edit {path} mv FROM TO`, or plan with a `moved` block")
        }
        "state-replace-provider" => {
            format!("Run `statekeep state edit {path} replace-provider FROM TO`")
        }
        "state-push" => {
            format!("Make the change with `statekeep state edit {path}` or `statekeep plan {path}`")
        }
        CLOUD_LOCK => format!(
            "`cloud` and `remote` cannot tell a plan from an apply, so give this root an empty `backend \"http\" {{}}` and run `statekeep plan {path}`"
        ),
        "taint" => format!("Run `statekeep plan {path} -- -replace=ADDRESS`"),
        "OperationTypeRefresh" => format!("Run `statekeep plan {path} -- -refresh-only`"),
        "OperationTypeInvalid" => {
            format!("To import, add an `import` block and run `statekeep plan {path}`")
        }
        _ => format!("Run `statekeep plan {path}`"),
    };
    let message = format!(
        "{path} is protected, so only an approved plan changes it. {way}; once that is approved, run \
         `statekeep apply ID`. In an emergency, an operator can use `statekeep break-glass`"
    );
    Error::new(Kind::Locked, Code::Protected, message)
}
