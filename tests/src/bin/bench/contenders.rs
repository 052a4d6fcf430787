//! The three schedulers, as the commands that a user of each would type.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use gpushare_tests::{Daemon, Lab, eventually};
use tempfile::TempDir;

/// The argument with which this program runs inside the Slurm lab's namespaces.
pub const INSIDE_SLURM: &str = "--inside-slurm";

pub trait Contender {
    /// Runs `true` on one GPU, and waits for it.
    fn run(&self) -> Command;
    /// Queues a program for one GPU.
    fn submit(&self, words: &[&str]) -> Command;
    fn queue(&self) -> Command;
    fn status(&self) -> Option<Command>;
    fn is_idle(&self) -> bool;
    /// Has this many GPUs left for what is submitted, until `clear`.
    fn take_all_but(&mut self, gpus: u32);
    /// Ends whatever is held or waits.
    fn clear(&mut self);
    fn folder(&self) -> PathBuf;

    /// How many of a thousand waiting jobs it can hold.
    fn room(&self) -> usize {
        1000
    }

    /// It starts batch jobs on a timer, so that runs are slow and must be spread over its period.
    fn has_timer(&self) -> bool {
        false
    }
}

/// What it printed.
pub fn output(mut command: Command) -> String {
    let ran = command.stdin(Stdio::null()).output().unwrap();
    assert!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

/// Four hosts with four GPUs each. All is typed on the first, and runs on the others.
pub struct Gpushare {
    pub hosts: [Daemon; 4],
}

const ELSEWHERE: &str = "--host gpu[02-04]";

impl Gpushare {
    pub fn start() -> Self {
        Self { hosts: Lab::new().hosts(4) }
    }

    pub fn command(&self, words: &str) -> Command {
        self.hosts[0].cli(words).command()
    }
}

impl Contender for Gpushare {
    fn run(&self) -> Command {
        self.command(&format!("run {ELSEWHERE} -- true"))
    }

    fn submit(&self, words: &[&str]) -> Command {
        let mut command = self.command(&format!("submit {ELSEWHERE} --"));
        command.args(words);
        command
    }

    fn queue(&self) -> Command {
        self.command("queue")
    }

    fn status(&self) -> Option<Command> {
        Some(self.command("status"))
    }

    fn is_idle(&self) -> bool {
        output(self.command("queue --json")).trim() == "[]"
    }

    fn take_all_but(&mut self, gpus: u32) {
        for (host, count) in [("gpu02", 4), ("gpu03", 4), ("gpu04", 4 - gpus)] {
            output(self.command(&format!("reserve --now --for 1h -g {count} --host {host}")));
        }
    }

    fn clear(&mut self) {
        let runs_a_job = |row: &serde_json::Value| row["kind"] == "job" && row["state"] == "active";
        let queue = gpushare_tests::eventually_some("the last job has ended", || {
            Some(self.hosts[0].cli("queue").json())
                .filter(|queue| !queue.as_array().unwrap().iter().any(runs_a_job))
        });
        // From the back, so that nothing starts meanwhile.
        let ids = queue.as_array().unwrap().iter().rev().map(|row| row["id"].as_str().unwrap());
        let mut cancel = self.command("cancel");
        cancel.args(ids);
        output(cancel);
        eventually("nothing is left", || self.is_idle());
    }

    fn folder(&self) -> PathBuf {
        self.hosts[0].lab().folder().into()
    }
}

/// Four nodes with four GPUs each, in the lab that this program has been started in.
pub struct Slurm(TempDir);

impl Default for Slurm {
    fn default() -> Self {
        Self(TempDir::new().unwrap())
    }
}

impl Slurm {
    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let mut command = Command::new(format!("/usr/bin/{}", words.next().unwrap()));
        command.args(words).current_dir(&self.0);
        command
    }
}

impl Contender for Slurm {
    fn run(&self) -> Command {
        self.command("srun --gres=gpu:1 true")
    }

    fn submit(&self, words: &[&str]) -> Command {
        let mut command = self.command("sbatch --gres=gpu:1 --output=/dev/null --wrap");
        command.arg(format!("exec {}", shlex::try_join(words.iter().copied()).unwrap()));
        command
    }

    fn queue(&self) -> Command {
        self.command("squeue")
    }

    fn status(&self) -> Option<Command> {
        Some(self.command("sinfo"))
    }

    fn is_idle(&self) -> bool {
        output(self.command("squeue --noheader")).is_empty()
    }

    fn take_all_but(&mut self, gpus: u32) {
        for (node, count) in [(1, 4), (2, 4), (3, 4), (4, 4 - gpus)] {
            output(self.command(&format!("salloc --no-shell --gres=gpu:{count} --nodelist=node{node}")));
        }
    }

    fn clear(&mut self) {
        output(self.command("scancel --me --state=pending"));
        output(self.command("scancel --me"));
        eventually("nothing is left", || self.is_idle());
    }

    fn folder(&self) -> PathBuf {
        self.0.path().into()
    }

    fn has_timer(&self) -> bool {
        true
    }
}

/// One host with sixteen slots, and no notion of a GPU.
pub struct Spooler(TempDir);

const TSP: &str = "/usr/bin/tsp";

impl Spooler {
    pub fn start() -> Option<Self> {
        if !std::path::Path::new(TSP).exists() {
            eprintln!("task-spooler is skipped: it is not installed");
            return None;
        }
        Some(Self(TempDir::new().unwrap())).inspect(|new| new.order("-S 16"))
    }

    fn command(&self, flags: &str) -> Command {
        let mut command = Command::new(TSP);
        command.args(flags.split_whitespace()).current_dir(&self.0);
        command.env("TS_SOCKET", self.0.path().join("socket")).env("TMPDIR", self.0.path());
        command
    }

    fn order(&self, flags: &str) {
        self.command(flags).stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap();
    }
}

impl Contender for Spooler {
    fn run(&self) -> Command {
        self.command("-f -n true")
    }

    fn submit(&self, words: &[&str]) -> Command {
        let mut command = self.command("");
        command.args(words);
        command
    }

    fn queue(&self) -> Command {
        self.command("-l")
    }

    fn status(&self) -> Option<Command> {
        None
    }

    fn is_idle(&self) -> bool {
        let listed = output(self.queue());
        !listed.contains(" running ") && !listed.contains(" queued ")
    }

    fn take_all_but(&mut self, gpus: u32) {
        self.order("-C");
        self.order("-S 1");
        if gpus == 0 {
            self.order("sleep 3600");
        }
    }

    fn clear(&mut self) {
        let listed = output(self.queue());
        let queued = listed.lines().rev().filter(|line| line.contains(" queued "));
        queued.for_each(|line| self.order(&format!("-r {}", line.split(' ').next().unwrap())));
        if !self.is_idle() {
            self.order("-k");
        }
        eventually("nothing is left", || self.is_idle());
        self.order("-C");
        self.order("-S 16");
    }

    fn folder(&self) -> PathBuf {
        self.0.path().into()
    }

    /// It keeps a connection for each, and blocks when it has about a thousand.
    fn room(&self) -> usize {
        980
    }
}

impl Drop for Spooler {
    fn drop(&mut self) {
        self.order("-K");
    }
}
