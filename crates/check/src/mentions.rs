//! The paths in a file of code, as far as they can be told without evaluating it.

/// A path that starts with one of these starts at the module, the root or the unit.
const OWN_FOLDERS: [&str; 4] = ["path.module", "path.root", "path.cwd", "get_terragrunt_dir()"];
const IN_PARENTS: &str = "find_in_parent_folders(\"";

fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !["#", "//"].iter().any(|it| line.trim_start().starts_with(it)))
}

/// A path with `..` in it, as far as it is literal.
struct Climb<'t> {
    path: &'t str,
    /// The expression that it is appended to, up to the end of that.
    start: Option<&'t str>,
}

impl Climb<'_> {
    fn own_folder(&self) -> Option<&'static str> {
        let start = self.start?.trim_end_matches([' ', ')']);
        OWN_FOLDERS.into_iter().find(|folder| start.ends_with(folder.trim_end_matches(')')))
    }
}

fn climbs(text: &str) -> impl Iterator<Item = Climb<'_>> {
    let is_gap = |c: char| !c.is_alphanumeric() && !"./_-+@".contains(c);
    code_lines(text).filter(|line| line.contains("..")).flat_map(move |line| {
        let words = line.split(is_gap).filter(|word| word.split('/').any(|part| part == ".."));
        words.filter_map(move |word| {
            let (before, rest) = line.split_at(word.as_ptr().addr() - line.as_ptr().addr());
            let is_cut = rest[word.len()..].starts_with(['$', '%', '*', '{']);
            let word = if is_cut { word.rsplit_once('/')?.0 } else { word };
            Some(match (before.strip_suffix('}'), word.strip_prefix("//")) {
                (Some(start), _) => {
                    Climb { path: word.trim_start_matches('/'), start: Some(start) }
                }
                _ if before.ends_with(['%', '$']) => Climb { path: word, start: Some(before) },
                (_, Some(path)) if before.ends_with("file:") => Climb { path, start: None },
                _ => Climb { path: word, start: None },
            })
        })
    })
}

/// Each path that leads upwards from a known folder, and whether that is `path.module`.
pub fn upwards(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let is_known =
        |it: &Climb| it.own_folder().is_some() || it.start.is_none() && !it.path.starts_with('/');
    climbs(text).filter(is_known).map(|it| (it.path, it.own_folder() == Some("path.module")))
}

/// The names that Terragrunt is to look for in the folders above a unit.
pub fn in_parents(text: &str) -> impl Iterator<Item = &str> {
    let calls = code_lines(text).flat_map(|line| line.split(IN_PARENTS).skip(1));
    calls.filter_map(|rest| Some(rest.split_once('"')?.0))
}

/// Whether an argument is a path whose start is known, so that [`upwards`] has what lies outside.
fn is_followed(argument: &str) -> bool {
    let argument = argument.trim_start().trim_start_matches("abspath(");
    if let Some(name) = argument.strip_prefix(IN_PARENTS) {
        return name.split('"').next().is_some_and(|name| !name.contains('$'));
    }
    let start = argument.strip_prefix("\"${").unwrap_or(argument);
    start.starts_with(['"'])
        || start.starts_with("pathexpand(\"")
        || OWN_FOLDERS.iter().any(|it| start.starts_with(it))
}

/// Whether the code reads or names a file that could be anywhere.
pub fn has_computed_path(text: &str) -> bool {
    let code = Vec::from_iter(code_lines(text)).join("\n");
    let reads_computed = code.match_indices('(').any(|(at, _)| {
        let name = code[..at].rsplit(|c: char| !c.is_ascii_alphanumeric() && c != '_').next();
        let reads = name.is_some_and(|name| name.starts_with("file") || name == "templatefile");
        let climbs = name == Some("dirname")
            && code[at + 1..].trim_start_matches("abspath(").starts_with("path.");
        let line = code[..at].rsplit('\n').next().unwrap_or_default();
        let is_prose = || line.matches('"').count() % 2 == 1 && !line.contains("${");
        (climbs || reads && !is_followed(&code[at + 1..])) && !is_prose()
    });
    reads_computed || climbs(text).any(|it| it.start.is_some() && it.own_folder().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_climbs_is_found_however_it_is_spelt() {
        for (code, path, from_module) in [
            (r#"command = "sh ./../bin/x.sh --all""#, "./../bin/x.sh", false),
            (r#"command = "aws iam put --policy file://../p.json""#, "../p.json", false),
            ("\t../bin/x.sh", "../bin/x.sh", false),
            (r#"command = "cd .. && make""#, "..", false),
            (r#"x = "${path.module}/d/../../bin/${var.x}.sh""#, "d/../../bin", true),
            (r#"x = "${abspath(path.module)}/../a""#, "../a", true),
            (r#"x = "${get_terragrunt_dir()}/../a""#, "../a", false),
        ] {
            assert_eq!(Vec::from_iter(upwards(code)), [(path, from_module)]);
        }
    }

    #[test]
    fn a_path_is_computed_unless_its_start_is_known() {
        for known in [
            r#"file("a.txt")"#,
            "templatefile(\n  \"${path.module}/t/${var.name}.tpl\", {})",
            r#"fileset(path.module, "*.json")"#,
            r#"filemd5(abspath("${path.root}/../a"))"#,
            r#"file(pathexpand("~/.ssh/id.pub"))"#,
            r#"yamldecode(file(find_in_parent_folders("env.yaml")))"#,
            r#"profile(var.x) # "#,
            "# file(var.x)",
            r#"description = "The config file(s)...""#,
        ] {
            assert!(!has_computed_path(known), "{known}");
        }
        for computed in [
            "file(var.x)",
            r#"file("${local.top}/a")"#,
            r#"file(find_in_parent_folders("${local.env}.yaml"))"#,
            r#"source_dir = format("%s/../src", path.module)"#,
            r#"source_dir = "${local.here}/../src""#,
            "top = dirname(abspath(path.root))",
        ] {
            assert!(has_computed_path(computed), "{computed}");
        }
    }
}
