//! Databases that are deleted, or put back from a backup.

use std::{fs, path::PathBuf};

use gpushare_tests::{Daemon, Lab, eventually};

fn database_files(host: &Daemon) -> Vec<PathBuf> {
    let files = fs::read_dir(host.home()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with("state.db")).collect()
}

fn delete_database(host: &mut Daemon) {
    host.kill();
    database_files(host).iter().for_each(|path| fs::remove_file(path).unwrap());
}

fn holders(host: &Daemon) -> Vec<String> {
    let gpus = host.gpus();
    let holders = gpus.iter().flat_map(|gpu| gpu["holders"].as_array().unwrap());
    holders.map(|holder| holder["user"].as_str().unwrap().into()).collect()
}

#[test]
fn a_host_without_its_database_grants_nothing_until_a_peer_has_given_its_ledger_back() {
    let [mut host, mut peer] = Lab::new().hosts(1);
    host.cli("reserve --host gpu01 --wait").user("alice").ok();
    peer.wait_for_gpus("held", 1);
    peer.kill();
    delete_database(&mut host);

    let _daemon =
        host.lab().cli("daemon --gpus-from").arg(host.gpus_file()).env("GPUSHARE_HOME", host.home()).spawn();
    eventually("it says what it waits for", || {
        host.cli("reserve --now").fails(1).contains("no peer has given its ledger back")
    });
    peer.restart();
    eventually("it serves", || {
        host.cli("reserve --host gpu01 --now").user("bob").run().status.code() == Some(3)
    });
    assert_eq!(holders(&host), ["alice"]);
}

#[test]
fn a_lab_of_one_says_that_it_lost_its_database() {
    let [mut host] = Lab::new().hosts(1);
    delete_database(&mut host);
    host.restart();
    assert!(host.status()["warnings"][0].as_str().unwrap().contains("database was missing"));
}

#[test]
fn both_holders_are_told_when_a_restored_host_has_given_a_card_out_again() {
    let [mut host, mut peer] = Lab::new().hosts(1);
    host.stop();
    let backup: Vec<(Vec<u8>, PathBuf)> =
        database_files(&host).into_iter().map(|path| (fs::read(&path).unwrap(), path)).collect();
    host.restart();
    host.cli("reserve --host gpu01 --wait --name first").user("alice").ok();
    peer.wait_for_gpus("held", 1);
    peer.kill();
    delete_database(&mut host);
    backup.iter().for_each(|(bytes, path)| fs::write(path, bytes).unwrap());

    host.restart();
    host.cli("reserve --host gpu01 --wait").user("bob").ok();
    peer.restart();
    for user in ["alice", "bob"] {
        eventually(&format!("{user} is told"), || {
            peer.cli("inbox").user(user).json()[0]["about"] == "gpu01:0"
        });
    }
    assert_eq!(holders(&peer), ["bob"]);
    assert_eq!(peer.cli("show first").user("alice").json()["outcome"], "lost");
}
