//! Jobs over HTTP.

use std::{fs, io::Read, process::Command};

use gpushare_tests::{eventually, megabytes};
use serde_json::{Value, json};

use crate::harness::{Web, web_hosts};

/// Submits it, waits until it has ended, and gives its record and its output.
#[track_caller]
fn run(web: &Web, job: Value) -> (Value, String) {
    let id = web.post("jobs", job).json()["id"].as_str().unwrap().to_owned();
    let ended = web.get(&format!("reservations/{id}/wait?timeout=2m")).json();
    let log = web.get(&format!("reservations/{id}/logs"));
    assert_eq!(log.status, 200, "{}", log.text);
    (ended, log.text)
}

#[test]
fn commands_sweeps_scripts_and_snapshots_run_on_another_host() {
    let [gpu01, _gpu02] = web_hosts(2);
    let (web, folder) = (Web::runner(&gpu01), gpu01.lab().new_folder("work"));
    let line = "echo $GPUSHARE_HOST $SEED $PWD $(umask)";
    let job = json!({"command": line, "host": "gpu02", "folder": folder, "environment": {"SEED": 7}, "name": "first"});
    let (ended, log) = run(&web, job);
    assert_eq!((&ended["exit_code"], log), (&json!(0), format!("gpu02 7 {} 0077\n", folder.display())));
    assert_eq!(web.get("reservations/first").json()["command"], json!(["sh", "-c", line]));

    let job = json!({"command": ["echo", "{lr}", 2, "$HOME"], "sweep": "lr=0.1,0.01", "after": "first", "folder": "/"});
    assert_eq!(run(&web, job).1, "0.1 2 $HOME\n0.01 2 $HOME\n");

    let script = "#!/bin/sh\r\n#SBATCH --array=0-1 --gpus=2 -p big\r\necho $1 $CUDA_VISIBLE_DEVICES\r\nexit $SLURM_ARRAY_TASK_ID\r\n";
    let job = json!({"script": script, "arguments": ["x"], "folder": "/"});
    let mut trial = job.clone();
    trial["dry_run"] = true.into();
    assert!(web.post("jobs", trial).json()["remarks"][0].as_str().unwrap().contains("-p big"));
    let (array, log) = run(&web, job);
    assert_eq!((&array["array"]["failed_tasks"], log.as_str()), (&json!("1"), "x 0,1\nx 0,1\n"));
    let again =
        web.post(&format!("reservations/{}/retry", array["id"].as_str().unwrap()), json!({"failed": true}));
    assert_eq!(again.json()["array"]["all_tasks"], "1");

    fs::create_dir(folder.join("code")).unwrap();
    fs::write(folder.join("code/data"), vec![b'x'; 600_000]).unwrap();
    let packed = Command::new("tar").args(["c", "code"]).current_dir(&folder).output().unwrap().stdout;
    let snapshot = web.send("POST", "snapshots?via=gpu02", &packed).json();
    assert_eq!((&snapshot["bytes"], &snapshot["host"]), (&json!(packed.len()), &json!("gpu02")));
    let job = json!({
        "command": "wc -c data", "snapshot": snapshot, "folder": "code", "host": "gpu01", "environment": {"HOME": folder},
    });
    let (ended, log) = run(&web, job);
    assert_eq!((&ended["keeper"], log.as_str()), (&json!("gpu02"), "600000 data\n"));
    assert!(web.send("POST", "snapshots", "PK").refused(400).contains("not a tar file"));

    for (job, said) in [
        (json!({}), "nothing to run"),
        (json!({"command": []}), "nothing to run"),
        (json!({"command": 5}), "command: it needs a list of words"),
        (json!({"command": "a\0b"}), "NUL"),
        (json!({"command": "true", "script": "true"}), "do not go together"),
        (json!({"command": "true", "array": "5-1"}), "array: "),
        (json!({"command": "true", "folder": "/", "environment": {"A=B": ""}}), "environment: "),
        (json!({"command": "true", "snapshot": snapshot, "folder": "../x"}), "not within the snapshot"),
    ] {
        let refusal = web.post("jobs", job).refused(400);
        assert!(refusal.contains(said), "{refusal}");
    }
}

#[test]
fn a_log_is_followed_as_it_is_written_and_only_by_who_may() {
    let [host] = web_hosts(1);
    let (web, folder) = (Web::runner(&host), host.lab().new_folder("work"));
    let line = "echo one; while [ ! -e go ]; do sleep 0.05; done; echo two # hunter2";
    let id = web.post("jobs", json!({"command": line, "folder": folder})).json()["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let path = |rest: &str| format!("reservations/{id}{rest}");
    let mut lines = web.lines(&path("/logs?follow"));
    assert_eq!(lines.next().unwrap(), "one");
    assert!(web.get(&path("/stats")).json()["stats"][0]["processes"].as_u64().unwrap() > 0);

    let (visitor, eve) = (Web::visitor(&host), Web::user(&host, "eve"));
    let without_jobs = visitor.bearing(host.cli("token").json()["token"].as_str().unwrap());
    visitor.get(&path("/logs")).refused(401);
    for other in [&eve, &without_jobs] {
        other.get(&path("/logs?follow=true")).refused(403);
        other.post("jobs", json!({"command": "true", "folder": "/"})).refused(403);
    }
    for other in [&visitor, &eve, &without_jobs] {
        let shown = other.get(&path("/stats"));
        assert_eq!(shown.json()["state"], "active");
        assert!(!shown.text.contains("hunter2") && !shown.text.contains("processes"), "{}", shown.text);
    }
    eve.post(&path("/cancel"), json!({})).refused(403);

    fs::write(folder.join("go"), "").unwrap();
    assert_eq!(lines.collect::<Vec<_>>(), ["two"]);
    assert_eq!(web.get(&path("/logs?lines=1")).text, "two\n");
    web.get(&path("/logs?rank=3")).refused(400);
}

#[test]
fn a_reader_that_stops_reading_holds_up_nothing_and_costs_no_memory() {
    const BYTES: u64 = 200 << 20;
    let [host] = web_hosts(1);
    let (web, folder) = (Web::runner(&host), host.lab().new_folder("work"));
    web.post(
        "jobs",
        json!({"command": format!("truncate -s {BYTES} out"), "output": "out", "folder": folder}),
    )
    .json();
    assert_eq!(web.get("reservations/last/wait?timeout=2m").json()["exit_code"], 0);
    let peak = || megabytes(host.pid(), "status", "VmHWM");
    let before = peak();

    let mut stalled = web.start("GET", "reservations/last/logs", &[]).unwrap().into_body().into_reader();
    stalled.read_exact(&mut [0; 1000]).unwrap();
    let mut whole = web.start("GET", "reservations/last/logs", &[]).unwrap().into_body().into_reader();
    assert_eq!(std::io::copy(&mut whole, &mut std::io::sink()).unwrap(), BYTES);
    assert_eq!(host.cli("reserve --now").json()["state"], "active");
    assert!(peak() - before < 40.0, "it grew from {before} to {} MB", peak());

    // Those who leave a job that has yet to start give their places back.
    web.post("jobs", json!({"command": "true", "folder": "/"})).json();
    let follow = || web.start("GET", "reservations/last/logs?follow", &[]).unwrap();
    let open: Vec<_> =
        std::iter::repeat_with(follow).take(40).take_while(|answer| answer.status() == 200).collect();
    assert!((30..32).contains(&open.len()), "{}", open.len());
    web.get("events").refused(429);
    drop(open);
    host.cli("cancel last").ok();
    eventually("there is room again", || follow().status() == 200);
}
