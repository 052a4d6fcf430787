//! Cards in use outside a reservation, and whose use that is.

use fake_nvml::{Process, Scenario};
use gpushare_tests::{binary, is_root, skipped};
use serde_json::json;

use crate::{Host, NO_SUCH_PID, assert_has, me, says};

#[test]
fn a_user_may_claim_a_card_that_only_their_own_processes_use() {
    let mut host = Host::start(Scenario::idle(2));
    let program = host.program(None);
    host.driver.change(|driver| {
        let mine = Process::compute(program.pid(), 4000);
        driver.cards[0].processes = vec![mine];
        driver.cards[1].processes = vec![mine, Process::compute(NO_SUCH_PID, 100)];
    });
    host.cards_when("the program is seen", |cards| {
        cards.iter().all(|card| card["processes"][0]["user"] == me())
    });

    host.daemon.cli("reserve --now --host gpu01:0").user("someone-else").fails(3);
    host.daemon.cli("reserve --now --host gpu01:1").fails(3);
    assert_eq!(host.daemon.cli("reserve --now --host gpu01:0").json()["state"], "active");
}

#[test]
fn a_desktop_is_ignored_and_the_list_and_the_threshold_can_be_set() {
    let mut host = Host::start(Scenario::idle(3));
    let program = host.program(None);
    host.driver.change(|driver| {
        driver.cards[0].processes.push(Process::graphics(NO_SUCH_PID, 150));
        driver.cards[1].processes.push(Process::compute(program.pid(), 300));
        driver.cards[2].unlisted_mib = 2000;
    });
    host.cards_when("the desktop is seen", |cards| cards[0]["processes"][0]["kind"] == "graphics");
    host.cards_in(&["free", "busy", "busy"]);

    host.daemon.cli("policy set busy.ignore head").ok();
    host.cards_in(&["free", "free", "busy"]);
    host.daemon.cli("policy set busy.memory 4G").ok();
    host.cards_in(&["free", "free", "free"]);
}

#[test]
fn a_released_card_is_not_granted_again_while_a_process_is_on_it() {
    let mut host = Host::start(Scenario::idle(1));
    host.cards_in(&["free"]);
    host.daemon.cli("reserve --now").user("alice").ok();
    assert_eq!(host.daemon.cli("reserve").user("bob").json()["state"], "queued");

    // The release comes straight after, so no periodic reading is likely to have seen the process.
    host.driver.change(|driver| driver.cards[0].processes.push(Process::compute(NO_SUCH_PID, 8000)));
    host.daemon.cli("release last").user("alice").ok();
    host.cards_in(&["busy"]);
    assert_eq!(host.daemon.cli("show last").user("bob").json()["state"], "queued");

    host.driver.change(|driver| driver.cards[0].processes.clear());
    assert_eq!(host.cards_in(&["held"])[0]["holders"][0]["user"], "bob");
}

#[test]
fn a_pid_that_names_nothing_here_is_an_unknown_owner() {
    let mut scenario = Scenario::idle(1);
    scenario.cards[0].processes.push(Process::compute(NO_SUCH_PID, 32_768));
    let cards = Host::start(scenario).cards_in(&["busy"]);
    assert_has(&cards[0]["processes"][0], json!({"pid": NO_SUCH_PID, "user": null, "name": null}));
    assert!(says(&cards[0]["detail"], "PID namespace"), "{}", cards[0]);
}

#[test]
fn in_a_container_a_host_pid_is_not_blamed_on_the_process_that_has_it_there() {
    let contained = ["--pid", "--fork", "--kill-child", "--mount-proc"];
    let tried = std::process::Command::new("unshare").args(contained).arg("true").output();
    if !tried.is_ok_and(|tried| tried.status.success()) {
        return skipped("it needs the right to make a PID namespace");
    }
    // Inside, pid 1 is the daemon.
    let mut scenario = Scenario::idle(1);
    scenario.cards[0].processes.push(Process::compute(1, 32_768));
    let (setup, driver) = crate::prepare(scenario);
    driver.add_library(&[]);
    let binary = binary();
    let daemon = setup.launcher(["unshare"].into_iter().chain(contained).chain(binary.to_str())).start();
    let cards = Host { daemon, driver }.cards_in(&["busy"]);
    assert_has(&cards[0]["processes"][0], json!({"pid": 1, "user": null, "name": null}));
}

#[test]
fn an_account_without_a_name_is_shown_by_its_number() {
    if !is_root() {
        return;
    }
    let mut host = Host::start(Scenario::idle(1));
    let program = host.program(Some(54_321));
    host.driver.change(|driver| driver.cards[0].processes.push(Process::compute(program.pid(), 500)));
    let cards = host.cards_when("the user is seen", |cards| cards[0]["processes"][0]["user"].is_string());
    assert_has(&cards[0]["processes"][0], json!({"user": "54321", "name": "head"}));

    host.daemon.cli("reserve --now --host gpu01:0").uid(54_322).fails(3);
    assert_eq!(host.daemon.cli("reserve --now --host gpu01:0").uid(54_321).json()["user"], "54321");
}
