//! `doctor`, `hosts --detail` and `bench`, with real daemons.

mod bench;
mod inventory;
mod machine;
mod network;
mod people;

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use fake_nvml::{Install, Scenario};
use gpushare_tests::{Cli, Daemon, Lab, Setup, eventually_some, steps::assert_says};
use serde_json::Value;

/// The first diagnosis that `is_it`. On a loaded machine an earlier one may lack a host's answer.
#[track_caller]
fn diagnosis_when(doctor: Cli, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
    eventually_some(what, || {
        let ran = doctor.clone().arg("--json").run();
        let diagnosis: Value = serde_json::from_str(&ran.stdout).ok()?;
        assert_eq!(ran.status.code(), Some((diagnosis["verdict"] == "problem").into()), "{diagnosis:#}");
        if !is_it(&diagnosis) {
            eprintln!("not yet: {diagnosis}");
            return None;
        }
        Some(diagnosis)
    })
}

/// Waits for one diagnosis that has all these findings. Each is the start of a [`line`], and words that it holds.
#[track_caller]
fn finds(doctor: Cli, findings: &[(&str, &str)]) -> Value {
    diagnosis_when(doctor, &format!("doctor finds {findings:?}"), |diagnosis| {
        let lines = lines(diagnosis, "");
        findings
            .iter()
            .all(|(start, words)| lines.iter().any(|line| line.starts_with(start) && line.contains(words)))
    })
}

/// A check's findings, or all of them.
fn lines(diagnosis: &Value, check: &str) -> Vec<String> {
    let findings = diagnosis["findings"].as_array().unwrap();
    findings.iter().filter(|finding| check.is_empty() || finding["check"] == check).map(line).collect()
}

/// `problem port gpu01,gpu02: TEXT => MEND`.
fn line(finding: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let hosts: Vec<String> = finding["hosts"].as_array().unwrap().iter().map(text).collect();
    let [verdict, check, said, mend] =
        ["verdict", "check", "text", "mend"].map(|field| text(&finding[field]));
    format!("{verdict} {check} {}: {said} => {mend}", hosts.join(","))
}

fn with_driver(lab: &Lab, name: &str, scenario: Scenario) -> (Setup, Install) {
    let driver = Install::new(&lab.new_folder("driver"), scenario);
    driver.add_library(&[]);
    let setup =
        driver.environment().into_iter().fold(lab.host(name), |setup, (name, value)| setup.env(name, value));
    (setup, driver)
}

fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, PermissionsExt::from_mode(mode)).unwrap();
}
