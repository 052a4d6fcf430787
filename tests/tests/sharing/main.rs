//! Fair sharing as users meet it: the real binary and real daemons, with the policy's times shortened.

mod access;
mod bookings;
mod endings;
mod events;
mod explanations;
mod fair_share;
mod idle;
mod names;
mod notices;
mod policy;
mod preemption;
mod receivers;
mod unreserved;

use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    time::{SystemTime, UNIX_EPOCH},
};

use fake_nvml::{Install, Process, Scenario};
use gpushare_crdt::Timestamp;
use gpushare_tests::{Cli, Daemon, Lab, eventually, eventually_some, is_root, steps::*};
use serde_json::{Value, json};

const HOUR: i64 = 3_600_000;

fn one_host(gpus: u32, settings: &[&str]) -> Daemon {
    let [host] = Lab::new().hosts(gpus);
    set(&host, settings);
    host
}

/// Each is a key and a value.
#[track_caller]
fn set(host: &Daemon, settings: &[&str]) {
    for setting in settings {
        host.cli(&format!("policy set {setting}")).ok();
    }
}

/// Reserves, and demands the state that the request is then in.
#[track_caller]
fn reserve(host: &Daemon, user: &str, flags: &str, state: &str) -> String {
    let request = host.cli(&format!("reserve {flags}")).user(user).json();
    once(state, host, id(&request));
    id(&request).into()
}

/// Submits a script under the name `job`, as the account that runs the tests, and waits until it is active.
#[track_caller]
fn start_job(host: &Daemon, flags: &str, script: &str) -> String {
    let job = shell(host, &format!("submit --name job {flags}"), script).json();
    once("active", host, id(&job));
    id(&job).into()
}

fn me() -> String {
    gpushare_daemon::accounts::user_name(nix::unistd::getuid().as_raw())
}

/// Waits until the file holds these words, and gives all of it.
#[track_caller]
fn holds(host: &Daemon, name: &str, words: &str) -> String {
    let read = || fs::read_to_string(file(host, name)).ok().filter(|text| text.contains(words));
    eventually_some(&format!("{name} holds {words:?}"), read)
}

#[track_caller]
fn show(host: &Daemon, id: &str) -> Value {
    host.cli("show").arg(id).json()
}

#[track_caller]
fn inbox(host: &Daemon, user: &str) -> Vec<String> {
    let letters = host.cli("inbox").user(user).json();
    letters.as_array().unwrap().iter().map(|letter| letter["text"].as_str().unwrap().into()).collect()
}

/// Waits for a message with these words, and gives all of it.
#[track_caller]
fn told(host: &Daemon, user: &str, words: &str) -> String {
    eventually_some(&format!("{user} is told {words:?}"), || {
        inbox(host, user).into_iter().find(|text| text.contains(words))
    })
}

/// In milliseconds since 1970, as all times here are.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64
}

#[track_caller]
fn time(value: &Value) -> i64 {
    serde_json::from_value::<Timestamp>(value.clone()).unwrap().millis()
}

/// A whole hour, at least this many from now.
fn hours_ahead(hours: i64) -> i64 {
    (now() / HOUR + 1 + hours) * HOUR
}

/// As `--at` takes it.
fn typed(time: i64) -> String {
    json!(Timestamp::from_millis(time)).as_str().unwrap().into()
}

/// A lab of one host with a fake driver, so that real processes can be on its cards. Its mail goes to the file
/// `mail`.
fn with_driver(gpus: u32, settings: &[&str]) -> (Daemon, Install) {
    let lab = Lab::new();
    let driver = Install::new(&lab.new_folder("driver"), Scenario::idle(gpus));
    driver.add_library(&[]);
    prepare(
        &lab,
        r#"mkdir bin; printf '%s\n' '#!/bin/sh' '{ echo "$@"; cat; } >> "$GPUSHARE_TEST_LAB/mail"' > bin/sendmail
           chmod +x bin/sendmail"#,
    );
    let setup = lab.host("gpu01").env("PATH", format!("{}/bin:/usr/bin:/bin", lab.folder().display()));
    let host =
        driver.environment().into_iter().fold(setup, |setup, (name, value)| setup.env(name, value)).start();
    host.wait_for_gpus("free", gpus as usize);
    set(&host, settings);
    (host, driver)
}

/// A process with the driver's library loaded, as a GPU program has. Dropping it kills it.
struct Program(Child);

impl Program {
    /// Starts it on the first card, and waits until the daemon knows whose it is.
    #[track_caller]
    fn start(host: &Daemon, driver: &mut Install, uid: Option<u32>) -> Self {
        let mut command = Command::new("cat");
        if let Some(uid) = uid {
            command.uid(uid).gid(uid);
        }
        command.env("LD_PRELOAD", driver.library()).stdin(Stdio::piped()).stdout(Stdio::null());
        let program = Self(command.spawn().unwrap());
        driver.change(|driver| driver.cards[0].processes = vec![Process::compute(program.0.id(), 4000)]);
        eventually("the program is seen", || host.gpus()[0]["processes"][0]["user"].is_string());
        program
    }

    fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }

    fn end(self, driver: &mut Install) {
        driver.change(|driver| driver.cards[0].processes.clear());
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
