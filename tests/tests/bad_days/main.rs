//! Real daemons on machines that fail them. See docs/testing.md.

mod clocks;
mod databases;
mod disks;
mod floods;
mod resources;

use std::fs;

use gpushare_tests::{Daemon, Lab, eventually, eventually_some, is_root, steps::*};
use serde_json::json;

fn holders(host: &Daemon) -> Vec<String> {
    let gpus = host.gpus();
    let holders = gpus.iter().flat_map(|gpu| gpu["holders"].as_array().unwrap());
    holders.map(|holder| holder["user"].as_str().unwrap().into()).collect()
}

/// It notes each start in the file `starts`, and ends with 5 at [`resume`].
fn start_job(via: &Daemon, flags: &str) -> String {
    let job = shell(via, &format!("submit {flags}"), "echo $$ >> starts; pause; exit 5").json();
    written(via, "starts");
    id(&job).into()
}

/// The job of [`start_job`] has run on, and only once.
#[track_caller]
fn assert_ends_truly(host: &Daemon, job: &str) {
    resume(host);
    assert_has(&once("ended", host, job), json!({"outcome": "failed", "exit_code": 5}));
    assert_eq!(written(host, "starts").lines().count(), 1);
}

#[track_caller]
fn refuses_saying(host: &Daemon, words: &str) {
    eventually(&format!("{} says {words:?}", host.name()), || {
        host.cli("reserve --now --host").arg(host.name()).fails(1).contains(words)
    });
}
