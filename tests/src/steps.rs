//! Steps that many tests take: running a script, waiting for a state, and looking at an answer.

use std::{fs, path::PathBuf, process::Command};

use serde_json::Value;

use crate::{Cli, Daemon, Lab, eventually_some};

pub fn id(record: &Value) -> &str {
    record["id"].as_str().unwrap()
}

/// `gpushare WORDS -- sh -c SCRIPT`. In the script, `pause` lasts until [`resume`].
pub fn shell(host: &Daemon, words: &str, script: &str) -> Cli {
    let pause = r#"pause() { while [ ! -e "$GPUSHARE_TEST_LAB/resume" ]; do sleep 0.05; done; }"#;
    host.cli(&format!("{words} -- sh -c")).arg(format!("{pause}; {script}"))
}

pub fn file(host: &Daemon, name: &str) -> PathBuf {
    host.lab().folder().join(name)
}

pub fn resume(host: &Daemon) {
    fs::write(file(host, "resume"), "").unwrap();
}

/// Waits until a script has written a line to this file.
#[track_caller]
pub fn written(host: &Daemon, name: &str) -> String {
    let read = || fs::read_to_string(file(host, name)).ok().filter(|text| text.ends_with('\n'));
    eventually_some(&format!("{name} is written"), read).trim().into()
}

#[track_caller]
pub fn shown_when(host: &Daemon, id: &str, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
    eventually_some(&format!("{id} {what}"), || {
        let shown = host.cli("show --json").arg(id).run();
        shown.status.success().then(|| shown.json()).filter(&is_it)
    })
}

#[track_caller]
pub fn once(state: &str, host: &Daemon, id: &str) -> Value {
    shown_when(host, id, &format!("is {state}"), |shown| shown["state"] == state)
}

pub fn is_alive(pid: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with(['Z', 'X']))
}

/// Runs a shell script in the lab's folder. Programs are written this way, since a fork in another thread could
/// leave a file that this process wrote busy.
#[track_caller]
pub fn prepare(lab: &Lab, script: &str) {
    let ran = Command::new("sh").args(["-ec", script]).current_dir(lab.folder()).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");
}

/// `value` has every field of `expected`.
#[track_caller]
pub fn assert_has(value: &Value, expected: Value) {
    for (field, expected) in expected.as_object().unwrap() {
        assert_eq!(value.get(field), Some(expected), "{field} of {value:#}");
    }
}

/// Wherever its lines are broken.
#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    let unbroken = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for word in words {
        assert!(unbroken(text).contains(&unbroken(word)), "{word:?} is not in:\n{text}");
    }
}
