//! One stop request is one interrupt, however it is delivered; and prompts still work.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGTERM};
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::support::*;

/// Stands in for a client: it notes every signal, and after the first takes a while to save.
const COUNTER: &str = r#"
import os, signal, sys, time
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
if "prompt" in sys.argv:
    print("answer:", input("question? "))
print("ready", flush=True)
seen = os.read(reader, 1)
time.sleep(1)
os.write(writer, b"\0")
seen += os.read(reader, 99)[:-1]
with open("signals", "w") as file:
    file.write(" ".join(signal.Signals(number).name for number in seen))
sys.exit(3)
"#;

with_each_client!(a_real_client_prompts_and_saves_on_ctrl_c);
with_tools!(
    one_request_is_one_interrupt,
    a_second_request_is_passed_on,
    a_client_that_outlives_its_wrapper_is_interrupted_and_waited_for,
    a_real_client_gets_one_interrupt_whatever_its_wrapper_does,
    nohup_keeps_its_meaning,
    a_daemon_that_the_command_has_stopped_is_gone,
    suspending_and_ctrl_c_work_before_and_after_a_prompt,
    a_closing_terminal_lets_the_client_save
);

struct Pty {
    child: Box<dyn portable_pty::Child + Send + Sync>,
    keyboard: Box<dyn Write + Send>,
    screen: Arc<Mutex<String>>,
}

impl Pty {
    fn start(command: &Command) -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap()));
        let child = pair.slave.spawn_command(builder).unwrap();
        let mut output = pair.master.try_clone_reader().unwrap();
        let screen = Arc::<Mutex<String>>::default();
        let shown = screen.clone();
        std::thread::spawn(move || {
            let mut piece = [0; 4096];
            while let Ok(length @ 1..) = output.read(&mut piece) {
                shown.lock().unwrap().push_str(&String::from_utf8_lossy(&piece[..length]));
            }
        });
        Self { child, keyboard: pair.master.take_writer().unwrap(), screen }
    }

    fn screen(&self) -> String {
        self.screen.lock().unwrap().clone()
    }

    #[track_caller]
    fn see(&self, text: &str) {
        wait_for(text, || self.screen().contains(text));
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.process_id().unwrap() as i32)
    }

    fn exit_code(&mut self) -> u32 {
        wait_for("the command to end", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            let _ = self.child.kill();
        }
    }
}

fn counter_root(server: &Server) -> Root {
    let root = Root::bare(Client::OpenTofu, Via::Run, &server.admin(), Root::BACKEND);
    root.write("counter.py", COUNTER);
    root
}

fn run(root: &Root, command: &str) -> Command {
    // The tests themselves may run under `nohup`, whose ignored signal would be inherited.
    after_shell(
        "set -- env --default-signal \"$@\"",
        &root.inside(root.caller.command(&format!("run a -- {command}"))),
    )
}

fn counted(root: &Root) -> String {
    std::fs::read_to_string(root.file("signals")).unwrap()
}

type Way = fn(Pid, Signal);

/// Each way to ask for a stop, and the signal that the client should get for it.
fn requests() -> Vec<(Way, Signal, &'static str)> {
    let ways: [Way; 3] = [
        |run, signal| kill(run, signal).unwrap(),
        |run, signal| killpg(run, signal).unwrap(),
        |run, signal| kill(run, signal).and(killpg(run, signal)).unwrap(),
    ];
    let signals = [(SIGINT, "SIGINT"), (SIGTERM, "SIGTERM"), (SIGHUP, "SIGTERM")];
    ways.into_iter()
        .flat_map(|way| signals.map(|(signal, expected)| (way, signal, expected)))
        .collect()
}

