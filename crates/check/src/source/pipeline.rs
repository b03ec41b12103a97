//! CI files that run a client, as jobs and their commands.

use std::path::{Path, PathBuf};

pub use super::yaml::Yaml;
use super::{Place, at};

const CLIENTS: [&str; 3] = ["terraform", "tofu", "terragrunt"];
const SCRIPTS: [&str; 9] = [
    "run",
    "script",
    "before_script",
    "after_script",
    "bash",
    "pwsh",
    "powershell",
    "inlineScript",
    "inlinescript",
];

const BEFORE_A_COMMAND: [&str; 13] = [
    "timeout", "xargs", "nice", "{", "sudo", "time", "env", "exec", "if", "then", "else", "do", "!",
];

const MOST_EXTENDS: usize = 11;

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    GitHub,
    GitLab,
    Azure,
}

pub struct Pipeline {
    pub file: PathBuf,
    pub platform: Platform,
    pub text: String,
    pub document: Yaml,
    pub jobs: Vec<Job>,
}

pub struct Job {
    pub name: String,
    /// Its own definition, and then those that it extends.
    pub parts: Vec<Yaml>,
    pub commands: Vec<Command>,
}

/// A call of a client, or of statekeep.
pub struct Command {
    pub line: usize,
    pub program: String,
    pub subcommand: String,
    pub arguments: Vec<String>,
}

impl Platform {
    pub fn of(file: &Path) -> Option<Self> {
        let name = file.file_name()?.to_str()?;
        let stem = name.strip_suffix(".yml").or(name.strip_suffix(".yaml"))?;
        let folder = file.parent()?;
        let is_in =
            |names: &[&str]| folder.iter().any(|part| names.iter().any(|name| part == *name));
        if folder.ends_with(".github/workflows") {
            Some(Self::GitHub)
        } else if stem.ends_with(".gitlab-ci") || folder.ends_with(".gitlab/ci") {
            Some(Self::GitLab)
        } else {
            (stem.contains("azure-pipeline")
                || is_in(&[".azure", ".azuredevops", ".azure-pipelines", ".pipelines"]))
            .then_some(Self::Azure)
        }
    }
}

impl Command {
    fn of(line: usize, words: Vec<String>) -> Option<Self> {
        let is_lead = |word: &String| {
            BEFORE_A_COMMAND.contains(&&**word)
                || word.contains('=')
                || word.starts_with(|c: char| c.is_ascii_digit())
        };
        let mut words = words.into_iter().skip_while(is_lead);
        let program = words.next()?.rsplit('/').next()?.trim_end_matches(".exe").to_owned();
        let mut arguments: Vec<String> = words
            .skip_while(|word| {
                word.starts_with('-') || program == "terragrunt" && word.starts_with("run")
            })
            .take_while(|word| !word.contains(['>', '<']) || word.starts_with('-'))
            .collect();
        let subcommand = (!arguments.is_empty()).then(|| arguments.remove(0))?;
        (program == "statekeep" || CLIENTS.contains(&&*program)).then_some(Self {
            line,
            program,
            subcommand,
            arguments,
        })
    }

    pub fn is_client(&self, subcommand: &str) -> bool {
        CLIENTS.contains(&&*self.program) && self.subcommand == subcommand
    }

    pub fn applies(&self) -> bool {
        self.is_client("apply") || self.is_client("destroy")
    }

    /// The value of `-NAME=VALUE` or `-NAME VALUE`.
    pub fn flag(&self, name: &str) -> Option<&str> {
        self.arguments.iter().enumerate().find_map(|(index, word)| {
            match word.strip_prefix('-')?.trim_start_matches('-').strip_prefix(name)? {
                "" => Some(self.arguments.get(index + 1).map_or("", String::as_str)),
                rest => rest.strip_prefix('='),
            }
        })
    }
}

/// With each `${{ … }}` as one word.
fn without_expressions(script: &str) -> String {
    let mut parts = script.split("${{");
    let first = parts.next().unwrap_or_default().to_owned();
    first
        + &parts
            .map(|part| {
                let (inside, rest) = part.split_once("}}").unwrap_or_default();
                format!("${}{rest}", inside.replace(|c: char| !c.is_alphanumeric(), "_"))
            })
            .collect::<String>()
}

/// With each `$( … )` as one word, and no subshell around it.
fn without_substitutions(command: &str) -> String {
    let mut parts = command.trim().trim_start_matches('(').split("$(");
    let first = parts.next().unwrap_or_default().trim_end_matches(')').to_owned();
    parts.fold(first, |all, part| {
        let (inside, rest) = part.split_once(')').unwrap_or((part, ""));
        format!("{all}$({}){rest}", inside.replace(' ', "_"))
    })
}

/// The word that ends the text which this line starts to print.
fn heredoc_end(line: &str) -> Option<&str> {
    let (_, rest) = line.split_once("<<").filter(|(before, _)| before.contains("cat"))?;
    Some(rest.trim_start_matches('-').split_whitespace().next()?.trim_matches(['\'', '"']))
}

