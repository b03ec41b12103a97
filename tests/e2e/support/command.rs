//! Running programs with nothing of the machine's own environment.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_has, wait_for};

pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap());
    // Otherwise an SDK that finds no credential asks the cloud's metadata address for one.
    command.env("AWS_EC2_METADATA_DISABLED", "true").env("ARM_USE_MSI", "false");
    // The clients and providers are in Go, and spend less time collecting garbage this way.
    command.env("GOGC", "400");
    command.env("HOME", "/nonexistent").env("CHECKPOINT_DISABLE", "1").stdin(Stdio::null());
    command
}

/// `line` is split as a shell would split it.
pub fn statekeep(line: &str) -> Command {
    let mut command = isolated(env!("CARGO_BIN_EXE_statekeep"));
    command.args(shlex::split(line).unwrap());
    command
}

/// The commands that a help text lists, under whichever headings.
pub fn subcommands(help: &str) -> Vec<&str> {
    let sections = help.split("\n\n").skip_while(|it| !it.starts_with("Usage:")).skip(1);
    let listing =
        sections.take_while(|it| !["Arguments:", "Options:"].iter().any(|end| it.starts_with(end)));
    let entries = listing.flat_map(str::lines).filter_map(|line| line.strip_prefix("  "));
    entries
        .filter_map(|entry| entry.split(' ').next())
        .filter(|name| !["", "help"].contains(name))
        .collect()
}

/// The same command, after a shell has set limits or traps for it.
pub fn after_shell(script: &str, command: &Command) -> Command {
    let mut shell = isolated("sh");
    shell
        .args(["-c", &format!("{script}; exec \"$@\""), "sh"])
        .arg(command.get_program())
        .args(command.get_args());
    shell.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    shell
}

pub fn finish(command: &mut Command) -> Finished {
    Running::start(command).finish()
}

pub fn finish_with_input(command: &mut Command, input: &[u8]) -> Finished {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    finish(command.stdin(file.reopen().unwrap()))
}

pub struct Finished {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// On either stream, however the text was wrapped.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let both = format!("{} {}", self.stdout, self.stderr);
        assert_has(&both.split_whitespace().collect::<Vec<_>>().join(" "), text);
        self
    }

    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        self.exits(1).says(text)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|_| panic!("not JSON: {}{}", self.stdout, self.stderr))
    }
}

/// A process in a group of its own, which is killed if the test leaves it behind.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

fn text_of(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into()
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        text_of(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text_of(&self.stderr)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait_until_it_says(&mut self, text: &str) {
        wait_for(text, || self.has_ended() || (self.stdout() + &self.stderr()).contains(text));
        assert_has(&(self.stdout() + &self.stderr()), text);
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        wait_for("a command to end", || self.has_ended());
        let code = self.child.wait().unwrap().code().unwrap_or(-1);
        Finished { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if !self.has_ended() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
