//! The commands in the tutorial and the README, run as a reader would type them.

use crate::support::*;

with_tools!(the_tutorial_works, the_readme_works);

/// A reader answers the client's question, copies the plan's id, and gives the server its own terminal.
fn as_typed(line: &str) -> String {
    let command = line.split("  #").next().unwrap();
    let newest_plan = "$(statekeep review --all | awk 'NR == 2 { print $1 }')";
    let command = command.replace(" ID", &format!(" {newest_plan}"));
    match command {
        _ if line.ends_with("# fails") => format!("if {command}; then exit 9; fi"),
        _ if line.ends_with("terraform apply") => format!("echo yes | {command}"),
        _ if line.starts_with("statekeep serve") => format!(
            "{command} > $HOME/welcome 2> $HOME/log &
             trap 'kill $!; wait' EXIT
             until grep --quiet --no-messages serving $HOME/welcome; do kill -0 $!; sleep 0.1; done"
        ),
        _ => command,
    }
}

fn follow(page: &str, variables: Vec<(&str, String)>) -> Finished {
    let mut script = String::new();
    for block in page.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", commands) => script.extend(commands.lines().map(|line| as_typed(line) + "\n")),
            ("hcl", code) => script += &format!("cat > main.tf << 'END'\n{code}END\n"),
            (other, _) => panic!("a block of `{other}` cannot be followed"),
        }
    }
    let home = tempfile::tempdir().unwrap();
    let folder = tempfile::tempdir().unwrap();
    let programs = [Client::Terraform1_15.program(), env!("CARGO_BIN_EXE_statekeep").into()];
    let path = programs.map(|program| format!("{}:", program.parent().unwrap().display())).concat();
    let mut shell = isolated("bash");
    shell.args(["-e", "-c", &script]).current_dir(&folder).envs(variables).env("HOME", home.path());
    finish(
        shell.env("PATH", path + &std::env::var("PATH").unwrap()).env("TF_CLI_ARGS", "-no-color"),
    )
}

fn the_tutorial_works() {
    follow(include_str!("../../docs/tutorial.md"), Vec::new())
        .ok()
        .says("prod/app is protected")
        .says("a planner cannot approve")
        .says("on prod/app: complete")
        .says("was applied already");
}

/// The blocks before this section are CI's own commands, the installation and `demo`, which has its own tests.
fn the_readme_works() {
    let (_, usage) = include_str!("../../README.md").split_once("## Use it").unwrap();
    let moto = Moto::start();
    let aws = |words: &str, input: &str| {
        let mut aws = isolated(tool("aws-cli/bin/aws"));
        finish_with_input(aws.envs(moto.variables()).args(words.split(' ')), input.as_bytes()).ok()
    };
    aws("s3 mb s3://acme-state", "");
    aws("s3 cp - s3://acme-state/network.tfstate", &state(7));
    follow(usage, moto.variables()).ok().says("on prod/network: complete").says("serial 7");
}
