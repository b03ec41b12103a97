//! `.statekeep.hcl`: which state belongs to which folder. One folder run against another's state
//! plans to destroy everything in it.

use std::path::{Path, PathBuf};

use statekeep_api::StatePath;
use statekeep_formats::hcl::{self, Block};

use crate::{FileError, read_hcl, read_text};

pub const FILE_NAME: &str = ".statekeep.hcl";

pub struct Project {
    file: PathBuf,
    targets: Vec<Target>,
}

/// One root in one environment.
#[derive(Clone, Debug)]
pub struct Target {
    /// As the file writes it.
    root: String,
    folder: PathBuf,
    environment: Option<String>,
    pub path: StatePath,
    /// Relative to the root.
    pub var_files: Vec<String>,
}

impl Project {
    /// The nearest project file in `folder` or above it, within the Git checkout.
    pub fn find(folder: &Path) -> Result<Option<Self>, FileError> {
        for folder in real(folder).ancestors() {
            let file = folder.join(FILE_NAME);
            if file.exists() {
                let targets =
                    read_hcl(&file, &read_text(&file)?, |parsed| targets(parsed, folder))?;
                return Ok(Some(Self { file, targets }));
            }
            if folder.join(".git").exists() {
                break;
            }
        }
        Ok(None)
    }

    /// What `folder` may be run against. `None` when the file knows neither it nor `path`.
    pub fn target(
        &self,
        folder: &Path,
        path: Option<&StatePath>,
        environment: Option<&str>,
    ) -> Result<Option<&Target>, FileError> {
        let refuse = |problem: String| Err(FileError::new(&self.file, problem));
        let folder = real(folder);
        let here: Vec<&Target> =
            self.targets.iter().filter(|target| target.folder == folder).collect();
        let Some(Target { root, .. }) = here.first() else {
            return match self.targets.iter().find(|target| Some(&target.path) == path) {
                Some(Target { path, root, .. }) => refuse(format!(
                    "{path} belongs to the root {root}, not to this folder. Run from there, or correct the file"
                )),
                None => Ok(None),
            };
        };
        let fits = |target: &&&Target| {
            path.is_none_or(|path| *path == target.path)
                && environment.is_none_or(|name| target.environment.as_deref() == Some(name))
        };
        let choices: Vec<String> = here.iter().map(|target| target.choice()).collect();
        let choices = choices.join(", ");
        match here.iter().filter(fits).collect::<Vec<_>>()[..] {
            [target] => Ok(Some(target)),
            [] => {
                let asked = [
                    path.map(ToString::to_string),
                    environment.map(|name| format!("--env {name}")),
                ];
                let asked = asked.into_iter().flatten().collect::<Vec<_>>().join(" with ");
                refuse(format!(
                    "the root {root} uses {choices}, not {asked}. Use what the file gives, or correct it"
                ))
            }
            _ => {
                refuse(format!("the root {root} has several environments; choose one of {choices}"))
            }
        }
    }
}

impl Target {
    fn choice(&self) -> String {
        match &self.environment {
            Some(name) => format!("{} (--env {name})", self.path),
            None => self.path.to_string(),
        }
    }
}

/// A root that is not checked out still claims its path.
fn real(folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or_else(|_| folder.into())
}

