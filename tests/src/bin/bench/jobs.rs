//! Times jobs and reads their memory, against three daemons on loopback with 8 GPUs each.

use std::{fs, io, process::Stdio, time::Instant};

use gpushare_tests::{Daemon, Lab, eventually_some, megabytes};

use crate::{
    figures::{Goals, Spread, timed_output},
    race::{RUNS, until_started},
};

const START_GOAL_MS: f64 = 25.0;
const ARRAY_GOAL_MS: f64 = 100.0;
/// What an array may add to `queue`, beside one ordinary waiting job.
const QUEUE_MARGIN_MS: f64 = 1.0;
const SUPERVISOR_GOAL_MB: f64 = 3.0;
const LOG_BYTES: u64 = 5_000_000_000;
/// Of the reader, and of what the daemons grow by.
const LOG_GOAL_MB: f64 = 30.0;

pub fn measure(goals: &mut Goals) {
    let hosts: [Daemon; 3] = Lab::new().hosts(8);
    let asker = &hosts[0];
    let (named, chosen) = (submit_to_start(asker, "gpu02"), submit_to_start(asker, "gpu[02-03]"));
    let supervisor_mb = supervisor_mb(asker);

    let held = ["gpu01", "gpu02", "gpu03"].map(|host| asker.cli("reserve -g 8 --host").arg(host).json());
    let queue_with = |flags: &str| {
        asker.cli(&format!("submit {flags} -- true")).ok();
        let times = Spread::over(RUNS, || timed_output(asker.cli("queue")).0);
        asker.cli("cancel last").ok();
        times
    };
    let (plain_queue, array_queue) = (queue_with(""), queue_with("--array 0-99999"));
    let array = Spread::over(RUNS, || {
        let elapsed = timed_output(asker.cli("submit --array 0-99999 -- true")).0;
        asker.cli("cancel last").ok();
        elapsed
    });
    held.iter().for_each(|held| drop(asker.cli("release").arg(held["id"].as_str().unwrap()).ok()));
    let (reader_mb, growth_mb) = read_a_large_log(&hosts);

    goals.faster_than("Submit to start, on one other host", named, START_GOAL_MS);
    goals.faster_than("Submit to start, on either of two other hosts", chosen, START_GOAL_MS);
    goals.faster_than("`submit` of an array of 100,000", array, ARRAY_GOAL_MS);
    goals.faster_than("`queue` with one job", plain_queue, 10.0);
    let margin = ((plain_queue.median + QUEUE_MARGIN_MS) * 10.0).floor() / 10.0;
    goals.faster_than("`queue` with that array", array_queue, margin);
    goals.smaller_than("A supervisor's private memory", supervisor_mb, SUPERVISOR_GOAL_MB);
    goals.smaller_than("`logs` of 5 GB, most resident", reader_mb, LOG_GOAL_MB);
    goals.smaller_than("What a daemon's peak grew by meanwhile", growth_mb, LOG_GOAL_MB);
}

fn submit_to_start(asker: &Daemon, hosts: &str) -> Spread {
    Spread::over(RUNS, || {
        let submit = asker.cli(&format!("submit --host {hosts} --"));
        let took = until_started(asker.lab().folder(), |words| {
            let mut command = submit.command();
            command.args(words);
            command
        });
        asker.wait_for_gpus("free", 24);
        took
    })
}

fn supervisor_mb(asker: &Daemon) -> f64 {
    asker.cli("submit --host gpu02 -- sh -c").arg("sleep 3; echo $PPID; sleep 1000").ok();
    let pid: u32 =
        eventually_some("the job has run for a while", || asker.cli("logs last").ok().trim().parse().ok());
    let private = ["Private_Clean", "Private_Dirty"].map(|field| megabytes(pid, "smaps_rollup", field));
    asker.cli("cancel last").ok();
    asker.wait_for_gpus("free", 24);
    private.iter().sum()
}

fn read_a_large_log(hosts: &[Daemon]) -> (f64, f64) {
    let asker = &hosts[0];
    asker.cli(&format!("submit --host gpu02 -o large.log -- truncate -s {LOG_BYTES} large.log")).ok();
    asker.cli("wait last").ok();
    let peak = |host: &Daemon| megabytes(host.pid(), "status", "VmHWM");
    let before: Vec<f64> = hosts.iter().map(peak).collect();
    let (began, mut reader) =
        (Instant::now(), asker.cli("logs last").command().stdout(Stdio::piped()).spawn().unwrap());
    let (mut printed, mut reader_mb, mut count) = (reader.stdout.take().unwrap(), 0.0f64, 0);
    while let piece @ 1.. =
        io::copy(&mut io::Read::take(&mut printed, LOG_BYTES / 10), &mut io::sink()).unwrap()
    {
        count += piece;
        reader_mb = reader_mb.max(megabytes(reader.id(), "status", "VmHWM"));
        eprintln!(
            "read {} MB of a log on another host in {:.1} s",
            count / 1_000_000,
            began.elapsed().as_secs_f64()
        );
    }
    assert!(reader.wait().unwrap().success() && count == LOG_BYTES);
    fs::remove_file(asker.lab().folder().join("large.log")).unwrap();
    (reader_mb, hosts.iter().zip(before).map(|(host, before)| peak(host) - before).fold(0.0, f64::max))
}
