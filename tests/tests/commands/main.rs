//! The commands as users meet them: the real binary, against real daemons.

mod bad_input;
mod chores;
mod demo;
mod lab_commands;
mod reservations;
mod run;
mod screens;
mod terminal;
mod waiting;

use std::fs;

use gpushare_tests::{
    Cli, Daemon, Lab, Running, eventually,
    steps::{id, is_alive, once, resume, written},
};
use serde_json::Value;

fn one_host(gpus: u32) -> Daemon {
    let [host] = Lab::new().hosts(gpus);
    host
}

/// `gpu01:0 gpu01:1`.
fn cards(reservation: &Value) -> String {
    let card = |gpu: &Value| format!("{}:{}", gpu["host"].as_str().unwrap(), gpu["index"]);
    reservation["gpus"].as_array().unwrap().iter().map(card).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn queue(host: &Daemon) -> Vec<Value> {
    host.cli("queue").json().as_array().unwrap().clone()
}

#[track_caller]
fn says(command: &Running, text: &str) {
    eventually(&format!("the command says {text:?}"), || command.stderr().contains(text));
}

/// A `run`, named `job`, of this shell script. In the script, `pause` lasts until [`resume`].
fn job(host: &Daemon, flags: &str, script: &str) -> Cli {
    let pause = "pause() { while [ ! -e resume ]; do sleep 0.05; done; }";
    host.cli(&format!("run --name job {flags} -- sh -c")).arg(format!("{pause}; {script}"))
}

/// The letter that `ps` would show, unless the process has ended.
fn process_state(pid: &str) -> Option<char> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next().filter(|state| !"ZX".contains(*state))
}

/// Demands this status, no output, and one line that holds these words and a next step.
#[track_caller]
fn refused(command: Cli, status: i32, words: &str) {
    let finished = command.run();
    assert_eq!(finished.stdout, "", "{finished:?}");
    let line = finished.fails(status);
    assert!(line.starts_with("gpushare: ") && line.contains("; ") && line.lines().count() == 1, "{line}");
    assert!(line.contains(words), "{words:?} is not in {line}");
}
