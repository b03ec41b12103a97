//! The structure that `docs/design.md` draws, checked against the source.

#![allow(clippy::unwrap_used, clippy::panic)]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each top-level module of a crate, with the others that it imports.
type Imports = BTreeMap<String, BTreeSet<String>>;

fn project(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Each Rust file under `source` by its relative name, without its comments.
fn files(source: &Path) -> BTreeMap<String, String> {
    let mut found = BTreeMap::new();
    let mut waiting = entries(source);
    while let Some(path) = waiting.pop() {
        if path.is_dir() {
            waiting.extend(entries(&path));
        } else if path.extension().is_some_and(|it| it == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
            let name = path.strip_prefix(source).unwrap().to_str().unwrap();
            found.insert(name.into(), Vec::from_iter(code).join("\n"));
        }
    }
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

fn top_module(file: &str) -> &str {
    words(file).next().unwrap()
}

/// The first name of the path at the start of `text`, or of each path in its braces.
fn first_names(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return words(text).take(1).collect();
    }
    let mut names = Vec::new();
    let mut depth = 0;
    for (at, character) in text.char_indices() {
        depth += i32::from(character == '{') - i32::from(character == '}');
        match (depth, character) {
            (0, _) => break,
            (1, '{' | ',') if !text[at + 1..].trim_start().starts_with('}') => {
                names.extend(words(&text[at..]).next());
            }
            _ => {}
        }
    }
    names
}

fn imports(source: &Path) -> Imports {
    let mut files = files(source);
    let root = files.remove("lib.rs").or_else(|| files.remove("main.rs")).unwrap();
    let modules = BTreeSet::from_iter(files.keys().map(|file| top_module(file)));
    // A name that the crate's root re-exports counts as the module that has it.
    let mut homes = BTreeMap::from_iter(modules.iter().map(|module| (*module, *module)));
    for statement in root.split("use ").skip(1).filter_map(|it| it.split(';').next()) {
        let mut names = words(statement).skip_while(|word| ["crate", "self"].contains(word));
        if let Some(module) = names.next().filter(|name| modules.contains(name)) {
            names.for_each(|name| _ = homes.entry(name).or_insert(module));
        }
    }
    let mut imports = Imports::new();
    for (file, code) in &files {
        let depth = file.trim_end_matches("/mod.rs").split('/').count();
        let ways_to_root = ["crate::".to_owned(), "super::".repeat(depth)];
        let paths = ways_to_root.iter().flat_map(|way| code.split(way).skip(1));
        let used = paths.filter(|path| !path.starts_with('*')).flat_map(first_names);
        let others = used.filter_map(|name| homes.get(name)).filter(|it| **it != top_module(file));
        imports.entry(top_module(file).into()).or_default().extend(others.map(|it| it.to_string()));
    }
    imports
}

/// The modules that are part of a cycle, with what they import.
fn in_cycles(mut imports: Imports) -> Imports {
    loop {
        let left = imports.clone();
        imports.retain(|module, used| {
            used.retain(|it| left.contains_key(it));
            !used.is_empty() && left.values().any(|it| it.contains(module))
        });
        if imports == left {
            return imports;
        }
    }
}

#[test]
fn no_crate_has_modules_that_import_each_other() {
    let crates = entries(&project("crates")).into_iter().chain([project("")]);
    let cycles = crates.map(|folder| (in_cycles(imports(&folder.join("src"))), folder));
    let cycles = Vec::from_iter(cycles.filter(|(cycle, _)| !cycle.is_empty()));
    assert!(cycles.is_empty(), "{cycles:?}");
}

#[test]
fn a_cycle_is_found_through_braces_and_reexports() {
    let source = tempfile::tempdir().unwrap();
    for (name, code) in [
        ("lib.rs", "pub use b::{Other, Thing};"),
        ("a.rs", "use crate::{c::{x, y}, Thing};"),
        ("b.rs", "fn f() { super::a::g() }"),
        ("c.rs", "// crate::a"),
    ] {
        fs::write(source.path().join(name), code).unwrap();
    }
    assert_eq!(Vec::from_iter(in_cycles(imports(source.path())).into_keys()), ["a", "b"]);
}

#[test]
fn the_servers_modules_import_only_from_the_rows_beneath_theirs() {
    let design = fs::read_to_string(project("docs/design.md")).unwrap();
    let drawing = design.split("```layers\n").nth(1).unwrap().split("```").next().unwrap();
    let mut rows = BTreeMap::new();
    for (row, line) in drawing.lines().enumerate() {
        rows.extend(words(line.split('#').next().unwrap()).map(|module| (module, row)));
    }
    let imports = imports(&project("crates/server/src"));
    assert_eq!(
        Vec::from_iter(rows.keys().copied()),
        Vec::from_iter(imports.keys()),
        "the drawing is out of date"
    );
    let pairs = imports.iter().flat_map(|(module, used)| used.iter().map(move |it| (module, it)));
    let upward =
        Vec::from_iter(pairs.filter(|(from, to)| rows[from.as_str()] >= rows[to.as_str()]));
    assert!(upward.is_empty(), "each of these imports from its own row or above: {upward:?}");
}

#[test]
fn each_table_has_one_writer() {
    const WRITES: [&str; 3] = ["UPDATE ", "DELETE FROM ", "INSERT INTO "];
    const INSERTS: [&str; 2] = ["insert(", "insert_all("];
    // These copy every table whole.
    const COPIERS: [&str; 2] = ["scrub.rs", "transfer.rs"];
    let mut writers = BTreeMap::<String, BTreeSet<String>>::new();
    for name in ["db", "server"] {
        let files = files(&project(&format!("crates/{name}/src")));
        for (file, code) in files.iter().filter(|(file, _)| !COPIERS.contains(&file.as_str())) {
            let writer = if top_module(file) == "operations" { file } else { top_module(file) };
            let statements = WRITES.iter().flat_map(|write| code.split(write).skip(1));
            // A table's name is SQL or a string; a map's `insert` takes a variable.
            let quoted = INSERTS.iter().flat_map(|insert| code.split(insert).skip(1));
            let quoted = quoted.filter(|rest| rest.trim_start().starts_with('"'));
            for table in statements.chain(quoted).filter_map(|rest| words(rest).next()) {
                writers.entry(table.into()).or_default().insert(format!("{name}/{writer}"));
            }
        }
    }
    let migrations = entries(&project("crates/db/src/migrations/postgres"));
    let schema = String::from_iter(migrations.iter().map(|file| fs::read_to_string(file).unwrap()));
    let tables = schema.split("CREATE TABLE ").skip(1).filter_map(|rest| words(rest).next());
    let wrong = tables.map(|table| (table, writers.remove(table).unwrap_or_default()));
    let wrong = Vec::from_iter(wrong.filter(|(_, writers)| writers.len() != 1));
    assert!(wrong.is_empty(), "{wrong:?}");
}
