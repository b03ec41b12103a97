//! The way of a change to a protected path.

mod approvals;
mod bad_plans;
mod drift;
mod honest;
mod refusals;
mod reviews;
mod tampering;
mod verdicts;

/// One resource, which holds `value`.
fn holding(value: &str) -> String {
    format!("resource \"terraform_data\" \"a\" {{ input = \"{value}\" }}\n")
}
