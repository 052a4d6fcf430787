//! Labs of real `gpushare daemon` processes, on loopback or on a [`Network`] that can be broken.
//!
//! ```no_run
//! use gpushare_tests::{Lab, eventually};
//!
//! let [mut gpu01, gpu02] = Lab::new().hosts(8);
//! let held = gpu01.cli("reserve --host gpu02 --now").user("alice").json();
//! assert_eq!(held["gpus"][0]["host"], "gpu02");
//! gpu01.kill();
//! eventually("gpu01 is silent", || gpu02.view_of("gpu01")["state"] == "silent");
//! ```
//!
//! `cargo test --workspace` builds the binary. With `--test NAME`, add `--test binary` to have it rebuilt.

pub mod books;
mod command;
mod daemon;
mod files;
mod lab;
mod memory;
mod network;
pub mod snapshots;
pub mod steps;
mod terminal;
mod waiting;
mod wrong_clock;

pub use command::{Cli, Finished, Running};
pub use daemon::{Daemon, Setup, hold_a_port};
pub use files::{binary, gpus_xml, shared};
pub use lab::Lab;
pub use memory::megabytes;
pub use network::{Network, Picture, agreement, wait_for_agreement};
pub use snapshots::keeps_json;
pub use terminal::Terminal;
pub use waiting::{eventually, eventually_some};
pub use wrong_clock::WrongClock;

/// Whether commands can be run as other accounts. If not, it says that the test is skipped.
pub fn is_root() -> bool {
    let root = nix::unistd::geteuid().is_root();
    if !root {
        skipped("it needs root");
    }
    root
}

/// Skips a test for want of something that `.ci/run` provides, which in CI is a failure.
pub fn skipped_outside_ci(why: &str) {
    assert!(!std::env::var("CI").is_ok_and(|ci| ci == "true"), "CI may not skip this test, but {why}");
    skipped(why);
}

/// Writes past the test runner's capture, so that a skip is seen although the test passes, and to the file
/// from which `scripts/test` lists the skips.
pub fn skipped(why: &str) {
    use std::io::Write;
    let line = format!("skipped {}: {why}\n", std::thread::current().name().unwrap_or("a test"));
    let _ = std::io::stderr().write_all(line.as_bytes());
    if let Some(list) = std::env::var_os("GPUSHARE_TEST_SKIPS") {
        std::fs::File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
    }
}
