//! Times whole commands, from process start to exit, against three daemons on loopback with 8 GPUs each.

use std::{thread::sleep, time::Duration};

use gpushare_tests::{Daemon, Lab};
use serde_json::Value;

use crate::{
    crowd,
    figures::{Goals, Spread, timed_output},
    race::RUNS,
};

/// Long enough for start-up to be over and for several heartbeats.
const IDLE: Duration = Duration::from_secs(10);

const STATUS_GOAL_MS: f64 = 10.0;
const RESERVE_GOAL_MS: f64 = 20.0;
const IDLE_GOAL_MB: f64 = 40.0;

pub fn measure(goals: &mut Goals) {
    let hosts: [Daemon; 3] = Lab::new().hosts(8);
    let asker = &hosts[0];

    eprintln!("leaving them idle for {} s", IDLE.as_secs());
    sleep(IDLE);
    let idle_mb = hosts.iter().map(crowd::resident).fold(0.0, f64::max);

    let status = Spread::over(RUNS, || timed_output(asker.cli("status")).0);
    let reserve = |hosts: &str| {
        Spread::over(RUNS, || {
            let (elapsed, printed) =
                timed_output(asker.cli("reserve --now --for 1h --json --host").arg(hosts));
            let held: Value = serde_json::from_slice(&printed).unwrap();
            assert!(held["state"] == "active" && held["gpus"][0]["host"] != asker.name(), "{held}");
            asker.cli("release").arg(held["id"].as_str().unwrap()).ok();
            asker.wait_for_gpus("free", 24);
            elapsed
        })
    };
    // A request for one host is kept by that host. With a choice, the asker keeps it and waits for offers.
    let (named, chosen) = (reserve("gpu02"), reserve("gpu[02-03]"));

    goals.faster_than("`status`", status, STATUS_GOAL_MS);
    goals.faster_than("`reserve` on one other host", named, RESERVE_GOAL_MS);
    goals.faster_than("`reserve` on either of two other hosts", chosen, RESERVE_GOAL_MS);
    goals.smaller_than("The largest idle daemon, resident", idle_mb, IDLE_GOAL_MB);
}