fn targets(mut file: Block, top: &Path) -> Result<Vec<Target>, hcl::Error> {
    if let Some(key) = ["server", "url", "address"].into_iter().find_map(|name| file.peek(name)) {
        return Err(key.error("the project file never names the server; set STATEKEEP_URL"));
    }
    let mut targets: Vec<Target> = Vec::new();
    for mut block in file.take_blocks("root") {
        let root = block.take_label()?;
        let folder = real(&top.join(&root));
        if targets.iter().any(|target| target.folder == folder) {
            return Err(block.error(format!("the root {root} is named twice; merge the blocks")));
        }
        let shared = var_files(&mut block)?;
        let mut add = |block: &mut Block, environment: Option<String>, own: Vec<String>| {
            let key = block.require("path")?;
            let path: StatePath = key.parse()?;
            if let Some(other) = targets.iter().find(|other| other.path == path) {
                return Err(key.error(format!("{path} is used by the root {} already", other.root)));
            }
            if targets
                .iter()
                .any(|other| other.folder == folder && other.environment == environment)
            {
                return Err(block.error("this environment is named twice; keep one"));
            }
            let var_files = [shared.clone(), own].concat();
            targets.push(Target {
                root: root.clone(),
                folder: folder.clone(),
                environment,
                path,
                var_files,
            });
            Ok(())
        };
        let environments = block.take_blocks("environment");
        if environments.is_empty() {
            add(&mut block, None, Vec::new())?;
        }
        for mut environment in environments {
            let (name, own) = (environment.take_label()?, var_files(&mut environment)?);
            add(&mut environment, Some(name), own)?;
            environment.finish()?;
        }
        block.finish()?;
    }
    file.finish().map(|()| targets)
}

fn var_files(block: &mut Block) -> Result<Vec<String>, hcl::Error> {
    block.take("var_files").map_or(Ok(Vec::new()), |files| files.texts())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROJECT: &str = r#"
        root "dns" { path = "shared/dns" }
        root "./net/" {
          var_files = ["common.tfvars"]
          environment "prod" {
            path      = "prod/net"
            var_files = ["prod.tfvars"]
          }
          environment "dev" { path = "dev/net" }
        }
    "#;

    fn resolve(text: &str, folder: &str, path: Option<&str>, env: Option<&str>) -> String {
        let top = tempfile::tempdir().unwrap();
        for name in ["dns", "net", "other"] {
            std::fs::create_dir(top.path().join(name)).unwrap();
        }
        std::fs::write(top.path().join(FILE_NAME), text).unwrap();
        let (folder, path) = (top.path().join(folder), path.map(|path| path.parse().unwrap()));
        let found = Project::find(&folder)
            .and_then(|project| Ok(project.unwrap().target(&folder, path.as_ref(), env)?.cloned()));
        match found {
            Ok(Some(target)) => format!("{} {}", target.path, target.var_files.join(",")),
            Ok(None) => "unknown".into(),
            Err(error) => error.problem,
        }
    }

    #[test]
    fn folders_and_paths_must_agree() {
        for (folder, path, env, expected) in [
            ("dns", None, None, "shared/dns "),
            ("net", None, Some("prod"), "prod/net common.tfvars,prod.tfvars"),
            ("net", Some("dev/net"), None, "dev/net common.tfvars"),
            ("other", Some("team/other"), None, "unknown"),
            ("net", None, None, "the root ./net/ has several environments"),
            (
                "net",
                Some("dev/net"),
                Some("prod"),
                "the root ./net/ uses prod/net (--env prod), dev",
            ),
            ("dns", Some("prod/net"), None, "the root dns uses shared/dns, not prod/net"),
            ("other", Some("prod/net"), None, "prod/net belongs to the root ./net/"),
        ] {
            let windows = format!("\u{feff}{}", PROJECT.replace('\n', "\r\n"));
            for text in [PROJECT, &windows] {
                let found = resolve(text, folder, path, env);
                assert!(found.starts_with(expected), "{found}");
            }
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (added, expected) in [
            (
                "server = \"https://example.com\"",
                "`server`: the project file never names the server",
            ),
            ("root \"dns/\" { path = \"x\" }", "the root dns/ is named twice"),
            ("root \"other\" { path = \"dev/net\" }", "`path`: dev/net is used by the root ./net/"),
            ("root \"other\" { path = \"a b\" }", "`path`: not a state path"),
            ("roots \"other\" {}", "unknown block `roots`; known here: root"),
        ] {
            let found = resolve(&format!("{PROJECT}{added}"), "dns", None, None);
            assert!(found.starts_with(&format!("line 11: {expected}")), "{found}");
        }
    }
}
