use super::{Found, Rule, Severity};
use crate::source::Repository;
use crate::source::pipeline::{Job, Pipeline, Platform, Yaml};

pub const RULE: Rule = Rule {
    id: "apply-without-gate",
    severity: Severity::Medium,
    summary: "A pipeline applies with no approval",
    fix: "Put the job behind an environment with reviewers or a manual step, or use `statekeep apply`",
    check,
};

fn has_gate(job: &Job) -> bool {
    let asks = |(key, value): (&str, &Yaml)| match key {
        "when" => value.text() == "manual",
        "uses" | "task" => {
            ["manual-approval", "ManualValidation"].iter().any(|name| value.text().contains(name))
        }
        _ => false,
    };
    job.get("environment").is_some() || job.all().any(asks)
}

/// The job and all that it waits for.
fn with_forerunners<'p>(pipeline: &'p Pipeline, job: &'p Job) -> Vec<&'p Job> {
    let (mut jobs, mut next) = (vec![job], 0);
    while let Some(job) = jobs.get(next) {
        let needed = job.get("needs").map_or(Vec::new(), |names| names.all(""));
        let is_new = |it: &&Job| {
            needed.iter().any(|(_, name)| name.text() == it.name)
                && !jobs.iter().any(|known| known.name == it.name)
        };
        let new: Vec<&Job> = pipeline.jobs.iter().filter(is_new).collect();
        jobs.extend(new);
        next += 1;
    }
    jobs
}

fn check(repository: &Repository, found: &mut Found) {
    // A template's gate is its caller's business.
    for pipeline in repository.pipelines.iter().filter(|it| !it.is_template()) {
        for job in pipeline.jobs.iter().filter(|job| !job.name.starts_with('.')) {
            let earlier = match pipeline.platform {
                Platform::Azure => pipeline
                    .jobs
                    .iter()
                    .filter(|it| it.parts[0].line <= job.parts[0].line)
                    .collect(),
                _ => with_forerunners(pipeline, job),
            };
            for apply in job
                .commands
                .iter()
                .filter(|it| it.is_client("apply") && !earlier.iter().any(|job| has_gate(job)))
            {
                found.at(
                    pipeline.at(apply.line),
                    "nothing in this file makes the apply wait for a person",
                );
            }
        }
    }
}
