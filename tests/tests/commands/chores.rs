//! An admin's chores, from the real binary: many hosts, removals, leavers and the lab key.

use std::{fs, os::unix::fs::PermissionsExt};

use gpushare_tests::{Daemon, Lab, eventually};
use serde_json::{Value, json};

fn id(reservation: Value) -> String {
    reservation["id"].as_str().unwrap().into()
}

fn state(host: &Daemon, id: &str) -> Value {
    host.cli("show").arg(id).json()["state"].clone()
}

#[test]
fn one_invite_in_a_private_file_brings_in_several_hosts() {
    let [founder] = Lab::new().hosts(1);
    let file = founder.lab().folder().join("invite.txt");
    founder.cli("invite gpu[02-03] --output").arg(&file).ok();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(founder.cli("invite --output").arg(&file).fails(1).contains("exists"));
    let line = fs::read_to_string(&file).unwrap();
    let _joined =
        ["gpu02", "gpu03"].map(|name| founder.lab().host(name).gpus(1).start_with(Some(line.trim())));
    founder.wait_for_gpus("free", 3);
    assert_eq!(founder.status()["warnings"], json!([]));
}

#[test]
fn remove_drains_first_and_waits_for_what_is_held() {
    let [founder, gpu02] = Lab::new().hosts(1);
    let held = id(gpu02.cli("reserve --host gpu02 --for 1h").user("ann").json());
    eventually("the founder has heard", || founder.view_of("gpu02")["gpus"][0]["state"] == "held");
    assert!(founder.cli("remove gpu02 --yes --now").fails(3).contains("1 active request"));
    let mut removing = founder.cli("remove gpu02.example.edu --yes --json").spawn();
    eventually("it says what it waits for", || removing.stderr().contains(&format!("ann's {held}")));
    assert_eq!((founder.view_of("gpu02")["state"].clone(), removing.is_running()), (json!("draining"), true));
    founder.cli("release").arg(&held).user("ann").ok();
    assert_eq!(removing.wait().json()["removed"], json!(["gpu02"]));
    eventually("gpu02 stops", || gpu02.log().contains("was removed from its lab"));
}

#[test]
fn a_dead_host_with_work_needs_lost_and_its_name_is_then_free() {
    let [founder, mut gpu02] = Lab::new().hosts(1);
    let held = id(founder.cli("reserve --host gpu02 --for 1h --wait").user("ann").json());
    gpu02.kill();
    eventually("it is silent", || founder.view_of("gpu02")["state"] == "silent");
    assert!(founder.cli("remove gpu02 --yes").fails(1).contains("add `--lost`"));
    assert_eq!(founder.cli("remove gpu02 --lost --yes").json()["ended"], json!([held]));
    assert!(founder.cli("inbox").user("ann").json()[0]["text"].as_str().unwrap().contains(&held));
    founder.cli("invite gpu02").ok();
}

#[test]
fn a_leaver_loses_waiting_work_and_tokens_and_their_running_task_goes_on() {
    let [founder, gpu02] = Lab::new().hosts(1);
    founder.cli("reserve --host gpu01 --for 1h").user("dave").ok();
    let waiting = id(gpu02.cli("reserve --host gpu01 --for 1h").user("dave").json());
    let booked = id(gpu02.cli("reserve --for 1h --at").arg("tomorrow 23:00").user("dave").json());
    gpu02.cli("token").user("dave").ok();
    eventually("the founder has the token", || founder.cli("token --list").user("dave").json() != json!([]));

    let leaver = founder.cli("user disable dave").json();
    let count = |field: &str| leaver[field].as_array().unwrap().len();
    assert_eq!((count("ended"), count("running"), &leaver["revoked"]), (2, 1, &json!(1)));
    eventually("both have ended", || [&waiting, &booked].map(|id| state(&gpu02, id)) == ["ended"; 2]);
    eventually("gpu02 has heard", || gpu02.cli("user").json()[0]["user"] == "dave");
    for refused in ["reserve --for 1h", "token", "login"] {
        assert!(gpu02.cli(refused).user("dave").fails(1).contains("has disabled dave"));
    }
    founder.cli("user enable dave").ok();
    assert_eq!(founder.cli("token --list").user("dave").json(), json!([]));
}

