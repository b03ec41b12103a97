//! This process, as the host of a runner: its token, its stderr, its signals and its terminal.

use std::fs::File;
use std::io;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;
use statekeep_api::Review;
use statekeep_api::child::Variables;
use statekeep_runner::{Host, Runner, Signals};
use tokio::signal::unix::{SignalKind, signal};

use crate::connect::Connection;
use crate::output::note;
use crate::render;

struct ThisProcess;

pub fn runner() -> io::Result<Runner> {
    // So that a client that outlives its wrapper can be reaped even where no init would.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    Ok(Runner { host: Arc::new(ThisProcess), variables: Variables::of_this_process() })
}

/// Whether SIGHUP was ignored at the start, which a handler would undo. Only Linux tells.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (Signal::SIGHUP as u32 - 1)) != 0)
}

impl Host for ThisProcess {
    fn connect(&self) -> LocalBoxFuture<'_, anyhow::Result<statekeep_runner::Connection>> {
        Box::pin(async {
            let found = Connection::from_environment().await?;
            Ok(statekeep_runner::Connection {
                is_exchangeable: found.is_exchangeable(),
                client: found.client,
                ca_pem: found.ca_pem,
            })
        })
    }

    /// Marked, since it shares the terminal with the client.
    fn say(&self, text: &str) {
        note(format!("statekeep: {text}"));
    }

    fn show_review(&self, review: &Review) {
        note(render::text::render(review));
    }

    /// From then on these signals no longer end the process by themselves.
    fn listen(&self, signals: &[Signal]) -> io::Result<Signals> {
        let mut streams = Vec::new();
        for &kind in signals.iter().filter(|it| **it != Signal::SIGHUP || !under_nohup()) {
            let mut arrivals = signal(SignalKind::from_raw(kind as i32))?;
            streams.push(
                stream::poll_fn(move |context| arrivals.poll_recv(context)).map(move |()| kind),
            );
        }
        Ok(stream::select_all(streams).boxed())
    }

    fn terminal(&self) -> Option<File> {
        File::open("/dev/tty").ok()
    }

    fn adopts_orphans(&self) -> bool {
        cfg!(target_os = "linux")
    }
}
