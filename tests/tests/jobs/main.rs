//! Jobs as users meet them: the real binary, real daemons and real supervisors.

mod accounts;
mod attached;
mod batch;
mod figures;
mod many;
mod placement;
mod several_hosts;
mod supervision;

use std::{fs, path::PathBuf, process::Command};

use gpushare_tests::{Cli, Daemon, Lab, eventually, eventually_some, is_root, steps::*};
use serde_json::{Value, json};

fn host_of(record: &Value) -> &str {
    record["gpus"][0]["host"].as_str().unwrap()
}

/// Submits a script under the name `job`.
#[track_caller]
fn submit(host: &Daemon, flags: &str, script: &str) -> Value {
    shell(host, &format!("submit --name job {flags}"), script).json()
}

/// Waits until it has succeeded, and gives what it printed.
#[track_caller]
fn output(host: &Daemon, id: &str) -> String {
    host.cli("wait").arg(id).ok();
    host.cli("logs").arg(id).ok()
}
