//! Times whole commands, from process start to exit, against three daemons on loopback with 8 GPUs each.

use std::{
    fs,
    process::ExitCode,
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_tests::{Cli, Daemon, Lab, binary};
use serde_json::Value;

const RUNS: usize = 300;
/// Long enough for start-up to be over and for several heartbeats.
const IDLE: Duration = Duration::from_secs(10);

const STATUS_GOAL_MS: f64 = 10.0;
const RESERVE_GOAL_MS: f64 = 20.0;
const IDLE_GOAL_MB: f64 = 40.0;

fn main() -> ExitCode {
    let lab = Lab::new();
    eprintln!("starting three daemons of {} in {}", binary().display(), lab.folder().display());
    let hosts: [Daemon; 3] = lab.hosts(8);
    let asker = &hosts[0];

    eprintln!("leaving them idle for {} s", IDLE.as_secs());
    sleep(IDLE);
    let idle_mb = hosts.iter().map(resident_mb).fold(0.0, f64::max);

    let status = latencies("status", || timed(asker.cli("status")).0);
    let reserve = |hosts: &str| {
        latencies(&format!("reserve on {hosts}"), || {
            let (elapsed, printed) = timed(asker.cli("reserve --now --for 1h --json --host").arg(hosts));
            let held: Value = serde_json::from_slice(&printed).unwrap();
            assert!(held["state"] == "active" && held["gpus"][0]["host"] != asker.name(), "{held}");
            asker.cli("release").arg(held["id"].as_str().unwrap()).ok();
            asker.wait_for_gpus("free", 24);
            elapsed
        })
    };
    // A request for one host is kept by that host. With a choice, the asker keeps it and waits for offers.
    let (named, chosen) = (reserve("gpu02"), reserve("gpu[02-03]"));

    println!("{:<36}{:>10}{:>10}{:>10}", format!("{RUNS} runs each"), "median", "99th", "goal");
    let met = [
        row("status", status.0, Some(status.1), STATUS_GOAL_MS, "ms"),
        row("reserve on one other host", named.0, Some(named.1), RESERVE_GOAL_MS, "ms"),
        row("reserve on either other host", chosen.0, Some(chosen.1), RESERVE_GOAL_MS, "ms"),
        row("largest idle daemon, resident", idle_mb, None, IDLE_GOAL_MB, "MB"),
    ];
    if met.contains(&false) { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

fn timed(cli: Cli) -> (Duration, Vec<u8>) {
    let mut command = cli.command();
    let start = Instant::now();
    let output = command.output().unwrap();
    let elapsed = start.elapsed();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (elapsed, output.stdout)
}

/// The median and the 99th percentile, in milliseconds.
fn latencies(what: &str, run: impl FnMut() -> Duration) -> (f64, f64) {
    eprintln!("timing {what}");
    let mut times: Vec<_> = std::iter::repeat_with(run).take(RUNS).collect();
    times.sort();
    let percentile = |percent: usize| times[(RUNS * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
    (percentile(50), percentile(99))
}

fn resident_mb(daemon: &Daemon) -> f64 {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB")).unwrap();
    kib.trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

/// Prints one figure, and returns whether it meets its goal.
fn row(what: &str, figure: f64, tail: Option<f64>, goal: f64, unit: &str) -> bool {
    let tail = tail.map_or(String::new(), |tail| format!("{tail:.1} {unit}"));
    let verdict = if figure < goal { "met" } else { "MISSED" };
    println!("{what:<36}{figure:>7.1} {unit}{tail:>10}{goal:>7} {unit}  {verdict}");
    figure < goal
}
