//! Times how long five daemons take to agree after a 2 | 3 split heals.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use gpushare_tests::{Daemon, Network, Picture, agreement, wait_for_agreement};

use crate::figures::{Goals, Spread};

/// Closest together where TCP's retransmissions and the daemons' time-outs come into play.
const CUT_SECONDS: [u64; 12] = [1, 2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 30];
/// They run side by side, since they mostly sleep. Each goes through every length.
const LABS: usize = 5;
const HEARTBEAT: Duration = Duration::from_secs(2);
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
const GIVE_UP: Duration = Duration::from_secs(120);
/// For every run.
const GOAL_MS: f64 = 5000.0;

pub fn measure(goals: &mut Goals) {
    let labs: Vec<_> = (0..LABS).map(|lab| thread::spawn(move || every_length(lab))).collect();
    let labs: Vec<_> =
        labs.into_iter().map(|lab| lab.join().unwrap().expect("it needs network namespaces")).collect();
    for (index, seconds) in CUT_SECONDS.iter().enumerate() {
        goals.note(&format!("After a cut of {seconds} s"), Spread::of(labs.iter().map(|times| times[index])));
    }
    // Of fewer than a hundred, the 99th percentile is the worst.
    let all = Spread::of(labs.concat());
    goals.under("Agreement after any cut", all, all.p99, GOAL_MS, " ms");
}

fn every_length(lab: usize) -> Option<Vec<Duration>> {
    let (network, hosts) = Network::lab::<5>(4)?;
    let trial = |(round, seconds): (usize, &u64)| {
        // So that cuts fall at all points between two heartbeats.
        sleep(HEARTBEAT.mul_f64(((lab * CUT_SECONDS.len() + round) as f64 * 0.618).fract()));
        let time = cut_and_heal(&network, &hosts, lab + round, Duration::from_secs(*seconds));
        eprintln!("lab {lab} agreed {:.2} s after a cut of {seconds} s", time.as_secs_f64());
        time
    };
    // Each lab starts at another length, so that they seldom heal at the same moment.
    let first = lab * CUT_SECONDS.len() / LABS;
    let rounds = CUT_SECONDS.iter().enumerate().cycle().skip(first).take(CUT_SECONDS.len());
    let mut times: Vec<_> = rounds.map(trial).collect();
    times.rotate_right(first);
    Some(times)
}

/// The time from just before the rules go until every host has been seen to show the right outcome.
fn cut_and_heal(network: &Network, hosts: &[Daemon; 5], first: usize, length: Duration) -> Duration {
    let order: [usize; 5] = std::array::from_fn(|place| (first + place) % 5);
    let (few, many) = order.split_at(2);
    let reserve =
        |via: &Daemon, name: &str, on: &str| via.cli(&format!("reserve --for 1h --name {name} --host {on}"));
    let old = hosts.each_ref().map(|host| reserve(host, "old", host.name()).json()["id"].clone());
    wait_for_agreement(hosts);

    network.cut(few, many);
    let healing = Instant::now() + length;
    // Every host grants a card. Each side also releases the other's cards, and queues for one there.
    let mut across = Vec::new();
    for (side, other) in [(few, many), (many, few)] {
        let via = &hosts[side[0]];
        let there = format!("{},{}", hosts[other[0]].name(), hosts[other[1]].name());
        across.push(reserve(via, "across", &there).spawn());
        across.extend(other.iter().map(|&host| via.cli("release").arg(old[host].as_str().unwrap()).spawn()));
    }
    for host in hosts {
        reserve(host, "new", host.name()).ok();
    }
    sleep(healing.saturating_duration_since(Instant::now()));

    let healed = Instant::now();
    network.heal();
    let is_right = |Picture { queue, .. }: &Picture| {
        queue.len() == 7 && queue.iter().all(|record| record["state"] == "active" && record["name"] != "old")
    };
    let agreed = loop {
        if let Some(agreed) = agreement(hosts).filter(is_right) {
            break agreed;
        }
        assert!(healed.elapsed() < GIVE_UP, "the hosts never showed the right outcome");
        sleep(BETWEEN_LOOKS);
    };
    let time = healed.elapsed();

    across.into_iter().for_each(|command| drop(command.wait().ok()));
    for record in agreed.queue {
        let granter = hosts.iter().find(|host| record["gpus"][0]["host"] == host.name()).unwrap();
        granter.cli("release").arg(record["id"].as_str().unwrap()).ok();
    }
    time
}
