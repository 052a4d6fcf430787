//! `scripts/check-hardware`, against the fake library and a stand-in for nvidia-smi.

use std::{
    env, fs,
    process::{Command, Output},
};

use fake_nvml::{Install, Process, Scenario};
use gpushare_tests::{Lab, binary, skipped};

use crate::NO_SUCH_PID;

/// Its idle cards are those of [`Scenario::idle`], and card 0 has a process.
const NVIDIA_SMI: &str = r#"#!/bin/sh
uuid=GPU-fa4e0000-0000-0000-0000-00000000000
case $1 in
-i) echo "$uuid$2" ;;
--query-compute-apps=*) echo "${uuid}0, 5000000" ;;
*)
    echo "${uuid}0, 0, 00000000:2A:00.0, 0000000001000, 550.54.15, 40960, 701, 0, 32, 22, 57.10, 400.00, Fake A100"
    echo "${uuid}1, 1, 00000000:2B:00.0, [N/A], 550.54.15, 40960, 0, 0, 31, [N/A], 55.50, 400.00, Fake A100"
    ;;
esac
"#;

fn check(edit: impl FnOnce(&mut Scenario)) -> Option<Output> {
    if Command::new("jq").arg("--version").output().is_err() {
        skipped("it needs jq");
        return None;
    }
    let lab = Lab::new();
    let (tools, scratch) = (lab.new_folder("tools"), lab.new_folder("scratch"));
    let mut driver = Install::new(&tools, Scenario::idle(2));
    driver.add_library(&[]);
    driver.change(|driver| {
        driver.cards[0].processes.push(Process::compute(NO_SUCH_PID, 700));
        driver.cards[1].fail(&["Serial", "FanSpeed"], fake_nvml::Fault::Error(fake_nvml::NOT_SUPPORTED));
        edit(driver);
    });
    // Copied by another process, or a fork in another thread could leave it busy for writing.
    fs::write(tools.join("script"), NVIDIA_SMI).unwrap();
    assert!(
        Command::new("install")
            .args(["script", "nvidia-smi"])
            .current_dir(&tools)
            .status()
            .unwrap()
            .success()
    );

    let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/check-hardware"))
        .arg(binary())
        .env_clear()
        .env("PATH", format!("{}:{}", tools.display(), env::var("PATH").unwrap()))
        .env("TMPDIR", &scratch)
        .envs(driver.environment())
        .output()
        .unwrap();
    assert_eq!(fs::read_dir(scratch).unwrap().count(), 0, "it left files behind");
    Some(output)
}

#[test]
fn it_passes_when_the_readings_agree() {
    let Some(output) = check(|_| {}) else { return };
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{output:?}");
    assert!(printed.contains("Running a command on GPU 1"), "{printed}");
    assert!(printed.ends_with("Passed: 2 x Fake A100, driver 550.54.15\n"), "{printed}");
}

#[test]
fn it_names_each_figure_that_differs() {
    let Some(output) = check(|driver| {
        driver.cards[0].processes[0].pid += 1;
        driver.cards[1].temperature = 80;
    }) else {
        return;
    };
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let expected = [
        "GPU 0 pids: gpushare says [5000001], nvidia-smi says [5000000]",
        "GPU 1 temperature_c: gpushare says 80, nvidia-smi says 31",
    ];
    assert_eq!(complaint.lines().skip(1).collect::<Vec<_>>(), expected, "{complaint}");
}
