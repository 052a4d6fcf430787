//! The daemon's real NVML code, run against the fake library.

mod check_hardware;
mod drivers;
mod failures;
mod maintenance;
mod usage;

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use fake_nvml::{Install, Scenario};
use gpushare_tests::{Daemon, Lab, Setup, eventually, eventually_some, steps::assert_has};
use serde_json::Value;

/// A lab of one host, gpu01, with a fake driver.
struct Host {
    daemon: Daemon,
    driver: Install,
}

impl Host {
    fn start(scenario: Scenario) -> Self {
        Self::without_symbols(&[], scenario)
    }

    fn without_symbols(symbols: &[&str], scenario: Scenario) -> Self {
        let (setup, driver) = prepare(scenario);
        driver.add_library(symbols);
        Self { daemon: setup.start(), driver }
    }

    fn view(&self) -> Value {
        self.daemon.view_of("gpu01")
    }

    /// Waits until the cards are as `wanted`, and returns them.
    #[track_caller]
    fn cards_when(&self, what: &str, wanted: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        eventually_some(what, || Some(self.daemon.gpus()).filter(|cards| !cards.is_empty() && wanted(cards)))
    }

    #[track_caller]
    fn cards_in(&self, states: &[&str]) -> Vec<Value> {
        self.cards_when(&format!("the cards are {states:?}"), |cards| column(cards, "state") == states)
    }

    #[track_caller]
    fn wait_for_problem(&self, words: &str) {
        eventually(&format!("the host's problem is {words:?}"), || says(&self.view()["gpu_problem"], words));
    }

    /// The daemon's child processes, zombies included.
    fn readers(&self) -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.daemon.pid())).unwrap().flatten();
        let lists = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
        lists.collect::<Vec<_>>().join(" ").split_whitespace().map(|pid| pid.parse().unwrap()).collect()
    }

    /// A process with the driver's library loaded, as a GPU program has, and a secret for an argument.
    fn program(&self, uid: Option<u32>) -> Program {
        let mut command = Command::new("head");
        command.args(["-", "secret-token"]).env("LD_PRELOAD", self.driver.library());
        if let Some(uid) = uid {
            command.uid(uid).gid(uid);
        }
        Program(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap())
    }
}

fn prepare(scenario: Scenario) -> (Setup, Install) {
    let lab = Lab::new();
    let driver = Install::new(&lab.new_folder("driver"), scenario);
    let setup = driver
        .environment()
        .into_iter()
        .fold(lab.host("gpu01"), |setup, (name, value)| setup.env(name, value));
    (setup, driver)
}

struct Program(Child);

impl Program {
    fn pid(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Above the largest pid that Linux gives out.
const NO_SUCH_PID: u32 = 5_000_000;

fn me() -> String {
    gpushare_daemon::accounts::user_name(nix::unistd::getuid().as_raw())
}

fn column(rows: &[Value], field: &str) -> Vec<Value> {
    rows.iter().map(|row| row[field].clone()).collect()
}

fn says(text: &Value, words: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(words))
}
