//! Real daemons on a network that breaks. See docs/testing.md.

mod addresses;
mod chaos;
mod checker;
mod history;
mod partitions;
mod soak;
mod user;

use gpushare_tests::{Daemon, eventually};
use serde_json::Value;

/// Waits until `host` hears exactly these hosts, directly or not, and takes the rest for silent.
#[track_caller]
fn wait_until_it_hears(host: &Daemon, heard: &[usize]) {
    eventually(&format!("{} hears only {heard:?}", host.name()), || {
        let status = host.status();
        let expected = |index| if heard.contains(&index) { "up" } else { "silent" };
        let mut hosts = status["hosts"].as_array().unwrap().iter().enumerate();
        hosts.all(|(index, seen)| seen["state"] == expected(index))
    });
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).into()
}
