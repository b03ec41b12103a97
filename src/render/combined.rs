//! One review of several plans.

use serde::Serialize;
use statekeep_api::{PlanStatus, Review, StatePath, summary};

use super::{markdown, text};
use crate::output::{self, Format, Output, columns};

#[derive(Default, Serialize)]
pub struct Combined {
    pub plans: Vec<Review>,
    pub unplanned: Vec<Unplanned>,
    /// About the choice of roots.
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Unplanned {
    pub path: StatePath,
    /// Otherwise it only waits for an upstream.
    pub failed: bool,
    pub cause: String,
}

impl Combined {
    pub const NONE: &str = "No root is chosen, so there is no plan.";

    pub fn with_changes(&self) -> impl Iterator<Item = &Review> {
        self.plans
            .iter()
            .filter(|review| !review.content.empty || !review.content.differences.is_empty())
    }

    pub fn next_step(&self) -> Option<String> {
        let waiting =
            self.with_changes().filter(|review| review.plan.status == PlanStatus::Pending);
        let ids: Vec<&str> = waiting.map(|review| &*review.plan.id).collect();
        (!ids.is_empty()).then(|| format!("statekeep approve {}", ids.join(" ")))
    }

    /// Path, plan, status and changes.
    pub fn rows(&self) -> Vec<[String; 4]> {
        let planned = self.plans.iter().map(|Review { plan, .. }| {
            [
                plan.path.to_string(),
                plan.id.clone(),
                summary::status(plan),
                summary::counts(&plan.counts),
            ]
        });
        let others = self.unplanned.iter().map(|Unplanned { path, failed, cause }| {
            // An error may quote a file, and this may be posted.
            let (status, cause) =
                if *failed { ("failed", "See the log") } else { ("deferred", &**cause) };
            [path.to_string(), "-".into(), status.into(), cause.into()]
        });
        planned.chain(others).collect()
    }

    fn text(&self) -> String {
        let heading = ["PATH", "PLAN", "STATUS", "CHANGES"].map(String::from);
        let rows = self.rows();
        if rows.is_empty() {
            return Self::NONE.into();
        }
        let reviews = self.with_changes().map(|review| text::render(review) + "\n");
        let next = self.next_step().map(|command| format!("\n\nNext: {command}"));
        reviews.chain([columns([heading].into_iter().chain(rows))]).chain(next).collect()
    }

    pub fn print(&self, output: &Output) -> anyhow::Result<()> {
        match output.format {
            Format::Markdown => Ok(output::raw(markdown::render_all(self).as_bytes())?),
            _ => output.result(self, || self.text()),
        }
    }
}