fn one_request_is_one_interrupt() {
    let server = &Server::start(Db::Sqlite);
    std::thread::scope(|scope| {
        for (send, signal, expected) in requests() {
            scope.spawn(move || {
                let root = counter_root(server);
                let mut running = Running::start(&mut run(&root, "python3 counter.py"));
                running.wait_until_it_says("ready");
                send(running.pid(), signal);
                running.finish().exits(3);
                assert_eq!(counted(&root), expected);

                for arguments in ["", "prompt"] {
                    let mut pty =
                        Pty::start(&run(&root, &format!("python3 counter.py {arguments}")));
                    pty.press("yes\n");
                    pty.see("ready");
                    send(pty.pid(), signal);
                    assert_eq!((pty.exit_code(), counted(&root).as_str()), (3, expected));
                }
            });
        }
    });
}

fn a_daemon_that_the_command_has_stopped_is_gone() {
    let server = Server::start(Db::Sqlite);
    let root = counter_root(&server);
    let script = "setsid -f sh -c 'echo $$ > pid; exec sleep 60'
        until [ -s pid ]; do sleep 0.1; done
        kill $(cat pid)
        while kill -0 $(cat pid); do sleep 0.1; done";
    root.write("tunnel", script);
    finish(&mut run(&root, "sh tunnel")).ok();
}

fn a_second_request_is_passed_on() {
    let server = Server::start(Db::Sqlite);
    let root = counter_root(&server);
    root.write("counter.py", &COUNTER.replace("time.sleep(1)", "seen += os.read(reader, 1)"));
    let mut running = Running::start(&mut run(&root, "python3 counter.py"));
    running.wait_until_it_says("ready");
    running.signal(SIGINT);
    running.wait_until_it_says("Waiting for the command to save");
    std::thread::sleep(Duration::from_millis(400));
    running.signal(SIGTERM);
    running.finish().exits(3);
    assert_eq!(counted(&root), "SIGINT SIGTERM");
}

fn a_client_that_outlives_its_wrapper_is_interrupted_and_waited_for() {
    let server = Server::start(Db::Sqlite);
    let root = counter_root(&server);
    let mut running = Running::start(&mut run(&root, "sh -c 'python3 counter.py; echo after'"));
    running.wait_until_it_says("ready");
    running.signal(SIGTERM);
    running.finish().exits(143);
    assert_eq!(counted(&root), "SIGINT");
}

fn a_real_client_gets_one_interrupt_whatever_its_wrapper_does() {
    let server = Server::start(Db::Sqlite);
    let root = Root::new(Client::OpenTofu, Via::Run, &server.admin(), Root::GATED);
    let apply = format!("{} {}", root.client.program().display(), Root::APPLY);
    for (script, signal) in [
        (format!("trap 'exit 9' INT TERM; {apply}; sleep 5; touch went-on"), SIGTERM),
        (format!("trap 'exit 9' INT; {apply} & wait; sleep 5; touch went-on"), SIGINT),
        (format!("{apply} & trap \"kill -INT $!; wait; exit 9\" INT TERM; wait; sleep 5"), SIGINT),
    ] {
        root.write("wrapper.sh", &script);
        let running = Running::start(
            &mut root.inside(root.caller.command(&format!("run {} -- sh wrapper.sh", Root::PATH))),
        );
        root.wait_at_gate();
        killpg(running.pid(), signal).unwrap();
        assert!(
            !running.finish().exits(9).says("Interrupt received").stdout.contains("Two interrupts")
        );
        assert!(!root.file("went-on").exists() && server.admin().lock_id(Root::PATH).is_none());
        std::fs::remove_file(root.file("at-gate")).unwrap();
    }
}

fn nohup_keeps_its_meaning() {
    let server = Server::start(Db::Sqlite);
    let root = counter_root(&server);
    let run = root.inside(root.caller.command("run a -- python3 counter.py"));
    let mut nohup = root.inside(isolated("nohup"));
    nohup
        .arg(run.get_program())
        .args(run.get_args())
        .envs(run.get_envs().map(|(name, value)| (name, value.unwrap())));
    let mut running = Running::start(&mut nohup);
    running.wait_until_it_says("ready");
    running.signal(SIGHUP);
    std::thread::sleep(Duration::from_millis(400));
    running.signal(SIGINT);
    running.finish().exits(3);
    assert_eq!(counted(&root), "SIGINT");
}

