//! The outside programs that tests run. `scripts/need` installs them.

use std::path::PathBuf;
use std::process::Command;

/// `scripts/test --quick` leaves out the tests whose names end in one of these.
const MARKS: [&str; 5] =
    ["::postgres", "::terraform_1_5", "::terraform_1_15", "::opentofu", "with_tools"];

fn from_script(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is not set; run scripts/test"))
}

/// Returns once the tool is installed. In a run of all the tests it already is.
pub fn need(name: &str) {
    // The benchmarks share these helpers, and `scripts/bench` has installed their tools.
    if env!("CARGO_CRATE_NAME") != "e2e" {
        return;
    }
    let test = from_script("NEXTEST_TEST_NAME");
    assert!(
        MARKS.iter().any(|mark| test.ends_with(mark)),
        "{test} uses {name}, so list it in `with_tools!`"
    );
    let run = PathBuf::from(from_script("STATEKEEP_TEST_RUN"));
    if !run.join(format!("{name}.ready")).exists() {
        let mut install = Command::new("flock");
        install
            .arg("--close")
            .arg(run.join("lock"))
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/need"));
        assert!(install.arg(name).status().unwrap().success(), "cannot install {name}");
    }
}

/// `path` begins with the tool's name.
pub fn tool(path: &str) -> PathBuf {
    need(path.split('/').next().unwrap());
    PathBuf::from(from_script("STATEKEEP_TOOLS")).join(path)
}

/// The URL of the test run's PostgreSQL server, with no database in it.
pub fn postgres_url() -> String {
    need("cluster");
    let file = PathBuf::from(from_script("STATEKEEP_TEST_RUN")).join("url");
    std::fs::read_to_string(file).unwrap().trim().into()
}
