//! A lab's first day, through the real binary.

use gpushare_daemon::accounts::user_name;
use gpushare_tests::{Daemon, Lab, eventually, is_root, shared, steps::id};
use serde_json::Value;

fn texts(host: &Daemon, user: &str) -> Vec<Value> {
    let inbox = host.cli("inbox").user(user).json();
    inbox.as_array().unwrap().iter().map(|mail| mail["text"].clone()).collect()
}

/// gpu01 has eight free cards, and the others have `free_elsewhere` between them, some on gpu02.
fn first_day([gpu01, gpu02, gpu03]: [Daemon; 3], cards: usize, free_elsewhere: usize) {
    for host in [&gpu01, &gpu02, &gpu03] {
        host.wait_for_hosts(3);
        host.wait_for_gpus("free", 8 + free_elsewhere);
        assert_eq!(host.gpus().len(), cards);
    }

    let alices = gpu03.cli("reserve -g 8 --for 4h --now --note tonight").user("alice").json();
    assert_eq!((&alices["state"], &alices["gpus"][7]["host"]), (&"active".into(), &"gpu01".into()));
    gpu02.wait_for_gpus("held", 8);
    assert_eq!(gpu02.view_of("gpu01")["gpus"][3]["holders"][0]["user"], "alice");

    gpu02.cli("reserve -g 6 --for 1h --now").user("bob").fails(3);
    let bobs = gpu02.cli("reserve -g 6 --for 1h").user("bob").json();
    assert_eq!(bobs["state"], "queued");
    assert!(bobs["reason"]["kind"].is_string(), "{bobs}");
    eventually("gpu01 lists both", || gpu01.cli("queue").json().as_array().unwrap().len() == 2);

    gpu02.cli("msg gpu01:3").arg("done soon?").user("bob").ok();
    eventually("alice has the message", || texts(&gpu03, "alice") == ["done soon?"]);
    assert!(texts(&gpu03, "carol").is_empty());

    let script = "echo $GPUSHARE_HOST $CUDA_VISIBLE_DEVICES; exit 7";
    let first_free =
        gpu02.view_of("gpu02")["gpus"].as_array().unwrap().iter().position(|gpu| gpu["state"] == "free");
    let ran = gpu02.cli("run -- sh -c").arg(script).run();
    assert_eq!((ran.status.code(), ran.stdout), (Some(7), format!("gpu02 {}\n", first_free.unwrap())));

    gpu01.cli("release").arg(id(&alices)).user("bob").fails(1);
    gpu01.cli("release").arg(id(&alices)).user("alice").ok();
    for host in [&gpu01, &gpu02, &gpu03] {
        eventually("bob is granted", || host.cli("show").arg(id(&bobs)).json()["state"] == "active");
        host.wait_for_gpus("free", 2 + free_elsewhere);
        eventually("the history has alice's", || {
            host.cli("history")
                .user("alice")
                .json()
                .as_array()
                .unwrap()
                .iter()
                .any(|past| past["id"] == alices["id"])
        });
    }
}

#[test]
fn three_hosts_share_their_gpus() {
    let lab = Lab::new();
    let hosts =
        [("gpu01", 8), ("gpu02", 2), ("gpu03", 1)].map(|(name, gpus)| lab.host(name).gpus(gpus).start());
    first_day(hosts, 11, 3);
}

#[test]
fn three_hosts_share_the_gpus_of_real_captures() {
    let Some(captures) = shared("nvidia-smi") else { return };
    let lab = Lab::new();
    let hosts = [("gpu01", "h100-x8.xml"), ("gpu02", "k80-x4-minor-order.xml"), ("gpu03", "a5000-x2.xml")]
        .map(|(name, file)| lab.host(name).gpus_from(captures.join(file)).start());
    first_day(hosts, 14, 2);
}

#[test]
fn of_72_requests_at_once_for_24_gpus_exactly_24_are_granted() {
    let hosts: [Daemon; 3] = Lab::new().hosts(8);
    let running: Vec<_> = (0..72)
        .map(|number| {
            hosts[number % 3].cli("reserve --now --for 1h --json").user(&format!("user{number}")).spawn()
        })
        .collect();
    let mut cards = Vec::new();
    for finished in running.into_iter().map(|command| command.wait()) {
        if finished.status.success() {
            let held = finished.json();
            assert_eq!(held["state"], "active");
            cards.extend(held["gpus"].as_array().unwrap().iter().map(Value::to_string));
        } else {
            finished.fails(3);
        }
    }
    assert_eq!(cards.len(), 24);
    cards.sort();
    cards.dedup();
    assert_eq!(cards.len(), 24, "a card was granted twice");
    for host in &hosts {
        host.wait_for_gpus("held", 24);
        eventually("nothing else is left waiting", || {
            host.cli("queue").json().as_array().unwrap().len() == 24
        });
    }
}

#[test]
fn messages_reach_a_host_that_was_off_even_when_their_own_host_is() {
    let [gpu01, mut gpu02, mut gpu03] = Lab::new().hosts(1);
    gpu03.kill();
    gpu02.cli("msg alice lunch?").user("bob").ok();
    gpu02.cli("msg @all reboot").user("bob").ok();
    eventually("gpu01 has both", || texts(&gpu01, "alice") == ["lunch?", "reboot"]);
    gpu02.kill();
    gpu03.restart();
    eventually("gpu03 has both", || texts(&gpu03, "alice") == ["lunch?", "reboot"]);
    assert_eq!(texts(&gpu03, "carol"), ["reboot"]);
}

#[test]
fn another_account_is_who_the_kernel_says_and_cannot_claim_to_be_anyone_else() {
    if !is_root() {
        return;
    }
    let (nameless, [host]) = (54_321, Lab::new().hosts(2));
    let alices = host.cli("reserve --now --for 1h").user("alice").json();
    assert_eq!(host.cli("reserve --now --for 1h").uid(nameless).json()["user"], user_name(nameless));
    let release = || host.cli("release").arg(id(&alices)).uid(nameless);
    release().fails(1);
    release().user("alice").fails(1);
    host.cli("invite").uid(nameless).fails(1);
    assert_eq!(host.cli("show").arg(id(&alices)).json()["state"], "active");
}
