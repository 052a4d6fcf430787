//! Asking another host: with `--peer`, and from a laptop with a pass.

use std::path::PathBuf;

use gpushare_crdt::token::{Pass, Token};
use gpushare_tests::{Cli, Daemon, Lab, eventually};
use serde_json::Value;

const REFUSED: &str = "this pass is unknown to the lab, revoked or expired";

struct Laptop {
    lab: Lab,
    home: PathBuf,
    pass: Value,
}

impl Laptop {
    /// Has `host` issue a pass, and does not use it yet.
    fn with_pass(host: &Daemon, user: &str, valid: &str) -> Self {
        let pass = host.cli("login --for").arg(valid).user(user).json();
        Self { lab: host.lab().clone(), home: host.lab().new_folder("laptop"), pass }
    }

    fn log_in(&self) -> Cli {
        self.cli("login").arg(self.pass["pass"].as_str().unwrap())
    }

    fn cli(&self, words: &str) -> Cli {
        self.lab.cli(words).env("GPUSHARE_HOME", &self.home)
    }

    fn wait_until_served_by(&self, host: &Daemon) {
        let address = host.address().to_string();
        eventually("it knows the pass", || self.cli("status --peer").arg(&address).run().status.success());
    }

    fn wait_until_refused_by(&self, host: &Daemon) {
        let address = host.address().to_string();
        eventually("it refuses the pass", || {
            self.cli("status --peer").arg(&address).run().stderr.contains(REFUSED)
        });
    }
}

#[test]
fn peer_has_another_host_answer_for_the_same_user() {
    let [gpu01, mut gpu02] = Lab::new().hosts(1);
    for peer in ["gpu02".into(), "GPU02".into(), gpu02.address().to_string()] {
        assert_eq!(gpu01.cli("status --peer").arg(peer).json()["seen_from"], "gpu02");
    }
    let held = gpu01.cli("reserve -g 1 --for 1h --peer gpu02").user("alice").json();
    assert_eq!((&held["user"], &held["keeper"]), (&"alice".into(), &"gpu02".into()));

    assert!(gpu01.cli("status --peer gpu09").run().stderr.contains("gpu09"));
    gpu02.kill();
    gpu01.wait_for_hosts(1);
    assert!(gpu01.cli("status --peer gpu02").fails(1).contains("gpu02 cannot be reached"));
}

#[test]
fn a_laptop_acts_as_its_user_through_any_host() {
    let [mut gpu01, gpu02] = Lab::new().hosts(2);
    let laptop = Laptop::with_pass(&gpu01, "alice", "1d");
    assert_eq!(laptop.log_in().json()["user"], "alice");

    let gpu03 = gpu01.lab().host("gpu03").gpus(2).start();
    for host in [&gpu01, &gpu02, &gpu03] {
        host.wait_for_hosts(3);
        laptop.wait_until_served_by(host);
        assert_eq!(laptop.cli("status --peer").arg(host.name()).json()["seen_from"], host.name());
    }
    assert_eq!(laptop.cli("reserve --wait --for 1h --host gpu03").json()["user"], "alice");

    let bobs = gpu02.cli("reserve --now --for 1h --host gpu02").user("bob").json();
    laptop.cli("release --peer gpu02").arg(bobs["id"].as_str().unwrap()).fails(1);
    laptop.cli("reserve --for 1h").user("bob").fails(1);
    laptop.cli("invite").fails(1);

    gpu01.kill();
    assert_ne!(laptop.cli("status").json()["seen_from"], "gpu01");
}

#[test]
fn a_revoked_pass_stops_working_on_every_host() {
    let [gpu01, gpu02] = Lab::new().hosts(1);
    let laptop = Laptop::with_pass(&gpu01, "alice", "1d");
    laptop.log_in().ok();
    laptop.wait_until_served_by(&gpu02);
    let revoke = || gpu02.cli("login --revoke").arg(laptop.pass["id"].as_str().unwrap());
    revoke().user("bob").fails(1);
    revoke().user("alice").ok();
    laptop.wait_until_refused_by(&gpu01);
    laptop.wait_until_refused_by(&gpu02);
    assert!(laptop.cli("reserve --for 1h").fails(1).contains("gpushare login"));
}

#[test]
fn a_laptop_can_revoke_its_own_pass() {
    let [gpu01] = Lab::new().hosts(1);
    let laptop = Laptop::with_pass(&gpu01, "alice", "1d");
    laptop.log_in().ok();
    laptop.cli("login --revoke").arg(laptop.pass["id"].as_str().unwrap()).ok();
    assert!(laptop.cli("status").fails(1).contains(REFUSED));
}

#[test]
fn an_expired_pass_is_refused() {
    let [gpu01] = Lab::new().hosts(1);
    let laptop = Laptop::with_pass(&gpu01, "alice", "1s");
    eventually("it has expired", || gpu01.cli("login --list").user("alice").json() == Value::Array(vec![]));
    assert!(laptop.log_in().fails(1).contains(REFUSED));
}

