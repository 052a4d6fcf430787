//! Databases that are truncated, zeroed, deleted, put back from a backup, or in use twice.

use std::path::{Path, PathBuf};

use crate::*;

type Damage = fn(&Path);

const DAMAGES: [(&str, Damage); 4] = [
    ("cut in half", |file| cut_to(file, fs::metadata(file).unwrap().len() / 2)),
    ("cut to nothing", |file| cut_to(file, 0)),
    ("zeroed", |file| fs::write(file, vec![0; fs::metadata(file).unwrap().len() as usize]).unwrap()),
    ("deleted", |file| fs::remove_file(file).unwrap()),
];

fn cut_to(file: &Path, length: u64) {
    fs::File::options().write(true).open(file).unwrap().set_len(length).unwrap();
}

fn files_called(host: &Daemon, start: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(host.home()).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(start)).collect()
}

fn delete_database(host: &mut Daemon) {
    host.kill();
    files_called(host, "state.db").iter().for_each(|path| fs::remove_file(path).unwrap());
}

/// Gives what puts it back, as part of a whole folder, so that nothing there shows it to be old.
fn back_up(host: &mut Daemon) -> impl Fn(&mut Daemon) + use<> {
    host.stop();
    assert_eq!(files_called(host, "state.db").len(), 1);
    let backup = ["state.db", "progress"].map(|name| (name, fs::read(host.home().join(name)).unwrap()));
    host.restart();
    move |host| {
        delete_database(host);
        backup.iter().for_each(|(name, bytes)| fs::write(host.home().join(name), bytes).unwrap());
    }
}

#[test]
fn a_damaged_database_is_kept_and_nothing_is_granted_until_a_peer_has_given_the_ledger_back() {
    let [mut host, mut peer] = Lab::new().hosts(1);
    host.cli("reserve --host gpu01 --wait").user("alice").ok();
    peer.wait_for_gpus("held", 1);
    for (how, damage) in DAMAGES {
        peer.stop();
        host.stop();
        let database = host.home().join("state.db");
        damage(&database);
        let left = fs::read(&database).ok();
        host.begin_again();
        refuses_saying(&host, "no peer has given its ledger back");
        let kept = files_called(&host, "state.db.damaged");
        let is_kept = |left| kept.iter().any(|file| fs::read(file).unwrap() == left);
        assert!(left.is_none_or(is_kept), "{how}: {kept:?}");

        peer.restart();
        eventually("it serves", || {
            host.cli("reserve --host gpu01 --now").user("bob").run().status.code() == Some(3)
        });
        assert_eq!(holders(&host), ["alice"], "{how}");
    }
    let findings = || host.cli("doctor --json").run().stdout;
    assert_says(&findings(), &["found damaged", "state.db.damaged-"]);
    files_called(&host, "state.db.damaged").iter().for_each(|file| fs::remove_file(file).unwrap());
    assert!(!findings().contains("found damaged"));
}

#[test]
fn a_damaged_write_ahead_log_is_not_taken_for_one_that_ended_there() {
    for (how, damage) in DAMAGES {
        let [mut host] = Lab::new().hosts(1);
        host.stop();
        host.restart();
        host.cli("reserve --wait").user("alice").ok();
        host.kill();
        damage(&host.home().join("state.db-wal"));
        host.begin_again();
        refuses_saying(&host, "no member has a better copy");
        assert_eq!(
            files_called(&host, "state.db-wal.damaged").len(),
            usize::from(matches!(how, "cut in half" | "zeroed"))
        );
        host.cli("go-on --yes").ok();
        host.restart();
        host.cli("reserve --wait").user("bob").ok();
    }
}

#[test]
fn a_database_that_is_deleted_under_its_daemon_is_written_out_again() {
    let [mut host] = Lab::new().hosts(2);
    host.cli("reserve --now").user("alice").ok();
    files_called(&host, "state.db").iter().for_each(|path| fs::remove_file(path).unwrap());
    host.cli("reserve --now").user("bob").ok();
    host.restart();
    assert_eq!(holders(&host), ["alice", "bob"]);
}

#[test]
fn a_database_that_is_overwritten_under_its_daemon_is_replaced_without_a_restart() {
    for (how, damage) in &DAMAGES[1..3] {
        let [mut host, peer] = Lab::new().hosts(2);
        let job = start_job(&host, "--host gpu01");
        host.stop();
        host.restart();
        peer.wait_for_gpus("free", 3);
        damage(&host.home().join("state.db"));
        eventually("it serves", || host.cli("reserve --host gpu01 --now").user("bob").run().status.success());
        assert!(!files_called(&host, "state.db.damaged").is_empty(), "{how}");
        host.restart();
        host.cli("reserve --host gpu01 --now").fails(3);
        assert_ends_truly(&host, &job);
    }
}