fn commands_in(script: &Yaml, lines: &[&str]) -> Vec<Command> {
    let mut found = Vec::new();
    let mut line = script.line;
    let mut awaited = None::<String>;
    for statement in script
        .text()
        .replace("\\\n", "\0")
        .lines()
        .map(str::trim)
        .filter(|it| !it.is_empty() && !it.starts_with('#'))
    {
        if awaited.is_some() {
            awaited.take_if(|end| end == statement);
            continue;
        }
        awaited = heredoc_end(statement).map(String::from);
        let start = statement.split('\0').next().unwrap_or_default().trim();
        let ahead = lines.iter().skip(line.saturating_sub(1)).take(script.text().len());
        line += ahead.into_iter().position(|it| it.contains(start)).unwrap_or(0);
        let statement = without_expressions(&statement.replace('\0', " "));
        let calls = statement.split(['&', '|', ';']).flat_map(|part| {
            [without_substitutions(part)].into_iter().chain(
                part.split("$(").skip(1).map(|it| it.trim_end_matches([')', '"', ' ']).to_owned()),
            )
        });
        for words in calls.filter_map(|call| shlex::split(&call)) {
            let wrapped =
                words.iter().position(|word| word == "--").map(|at| words[at + 1..].to_vec());
            found.extend(
                [words].into_iter().chain(wrapped).filter_map(|words| Command::of(line, words)),
            );
        }
    }
    found
}

/// Azure's Terraform tasks take the command as an input.
fn task_command(step: &Yaml) -> Option<Command> {
    let inputs = step.get("inputs").filter(|_| step.text_at("task").contains("Terraform"))?;
    let line = format!(
        "terraform {} {}",
        inputs.text_at("command"),
        without_expressions(inputs.text_at("commandOptions"))
    );
    Command::of(inputs.get("command")?.line, shlex::split(&line)?)
}

impl Job {
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        self.parts.iter().find_map(|part| part.get(key))
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Yaml)> {
        self.parts.iter().flat_map(|part| part.all(""))
    }
}

impl Pipeline {
    /// `None` if it has nothing to do with Terraform.
    pub(super) fn read(file: &Path, text: &str) -> Result<Option<Self>, (usize, String)> {
        let lower = text.to_lowercase();
        let Some(platform) = Platform::of(file).filter(|_| {
            ["terraform", "tofu", "terragrunt", "statekeep"].iter().any(|it| lower.contains(it))
        }) else {
            return Ok(None);
        };
        // The parser's own message quotes the file.
        let documents = serde_saphyr::from_multiple::<Yaml>(text);
        let documents = documents.map_err(|error| {
            (
                error.location().map_or(1, |it| it.line() as usize),
                "it is not well-formed YAML".to_owned(),
            )
        })?;
        let Some(document) = documents.into_iter().next_back() else { return Ok(None) };
        let definitions: Vec<(&str, &Yaml)> = match platform {
            Platform::GitHub => document
                .get("jobs")
                .map_or(&[][..], Yaml::members)
                .iter()
                .map(|(name, job)| (&**name, job))
                .collect(),
            Platform::GitLab => {
                document.members().iter().map(|(name, job)| (&**name, job)).collect()
            }
            Platform::Azure => {
                let is_job = |it: &Yaml| it.get("deployment").or(it.get("job")).is_some();
                let jobs: Vec<_> =
                    document.all("").into_iter().filter(|(_, it)| is_job(it)).collect();
                if jobs.is_empty() { vec![("", &document)] } else { jobs }
            }
        };
        let lines: Vec<&str> = text.lines().collect();
        let job = |(name, own): (&str, &Yaml)| {
            let mut job = Job { name: name.into(), parts: vec![own.clone()], commands: Vec::new() };
            for next in 0..MOST_EXTENDS {
                let extended = job
                    .parts
                    .get(next)
                    .and_then(|part| part.get("extends"))
                    .map(|names| names.all(""));
                let extended: Vec<Yaml> = extended
                    .into_iter()
                    .flatten()
                    .filter_map(|(_, name)| document.get(name.text()).cloned())
                    .collect();
                job.parts.extend(extended);
            }
            let scripts = job
                .all()
                .filter(|(key, _)| SCRIPTS.contains(key))
                .flat_map(|(_, script)| commands_in(script, &lines));
            job.commands =
                scripts.chain(job.all().filter_map(|(_, step)| task_command(step))).collect();
            job
        };
        let jobs = definitions.into_iter().map(job).collect();
        Ok(Some(Self { file: file.into(), platform, text: text.into(), jobs, document }))
    }

    pub fn at(&self, line: usize) -> Place {
        at(&self.file, line)
    }

    /// Whether it only runs as part of another.
    pub fn is_template(&self) -> bool {
        match self.platform {
            Platform::GitHub => self.document.get("on").is_some_and(|on| match on.members() {
                [] => on.all("").iter().all(|(_, it)| ["", "workflow_call"].contains(&it.text())),
                events => events.iter().all(|(name, _)| name == "workflow_call"),
            }),
            Platform::GitLab => false,
            Platform::Azure => {
                self.document.get("parameters").is_some() && self.document.get("trigger").is_none()
            }
        }
    }

    pub fn commands(&self) -> impl Iterator<Item = &Command> {
        self.jobs.iter().flat_map(|job| &job.commands)
    }

    /// Each variable or input with this name, however it is given, with its line and value.
    pub fn settings<'p>(
        &'p self,
        is_wanted: impl Fn(&str) -> bool + 'p,
    ) -> Vec<(usize, &'p str, &'p str)> {
        let named = self.document.all("").into_iter().flat_map(|(key, it)| {
            [(it.line, key, it.text()), (it.line, it.text_at("name"), it.text_at("value"))]
        });
        let lines =
            (1..).zip(self.text.lines()).filter(|(_, line)| !line.trim_start().starts_with('#'));
        let assigned = lines.flat_map(|(number, line)| {
            line.split([' ', '"']).filter_map(move |word| {
                word.split_once('=').map(|(name, value)| (number, name, value))
            })
        });
        named
            .chain(assigned)
            .filter(|(_, name, value)| !value.is_empty() && is_wanted(name))
            .collect()
    }
}