/// An interactive shell with job control, in which `run` has been typed.
fn typed_in_a_shell(root: &Root, command: &str) -> Pty {
    let mut shell = root.inside(isolated("bash"));
    shell
        .args(["--norc", "-i"])
        .env("STATEKEEP_URL", &root.caller.url)
        .env("STATEKEEP_TOKEN", &root.caller.token);
    let mut pty = Pty::start(&shell);
    pty.press(&format!("{} run a -- {command}\n", env!("CARGO_BIN_EXE_statekeep")));
    pty
}

fn suspending_and_ctrl_c_work_before_and_after_a_prompt() {
    let server = Server::start(Db::Sqlite);
    for prompt in [false, true] {
        let root = counter_root(&server);
        let mut pty = typed_in_a_shell(
            &root,
            if prompt { "python3 counter.py prompt" } else { "python3 counter.py" },
        );
        if prompt {
            pty.see("question?");
            pty.press("yes\n");
            pty.see("answer: yes");
        }
        pty.see("ready");
        pty.press("\x1a");
        pty.see("Stopped");
        pty.press("fg; echo code=$?\n");
        wait_for("the job to resume", || {
            pty.screen().rsplit("code=$?").next().unwrap().contains("counter.py")
        });
        std::thread::sleep(Duration::from_millis(300));
        pty.press("\x03");
        wait_for("the count", || root.file("signals").exists() && !counted(&root).is_empty());
        assert_eq!(counted(&root), "SIGINT");
    }
}

fn a_closing_terminal_lets_the_client_save() {
    let server = Server::start(Db::Sqlite);
    let root = counter_root(&server);
    let mut pty = typed_in_a_shell(&root, "python3 counter.py prompt");
    pty.see("question?");
    pty.press("yes\n");
    pty.see("ready");
    // The shell passes this to its jobs; at its exit the kernel sends it to the terminal's holder.
    kill(pty.pid(), SIGHUP).unwrap();
    wait_for("the count", || root.file("signals").exists() && !counted(&root).is_empty());
    assert_eq!(counted(&root), "SIGTERM");
}

fn a_real_client_prompts_and_saves_on_ctrl_c(client: Client) {
    let server = Server::start(Db::Sqlite);
    let root = Root::new(client, Via::Run, &server.admin(), Root::GATED);
    let mut pty = Pty::start(&root.command("apply"));
    pty.see("Enter a value");
    pty.press("yes\n");
    root.wait_at_gate();
    pty.press("\x03");
    assert_eq!(pty.exit_code(), 1);
    pty.see("Interrupt received");
    assert!(!pty.screen().contains("Two interrupts"));
    assert_eq!(server.admin().lock_id(Root::PATH), None);
    assert_eq!(root.addresses()[0], "terraform_data.first");

    // As a CI system cancels a job: no terminal, and SIGTERM to the whole group.
    std::fs::remove_file(root.file("at-gate")).unwrap();
    let running =
        Running::start(&mut root.command("apply -auto-approve -replace terraform_data.first"));
    root.wait_at_gate();
    killpg(running.pid(), SIGTERM).unwrap();
    assert!(!running.finish().fails("Interrupt received").stdout.contains("Two interrupts"));
    assert_eq!(server.admin().lock_id(Root::PATH), None);
}

#[test]
fn a_destructive_command_asks_on_a_terminal() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    for (answer, code, status) in [("no\n", 1, 200), ("yes\n", 0, 410)] {
        let mut pty = Pty::start(admin.command("state delete a").current_dir(&server.folder));
        pty.see("Delete a?");
        pty.press(answer);
        assert_eq!((pty.exit_code(), admin.read("a").status), (code, status));
    }
}
