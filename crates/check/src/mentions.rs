//! The paths in a file of code, as far as they can be told without evaluating it.

/// A path that starts with one of these starts at the module, the root or the unit.
const OWN_FOLDERS: [&str; 4] = ["path.module", "path.root", "path.cwd", "get_terragrunt_dir()"];
const IN_PARENTS: &str = "find_in_parent_folders(\"";

fn code_lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter(|line| !["#", "//"].iter().any(|it| line.trim_start().starts_with(it)))
}

fn ends_in_own_folder(before: &str) -> Option<&'static str> {
    let before = before.strip_suffix("}/")?;
    OWN_FOLDERS.into_iter().find(|folder| before.ends_with(folder))
}

/// Each path that leads upwards, as far as it is literal, and whether it starts at `path.module`.
pub fn upwards(text: &str) -> impl Iterator<Item = (&str, bool)> {
    code_lines(text).flat_map(|line| {
        line.match_indices("..").filter_map(move |(at, _)| {
            let (before, rest) = line.split_at(at);
            let own = ends_in_own_folder(before);
            let is_start =
                ["\"", "'", " ", "=", "\"./"].iter().any(|start| before.ends_with(start));
            let end = rest
                .find(|c: char| !c.is_alphanumeric() && !"./_-+@".contains(c))
                .unwrap_or(rest.len());
            let is_cut = rest[end..].starts_with(['$', '%', '*', '{']);
            let path = if is_cut { rest[..end].rsplit_once('/')?.0 } else { &rest[..end] };
            (own.is_some() || is_start && rest.starts_with("../"))
                .then_some((path, own == Some("path.module")))
        })
    })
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
        climbs || reads && !is_followed(&code[at + 1..])
    });
    let climbs_from_unknown = code.match_indices("/..").any(|(at, _)| {
        let before = &code[..=at];
        before.ends_with("%s/") || before.ends_with("}/") && ends_in_own_folder(before).is_none()
    });
    reads_computed || climbs_from_unknown
}

#[cfg(test)]
mod tests {
    use super::*;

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