#[test]
fn a_backup_restores_however_it_was_saved_until_the_key_is_replaced() {
    let [founder, gpu02] = Lab::new().hosts(1);
    let file = founder.lab().folder().join("backup.key");
    assert_eq!(founder.cli("key").json()["backed_up"], Value::Null);
    assert!(founder.cli("key backup").arg(&file).json()["backed_up"].is_string());
    assert!(founder.cli("key backup -").user("ann").fails(1).contains("only root"));
    assert!(gpu02.cli("key backup -").fails(1).contains("run it on gpu01"));

    let key = fs::read_to_string(&file).unwrap().trim().to_uppercase();
    let from_windows = format!("\u{feff}# our lab\r\n{}\r\n{}\r\n", &key[..30], &key[30..]);
    fs::write(&file, from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()).unwrap();
    assert_eq!(gpu02.cli("key restore").arg(&file).json()["holders"], json!(["gpu01", "gpu02"]));

    assert!(gpu02.cli("key replace").fails(2).contains("add --yes"));
    let new = gpu02.cli("key replace --yes").json()["key"].clone();
    eventually("the founder follows", || founder.cli("key").json()["key"] == new);
    assert!(founder.cli("invite").fails(1).contains("run it on gpu02"));
    assert!(founder.cli("key restore").arg(&file).fails(1).contains("has been replaced"));
}

#[test]
fn a_lab_that_lost_its_key_moves_to_a_new_one_host_by_host_and_keeps_its_reservations() {
    let [mut founder, mut gpu02] = Lab::new().hosts(1);
    let held = id(gpu02.cli("reserve --host gpu02 --for 1h").user("ann").json());
    founder.cli("policy set fair.user_gpus 50%").ok();
    fs::remove_file(founder.home().join("lab.key")).unwrap();
    founder.restart();
    assert!(founder.status()["warnings"][0].as_str().unwrap().contains("gpushare key recover"));

    let new = founder.cli("key recover --yes").json()["key"].as_str().unwrap().to_owned();
    eventually("gpu02 is told what to do", || {
        gpu02.status()["warnings"].to_string().contains("another lab key")
    });
    assert_eq!(
        gpushare_tests::keeps_json("key accept", gpu02.cli("key accept").arg(&new).json())["key"],
        new
    );

    // Even with its database gone, a host knows which key it follows.
    gpu02.kill();
    ["state.db", "state.db-wal", "state.db-shm"]
        .iter()
        .for_each(|file| drop(fs::remove_file(gpu02.home().join(file))));
    gpu02.restart();
    assert_eq!((gpu02.cli("key").json()["key"].clone(), state(&gpu02, &held)), (json!(new), json!("active")));
    let gpu03 = founder.lab().host("gpu03").gpus(1).start();
    gpu03.wait_for_hosts(3);
    assert_eq!(gpu03.cli("policy get fair.user_gpus").ok().trim(), "50%");
}

#[test]
fn an_act_that_undoes_more_than_it_seems_to_says_so() {
    let [founder, _gpu02, _gpu03] = Lab::new().hosts(1);
    let says = |words: &str, expected: &str| {
        let said = founder.cli(words).run().stderr;
        assert!(said.contains(expected), "`{words}` said: {said}");
    };
    founder.cli("drain gpu02 gpu03 --reason disks --at 2099-01-01T09:00").ok();
    says("drain gpu02 --reason quick", "drain of gpu02 (disks), from 2099-01-01");
    says("resume gpu02:0", "run `gpushare resume gpu02`");
    says("resume gpu02 gpu03", "drain of gpu03 (disks)");
    says("invite gpu02.lab.example", "the name gpu02 is already taken");
    says("remove gpu03 --lost --yes", "the lab still hears gpu03");
    says("key recover --yes", "the key may still be on gpu01");
}
