//! Healthy hosts, with drivers and cards of different kinds.

use fake_nvml::{Card, Fault::Error, NO_PERMISSION, NOT_SUPPORTED, Process, Scenario, UNKNOWN};
use serde_json::json;

use crate::{Host, NO_SUCH_PID, assert_has, column, me, says};

const V2_LISTS: [&str; 2] =
    ["nvmlDeviceGetComputeRunningProcesses_v2", "nvmlDeviceGetGraphicsRunningProcesses_v2"];

#[test]
fn a_healthy_host_shows_every_figure_and_its_processes() {
    let mut host = Host::start(Scenario::idle(2));
    let program = host.program(None);
    host.driver.change(|driver| {
        let card = &mut driver.cards[1];
        (card.utilization, card.memory_utilization) = (97, 41);
        card.processes.push(Process { graphics: true, ..Process::compute(program.pid(), 3000) });
    });

    let cards = host.cards_when("the program is seen, with its load", |cards| {
        cards[1]["processes"][0]["user"] == me() && cards[1]["memory_used_mib"] == 3000
    });
    assert_eq!(column(&cards, "state"), ["free", "busy"]);
    let expected = json!({
        "index": 1, "uuid": host.driver.scenario().cards[1].uuid, "name": "Fake A100", "serial": "0000000001001",
        "bus_id": "00000000:2B:00.0", "minor_number": 6, "memory_total_mib": 40960, "memory_reserved_mib": 900,
        "utilization_percent": 97, "memory_utilization_percent": 41, "temperature_c": 31, "fan_percent": 22,
        "power_w": 55.5, "power_limit_w": 400.0, "mig": false,
        "processes": [{"pid": program.pid(), "user": me(), "memory_mib": 3000, "name": "head", "kind": "both"}],
    });
    assert_has(&cards[1], expected);

    let view = host.view();
    assert_has(&view, json!({"driver_version": "550.54.15", "cuda_version": "12.4", "simulated": false}));
    assert!(view["cpu_count"].as_u64() > Some(0) && view["ram_total_mib"].as_u64() > Some(0), "{view}");
    assert!(view["top_process"]["ram_mib"].as_u64() > Some(0), "{view}");
    assert!(!host.daemon.status().to_string().contains("secret-token"));
}

#[test]
fn driver_470_is_read_through_its_older_calls() {
    let mut scenario = Scenario { driver_version: "470.74".into(), cuda_version: 11040, ..Scenario::idle(2) };
    scenario.cards[1].processes.push(Process::compute(NO_SUCH_PID, 100));
    let newer = [
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetComputeRunningProcesses_v3",
        "nvmlDeviceGetGraphicsRunningProcesses_v3",
    ];
    let cards = Host::without_symbols(&newer, scenario).cards_in(&["free", "busy"]);
    // Its own 900 MiB counts as used, and yet the idle card is free.
    assert_has(&cards[0], json!({"memory_used_mib": 900, "memory_reserved_mib": null, "fan_percent": 22}));
    assert_has(&cards[1]["processes"][0], json!({"pid": NO_SUCH_PID, "memory_mib": 100}));
}

fn assert_lists_a_crowd(without: &[&str], mut scenario: Scenario) {
    let pids: Vec<u32> = (NO_SUCH_PID..).take(40).collect();
    scenario.cards[0].processes = pids.iter().map(|&pid| Process::compute(pid, 10)).collect();
    let cards = Host::without_symbols(without, scenario).cards_in(&["busy"]);
    let processes = cards[0]["processes"].as_array().unwrap();
    assert_eq!(column(processes, "pid"), pids);
    assert_eq!(column(processes, "memory_mib"), [10; 40]);
}

#[test]
fn the_overlong_records_of_driver_535_are_never_asked_for() {
    assert_lists_a_crowd(&[], Scenario { long_v3_records: true, ..Scenario::idle(1) });
}

#[test]
fn a_driver_without_the_older_process_calls_is_asked_the_newer() {
    assert_lists_a_crowd(&V2_LISTS, Scenario::idle(1));
}

#[test]
fn a_gb10_has_no_memory_figures_and_can_still_be_judged() {
    let mut scenario = Scenario::idle(2);
    for card in &mut scenario.cards {
        card.fail(&["MemoryInfo", "FanSpeed", "Limit", "Serial", "MigMode"], Error(NOT_SUPPORTED));
    }
    scenario.cards[1].processes.push(Process::compute(NO_SUCH_PID, 60_000));
    let cards = Host::start(scenario).cards_in(&["free", "busy"]);
    let expected = json!({
        "memory_total_mib": null, "memory_used_mib": null, "fan_percent": null, "power_limit_w": null,
        "serial": null, "utilization_percent": 0, "power_w": 55.5,
    });
    assert_has(&cards[0], expected);
}

#[test]
fn under_wsl_a_card_without_a_process_list_is_unknown_not_free() {
    let mut scenario = Scenario::idle(1);
    scenario.cards[0].fail(&["MemoryInfo_v2"], Error(UNKNOWN));
    scenario.cards[0].fail(&["Utilization", "RunningProcesses", "MinorNumber"], Error(NOT_SUPPORTED));
    let host = Host::start(scenario);
    let cards = host.cards_in(&["unknown"]);
    assert_has(
        &cards[0],
        json!({"memory_total_mib": 40960, "utilization_percent": null, "minor_number": null}),
    );
    assert!(says(&cards[0]["detail"], "does not list its processes"), "{}", cards[0]);
    host.daemon.cli("reserve --now").fails(3);
}

#[test]
fn a_mig_card_shows_its_instances_and_is_not_handed_out() {
    let instance = |uuid: &str, processes| {
        Some(Card {
            uuid: uuid.into(),
            name: "MIG 3g.20gb".into(),
            total_mib: 19_968,
            processes,
            ..Card::idle(0)
        })
    };
    let mut scenario = Scenario::idle(2);
    let split = &mut scenario.cards[0];
    split.mig_slots =
        vec![instance("MIG-a", vec![]), None, instance("MIG-b", vec![Process::compute(NO_SUCH_PID, 700)])];
    split.fail(&["MemoryInfo", "RunningProcesses"], Error(NO_PERMISSION));
    split.fail(&["Utilization"], Error(NOT_SUPPORTED));
    let host = Host::start(scenario);

    let cards = host.cards_in(&["unknown", "free"]);
    let instances = json!([
        {"index": 0, "uuid": "MIG-a", "name": "MIG 3g.20gb", "memory_total_mib": 19968, "memory_used_mib": 0},
        {"index": 2, "uuid": "MIG-b", "name": "MIG 3g.20gb", "memory_total_mib": 19968, "memory_used_mib": 700},
    ]);
    assert_has(&cards[0], json!({"mig": true, "mig_instances": instances, "utilization_percent": null}));
    assert_eq!(cards[0]["processes"][0]["pid"], NO_SUCH_PID);
    assert_eq!(host.daemon.cli("reserve --now").json()["gpus"][0]["index"], 1);
    host.daemon.cli("reserve --now").fails(3);
}
