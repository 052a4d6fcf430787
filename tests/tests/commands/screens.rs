//! What users see, kept as snapshots. A stand-in daemon gives fixed answers, so that no id or time varies.

use std::{
    io::{BufRead, BufReader, Write},
    thread,
    time::{SystemTime, UNIX_EPOCH},
};

use gpushare_api::home::Home;
use gpushare_crdt::{PublicKey, Timestamp};
use gpushare_tests::Terminal;
use insta::assert_snapshot;
use serde_json::json;

use crate::*;

/// A command whose first call gets this answer.
fn answered(words: &str, answer: Value) -> Cli {
    let lab = Lab::new();
    let listener = Home(lab.folder().into()).bind().unwrap();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).read_line(&mut String::new()).unwrap();
        writeln!(stream, "{}", json!({ "Ok": answer })).unwrap();
    });
    lab.cli(words).env("GPUSHARE_HOME", lab.folder())
}

fn on_a_terminal(command: Cli) -> String {
    let mut terminal = Terminal::run(&command);
    assert_eq!(terminal.wait(), Some(0));
    terminal.screen()
}

/// Without colours, at 80 columns.
fn screen(words: &str, answer: Value) -> String {
    on_a_terminal(answered(words, answer).env("NO_COLOR", "1"))
}

fn in_two_days() -> Timestamp {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap();
    Timestamp::from_millis(now.as_millis() as i64).plus_seconds(2 * 86_400)
}

fn with(mut value: Value, changes: Value) -> Value {
    value.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    value
}

fn gpu(index: u32, state: &str, changes: Value) -> Value {
    let idle = json!({
        "index": index, "uuid": format!("GPU-{index}"), "name": "NVIDIA A100-SXM4-80GB", "mig": false,
        "state": state, "holders": [], "processes": [], "mig_instances": [],
        "memory_total_mib": 81_920, "memory_used_mib": 0, "utilization_percent": 0, "temperature_c": 31,
    });
    with(idle, changes)
}

fn status() -> Value {
    let host = |name: &str, changes| {
        let plain = json!({
            "name": name, "state": "up", "gpus": [], "id": PublicKey([1; 32]), "addresses": ["10.0.0.7:7370"],
            "simulated": false, "has_lab_key": false, "relayed": false,
        });
        with(plain, changes)
    };
    let python =
        json!([{"pid": 4242, "user": "bob", "memory_mib": 9216, "name": "python", "kind": "compute"}]);
    let holder = json!([{"id": "k3v9x2ab", "user": "alice", "ends": in_two_days(), "note": "ablations for the rebuttal, ETA Friday"}]);
    let unread = json!({"memory_used_mib": null, "utilization_percent": null, "temperature_c": null});
    let hosts = [
        host(
            "gpu01",
            json!({"has_lab_key": true, "gpus": [
                gpu(0, "held", json!({"holders": holder, "memory_used_mib": 70_000, "utilization_percent": 100, "temperature_c": 74})),
                gpu(1, "free", json!({})),
                gpu(2, "faulty", with(unread.clone(), json!({"detail": "it needs a reset"}))),
                gpu(3, "unknown", json!({"mig": true, "detail": "split by MIG", "mig_instances": [
                    {"index": 0, "name": "3g.40gb", "memory_total_mib": 40_192, "memory_used_mib": 37},
                ]})),
            ]}),
        ),
        host(
            "gpu02",
            json!({
                "version": "0.1.0", "driver_version": "570.86.15", "cuda_version": "12.8", "cpu_model": "EPYC 7543",
                "cpu_count": 64, "cpu_percent": 12.4, "load_average": 7.5, "ram_total_mib": 524_288, "ram_used_mib": 40_960,
                "top_process": {"pid": 4242, "user": "bob", "name": "python", "ram_mib": 20_480},
                "gpus": [
                    gpu(0, "busy", json!({
                        "processes": python, "memory_used_mib": 9300, "utilization_percent": 41, "fan_percent": 55,
                        "memory_utilization_percent": 20, "power_w": 180.2, "power_limit_w": 400.0,
                        "bus_id": "00000000:81:00.0", "minor_number": 0, "serial": "1320221",
                    })),
                    gpu(1, "free", json!({"name": "Tesla T4\u{1b}[2J", "memory_total_mib": 15_360})),
                ],
            }),
        ),
        host("gpu03", json!({"state": "silent", "silent_for_s": 754, "gpus": [gpu(0, "unknown", unread)]})),
        host("login", json!({"gpu_problem": "no NVIDIA driver is installed"})),
    ];
    json!({"status": {
        "hosts": hosts, "seen_from": "gpu01", "waiting": 1, "unread_messages": 2,
        "warnings": ["the clock of gpu02 is 5m ahead; set it"], "dropped": gpushare_api::Dropped::default(),
    }})
}

