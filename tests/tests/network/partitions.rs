//! What users on each side of a cut can do, and what becomes of it afterwards.

use gpushare_tests::{Daemon, Network, eventually, wait_for_agreement};
use serde_json::Value;

use crate::{text, wait_until_it_hears};

fn split(network: &Network, hosts: &[Daemon], these: &[usize], those: &[usize]) {
    network.cut(these, those);
    for side in [these, those] {
        side.iter().for_each(|&host| wait_until_it_hears(&hosts[host], side));
    }
}

fn show(host: &Daemon, id: &str) -> Value {
    host.cli("show").arg(id).json()
}

/// Takes cards through each host of a side in turn, until there can be none left. Returns each with its id.
fn take_every_card(hosts: &[Daemon], side: &[usize], each: usize) -> Vec<(String, Vec<String>)> {
    let take = |&asker: &usize| {
        let held = hosts[asker].cli("reserve --wait --for 1h").user("alice").json();
        let host = text(&held["gpus"][0]["host"]);
        assert!(side.iter().any(|&own| hosts[own].name() == host), "granted across the cut: {held}");
        (format!("{host}:{}", held["gpus"][0]["index"]), vec![text(&held["id"])])
    };
    side.iter().cycle().take(side.len() * each).map(take).collect()
}

/// The other side's cards were free when it was last heard. They are not shown as free, nor handed out.
fn assert_nothing_is_left(asker: &Daemon, unknown: usize) {
    let cause = asker.cli("reserve --now --for 1h").fails(3);
    assert!(cause.contains("silent"), "{cause}");
    asker.wait_for_gpus("free", 0);
    asker.wait_for_gpus("unknown", unknown);
}

#[test]
fn both_sides_of_a_split_grant_their_own_gpus_and_no_others() {
    let Some((network, hosts)) = Network::lab::<5>(2) else { return };
    let (few, many) = ([0, 1], [2, 3, 4]);
    split(&network, &hosts, &few, &many);

    let mut held = take_every_card(&hosts, &few, 2);
    few.iter().for_each(|&host| assert_nothing_is_left(&hosts[host], 6));
    hosts[0].cli("reserve --now --for 1h --host gpu03").fails(3);
    held.extend(take_every_card(&hosts, &many, 2));
    many.iter().for_each(|&host| assert_nothing_is_left(&hosts[host], 4));

    network.heal();
    let agreed = wait_for_agreement(&hosts);
    assert_eq!(agreed.holders, held.into_iter().collect());
    assert_eq!(agreed.queue.len(), 10);
}

#[test]
fn a_host_alone_reserves_queues_runs_and_restarts() {
    let Some((network, mut hosts)) = Network::lab::<5>(1) else { return };
    split(&network, &hosts, &[3], &[0, 1, 2, 4]);
    let alone = &mut hosts[3];

    assert_eq!(alone.cli("run -- printenv GPUSHARE_HOST").ok(), "gpu04\n");
    let first = text(&alone.cli("reserve --wait --for 1h").user("alice").json()["id"]);
    assert_nothing_is_left(alone, 4);
    let second = text(&alone.cli("reserve --for 1h").user("bob").json()["id"]);
    alone.restart();
    assert_eq!([&first, &second].map(|id| show(alone, id)["state"].clone()), ["active", "queued"]);
    assert_eq!(alone.cli("release").arg(&first).user("alice").json()["outcome"], "released");
    eventually("bob has the card", || show(alone, &second)["state"] == "active");

    network.heal();
    let agreed = wait_for_agreement(&hosts);
    assert_eq!(agreed.holders["gpu04:0"], [second]);
    assert_eq!(agreed.queue.len(), 1);
    assert_eq!(show(&hosts[0], &first)["outcome"], "released");
}

#[test]
fn a_request_and_a_release_made_on_the_wrong_side_take_effect_after_healing() {
    let Some((network, hosts)) = Network::lab::<5>(1) else { return };
    let held = text(&hosts[0].cli("reserve --wait --for 1h --host gpu05").user("alice").json()["id"]);
    wait_for_agreement(&hosts);
    split(&network, &hosts, &[0, 1], &[2, 3, 4]);

    let across = hosts[1].cli("reserve --for 1h --host gpu03").user("bob").json();
    assert!(across["state"] == "queued" && across["reason"]["kind"] == "hosts_silent", "{across}");
    let waiter = hosts[4].cli("reserve --wait --for 1h --host gpu01 --json").user("carol").spawn();
    eventually("carol waits", || waiter.stderr().contains("gpu01 is silent"));

    let released = hosts[0].cli("release").arg(&held).user("alice").json();
    assert!(released["state"] == "active" && released["reason"]["kind"] == "cancelling", "{released}");
    eventually("its side knows", || show(&hosts[1], &held)["reason"]["kind"] == "cancelling");
    let next = hosts[3].cli("reserve --for 1h --host gpu05").user("dave").json();
    assert_eq!(next["state"], "queued");
    assert_eq!(hosts[4].view_of("gpu05")["gpus"][0]["holders"][0]["id"], held);

    network.heal();
    let waited = waiter.wait().json();
    let agreed = wait_for_agreement(&hosts);
    for (card, request) in [("gpu01:0", waited), ("gpu03:0", across), ("gpu05:0", next)] {
        assert_eq!(agreed.holders[card], [text(&request["id"])]);
    }
    assert_eq!(agreed.queue.len(), 3);
    hosts.iter().for_each(|host| assert_eq!(show(host, &held)["outcome"], "released"));
}

#[test]
fn two_hosts_that_cannot_reach_each_other_get_telemetry_and_ledgers_through_the_rest() {
    let Some((network, hosts)) = Network::lab::<5>(2) else { return };
    let [gpu01, gpu02, ..] = &hosts;
    network.cut(&[0], &[1]);
    let is_relayed = |seen: Value| seen["state"] == "up" && seen["relayed"] == true;
    eventually("each hears of the other", || {
        is_relayed(gpu01.view_of("gpu02")) && is_relayed(gpu02.view_of("gpu01"))
    });

    let capture = std::fs::read_to_string(gpu02.gpus_file()).unwrap();
    let warmer = gpu02.gpus_file().with_extension("new");
    std::fs::write(&warmer, capture.replace("30 C", "77 C")).unwrap();
    std::fs::rename(warmer, gpu02.gpus_file()).unwrap();
    let held = text(&gpu02.cli("reserve --wait --for 1h --host gpu02:1").user("alice").json()["id"]);
    eventually("gpu01 has the new reading and the grant", || {
        let card = &gpu01.view_of("gpu02")["gpus"][1];
        card["temperature_c"] == 77 && card["holders"][0]["id"] == held
    });

    gpu01.cli("release").arg(&held).user("alice").ok();
    eventually("the release has gone round and come back", || {
        [gpu02, gpu01].iter().all(|host| show(host, &held)["outcome"] == "released")
    });
    eventually("they are still apart", || is_relayed(gpu01.view_of("gpu02")));

    network.heal();
    assert!(wait_for_agreement(&hosts).queue.is_empty());
}
