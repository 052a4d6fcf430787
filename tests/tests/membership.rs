//! Getting into a lab, being turned away with the cause, and being removed.

use std::{
    fs,
    net::TcpListener,
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

use gpushare_crdt::token::{Invite, Token};
use gpushare_tests::{Cli, Daemon, Lab, eventually, skipped};
use serde_json::Value;

fn invite(founder: &Daemon, words: &str) -> String {
    founder.cli(&format!("invite {words}")).json()["invite"].as_str().unwrap().into()
}

fn joining(founder: &Daemon, name: &str, invite: &str) -> Cli {
    founder.lab().host(name).gpus(1).daemon().arg("--join").arg(invite)
}

#[track_caller]
fn assert_refused(daemon: Cli, status: i32, cause: &str) {
    let printed = daemon.fails(status);
    assert!(printed.contains(cause) && printed.lines().count() == 1, "{printed}");
}

fn names(host: &Daemon) -> Vec<Value> {
    host.status()["hosts"].as_array().unwrap().iter().map(|host| host["name"].clone()).collect()
}

#[test]
fn a_wrong_or_damaged_invite_is_named_as_such() {
    let ([founder], [other_lab]) = (Lab::new().hosts(1), Lab::new().hosts(1));
    let good = invite(&founder, "");
    assert_refused(joining(&founder, "gpu02", "let me in"), 2, "not a gpushare invite");
    assert_refused(joining(&founder, "gpu02", &good[..good.len() - 9]), 2, "cut short or mistyped");

    let contacts = Invite::from_line(&good).unwrap().contacts;
    let misdirected = Invite { contacts, ..Invite::from_line(&invite(&other_lab, "")).unwrap() };
    assert_refused(joining(&founder, "gpu02", &misdirected.to_line()), 1, "was not signed by the lab");
    assert_eq!(names(&founder), ["gpu01"]);
}

#[test]
fn an_invite_works_once_and_not_for_a_name_that_is_taken() {
    let [founder] = Lab::new().hosts(1);
    let line = invite(&founder, "");
    assert_refused(joining(&founder, "GPU01", &line), 1, "is already taken");
    let _gpu02 = founder.lab().host("gpu02").gpus(1).start_with(Some(&line));
    assert_refused(joining(&founder, "gpu03", &line), 1, "already used, by gpu02");
    assert_refused(joining(&founder, "gpu03", &invite(&founder, "gpu04")), 1, "is for gpu04, not gpu03");
    assert_eq!(names(&founder), ["gpu01", "gpu02"]);
}

#[test]
fn an_expired_invite_is_refused() {
    let [founder] = Lab::new().hosts(1);
    let line = invite(&founder, "--for 1s");
    let expires = Invite::from_line(&line).unwrap().certificate.unverified().unwrap().expires;
    let now = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as i64;
    eventually("it has expired", || now() > expires.millis());
    assert_refused(joining(&founder, "gpu02", &line), 1, "this invite expired");
    assert_eq!(names(&founder), ["gpu01"]);
}

#[test]
fn a_host_whose_join_failed_does_not_found_a_lab_by_mistake() {
    let [founder] = Lab::new().hosts(1);
    let newcomer = founder.lab().host("gpu02").gpus(1);
    newcomer.daemon().arg("--join").arg(invite(&founder, "gpu03")).fails(1);
    assert!(newcomer.daemon().fails(1).contains("has not been admitted"));
    newcomer.start().wait_for_hosts(2);
}

#[test]
fn a_host_joins_while_the_founder_is_off_and_the_founder_learns_of_it_alone() {
    let [mut founder, mut gpu02] = Lab::new().hosts(1);
    let line = invite(&founder, "");
    founder.kill();
    let gpu03 = founder.lab().host("gpu03").gpus(1).start_with(Some(&line));
    gpu03.wait_for_gpus("free", 2);
    gpu02.kill();
    founder.restart();
    eventually("the founder sees gpu03", || founder.view_of("gpu03")["gpus"][0]["state"] == "free");
}

#[test]
fn an_invite_whose_hosts_are_all_off_says_whom_it_tried() {
    let [mut founder] = Lab::new().hosts(1);
    let line = invite(&founder, "");
    founder.kill();
    assert_refused(joining(&founder, "gpu02", &line), 1, &format!("gpu01 at {}", founder.address()));
}

#[test]
fn a_port_in_use_is_refused_whoever_has_it() {
    let [founder] = Lab::new().hosts(1);
    let other_program = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [founder.address(), other_program.local_addr().unwrap()] {
        let home = founder.lab().new_folder("second");
        let daemon = founder.lab().cli(&format!("daemon --listen {address}")).env("GPUSHARE_HOME", home);
        assert_refused(daemon, 1, &format!("port {} is in use", address.port()));
    }
}

#[test]
fn a_second_daemon_on_one_folder_is_refused_and_leaves_the_first_serving() {
    let [founder] = Lab::new().hosts(1);
    assert_refused(founder.cli("daemon --listen 127.0.0.1:0"), 1, "another daemon is already running");
    assert_eq!(names(&founder), ["gpu01"]);
}

#[test]
fn a_folder_copied_from_another_machine_refuses_to_start() {
    let [mut founder] = Lab::new().hosts(1);
    assert!(founder.stop().success());
    let copy = founder.lab().new_folder("copy");
    assert!(Command::new("cp").arg("-aT").arg(founder.home()).arg(&copy).status().unwrap().success());

    // The copy is made to remember a machine that is unlike this one in every way.
    let record = copy.join("machine.json");
    let mut traits: serde_json::Map<String, Value> =
        serde_json::from_slice(&fs::read(&record).unwrap()).unwrap();
    if traits.is_empty() {
        return skipped("nothing tells this machine from another");
    }
    traits.values_mut().for_each(|digests| *digests = serde_json::json!([1]));
    fs::write(&record, serde_json::to_vec(&traits).unwrap()).unwrap();
    let daemon = founder.lab().cli("daemon --listen 127.0.0.1:0").env("GPUSHARE_HOME", copy);
    assert_refused(daemon, 1, "was made on another machine");
}

#[test]
fn a_host_that_was_removed_while_off_is_told_so() {
    let [founder, mut gpu02] = Lab::new().hosts(1);
    gpu02.kill();
    founder.cli("remove gpu02 --yes").ok();
    assert_eq!(names(&founder), ["gpu01"]);
    let printed = gpu02.cli("daemon --gpus-from").arg(gpu02.gpus_file()).fails(1);
    assert!(printed.contains("this host was removed from its lab"), "{printed}");
}

#[test]
fn a_folder_on_a_network_disk_is_refused() {
    let lab = Lab::new();
    // Every disk then says that it is NFS.
    let source = "int statfs(const char *path, long *disk) { *disk = 0x6969; return 0; }
                  int statfs64(const char *path, long *disk) { return statfs(path, disk); }";
    fs::write(lab.folder().join("nfs.c"), source).unwrap();
    gpushare_tests::steps::prepare(&lab, "cc -shared -fPIC -o nfs.so nfs.c");
    let host = lab.host("gpu01").gpus(1).env("LD_PRELOAD", lab.folder().join("nfs.so"));
    assert_refused(host.daemon(), 1, "is on a network file system");
    assert!(!host.home().exists());
}
