//! What `doctor` finds on each machine, with a daemon and without.

use std::{net::TcpListener, os::unix::fs::symlink};

use fake_nvml::{Fault, GPU_LOST, VERSION_MISMATCH};
use gpushare_tests::is_root;

use crate::*;

#[test]
fn a_sound_lab_passes_every_check_and_then_each_fault_is_named_with_its_mend() {
    let [first, mut second] = Lab::new().hosts(1);
    let passed = ["daemon", "config", "driver", "port", "reachability", "clock", "versions", "folders"];
    let passed = passed.map(|check| format!("ok {check} gpu01,gpu02"));
    let mut expected: Vec<(&str, &str)> = passed.iter().map(|start| (start.as_str(), "")).collect();
    expected.push(("warning lab_key gpu01", "gpushare key backup FILE --home"));
    assert_eq!(finds(second.cli("doctor"), &expected)["verdict"], "warning");
    assert_eq!(finds(first.cli("doctor --peer gpu02"), &expected)["seen_from"], "gpu02");
    // The test connections are not taken for a stranger's messages.
    assert_eq!(first.status()["dropped"]["strangers"], 0);

    first.cli("key backup").arg(first.lab().folder().join("backup")).ok();
    finds(second.cli("doctor"), &[("ok lab_key gpu01", "backed up")]);

    chmod(second.home().join("host.key"), 0o644);
    chmod(second.home(), 0o777);
    fs::remove_file(second.home().join("socket")).unwrap();
    fs::remove_file(first.home().join("lab.key")).unwrap();
    let key = format!("chmod 600 {}", second.home().join("host.key").display());
    let down = format!("gpushare down --home {}`", second.home().display());
    let faults = [
        ("problem permissions gpu02", key.as_str()),
        ("problem permissions gpu02", "any user may write in"),
        ("problem permissions gpu02: the socket", down.as_str()),
        ("problem lab_key gpu01", "gpushare key recover"),
    ];
    finds(first.cli("doctor"), &faults);
    finds(second.cli("doctor"), &[("problem daemon gpu02: the socket", &down)]);

    second.kill();
    let diagnosis = finds(first.cli("doctor"), &[("problem daemon gpu02: silent", "gpushare up")]);
    assert_eq!(diagnosis["examined"], serde_json::json!(["gpu01"]));
    let printed = first.cli("doctor").run().stdout;
    assert_says(
        &printed,
        &["problem  daemon        gpu02: silent", "to mend it", "2 problems", "1 host checked"],
    );
}

#[test]
fn a_lost_card_an_older_driver_and_a_mismatched_one_are_found() {
    let lab = Lab::new();
    let mut old = Scenario { driver_version: "535.9.01".into(), ..Scenario::idle(2) };
    old.cards[1].fail(&["Utilization"], Fault::Error(GPU_LOST));
    let (first, mut driver) = with_driver(&lab, "gpu01", Scenario::idle(1));
    let (second, _driver) = with_driver(&lab, "gpu02", old);
    let (first, _second) = (first.start(), second.start());
    first.wait_for_gpus("faulty", 1);
    let found = [
        ("problem driver gpu02: card 1 is faulty", "reboot"),
        ("warning driver gpu02: driver 535.9.01 is older than gpu01's 550.54.15", "gpushare drain gpu02"),
        ("warning port gpu01", "127.0.0.1"),
        ("warning port gpu02", "127.0.0.1"),
    ];
    finds(first.cli("doctor"), &found);

    driver.change(|scenario| scenario.faults.extend([(String::new(), Fault::Error(VERSION_MISMATCH))]));
    gpushare_tests::eventually("the driver fails", || first.view_of("gpu01")["gpu_problem"].is_string());
    finds(first.cli("doctor"), &[("problem driver gpu01", "differ in version")]);
}

#[test]
fn an_upgrade_behind_the_daemons_back_closed_devices_and_a_full_disk_are_found() {
    if !is_root() {
        return;
    }
    let lab = Lab::new();
    let (setup, driver) = with_driver(&lab, "gpu01", Scenario::idle(1));
    let upgraded = driver.library().with_extension("560.1.02");
    fs::rename(driver.library(), &upgraded).unwrap();
    symlink(upgraded, driver.library()).unwrap();
    let mounts = "mount -t tmpfs none /sys/module; mkdir /sys/module/nvidia; echo 550.54.15 > /sys/module/nvidia/version
        touch null; mount --bind /dev/null null; mount -t tmpfs none /dev; touch /dev/null; mount --bind null /dev/null
        install -m 660 null /dev/nvidia0; install -m 666 null /dev/nvidiactl";
    let host = setup.mounting(mounts).start();
    let found = [
        ("problem driver gpu01: the kernel runs driver 550.54.15 and the library is 560.1.02", "reboot"),
        ("warning permissions gpu01: not every user may open /dev/nvidia0,", "group"),
    ];
    finds(host.cli("doctor"), &found);

    let small = lab.new_folder("small");
    for (script, found) in
        [("", "has only 1 MiB free"), ("fallocate -l 1M \"$GPUSHARE_HOME/big\";", "No space left")]
    {
        let script = format!(
            "mount -t tmpfs -o size=1M,mode=755 none \"$GPUSHARE_HOME\"; {script} exec \"$0\" \"$@\""
        );
        let launcher = ["unshare", "--mount", "--net", "sh", "-ec", &script].map(Into::into);
        let launcher = [&launcher[..], &[gpushare_tests::binary().into()]].concat();
        let doctor = lab.cli("doctor").env("GPUSHARE_HOME", &small).envs(&driver).launcher(&launcher);
        finds(doctor, &[("problem disk", found)]);
    }
}

#[test]
fn with_no_daemon_it_checks_the_machine_and_says_to_start_one() {
    let lab = Lab::new();
    let (setup, driver) = with_driver(&lab, "gpu01", Scenario::idle(1));
    let mut host = setup.start();
    host.stop();
    let sound = [
        ("problem daemon gpu01", &*format!("gpushare up --home {}`", host.home().display())),
        ("ok driver", "550.54.15"),
        ("ok port", &format!("port {} is free", host.address().port())),
        ("ok permissions", ""),
    ];
    finds(host.cli("doctor").envs(&driver), &sound);

    let _squatter = TcpListener::bind(host.address()).unwrap();
    fs::write(host.home().join("config.toml"), "\n[nonsense]\n").unwrap();
    let mut driver = driver;
    driver.change(|scenario| {
        scenario.faults.extend([(String::new(), Fault::Error(fake_nvml::DRIVER_NOT_LOADED))])
    });
    let diagnosis = finds(
        host.cli("doctor").envs(&driver),
        &[("problem port", "is in use"), ("problem config", "line 2")],
    );
    assert_says(&lines(&diagnosis, "driver").concat(), &["is not loaded"]);
}

trait WithDriver {
    fn envs(self, driver: &Install) -> Self;
}

impl WithDriver for Cli {
    fn envs(self, driver: &Install) -> Self {
        driver.environment().into_iter().fold(self, |cli, (name, value)| cli.env(name, value))
    }
}