#[test]
fn a_pass_is_no_good_in_another_lab() {
    let ([ours], [theirs]) = (Lab::new().hosts(1), Lab::new().hosts(1));
    let laptop = Laptop::with_pass(&ours, "alice", "1d");
    laptop.log_in().ok();
    let refusal = laptop.cli("status --peer").arg(theirs.address().to_string()).fails(1);
    assert!(refusal.contains("is not a member of this pass's lab"), "{refusal}");
}

fn server_and_alices_desk() -> [Daemon; 2] {
    let [server, desk] = Lab::new().hosts(1);
    server.cli("policy set admins alice").ok();
    server.cli("trust gpu02 --users alice").ok();
    eventually("the desk knows", || desk.view_of("gpu02")["trusted_for"][0] == "alice");
    [server, desk]
}

#[test]
fn a_pass_makes_no_more_passes_and_goes_with_the_host_that_issued_it() {
    let [gpu01, gpu02] = Lab::new().hosts(1);
    let laptop = Laptop::with_pass(&gpu02, "alice", "1d");
    laptop.log_in().ok();
    laptop.wait_until_served_by(&gpu01);
    for words in ["login --peer gpu01", "token --peer gpu01"] {
        assert!(laptop.cli(words).fails(1).contains("logged in to the host"), "{words}");
    }
    gpu01.cli("remove gpu02 --lost --yes").ok();
    laptop.wait_until_refused_by(&gpu01);
}

#[test]
fn root_without_the_lab_key_rules_only_its_own_host_and_a_user_moves_no_key() {
    let [gpu01, gpu02] = Lab::new().hosts(1);
    let held = gpu01.cli("reserve --now --for 1h --host gpu01").user("alice").json();
    let id = held["id"].as_str().unwrap();
    gpu02.wait_for_gpus("held", 1);
    for words in
        [&format!("cancel {id}"), "nudge gpu01", "trust gpu02 --users bob", "remove gpu02 --lost --yes"]
    {
        gpu02.cli(words).fails(1);
        gpu02.cli(&format!("{words} --peer gpu01")).fails(1);
    }
    assert!(gpu02.cli("key recover --yes").user("bob").fails(1).contains("only root"));
    assert_eq!(gpu01.cli("show").arg(id).json()["state"], "active");
    assert_eq!(gpu01.view_of("gpu02")["trusted_for"], Value::Null);
}

#[test]
fn nobody_is_an_admin_through_a_limited_host_and_it_reserves_for_nobody_else() {
    let [server, desk] = server_and_alices_desk();
    let token = server.cli("token").user("bob").json();
    let revoke = format!("token --revoke {}", token["id"].as_str().unwrap());
    let laptop = Laptop::with_pass(&desk, "alice", "1d");
    laptop.log_in().ok();
    laptop.wait_until_served_by(&server);
    for words in ["drain gpu01", "boost alice --for 1d", &revoke] {
        desk.cli(words).user("alice").fails(1);
        desk.cli(&format!("{words} --peer gpu01")).user("alice").fails(1);
        laptop.cli(&format!("{words} --peer gpu01")).fails(1);
    }
    for words in ["reserve --for 1h", "reserve --for 1h --peer gpu01"] {
        assert!(desk.cli(words).user("bob").fails(1).contains("speak only for alice"), "{words}");
    }
    for words in ["drain gpu01", "boost alice --for 1d", &revoke] {
        server.cli(words).user("alice").ok();
    }
}

#[test]
fn a_command_is_not_sent_to_a_host_that_may_not_run_it() {
    let [server, mut desk] = server_and_alices_desk();
    // With the desk off, only the server can be the one that refuses.
    desk.kill();
    server.wait_for_hosts(1);
    for flag in ["--peer", "--via"] {
        let said = server.cli(&format!("submit {flag} gpu02 -- true")).fails(1);
        assert!(said.contains("gpu02 may not run"), "{said}");
    }
    let pass = Pass::from_line(server.cli("login --jobs").json()["pass"].as_str().unwrap()).unwrap();
    assert_eq!(pass.contacts.iter().map(|contact| &*contact.name).collect::<Vec<_>>(), ["gpu01"]);
}

#[test]
fn a_pass_stays_revoked_when_its_revoker_is_no_longer_an_admin() {
    let [gpu01] = Lab::new().hosts(1);
    let laptop = Laptop::with_pass(&gpu01, "alice", "1d");
    gpu01.cli("policy set admins eve").ok();
    gpu01.cli("login --revoke").arg(laptop.pass["id"].as_str().unwrap()).user("eve").ok();
    gpu01.cli("policy set admins bob").ok();
    assert_eq!(gpu01.cli("login --list").user("alice").json(), Value::Array(vec![]));
}
