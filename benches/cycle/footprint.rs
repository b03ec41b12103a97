//! Space on disk, and memory.

use std::io::{Write, stdout};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::common::megabytes;
use crate::common::s3::S3;
use crate::common::support::*;
use crate::peer::Peer;
use crate::states::{Form, States};

const SETTLE: Duration = Duration::from_secs(15);

fn start() -> (Server, Arc<S3>, [Peer; 2]) {
    let server = Server::start(Db::Sqlite);
    let s3 = Arc::new(S3::start());
    let peers = [Peer::Statekeep { caller: server.admin(), gzip: true }, Peer::Minio(s3.clone())];
    (server, s3, peers)
}

fn megabytes_in(folder: &Path) -> f64 {
    let files = walkdir::WalkDir::new(folder)
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    files.map(|file| file.metadata().unwrap().len()).sum::<u64>() as f64 / 1e6
}

pub fn disk() -> Result<()> {
    let mut out = stdout();
    writeln!(
        out,
        "\n| 100 versions of 10 MB | statekeep | MinIO | Times smaller |\n|---|---|---|---|"
    )?;
    for form in [Form::Indented, Form::Compact, Form::Encrypted] {
        let (server, s3, peers) = start();
        let states = States::new(10.0, form, 3);
        let uploads = Arc::new(states.uploads(1..101));
        peers.iter().for_each(|peer| _ = peer.run("disk", 1, &uploads));
        server.admin().cli("secrets list").ok();
        let [ours, theirs] = [&server.data(""), s3.folder.path()].map(megabytes_in);
        writeln!(out, "| {form} | {ours:.0} MB | {theirs:.0} MB | {:.1} |", theirs / ours)?;
    }
    Ok(())
}

pub fn memory() -> Result<()> {
    let (server, s3, peers) = start();
    let mut out = stdout();
    let mut row = |moment: &str, field| {
        let [ours, theirs] =
            [server.process(), &s3.process].map(|process| megabytes(process, field).unwrap());
        writeln!(out, "| {moment} | {ours:.0} MB | {theirs:.0} MB |")
    };
    writeln!(stdout(), "\n| Resident memory | statekeep | MinIO |\n|---|---|---|")?;
    std::thread::sleep(SETTLE);
    row("Idle after start", "VmRSS")?;
    let uploads = Arc::new(States::new(100.0, Form::Indented, 1).uploads(1..3));
    peers.iter().rev().for_each(|peer| _ = peer.run("memory", 16, &uploads));
    server.admin().cli("secrets list").ok();
    row("Peak, with 16 writers of 100 MB and the scans", "VmHWM")?;
    std::thread::sleep(SETTLE);
    Ok(row("Idle afterwards", "VmRSS")?)
}
