//! Asking for GPUs, and looking after a reservation.

use std::process::Command;

use gpushare_tests::{gpus_xml, is_root};
use serde_json::json;

use crate::*;

/// gpu01 has two cards of 24 GiB, and `big` has two A100s of 80 GiB.
fn mixed_lab() -> [Daemon; 2] {
    let lab = Lab::new();
    let file = lab.folder().join("big.xml");
    fs::write(&file, gpus_xml(2).replace("Test GPU", "NVIDIA A100-SXM4-80GB").replace("24576", "81920"))
        .unwrap();
    let hosts = [lab.host("gpu01").gpus(2).start(), lab.host("big").gpus_from(file).start()];
    hosts.iter().for_each(|host| host.wait_for_gpus("free", 4));
    hosts
}

#[test]
fn a_record_has_the_documented_fields() {
    let host = one_host(2);
    let record =
        host.cli("reserve --host gpu01:1 --for 1h30m --note").arg("ETA tonight").user("alice").json();
    let uuid = &host.gpus()[1]["uuid"];
    let expected = json!({
        "user": "alice", "state": "active", "gpus": [{"host": "gpu01", "index": 1, "uuid": uuid}],
        "duration_s": 5400, "note": "ETA tonight", "reason": null, "outcome": null, "exit_code": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(record.get(field), Some(value), "{field}");
    }
    let time =
        |field: &str| serde_json::from_value::<gpushare_crdt::Timestamp>(record[field].clone()).unwrap();
    assert_eq!(time("ends").millis_since(time("starts")), 5_400_000);
    assert_eq!(queue(&host), std::slice::from_ref(&record));
    assert_eq!(host.gpus()[1]["holders"][0]["id"], record["id"]);
}

#[test]
fn a_model_a_size_or_exact_cards_choose_the_gpus() {
    let [host, _big] = mixed_lab();
    for (flags, expected) in [
        ("-g 2 --model A100", "big:0 big:1"),
        ("-g 2 --min-memory 25G", "big:0 big:1"),
        ("-g 2 --min-memory 24GB --host gpu[01]", "gpu01:0 gpu01:1"),
        ("--host big:1", "big:1"),
        ("--host big:0-1", "big:0 big:1"),
    ] {
        let held = host.cli(&format!("reserve --wait {flags}")).json();
        assert_eq!(cards(&held), expected, "{flags}");
        host.cli("release").arg(id(&held)).ok();
    }
}

#[test]
fn a_request_gets_all_its_gpus_or_none() {
    let host = one_host(2);
    host.cli("reserve --name first").ok();
    let refusal = host.cli("reserve -g 2 --now --json").run();
    assert_eq!(refusal.status.code(), Some(3));
    let error: Value = serde_json::from_str(&refusal.stdout).unwrap();
    assert_eq!(error["error"]["reason"]["kind"], "no_free_gpus");

    let waiting = host.cli("reserve -g 2").json();
    assert_eq!((&waiting["state"], &waiting["gpus"]), (&json!("queued"), &json!([])));
    host.wait_for_gpus("free", 1);
    host.cli("cancel").arg(id(&waiting)).ok();
    host.cli("reserve --now").ok();
}

#[test]
fn the_queue_is_served_in_the_order_that_it_shows() {
    let host = one_host(1);
    let users = ["alice", "bob", "carol", "dave"];
    let requests = users.map(|user| host.cli("reserve").user(user).json());
    let line: Vec<_> = queue(&host).iter().map(|item| json!([item["user"], item["place_in_line"]])).collect();
    assert_eq!(json!(line), json!([["alice", null], ["bob", 1], ["carol", 2], ["dave", 3]]));
    assert_eq!(host.cli("queue --user carol").json()[0]["id"], requests[2]["id"]);
    for (user, request) in users.iter().zip(&requests) {
        once("active", &host, id(request));
        host.cli("release last").user(user).ok();
    }
}

#[test]
fn a_dry_run_shows_what_was_understood_and_changes_nothing() {
    let host = one_host(2);
    let understood = host.cli("reserve -g 2 --for 1-00:00:00 --dry-run").json();
    assert_eq!((understood.get("id"), &understood["duration_s"]), (None, &json!(86_400)));
    assert!(host.cli("reserve --for 90m --dry-run").ok().contains("1h30m"));
    assert!(queue(&host).is_empty());
    assert_eq!(host.cli("history").json(), json!([]));
}

#[test]
fn until_is_read_and_shown_in_the_users_zone() {
    let host = one_host(1);
    let in_tokyo = |words| host.cli(words).env("TZ", "JST-9");
    assert!(in_tokyo("reserve --until").arg("tomorrow 11pm").ok().contains("23:00"));
    let ends = host.cli("show last").json()["ends"].as_str().unwrap().to_owned();
    assert_eq!(&ends[10..19], "T14:00:00");
    assert!(in_tokyo("show last").ok().contains("23:00:00 JST"));
}

#[test]
fn a_reservation_ends_by_itself_and_the_next_in_line_starts() {
    let host = one_host(1);
    host.cli("reserve --for 1s --name short").ok();
    host.cli("reserve --wait").ok();
    assert_eq!(host.cli("show short").json()["outcome"], "expired");
}

#[test]
fn a_reservation_of_several_days_can_be_edited_and_extended() {
    let [here, _there] = Lab::new().hosts(1);
    here.cli("reserve --host gpu02 --for 5d --wait").ok();
    assert_eq!(here.cli("note last still going").json()["note"], "still going");
    assert_eq!(here.cli("extend last --for 2-00:00:00").json()["duration_s"], 7 * 86_400);
    assert!(!here.cli("extend last --for 52w").run().status.success());
    let record = here.cli("note last").arg("").json();
    assert_eq!((&record["duration_s"], &record["note"]), (&json!(7 * 86_400), &Value::Null));
}

#[test]
fn an_id_may_be_a_prefix_a_name_or_last() {
    let host = one_host(2);
    let alices = host.cli("reserve --name sweep").user("alice").json();
    host.cli("reserve").user("bob").ok();
    for word in [id(&alices), &id(&alices)[..6], &id(&alices).to_uppercase(), "sweep", "last"] {
        assert_eq!(host.cli("show").arg(word).user("alice").json()["id"], alices["id"], "{word}");
    }
}

#[test]
fn release_and_cancel_take_several_ids_and_may_be_repeated() {
    let host = one_host(2);
    for name in ["one", "two", "waits"] {
        host.cli("reserve --name").arg(name).ok();
    }
    assert_eq!(host.cli("cancel waits").json()["outcome"], "cancelled");
    assert!(host.cli("release one nothing two").fails(1).contains("nothing"));
    for words in ["release one two", "cancel one two"] {
        let outcomes = host.cli(words).json();
        assert_eq!([&outcomes[0]["outcome"], &outcomes[1]["outcome"]], ["released"; 2]);
    }
    assert!(queue(&host).is_empty());
}

#[test]
fn a_request_behind_someone_elses_process_can_be_cancelled() {
    let host = one_host(1);
    fs::write(host.gpus_file(), gpus_xml(1).replace("<used>0 MiB", "<used>9000 MiB")).unwrap();
    host.wait_for_gpus("busy", 1);
    let waiter = host.cli("run --name job -- true").spawn();
    says(&waiter, "without a reservation");
    for _ in 0..2 {
        assert_eq!(host.cli("cancel job").json()["outcome"], "cancelled");
    }
    waiter.wait().fails(125);
}

#[test]
fn only_the_owner_or_an_admin_changes_a_reservation() {
    if !is_root() {
        return;
    }
    let (owner, other) = (61_001, 61_002);
    let host = one_host(1);
    let held = host.cli("reserve").uid(owner).json();
    for words in ["release ID", "cancel ID", "extend ID --for 1h", "note ID mine", "release ID --as 61001"] {
        refused(host.cli(&words.replace("ID", id(&held))).uid(other), 1, "");
    }
    assert_eq!(host.cli("show").arg(id(&held)).uid(other).json(), held);
    host.cli("note last mine").uid(owner).ok();
    assert_eq!(host.cli("release").arg(id(&held)).json()["ended_by"], "root");
    assert_eq!(host.cli("run -- id -u").uid(other).ok(), format!("{other}\n"));
}

#[test]
fn env_is_for_eval_and_says_when_the_gpus_are_elsewhere() {
    let [here, there] = Lab::new().hosts(2);
    let held = there.cli("reserve --host gpu02:0,1 --now").json();
    let local = there.cli("env last").run();
    assert_eq!(local.stderr, "");
    let script = local.ok() + "sh -c 'echo $CUDA_VISIBLE_DEVICES $CUDA_DEVICE_ORDER $GPUSHARE_ID'";
    let seen = Command::new("sh").args(["-c", &script]).output().unwrap().stdout;
    assert_eq!(String::from_utf8(seen).unwrap(), format!("0,1 PCI_BUS_ID {}\n", id(&held)));

    once("active", &here, id(&held));
    for words in ["env last", "env last --peer gpu02"] {
        assert!(here.cli(words).run().stderr.contains("on gpu02, not here"), "{words}");
    }
    let waiting = there.cli("reserve --host gpu02").json();
    refused(there.cli("env").arg(id(&waiting)), 1, "no GPUs yet");
    there.cli("release").arg(id(&held)).ok();
    refused(there.cli("env").arg(id(&held)), 1, "released");
}

#[test]
fn history_is_newest_first() {
    let host = one_host(1);
    for user in ["alice", "bob", "carol"] {
        host.cli("run -- true").user(user).ok();
    }
    let users = |words| {
        host.cli(words).json().as_array().unwrap().iter().map(|item| item["user"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(users("history"), ["carol", "bob", "alice"]);
    assert_eq!(users("history --limit 2"), ["carol", "bob"]);
    assert_eq!(users("history --user alice --limit 1"), ["alice"]);
}

#[test]
fn a_note_or_a_message_cannot_command_the_readers_terminal() {
    let host = one_host(1);
    let text = "a\x1b[2J\x1b]0;title\x07\r\u{9b}\u{202e}z";
    assert_eq!(host.cli("reserve --note").arg(text).json()["note"], text);
    host.cli("msg @all").arg(text).user("mallory").ok();
    for words in [
        "status",
        "status --long",
        "queue",
        "show last",
        "inbox",
        "inbox --json",
        "release last --json",
        "history",
    ] {
        let printed = host.cli(words).ok();
        assert!(printed.contains("[2J"), "{words}: {printed}");
        assert!(!printed.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']), "{words}: {printed:?}");
    }
}

#[test]
fn a_card_stands_for_its_reservation_and_an_id_for_its_holder() {
    let host = one_host(2);
    let held = host.cli("reserve --host gpu01:1").user("alice").json();
    assert_eq!(host.cli(&format!("msg {} hello", id(&held))).user("bob").json()["to"][0], "alice");
    assert!(host.cli("msg all hello").fails(2).contains("@all"));
    assert_eq!(host.cli("release gpu01:1").user("alice").json()["id"], held["id"]);
}
