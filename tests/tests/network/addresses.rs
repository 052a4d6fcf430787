//! Hosts whose IP address changes. Their daemons listen on 0.0.0.0.

use gpushare_tests::{Daemon, Network, eventually, wait_for_agreement};

use crate::wait_until_it_hears;

/// A grant shows a link that works now, which `up` does not until silence has had time to be noticed.
#[track_caller]
fn assert_found(others: &[&Daemon], moved: &Daemon, address: &str) {
    for other in others {
        eventually(&format!("{} knows the new address", other.name()), || {
            other.view_of(moved.name())["addresses"] == serde_json::json!([address])
        });
        eventually(&format!("{} gets a GPU from {}", other.name(), moved.name()), || {
            other.cli("reserve --now --for 1h --host").arg(moved.name()).run().status.success()
        });
    }
}

#[test]
fn a_host_is_followed_to_a_new_address_while_it_runs_and_across_a_restart_without_mdns() {
    let Some((network, mut hosts)) = Network::lab::<3>(8) else { return };
    network.pass_mdns(false);

    let address = network.renumber(1, 102);
    assert_found(&[&hosts[0], &hosts[2]], &hosts[1], &address);

    // The founder, whose address was in the invites.
    assert!(hosts[0].stop().success());
    let address = network.renumber(0, 101);
    hosts[0].restart();
    assert_found(&[&hosts[1], &hosts[2]], &hosts[0], &address);
    assert!(wait_for_agreement(&hosts).queue.len() >= 4);
}

#[test]
fn two_hosts_that_swap_addresses_are_told_apart() {
    let Some((network, mut hosts)) = Network::lab::<3>(8) else { return };
    network.pass_mdns(false);
    hosts[1..].iter_mut().for_each(Daemon::kill);
    let (second, third) = (network.renumber(1, 3), network.renumber(2, 2));
    hosts[1..].iter_mut().for_each(Daemon::restart);
    assert_found(&[&hosts[0], &hosts[2]], &hosts[1], &second);
    assert_found(&[&hosts[0], &hosts[1]], &hosts[2], &third);
}

#[test]
fn two_hosts_that_have_both_moved_find_each_other_by_mdns() {
    let Some((network, mut hosts)) = Network::lab::<2>(8) else { return };
    network.pass_mdns(false);
    hosts.iter_mut().for_each(Daemon::kill);
    let (first, second) = (network.renumber(0, 101), network.renumber(1, 102));
    hosts.iter_mut().for_each(Daemon::restart);
    // Each knows only an address that nobody has, and there is no third host to ask.
    wait_until_it_hears(&hosts[0], &[0]);
    wait_until_it_hears(&hosts[1], &[1]);

    network.pass_mdns(true);
    assert_found(&[&hosts[0]], &hosts[1], &second);
    assert_found(&[&hosts[1]], &hosts[0], &first);

    // And again, under running daemons.
    let (first, second) = (network.renumber(0, 201), network.renumber(1, 202));
    assert_found(&[&hosts[0]], &hosts[1], &second);
    assert_found(&[&hosts[1]], &hosts[0], &first);
}
