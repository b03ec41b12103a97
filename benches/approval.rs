//! What approval costs, beside the client's own time in the same run. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod common;

use std::io::{Result, Write, stdout};
use std::process::Command;
use std::time::Duration;

use common::support::*;
use common::{median, milliseconds};
use statekeep_formats::state::with_serial;

const ROUNDS: usize = 7;
/// Long enough for the scan that follows a write to start and end.
const PAUSE: Duration = Duration::from_secs(6);

fn time(mut command: Command) -> f64 {
    milliseconds(|| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    })
}

/// Each resource takes 2.6 kB of state, and one in a hundred depends on `round`.
fn stack(resources: usize, round: usize) -> String {
    format!(
        r#"resource "terraform_data" "n" {{
             count = {resources}
             input = {{
               round = count.index % 100 == 0 ? {round} : 0
               tags  = {{ for i in range(12) : "tag-${{i}}" => "${{md5("${{count.index}}-${{i}}")}} of the fleet, in the second zone" }}
             }}
           }}"#
    )
}

/// The state's megabytes, and the milliseconds of the apply, a plain write and a checked one.
fn check(resources: usize) -> [f64; 4] {
    let team = Team::start(Db::Sqlite);
    let mut root = team.root(Client::OpenTofu, &stack(resources, 1));
    team.change(&root);
    root.write("main.tf", &stack(resources, 2));
    let id = team.approved(&root, "");
    std::fs::write(root.file("saved"), team.download(&id)).unwrap();

    let stored = team.admin.read(Root::PATH).body;
    let mut applies = Vec::new();
    (root.via, root.caller) = (Via::Unwrapped, team.admin.clone());
    for round in 0..3 {
        team.admin.write(&format!("plain/{round}"), &stored).is(200);
    }
    std::thread::sleep(PAUSE * 2);
    for round in 0..3 {
        root.path = format!("plain/{round}");
        applies.push(time(root.command("apply saved")));
        std::thread::sleep(PAUSE);
    }

    let written = team.admin.read(&root.path).body;
    let run = team.credential(&id);
    let writers = [(&team.admin, root.path.as_str()), (&run, Root::PATH)];
    writers.iter().for_each(|(writer, path)| _ = writer.lock(path, "id", APPLY).is(200));
    let mut times = [Vec::new(), Vec::new()];
    for serial in 1000..1000 + ROUNDS as i64 {
        let state = String::from_utf8(with_serial(written.as_bytes(), serial).unwrap()).unwrap();
        for ((writer, path), times) in writers.iter().zip(&mut times) {
            times.push(milliseconds(|| _ = writer.write(&format!("{path}?ID=id"), &state).is(200)));
        }
    }
    run.unlock(Root::PATH, "id").is(200);
    assert_eq!(team.status()["last_run"]["verdict"], "complete");
    let [plain, checked] = times.map(median);
    [written.len() as f64 / 1e6, median(applies), plain, checked]
}

/// The milliseconds of `init`, `plan` and `apply` by the client alone, and through statekeep.
fn overhead(client: Client) -> [f64; 2] {
    const RESOURCES: usize = 200;
    let team = Team::start(Db::Sqlite);
    let [mut alone, through] = [(); 2].map(|()| team.root(client, ""));
    (alone.via, alone.caller, alone.path) = (Via::Unwrapped, team.admin.clone(), "plain".into());
    let git = "git init -q && git add main.tf backend.tf && git -c user.name=b -c user.email=b commit -qm change";
    let mut times = [Vec::new(), Vec::new()];
    for round in 0..=ROUNDS {
        [&alone, &through].iter().for_each(|root| root.write("main.tf", &stack(RESOURCES, round)));
        finish(through.inside(isolated("sh")).args(["-c", git])).ok();
        std::thread::sleep(PAUSE);
        let stock = ["init", "plan -out saved", "init", "apply saved"]
            .map(|line| time(alone.command(line)));
        // Or the scan of that write would be timed as part of the plan.
        std::thread::sleep(PAUSE);
        let plan = time(through.inside(team.planner.command(&format!("plan {}", Root::PATH))));
        team.approver
            .cli(&format!("approve {}", text(&team.approver.json("review")["plans"][0]["id"])))
            .ok();
        let apply =
            time(through.inside(team.applier.command(&format!("apply --path {}", Root::PATH))));
        // The first round creates everything, which would flatter the ratio.
        if round > 0 {
            times[0].push(stock.iter().sum());
            times[1].push(plan + apply);
        }
    }
    times.map(median)
}

fn main() -> Result<()> {
    let mut out = stdout();
    writeln!(out, "| Client | Alone | Through statekeep | Added |\n|---|---|---|---|")?;
    for (name, client) in
        [("Terraform 1.15.5", Client::Terraform1_15), ("OpenTofu 1.11.5", Client::OpenTofu)]
    {
        let [alone, through] = overhead(client);
        writeln!(
            out,
            "| {name} | {alone:.0} ms | {through:.0} ms | {:.1}% |",
            (through / alone - 1.0) * 100.0
        )?;
    }
    writeln!(out)?;
    writeln!(
        out,
        "| Resources | State | Client's apply | Plain write | Checked write | Check per resource | Share of the apply |"
    )?;
    writeln!(out, "|---|---|---|---|---|---|---|")?;
    for resources in [1000, 2000, 4000] {
        let [megabytes, apply, plain, checked] = check(resources);
        let each = (checked - plain) * 1000.0 / resources as f64;
        let share = (checked - plain) / apply * 100.0;
        writeln!(
            out,
            "| {resources} | {megabytes:.1} MB | {apply:.0} ms | {plain:.0} ms | {checked:.0} ms | {each:.0} µs | {share:.1}% |"
        )?;
    }
    Ok(())
}