fn reservation(changes: Value) -> Value {
    let active = json!({
        "id": "k3v9x2ab", "user": "alice", "state": "active", "kind": "reservation", "keeper": "gpu01",
        "gpus": [{"host": "gpu01", "index": 0, "uuid": "GPU-0"}, {"host": "gpu01", "index": 1, "uuid": "GPU-1"}],
        "asked": {"gpus": 2, "hosts": [], "model": "a100"}, "duration_s": 14_400,
        "submitted": "2024-03-01T08:59:00Z", "starts": "2024-03-01T09:00:00Z", "ends": "2024-03-01T13:00:00Z",
    });
    with(active, changes)
}

fn waiting() -> Value {
    reservation(json!({
        "id": "m7q2c0de", "user": "bob", "state": "queued", "gpus": [], "starts": null, "ends": null,
        "place_in_line": 2, "expected_start": "2024-03-01T13:00:00Z",
        "reason": {"kind": "no_free_gpus", "need": 2, "most_free": 0, "held": 4, "busy": 0, "unusable": 0, "silent_hosts": []},
    }))
}

#[test]
fn the_lab() {
    assert_snapshot!("status", screen("", status()));
    assert_snapshot!("status_long", screen("status --long gpu02", status()));
    assert_snapshot!("hosts", screen("hosts", status()));
}

#[test]
fn colour_and_cutting_are_only_for_terminals() {
    assert!(on_a_terminal(answered("status", status())).contains("\x1b[32mfree"));
    let piped = answered("status", status()).ok();
    assert!(!piped.contains('\x1b') && piped.contains("ablations for the rebuttal, ETA Friday"));
}

#[test]
fn reservations() {
    let failed = reservation(
        json!({"state": "ended", "kind": "run", "outcome": "failed", "exit_code": 3, "name": "sweep"}),
    );
    let cancelled = with(
        waiting(),
        json!({"state": "ended", "outcome": "cancelled", "ended_by": "root", "ends": "2024-03-01T10:00:00Z"}),
    );
    let held = reservation(json!({"ends": in_two_days(), "note": "ablations for the rebuttal, ETA Friday"}));
    assert_snapshot!("queue", screen("queue", json!({"reservations": [held, waiting()]})));
    assert_snapshot!("history", screen("history", json!({"reservations": [failed, cancelled]})));
    assert_snapshot!("show", screen("show last", json!({"reservation": failed})));
    assert_snapshot!("reserve_granted", screen("reserve", json!({"reservation": reservation(json!({}))})));
    assert_snapshot!("reserve_queued", screen("reserve", json!({"reservation": waiting()})));
    assert_snapshot!("dry_run", screen("reserve --dry-run", json!({"reservation": waiting()})));
}

#[test]
fn messages() {
    let sent = "2024-03-01T09:00:00Z";
    let inbox = json!({"inbox": [
        {"from": "root", "text": "gpu02 reboots at noon.\r\nSorry!", "sent": sent, "to_everyone": true, "unread": false},
        {"from": "bob", "text": "done soon?", "sent": sent, "about": "gpu01:0", "to_everyone": false, "unread": true},
    ]});
    assert_snapshot!("inbox", screen("inbox", inbox));
}

#[test]
fn help() {
    let help = |words| on_a_terminal(Lab::new().cli(words).env("NO_COLOR", "1"));
    assert_snapshot!("help", help("--help"));
    assert_snapshot!("help_run", help("run --help"));
}
