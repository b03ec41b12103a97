//! Taking and ending locks, which starts and ends runs.

pub mod acquire;
pub mod end;
pub mod heartbeat;
pub mod needs_plan;
