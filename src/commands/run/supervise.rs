//! Runs the command so that each stop request reaches it exactly once. One interrupt makes a
//! client save and unlock; a second, or a SIGHUP, makes it drop what it has created.
//!
//! The command has a process group of its own, so a signal to this process and one to its whole
//! group look the same. It gets the terminal only when it asks for it, so pipelines such as
//! `| less` keep working.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::Context;
use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
};
use nix::sys::signal::{kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::invocation::Invocation;
use super::say;
use super::terminal::Terminal;

/// `timeout`, for one, signals a process and then its group.
const SAME_REQUEST: Duration = Duration::from_millis(250);
const ORPHAN_POLL: Duration = Duration::from_millis(50);

struct Job {
    /// Also its process group.
    child: Pid,
    terminal: Option<Terminal>,
    last_stop: Option<Instant>,
    exit_code: Option<u8>,
    /// The child was a wrapper that a signal killed, and the client may still be saving.
    orphaned: bool,
}

/// Returns the command's exit code, or 128 plus the signal that killed it.
pub async fn run_to_end(
    invocation: &Invocation,
    variables: Vec<(String, String)>,
) -> anyhow::Result<u8> {
    let mut signals = listen()?;
    let terminal = Terminal::open();
    // So that a client outliving its wrapper can be reaped even where no init would.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let child = command(invocation, terminal.is_some()).envs(variables).process_group(0).spawn();
    let child = child.with_context(|| {
        format!("cannot run {}; is it installed and on PATH?", invocation.program.display())
    })?;
    let child = Pid::from_raw(child.id().try_into()?);
    let mut job = Job { child, terminal, last_stop: None, exit_code: None, orphaned: false };
    loop {
        job.reap();
        if let Some(code) = job.exit_code.filter(|_| !job.orphaned || killpg(child, None).is_err())
        {
            return Ok(code);
        }
        tokio::select! {
            Some(signal) = signals.recv() => job.pass_on(signal),
            () = tokio::time::sleep(ORPHAN_POLL), if job.orphaned => {}
        }
    }
}

fn listen() -> std::io::Result<mpsc::UnboundedReceiver<Signal>> {
    let (sender, receiver) = mpsc::unbounded_channel();
    let hangup = (!under_nohup()).then_some(SIGHUP);
    for kind in [SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGCHLD].into_iter().chain(hangup) {
        let (mut arrivals, sender) = (signal(SignalKind::from_raw(kind as i32))?, sender.clone());
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() && sender.send(kind).is_ok() {}
        });
    }
    Ok(receiver)
}

/// Whether SIGHUP was ignored at the start, which a handler would undo. Only Linux tells.
fn under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_some_and(|mask| mask & (1 << (SIGHUP as u32 - 1)) != 0)
}

/// A closing terminal sends SIGHUP straight to whoever has it, so there the command starts with
/// that signal ignored. That takes a shell, which would drop a variable named like `TF_VAR_a-b`.
fn command(Invocation { program, arguments, .. }: &Invocation, on_terminal: bool) -> Command {
    let plain = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let shielded =
        on_terminal && std::env::vars_os().all(|(name, _)| plain(name.as_encoded_bytes()));
    let mut command = Command::new(if shielded { "/bin/sh".as_ref() } else { program.as_os_str() });
    if shielded {
        command.args(["-c", "trap '' HUP; exec \"$@\"", "statekeep"]).arg(program);
    }
    command.args(arguments);
    command
}

impl Job {
    fn signal_group(&self, signal: Signal) {
        // It fails only when the group is gone, which `reap` will find.
        let _ = killpg(self.child, signal);
    }

    fn pass_on(&mut self, signal: Signal) {
        match signal {
            SIGINT | SIGTERM => self.stop(signal),
            // The shell and the kernel each report the same hangup.
            SIGHUP if self.last_stop.is_none() => self.stop(SIGTERM),
            SIGQUIT | SIGTSTP => self.signal_group(signal),
            _ => {}
        }
    }

    fn stop(&mut self, signal: Signal) {
        if self.last_stop.is_some_and(|last| last.elapsed() < SAME_REQUEST) {
            return;
        }
        let first = self.last_stop.replace(Instant::now()).is_none();
        // Providers ignore SIGINT and leave stopping to the client, but SIGTERM would kill them.
        if signal == SIGINT || self.orphaned {
            self.signal_group(signal);
        } else {
            let _ = kill(self.child, signal);
        }
        self.signal_group(SIGCONT);
        if first {
            say("Waiting for the command to save its state. Stopping it again may lose resources.");
        }
    }

    fn reap(&mut self) {
        while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)) {
            match status {
                WaitStatus::StillAlive => break,
                _ if status.pid() != Some(self.child) => {}
                WaitStatus::Exited(_, code) => self.exit_code = Some(code as u8),
                WaitStatus::Signaled(_, signal, _) => self.killed_by(signal),
                WaitStatus::Stopped(_, signal) => self.stopped_by(signal),
                _ => {}
            }
        }
    }

    fn killed_by(&mut self, signal: Signal) {
        self.exit_code = Some(128 + signal as u8);
        self.orphaned = matches!(signal, SIGINT | SIGTERM);
        // That SIGTERM went to the wrapper alone, so the client has heard nothing yet.
        if signal == SIGTERM && self.last_stop.is_some() {
            self.signal_group(SIGINT);
        }
    }

    fn stopped_by(&mut self, signal: Signal) {
        let (Some(terminal), SIGTTIN | SIGTTOU | SIGTSTP) = (&mut self.terminal, signal) else {
            return;
        };
        if signal == SIGTSTP || !terminal.lend(self.child) {
            // Stop as a whole job, so that the shell takes over. `fg` or `bg` goes on from here.
            terminal.take_back();
            let _ = killpg(getpgrp(), SIGSTOP);
        }
        self.signal_group(SIGCONT);
    }
}
