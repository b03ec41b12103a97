//! `.statekeep.hcl`: which state belongs to which folder. One folder run against another's state
//! plans to destroy everything in it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use statekeep_api::StatePath;
use statekeep_formats::hcl::{self, Block};

use crate::order::{Order, upstream_first};
use crate::settings::Settings;
use crate::{FileError, read_hcl, read_text};

pub const FILE_NAME: &str = ".statekeep.hcl";

pub struct Project {
    pub file: PathBuf,
    targets: Vec<Target>,
    pub(crate) settings: Settings,
}

/// One root in one environment.
#[derive(Clone, Debug)]
pub struct Target {
    /// As the file writes it.
    pub root: String,
    pub folder: PathBuf,
    pub environment: Option<String>,
    pub path: StatePath,
    /// Relative to the root, as are the next two.
    pub var_files: Vec<String>,
    /// Globs of generated files that travel with a plan.
    pub attach: Vec<String>,
    /// Files and folders that it runs, apart from its own and its local modules'.
    pub watch: Vec<String>,
    pub upstreams: Vec<StatePath>,
}

impl Project {
    /// The nearest project file in `folder` or above it, within the Git checkout.
    pub fn find(folder: &Path) -> Result<Option<Self>, FileError> {
        let Some(file) = crate::files::nearest(&real(folder), FILE_NAME) else { return Ok(None) };
        Self::parse(&file, &read_text(&file)?).map(Some)
    }

    /// `text` is what `file` holds, or once held.
    pub fn parse(file: &Path, text: &str) -> Result<Self, FileError> {
        let (settings, targets) = read_hcl(file, text, |mut parsed| {
            let settings = parsed.take_block("check")?.map(Settings::read).transpose()?;
            Ok((settings.unwrap_or_default(), targets(parsed, file.parent().unwrap_or(file))?))
        })?;
        Ok(Self { file: file.into(), targets, settings })
    }

    /// The targets of one environment, or all, with upstreams first.
    pub fn targets(&self, environment: Option<&str>) -> Result<Vec<Target>, FileError> {
        let fits = |target: &&Target| {
            environment.is_none_or(|name| target.environment.as_deref() == Some(name))
        };
        let chosen: Vec<Target> = self.targets.iter().filter(fits).cloned().collect();
        match environment {
            Some(name) if chosen.is_empty() => {
                Err(FileError::new(&self.file, format!("no root has an environment {name}")))
            }
            _ => Ok(chosen),
        }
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
    /// For a folder that no project file lists.
    pub fn alone(folder: &Path, path: StatePath) -> Self {
        let (root, environment, var_files, attach, watch, upstreams) = Default::default();
        Self { root, folder: real(folder), environment, path, var_files, attach, watch, upstreams }
    }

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
    let mut targets = Vec::<Target>::new();
    let mut needs = Vec::new();
    for mut block in file.take_blocks("root") {
        let root = block.take_label()?;
        let folder = real(&top.join(&root));
        if targets.iter().any(|target| target.folder == folder) {
            return Err(block.error(format!("the root {root} is named twice; merge the blocks")));
        }
        let shared = list(&mut block, "var_files")?;
        let attach = list(&mut block, "attach")?;
        let watch = list(&mut block, "watch")?;
        needs.extend(block.take("depends_on").map(|key| (folder.clone(), key)));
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
                attach: attach.clone(),
                watch: watch.clone(),
                upstreams: Vec::new(),
            });
            Ok(())
        };
        let environments = block.take_blocks("environment");
        if environments.is_empty() {
            add(&mut block, None, Vec::new())?;
        }
        for mut environment in environments {
            let name = environment.take_label()?;
            let own = list(&mut environment, "var_files")?;
            add(&mut environment, Some(name), own)?;
            environment.finish()?;
        }
        block.finish()?;
    }
    file.finish()?;
    for (folder, key) in &needs {
        link(&mut targets, folder, key, top)?;
    }
    let (sorted, cycle) = in_order(targets);
    let Some((cycle, folder)) = cycle else { return Ok(sorted) };
    let line = needs.iter().find(|(it, _)| *it == folder).map_or(1, |(_, key)| key.line);
    Err(hcl::Error {
        line,
        message: format!("the roots depend on each other: {cycle}. Remove one `depends_on`"),
    })
}

/// A root depends on the same environment of another, or else on all that the other has.
fn link(
    targets: &mut [Target],
    folder: &Path,
    key: &hcl::Attribute,
    top: &Path,
) -> Result<(), hcl::Error> {
    for name in key.texts()? {
        let wanted = real(&top.join(&name));
        let theirs: Vec<Target> =
            targets.iter().filter(|it| it.folder == wanted).cloned().collect();
        if theirs.is_empty() {
            return Err(
                key.error(format!("there is no root {name}; name it as its `root` block does"))
            );
        }
        for target in targets.iter_mut().filter(|it| it.folder == folder) {
            let same = theirs.iter().find(|it| it.environment == target.environment);
            target.upstreams.extend(
                same.map_or(&theirs[..], std::slice::from_ref).iter().map(|it| it.path.clone()),
            );
        }
    }
    Ok(())
}

/// Upstreams first. With them come the roots of a cycle that had to be cut, and the folder of one.
pub fn in_order(targets: Vec<Target>) -> (Vec<Target>, Option<(String, PathBuf)>) {
    let needs: Vec<_> = targets.iter().map(|it| (it.path.clone(), it.upstreams.clone())).collect();
    let by_path: BTreeMap<&StatePath, &Target> = targets.iter().map(|it| (&it.path, it)).collect();
    let Order { sorted, cycle } = upstream_first(&needs);
    let describe = |cycle: Vec<StatePath>| {
        let roots: Vec<&str> = cycle.iter().map(|path| &*by_path[path].root).collect();
        (roots.join(" -> "), by_path[&cycle[0]].folder.clone())
    };
    (sorted.iter().map(|path| by_path[path].clone()).collect(), cycle.map(describe))
}

fn list(block: &mut Block, name: &'static str) -> Result<Vec<String>, hcl::Error> {
    block.take(name).map_or(Ok(Vec::new()), |files| files.texts())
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
        let folder = top.path().join(folder);
        let path = path.map(|path| path.parse().unwrap());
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
            ("roots \"other\" {}", "unknown block `roots`; known here: check, root"),
        ] {
            let found = resolve(&format!("{PROJECT}{added}"), "dns", None, None);
            assert!(found.starts_with(&format!("line 11: {expected}")), "{found}");
        }
    }
}
