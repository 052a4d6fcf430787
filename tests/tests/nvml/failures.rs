//! Cards and drivers that are lost, hang or crash, and what the daemon does about its reader.

use std::{fs, path::Path, process::Command};

use fake_nvml::{
    DRIVER_NOT_LOADED,
    Fault::{self, Crash, Error, Hang},
    GPU_LOST, NO_PERMISSION, RESET_REQUIRED, Scenario, UNKNOWN, VERSION_MISMATCH,
};
use gpushare_tests::{binary, eventually, eventually_some, skipped};

use crate::{Host, column, prepare, says};

fn failing(call: &str, fault: Fault) -> Scenario {
    Scenario { faults: [(call.into(), fault)].into(), ..Scenario::idle(1) }
}

fn has_exited(pid: u32) -> bool {
    fs::read_to_string(format!("/proc/{pid}/stat")).map_or(true, |stat| stat.contains(") Z "))
}

#[test]
fn broken_cards_are_faulty_and_the_rest_are_handed_out() {
    let mut scenario = Scenario::idle(6);
    scenario.cards[5].recovery_action = 1;
    scenario.cards[0].fail(&["HandleByIndex"], Error(UNKNOWN));
    scenario.cards[1].fail(&[""], Error(GPU_LOST));
    scenario.cards[3].fail(&["HandleByIndex"], Error(NO_PERMISSION));
    scenario.cards[4].fail(&["Temperature"], Error(RESET_REQUIRED));
    let host = Host::start(scenario);

    let cards = host.cards_in(&["faulty", "faulty", "free", "faulty", "faulty", "faulty"]);
    for (index, cause) in
        [(0, "cannot open it"), (1, "off the bus"), (3, "permissions"), (4, "reset"), (5, "reset")]
    {
        assert!(says(&cards[index]["detail"], cause), "{}", cards[index]);
    }
    assert_eq!(host.daemon.cli("reserve --now").json()["gpus"][0]["index"], 2);
    host.daemon.cli("reserve --now").fails(3);
}

#[test]
fn a_card_that_is_lost_keeps_its_identity_and_can_come_back() {
    let mut host = Host::start(Scenario::idle(2));
    let before = host.cards_in(&["free", "free"]);
    host.driver.change(|driver| driver.cards[0].fail(&[""], Error(GPU_LOST)));
    let after = host.cards_in(&["faulty", "free"]);
    assert_eq!(column(&after, "uuid"), column(&before, "uuid"));
    assert!(after[0]["memory_used_mib"].is_null());

    host.driver.change(|driver| driver.cards[0].faults.clear());
    host.cards_in(&["free", "free"]);
}

#[test]
fn a_card_that_hangs_costs_the_others_nothing() {
    let mut host = Host::start(Scenario::idle(2));
    host.cards_in(&["free", "free"]);
    host.driver.change(|driver| driver.cards[0].fail(&["Utilization"], Hang));
    let cards = host.cards_in(&["faulty", "free"]);
    assert!(says(&cards[0]["detail"], "does not answer"), "{}", cards[0]);

    let readers = host.readers();
    let threads = || fs::read_dir(format!("/proc/{}/task", readers[0])).unwrap().count();
    let threads_before = threads();
    for temperature in [70, 71] {
        host.driver.change(|driver| driver.cards[1].temperature = temperature);
        host.cards_when("the good card is still read", |cards| cards[1]["temperature_c"] == temperature);
    }
    assert_eq!((host.readers(), threads()), (readers.clone(), threads_before));

    host.driver.change(|driver| driver.cards[0].faults.clear());
    host.cards_in(&["free", "free"]);
}

#[test]
fn a_driver_that_hangs_leaves_its_cards_unknown_and_at_most_one_reader() {
    let mut host = Host::start(Scenario::idle(1));
    host.cards_in(&["free"]);
    let first = host.readers();
    host.driver.change(|driver| *driver = failing("GetCount", Hang));
    host.wait_for_problem("does not answer");
    host.cards_in(&["unknown"]);
    host.daemon.cli("reserve --now").fails(3);
    eventually("another reader has taken the place of the first", || {
        let readers = host.readers();
        assert!(readers.len() <= 1, "{readers:?}");
        !readers.is_empty() && readers != first
    });

    host.driver.change(|driver| driver.faults.clear());
    host.cards_in(&["free"]);
}

#[test]
fn a_daemon_serves_while_init_hangs_and_its_reader_dies_with_it() {
    let mut host = Host::start(failing("Init", Hang));
    host.wait_for_problem("not answered yet");
    assert_eq!(host.view()["state"], "up");
    let reader = eventually_some("there is a reader", || host.readers().pop());
    host.daemon.kill();
    eventually("the reader has gone", || has_exited(reader));
}

#[test]
fn a_crash_costs_only_the_reader_even_after_the_binary_was_replaced() {
    let (setup, driver) = prepare(Scenario::idle(1));
    driver.add_library(&[]);
    let copy = driver.library().with_file_name("gpushare");
    assert!(Command::new("install").arg(binary()).arg(&copy).status().unwrap().success());
    let mut host = Host { daemon: setup.launcher([&copy]).start(), driver };
    host.cards_in(&["free"]);
    fs::remove_file(&copy).unwrap();
    fs::write(&copy, "not a program").unwrap();

    host.driver.change(|driver| driver.cards[0].fail(&["MemoryInfo"], Crash));
    host.wait_for_problem("crashed");
    host.cards_in(&["unknown"]);
    host.driver.change(|driver| driver.cards[0].faults.clear());
    host.cards_in(&["free"]);
}

#[test]
fn a_driver_that_cannot_be_used_is_explained_and_tried_again() {
    let mut host = Host::start(failing("Init", Error(VERSION_MISMATCH)));
    host.wait_for_problem("differ in version, as after an upgrade; reboot");
    host.driver.change(|driver| *driver = failing("Init", Error(DRIVER_NOT_LOADED)));
    host.wait_for_problem("driver is not loaded");
    host.driver.change(|driver| driver.faults.clear());
    host.cards_in(&["free"]);
    assert!(host.view()["gpu_problem"].is_null());
}

#[test]
fn a_host_without_the_library_is_a_member_without_gpus_until_it_gets_one() {
    if Path::new("/proc/driver/nvidia").exists() || Command::new("nvidia-smi").arg("-h").output().is_ok() {
        return skipped("this machine has a real NVIDIA driver");
    }
    let (setup, driver) = prepare(Scenario::idle(1));
    let host = Host { daemon: setup.start(), driver };
    host.wait_for_problem("libnvidia-ml.so.1 cannot be loaded");
    assert!(host.daemon.gpus().is_empty());
    assert!(host.daemon.cli("status").ok().contains("install the NVIDIA driver"));
    eventually("no reader is left idling", || host.readers().is_empty());

    host.driver.add_library(&[]);
    host.cards_in(&["free"]);
}
