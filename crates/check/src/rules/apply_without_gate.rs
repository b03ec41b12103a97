use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;
use crate::source::pipeline::{Job, Pipeline, Platform};
use crate::source::yaml::Yaml;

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
    let mut jobs = vec![job];
    let mut next = 0;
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

/// The job, and those of earlier GitLab stages that hold the pipeline up.
fn with_blockers<'p>(pipeline: &'p Pipeline, job: &'p Job) -> Vec<&'p Job> {
    let stages = pipeline.document.get("stages").map_or(Vec::new(), |it| it.all(""));
    let stage = |job: &Job| {
        let name = job.get("stage").map_or("test", Yaml::text);
        stages.iter().position(|(_, it)| it.text() == name)
    };
    // Only in `rules` does a manual job block by default.
    let blocks = |it: &&Job| {
        stage(it).is_some_and(|own| Some(own) < stage(job))
            && it.get("allow_failure").map_or(it.get("when").is_none(), |it| it.text() == "false")
    };
    pipeline.jobs.iter().filter(blocks).chain([job]).collect()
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
                Platform::GitLab if job.get("needs").is_none() => with_blockers(pipeline, job),
                _ => with_forerunners(pipeline, job),
            };
            for apply in job
                .commands
                .iter()
                .filter(|it| it.applies() && !earlier.iter().any(|job| has_gate(job)))
            {
                found.at(
                    pipeline.at(apply.line),
                    "nothing in this file makes the apply wait for a person",
                );
            }
        }
    }
}
