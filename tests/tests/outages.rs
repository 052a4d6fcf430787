//! Hosts that die, freeze and move.

use std::collections::BTreeSet;

use gpushare_tests::{Daemon, Lab, eventually};
use nix::sys::signal::Signal;

/// Each active reservation that a host knows of, with its cards.
fn active(host: &Daemon) -> BTreeSet<String> {
    let queue = host.cli("queue").json();
    queue.as_array().unwrap().iter().filter(|item| item["state"] == "active").map(summary).collect()
}

fn summary(reservation: &serde_json::Value) -> String {
    format!("{} {} {}", reservation["id"], reservation["user"], reservation["gpus"])
}

#[test]
fn kill_9_after_each_of_50_acknowledged_reservations_loses_none() {
    let [mut host] = Lab::new().hosts(50);
    let mut acknowledged = BTreeSet::new();
    for _ in 0..50 {
        host.wait_for_gpus("free", 50 - acknowledged.len());
        let held = host.cli("reserve --now --for 1h").user("alice").json();
        host.kill();
        acknowledged.insert(summary(&held));
        host.restart();
        assert_eq!(active(&host), acknowledged);
    }
    host.wait_for_gpus("held", 50);
}

#[test]
fn a_grant_between_two_hosts_survives_the_death_of_both() {
    let lab = Lab::new();
    let mut hosts = [("keeper", 0), ("granter", 5)].map(|(name, gpus)| lab.host(name).gpus(gpus).start());
    let mut acknowledged = BTreeSet::new();
    for round in 0..5 {
        hosts[0].wait_for_gpus("free", 5 - round);
        acknowledged.insert(summary(&hosts[0].cli("reserve --wait --for 1h").json()));
        hosts.iter_mut().for_each(Daemon::kill);
        // The granter alone must know, with nobody to remind it.
        hosts[1].restart();
        hosts[1].wait_for_gpus("held", round + 1);
        hosts[0].restart();
        eventually("both have every grant", || hosts.iter().all(|host| active(host) == acknowledged));
    }
}

#[test]
fn the_rest_go_on_without_any_one_host_and_it_comes_back_to_everything() {
    let mut hosts: [Daemon; 3] = Lab::new().hosts(4);
    let mut expected = BTreeSet::new();
    // The founder goes first.
    for victim in 0..3 {
        let (asker, target) = ((victim + 1) % 3, (victim + 2) % 3);
        let reserve = |through: &Daemon, on: &Daemon| {
            summary(&through.cli("reserve --wait --for 1h --host").arg(on.name()).user("alice").json())
        };
        expected.insert(reserve(&hosts[asker], &hosts[victim]));
        hosts[victim].kill();
        hosts[asker].wait_for_hosts(2);
        eventually("it is silent", || hosts[asker].view_of(hosts[victim].name())["state"] == "silent");
        let gone = hosts[asker].view_of(hosts[victim].name());
        assert!(gone["gpus"].as_array().unwrap().iter().all(|gpu| gpu["state"] != "free"), "{gone}");

        expected.insert(reserve(&hosts[asker], &hosts[target]));
        hosts[victim].restart();
        for host in &hosts {
            host.wait_for_hosts(3);
            eventually("all agree", || active(host) == expected);
        }
    }
}

#[test]
fn a_frozen_host_becomes_silent_and_serves_its_queue_when_it_thaws() {
    let [gpu01, gpu02] = Lab::new().hosts(1);
    gpu01.cli("reserve --now --for 1h --host gpu01").ok();
    gpu02.signal(Signal::SIGSTOP);
    eventually("gpu02 is silent", || gpu01.view_of("gpu02")["state"] == "silent");
    assert_eq!(gpu01.view_of("gpu02")["gpus"][0]["state"], "unknown");
    gpu01.cli("reserve --now --for 1h").fails(3);
    assert_eq!(gpu01.cli("reserve --for 1h").user("bob").json()["state"], "queued");

    gpu02.signal(Signal::SIGCONT);
    eventually("bob has gpu02", || gpu01.view_of("gpu02")["gpus"][0]["holders"][0]["user"] == "bob");
}

#[test]
fn a_host_is_found_at_its_new_address_even_by_one_that_has_moved_too() {
    let [gpu01, mut gpu02, mut gpu03] = Lab::new().hosts(1);
    for host in [&mut gpu02, &mut gpu03] {
        assert!(host.stop().success());
        host.move_address();
    }
    // Each knows only the other's old address, and learns the new one through gpu01.
    gpu02.restart();
    gpu03.restart();
    for host in [&gpu01, &gpu02, &gpu03] {
        host.wait_for_hosts(3);
        for moved in [&gpu02, &gpu03] {
            let address = moved.address().to_string();
            eventually("the address is known", || host.view_of(moved.name())["addresses"][0] == address);
        }
    }
    assert_eq!(gpu02.cli("reserve --wait --for 1h --host gpu03").json()["gpus"][0]["host"], "gpu03");
}
