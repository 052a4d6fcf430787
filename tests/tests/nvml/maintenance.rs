//! Draining a host to replace its driver, and faults that last until `resume`.

use std::{fs, process::Command};

use fake_nvml::{DRIVER_NOT_LOADED, Fault, Process, Scenario};
use gpushare_tests::{
    Daemon, Lab, eventually, gpus_xml,
    steps::{assert_says, id},
};
use serde_json::json;

use crate::{Host, assert_has, column, me, prepare, says};

fn alarms(daemon: &Daemon, user: &str) -> Vec<String> {
    let inbox = daemon.cli("inbox").user(user).json();
    let faults = inbox.as_array().unwrap().iter().filter(|mail| mail["topic"] == "gpu_fault");
    faults.map(|mail| mail["text"].as_str().unwrap().into()).collect()
}

#[test]
fn a_driver_is_replaced_between_drain_and_resume() {
    let mut host = Host::start(Scenario::idle(2));
    let stranger = host.program(None);
    host.driver.change(|driver| driver.cards[1].processes = vec![Process::compute(stranger.pid(), 900)]);
    host.cards_in(&["free", "busy"]);
    let held = host.daemon.cli("reserve --now --for 1h").user("alice").json();
    let mut drain = host.daemon.cli("drain gpu01.example.edu --reason driver --wait --json").spawn();
    eventually("it says what it waits for", || drain.stderr().contains("until"));
    assert_says(&drain.stderr(), &["gpu01:0: waiting for alice's", id(&held)]);
    assert!(drain.is_running() && host.driver.is_open());

    host.daemon.cli("release").arg(id(&held)).ok();
    let drained = drain.wait();
    assert!(!host.driver.is_open() && host.readers().is_empty());
    assert_says(&drained.stderr, &["has let go", &format!("{}'s head (pid {})", me(), stranger.pid())]);
    assert_eq!(drained.json()[0]["reason"], "driver");
    drop(stranger);
    eventually("the stranger is no longer named", || host.view()["gpu_problem"].is_null());

    let opened = host.driver.times_opened();
    let waiting = host.daemon.cli("reserve --host gpu01:0").user("bob").json();
    host.daemon.restart();
    host.daemon.cli("drain gpu01 --wait").ok();
    assert_eq!(column(&host.daemon.gpus(), "state"), ["drained", "drained"]);
    assert_eq!(host.driver.times_opened(), opened);

    // The new driver counts the cards the other way round.
    host.driver.change(|driver| {
        *driver = Scenario { driver_version: "580.1".into(), ..Scenario::idle(2) };
        driver.cards.reverse();
    });
    assert_says(&host.daemon.cli("resume gpu01").run().stderr, &["gpu01 now has driver 580.1"]);
    host.cards_in(&["free", "held"]);
    assert_eq!(host.daemon.cli("env").arg(id(&waiting)).json()["CUDA_VISIBLE_DEVICES"], "1");
    let told = alarms(&host.daemon, &me());
    assert!(told.len() == 1 && told[0].contains("card 0 is now card 1"), "{told:?}");
}

#[test]
fn a_process_with_a_device_open_is_named_though_the_driver_never_listed_it() {
    let (setup, driver) = prepare(Scenario::idle(1));
    if !gpushare_tests::is_root()
        || !Command::new("unshare").args(["--mount", "true"]).status().is_ok_and(|end| end.success())
    {
        return gpushare_tests::skipped("no mount namespace can be made");
    }
    driver.add_library(&[]);
    let host = Host { daemon: setup.start(), driver };
    let script = "mount -t tmpfs none /dev && exec 3>/dev/nvidiactl && exec head";
    let mut command = Command::new("unshare");
    let holder = crate::Program(
        command.args(["--mount", "sh", "-c", script]).stdin(std::process::Stdio::piped()).spawn().unwrap(),
    );
    host.daemon.cli("drain gpu01 --wait").ok();
    host.wait_for_problem(&format!("head (pid {})", holder.pid()));
}

