//! Runs the command so that each stop request reaches it exactly once. One interrupt makes a
//! client save and unlock; a second, or a SIGHUP, makes it drop what it has created.
//!
//! The command has a process group of its own, so a signal to this process and one to its whole
//! group look the same. It gets the terminal only when it asks for it, so pipelines such as
//! `| less` keep working.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::StreamExt;
use nix::sys::signal::Signal::{
    self, SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU,
};
use nix::sys::signal::{kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};

use super::environment::Environment;
use super::invocation::{Invocation, Streams};
use super::processes::clients_under;
use super::terminal::Terminal;
use crate::host::Runner;

/// `timeout`, for one, signals a process and then its group.
const SAME_REQUEST: Duration = Duration::from_millis(250);
const POLL: Duration = Duration::from_millis(50);

struct Job<'a> {
    runner: &'a Runner,
    /// Also its process group.
    child: Pid,
    terminal: Option<Terminal>,
    last_stop: Option<Instant>,
    exit_code: Option<u8>,
    /// The child was a wrapper that a signal killed, and the client may still be saving.
    orphaned: bool,
    /// A signal that the wrapper gets once these clients, which have had theirs, have ended.
    held_back: Option<(Signal, Vec<Pid>)>,
}

/// Returns the command's exit code, or 128 plus the signal that killed it.
pub async fn run_to_end(
    runner: &Runner,
    invocation: &Invocation,
    environment: &Environment,
) -> anyhow::Result<u8> {
    let mut signals = runner.host.listen(&[SIGINT, SIGTERM, SIGQUIT, SIGTSTP, SIGCHLD, SIGHUP])?;
    let terminal = runner.host.terminal().map(Terminal::new);
    let child = command(invocation, environment, terminal.is_some())?.process_group(0).spawn();
    let child = child.with_context(|| {
        format!("cannot run {}; is it installed and on PATH?", invocation.program.display())
    })?;
    let child = Pid::from_raw(child.id().try_into()?);
    let mut job = Job {
        runner,
        child,
        terminal,
        last_stop: None,
        exit_code: None,
        orphaned: false,
        held_back: None,
    };
    loop {
        job.reap();
        job.release_held_signal();
        let busy =
            || job.orphaned && killpg(child, None).is_ok() || !clients_under(child).is_empty();
        if let Some(code) = job.exit_code.filter(|_| !busy()) {
            return Ok(code);
        }
        tokio::select! {
            Some(signal) = signals.next() => job.pass_on(signal),
            () = tokio::time::sleep(POLL), if job.exit_code.is_some() || job.held_back.is_some() => {}
        }
    }
}

/// A closing terminal sends SIGHUP straight to whoever has it, so there the command starts with
/// that signal ignored. That takes a shell, which would drop a variable named like `TF_VAR_a-b`.
fn command(
    invocation: &Invocation,
    environment: &Environment,
    on_terminal: bool,
) -> std::io::Result<Command> {
    let Invocation { program, arguments, streams, inherited, .. } = invocation;
    let plain = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    let shielded = on_terminal && inherited.names().all(|name| plain(name.as_encoded_bytes()));
    let mut command =
        environment.command(invocation, if shielded { "/bin/sh".as_ref() } else { program });
    if shielded {
        command.args(["-c", "trap '' HUP; exec \"$@\"", "statekeep"]).arg(program);
    }
    command.args(arguments);
    match streams {
        Streams::Inherited => &mut command,
        Streams::Progress => command.stdout(std::io::stderr()),
        Streams::ErrorsTo(file) => {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(file.try_clone()?)
        }
    };
    Ok(command)
}

impl Job<'_> {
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
        // A wrapper may pass a signal on, sit on it or die of it, so its clients are told directly.
        let clients = clients_under(self.child);
        for client in &clients {
            let _ = kill(*client, signal);
        }
        self.held_back = Some((signal, clients));
        self.signal_group(SIGCONT);
        if first {
            self.runner.say(
                "Waiting for the command to save its state. Stopping it again may lose resources.",
            );
        }
    }

    fn release_held_signal(&mut self) {
        let child = self.child;
        let ended = |(_, told): &mut (Signal, Vec<Pid>)| {
            !clients_under(child).iter().any(|client| told.contains(client))
        };
        match self.held_back.take_if(ended) {
            // Providers ignore SIGINT and leave stopping to the client, but SIGTERM would kill them.
            Some((SIGTERM, _)) if self.exit_code.is_none() => _ = kill(child, SIGTERM),
            Some((signal, _)) => self.signal_group(signal),
            None => {}
        }
    }

    fn reap(&mut self) {
        // A provisioner that waits for its daemon to end would otherwise wait on a zombie.
        if self.runner.host.adopts_orphans() {
            return self.reap_among(None);
        }
        // Only this job's processes: the child, which may have left its group, and that group.
        for processes in [self.child, Pid::from_raw(-self.child.as_raw())] {
            self.reap_among(Some(processes));
        }
    }

    fn reap_among(&mut self, processes: Option<Pid>) {
        while let Ok(status) =
            waitpid(processes, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED))
        {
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
        if signal == SIGTERM && self.last_stop.is_some() && self.held_back.is_none() {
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