#[test]
fn a_lab_of_one_that_lost_its_database_goes_on_only_when_root_says_so() {
    let [mut host] = Lab::new().hosts(1);
    let job = start_job(&host, "");
    assert_eq!(
        host.cli("go-on").fails(1),
        "gpushare: this host serves, and waits for no ledger; there is nothing to do\n"
    );
    delete_database(&mut host);
    host.begin_again();
    refuses_saying(&host, "no member has a better copy");
    assert_says(&host.cli("go-on --yes").user("alice").fails(1), &["only root"]);
    assert_says(&host.cli("go-on").fails(2), &["--yes", "still run here", &job]);
    assert_says(&host.cli("go-on --yes").ok(), &["gpu01 serves again", "disabled users"]);
    host.cli("reserve --wait").user("bob").ok();
    assert_says(host.status()["warnings"][0].as_str().unwrap(), &["database was missing"]);
    host.restart();
    assert_eq!(holders(&host), ["bob"]);
}

#[test]
fn a_host_that_went_on_alone_finds_its_lab_and_its_ledger_again() {
    for lost in 0..2 {
        let mut hosts: [Daemon; 2] = Lab::new().hosts(2);
        hosts[0].cli("policy set admins ann").ok();
        hosts.swap(0, lost);
        let [host, peer] = &mut hosts;
        host.cli(&format!("reserve --wait --host {}:0", host.name())).user("alice").ok();
        peer.wait_for_gpus("held", 1);
        eventually("both have the policy", || peer.cli("policy get admins").ok().contains("ann"));
        peer.stop();
        delete_database(host);
        host.begin_again();
        refuses_saying(host, "gpushare go-on");
        gpushare_tests::keeps_json("go-on", host.cli("go-on --yes").json());
        host.cli(&format!("reserve --wait --host {}:1", host.name())).user("bob").ok();

        peer.restart();
        eventually("both have both", || [&*host, peer].iter().all(|host| holders(host) == ["alice", "bob"]));
        eventually("it has the policy", || host.cli("policy get admins").ok().contains("ann"));
        assert!(!host.status()["warnings"].to_string().contains("database was missing"));
        let gaps = host.cli("report --last 1d").json()["gaps"].take();
        assert!(gaps.as_array().unwrap().iter().any(|gap| gap["host"] == host.name()), "{gaps}");
        peer.kill();
        host.restart();
        assert_eq!(holders(host), ["alice", "bob"]);
    }
}

#[test]
fn a_restored_host_takes_back_what_it_did_since_and_runs_no_job_again() {
    let [mut host, peer] = Lab::new().hosts(1);
    host.cli("reserve --host gpu01 --wait --name before").ok();
    let job = shell(&host, "submit --host gpu01", "echo ran >> starts").json();
    let restore = back_up(&mut host);
    host.cli("release before").ok();
    host.cli("wait").arg(id(&job)).ok();
    host.cli("reserve --host gpu01 --wait").user("alice").ok();
    eventually("the peer knows", || holders(&peer) == ["alice"]);

    restore(&mut host);
    host.restart();
    host.cli("reserve --host gpu01 --now").user("bob").fails(3);
    host.cli("release last").user("alice").ok();
    host.cli("run --host gpu01 -- true").ok();
    assert_eq!(
        (&once("ended", &host, id(&job))["outcome"], &*written(&host, "starts")),
        (&json!("completed"), "ran")
    );
}

#[test]
fn every_holder_is_told_when_a_restored_host_has_given_cards_out_again() {
    let [mut host, mut peer] = Lab::new().hosts(3);
    let restore = back_up(&mut host);
    host.cli("reserve --host gpu01 -g 3 --wait --name first").user("alice").ok();
    peer.wait_for_gpus("held", 3);
    peer.kill();
    restore(&mut host);

    host.restart();
    host.cli("reserve --host gpu01:0,1 -g 2 --wait").user("bob").ok();
    host.cli("reserve --host gpu01:2 --wait").user("carol").ok();
    peer.restart();
    for (user, cards) in
        [("alice", "gpu01:0,1"), ("alice", "gpu01:2"), ("bob", "gpu01:0,1"), ("carol", "gpu01:2")]
    {
        eventually(&format!("{user} is told of {cards}"), || {
            let inbox = peer.cli("inbox").user(user).json();
            inbox.as_array().unwrap().iter().any(|message| message["about"] == cards)
        });
    }
    assert_eq!(holders(&peer), ["bob", "bob", "carol"]);
    assert_eq!(peer.cli("show first").user("alice").json()["outcome"], "lost");
}

/// A copy on another machine does not start at all. This one cannot be told from the original.
#[test]
fn a_clone_that_runs_beside_its_original_raises_an_alarm() {
    let [peer, mut host] = Lab::new().hosts(1);
    host.stop();
    let clone = host.lab().host("gpu02").gpus(1);
    prepare(host.lab(), &format!("cp -a {} {}", host.home().display(), clone.home().display()));
    host.restart();
    peer.wait_for_hosts(2);
    let clone = clone.start_with(None);
    eventually("one of the two notices", || {
        [&host, &clone].iter().any(|twin| twin.status()["warnings"].to_string().contains("this host's key"))
    });
}