#[test]
fn xids_and_memory_errors_take_cards_out_until_another_host_resumes_them() {
    let mut scenario = Scenario::idle(4);
    scenario.cards[1].ecc_errors = [0, 7];
    let mut host = Host::start(scenario);
    host.cards_in(&["free"; 4]);
    let other = host.daemon.lab().host("login").gpus(0).start();
    host.daemon.cli("policy set admins ada").ok();
    let held = host.daemon.cli("reserve --now --host gpu01:0").user("alice").json();
    host.driver.change(|driver| {
        driver.cards[0].xids = vec![48, 45];
        driver.cards[1].xids = vec![13, 31, 43];
        driver.cards[2].ecc_errors = [1, 1];
        driver.cards[3].has_remap_failed = true;
    });
    eventually("the program's Xids have been judged", || host.daemon.log().contains("Xid 43"));
    host.cards_in(&["faulty", "free", "faulty", "faulty"]);
    host.daemon.restart();
    let cards = host.cards_in(&["faulty", "free", "faulty", "faulty"]);
    assert!(says(&cards[0]["detail"], "(Xid 48)"), "{}", cards[0]);
    assert_has(&host.daemon.status()["faults"][0], json!({"host": "gpu01", "index": 0, "xid": 48}));
    let told = alarms(&host.daemon, "ada");
    assert_eq!(told.len(), 3, "{told:?}");
    assert_says(&told.concat(), &["--gpu-reset -i 0", "(ECC)", "replaced", "gpushare resume gpu01"]);
    assert_eq!(alarms(&host.daemon, "alice").len(), 1);
    assert_eq!(host.daemon.cli("show").arg(id(&held)).json()["state"], "active");

    other.wait_for_gpus("faulty", 3);
    other.cli("resume gpu01").user("alice").fails(1);
    let said = other.cli("resume gpu01:2").user("ada").run().stderr;
    assert_says(&said, &["gpu01:2 is back in service", "(ECC)"]);
    assert!(!said.contains("out of service"), "{said}");
    host.cards_in(&["faulty", "free", "free", "faulty"]);
    other.cli("resume gpu01").user("ada").ok();
    host.daemon.restart();
    host.cards_in(&["held", "free", "free", "free"]);
    assert_eq!(alarms(&host.daemon, "ada").len(), 3);
}

#[test]
fn a_driver_without_events_or_ecc_is_read_all_the_same() {
    let missing = ["nvmlEventSetCreate", "nvmlDeviceGetTotalEccErrors", "nvmlDeviceGetRemappedRows"];
    Host::without_symbols(&missing, Scenario::idle(1)).cards_in(&["free"]);
}

#[test]
fn cards_are_not_forgotten_while_the_driver_is_not_loaded() {
    let mut host = Host::start(Scenario::idle(2));
    host.cards_in(&["free", "free"]);
    host.daemon.cli("drain gpu01 --wait").ok();
    host.driver.change(|driver| driver.faults = [("Init".into(), Fault::Error(DRIVER_NOT_LOADED))].into());
    assert_says(&host.daemon.cli("resume gpu01").run().stderr, &["warning", "driver is not loaded"]);
    assert_eq!(host.daemon.gpus().len(), 2);
    host.daemon.cli("reserve --now").fails(3);
}

#[test]
fn a_capture_with_a_new_memory_error_takes_its_card_out() {
    let [host] = Lab::new().hosts(1);
    let errors =
        "<ecc_errors><volatile><dram_uncorrectable>1</dram_uncorrectable></volatile></ecc_errors></gpu>";
    fs::write(host.gpus_file(), gpus_xml(1).replace("</gpu>", errors)).unwrap();
    host.wait_for_gpus("faulty", 1);
    host.cli("resume gpu01:0").ok();
    assert_eq!(host.gpus()[0]["state"], "free");
}

#[test]
fn waiting_for_a_card_or_a_later_drain_ends_with_it_or_with_a_resume() {
    let [first, second] = Lab::new().hosts(2);
    first.cli("reserve --now --host gpu02:0").ok();
    assert_says(&first.cli("drain gpu02:1 --wait").run().stderr, &["nothing is held on gpu02:1"]);
    assert_eq!(second.view_of("gpu02")["has_let_go"], false);

    let later = first.cli("drain gpu01 --wait --at").arg("tomorrow 23:00").spawn();
    eventually("it waits for the start", || later.stderr().contains("when the drain starts"));
    first.cli("resume gpu01").ok();
    assert_says(&later.wait().fails(1), &["gpu01 was resumed"]);
}
