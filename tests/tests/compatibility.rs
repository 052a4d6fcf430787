//! What earlier versions stored and promised, from tests/fixtures. See docs/compatibility.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use gpushare_tests::{Daemon, Lab, WrongClock, eventually, snapshots::*, steps::*};
use serde_json::Value;

/// These follow from who is up, and from the time.
const OF_THE_MOMENT: [&str; 6] =
    ["reason", "expected_start", "place_in_line", "figures", "deliveries", "unread"];

#[track_caller]
fn assert_has_all(new: &Value, old: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            let lasting = fields.iter().filter(|(name, _)| !OF_THE_MOMENT.contains(&name.as_str()));
            lasting.for_each(|(name, old)| assert_has_all(&new[name], old, &format!("{path}.{name}")));
        }
        Value::Array(items) if path == "policy get" => {
            assert!(items.iter().all(|item| new.as_array().unwrap().contains(item)), "{path}: {new}");
        }
        Value::Array(items) => {
            assert_eq!(new.as_array().map(Vec::len), Some(items.len()), "{path}: {new}");
            items
                .iter()
                .enumerate()
                .for_each(|(at, old)| assert_has_all(&new[at], old, &format!("{path}[{at}]")));
        }
        // A length runs on the monotonic clock, and its end is worked out anew.
        _ if path.ends_with(".ends") && new.is_string() == old.is_string() => {}
        Value::Number(old) => assert_eq!(new.as_f64(), old.as_f64(), "{path}"),
        _ => assert_eq!(new, old, "{path}"),
    }
}

#[test]
fn the_folder_of_each_format_opens_whole_and_its_waiting_job_runs() {
    // Its jobs are root's.
    if !gpushare_tests::is_root() {
        return;
    }
    for format in 3..=gpushare_daemon::store::FORMAT {
        let (lab, kept) = (Lab::new(), fixture(&format!("state-{format}")));
        let expected: Value = serde_json::from_slice(&fs::read(kept.join("expected.json")).unwrap()).unwrap();
        let Some(clock) = WrongClock::new(&lab) else { return };
        clock.set_to(expected["made"].as_i64().unwrap() + 60);

        let host = clock.give_to(lab.host("gpu01").gpus_from(kept.join("gpus.xml")));
        prepare(&lab, &format!("cp -r {}/home {}", kept.display(), host.home().display()));
        let host = host.start();

        for (question, answer) in expected["answers"].as_object().unwrap() {
            assert_has_all(&host.cli(question).json(), answer, question);
        }
        assert_eq!(
            (host.cli("logs done").ok(), &host.status()["dropped"]["unreadable"]),
            ("kept\n".into(), &0.into())
        );
        host.cli("release last").user("alice").ok();
        host.cli("wait waiting").ok();
        assert_eq!(host.cli("logs waiting").ok(), "still here\n");
    }
}

#[test]
fn a_newer_database_is_refused_and_left_as_it_was_with_its_log() {
    let [mut host] = Lab::new().hosts(1);
    host.kill();
    let newer = rusqlite::Connection::open(host.home().join("state.db")).unwrap();
    newer.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    newer.pragma_update(None, "user_version", gpushare_daemon::store::FORMAT + 1).unwrap();
    drop(newer);
    let files = || ["state.db", "state.db-wal"].map(|name| fs::read(host.home().join(name)).unwrap());
    let before = files();
    let refusal = host.cli("daemon --gpus-from").arg(host.gpus_file()).fails(1);
    assert_says(&refusal, &["state.db was written by a newer gpushare", "run that version"]);
    host.cli("daemon --unattended --gpus-from").arg(host.gpus_file()).fails(78);
    assert!(files() == before);
}

/// Each command with each of its flags, as in `run -g`.
fn flags() -> BTreeMap<String, Vec<String>> {
    let reference = Lab::new().cli("completions --markdown").ok();
    let command = |section: &str| {
        let (name, text) = section.split_once('\n').unwrap();
        let arguments = text.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
        let words = arguments
            .flat_map(|argument| argument.split([' ', ',', '[', '=']))
            .filter(|word| word.starts_with('-'));
        (name.trim().to_owned(), words.map(String::from).collect())
    };
    reference.split("\n## gpushare").skip(1).map(command).collect()
}

#[test]
fn every_command_keeps_its_flags() {
    let line = |(command, flags): (String, Vec<String>)| {
        flags.into_iter().chain([String::new()]).map(move |flag| {
            format!("gpushare {command} {flag}").split_whitespace().collect::<Vec<_>>().join(" ")
        })
    };
    let new = compare_with_snapshot("flags.txt", &flags().into_iter().flat_map(line).collect(), |_| false);
    assert!(new.is_empty(), "run this test with GPUSHARE_RECORD=1 to add {new:#?}");
}

/// In the order in which they are run, on the first of two hosts.
const WITH_JSON: &str = "
    policy set idle.after 45m; policy get; policy unset idle.after
    reserve --wait --for 1h --name held --note hello --host gpu01; extend held --for 1h; note held again; keep held; env held
    reserve --at 23:59 --for 1m --host gpu02; cancel last; reserve -g 2 --name waits --host gpu01; why waits; when -g 2
    submit --name job --host gpu02 -- true; wait job; show job; retry job; wait last; submit --array 0-1 -- true; wait last
    nudge gpu01; msg root hello; inbox; me; status; hosts; queue; calendar; history; report
    give held alice --force; release waits; access gpu02 --only root; boost root --for 1d; drain gpu02 --reason fan; resume gpu02
    invite; login; login --list; token; token --list; web; user disable alice --yes; user list; user enable alice
    key show; key backup backup; key restore backup; key replace --yes; doctor; trust gpu02 --users root
    remove gpu02 --lost --yes; key recover --yes; down";
/// They print a program's own output, a stream of text or a script, need a terminal, or only group others.
const WITHOUT: &str = ",top,run,shell,logs,daemon,policy,user,key,completions";

#[test]
fn every_command_keeps_its_json() {
    let lab = Lab::new();
    let host: Daemon = lab.host("gpu01").gpus(2).flags("--allow-system-jobs --web 127.0.0.1:0").start();
    let _second = lab.host("gpu02").gpus(2).start();
    eventually("it has both hosts' cards", || {
        host.gpus().iter().filter(|gpu| gpu["state"] == "free").count() == 4
    });
    let (commands, mut today) = (flags(), BTreeSet::new());
    let mut untried: BTreeSet<&str> = commands.keys().map(String::as_str).collect();
    for words in WITH_JSON.split([';', '\n']).map(str::trim).filter(|words| !words.is_empty()) {
        let command =
            commands.keys().rfind(|command| format!("{words} ").starts_with(&format!("{command} "))).unwrap();
        untried.remove(&**command);
        let printed = host.cli(&format!("--json {words}")).run();
        let value = serde_json::from_str(&printed.stdout).unwrap_or_else(|_| panic!("{printed:?}"));
        assert!(printed.status.success() || words == "doctor", "{printed:?}");
        shape(
            &value,
            format!("{command}{} ", if words.ends_with("--list") { " --list" } else { "" }),
            &mut today,
        );
    }
    // These need more than this lab, and their own tests call `keeps_json`.
    untried.retain(|command| !fixture(&json_file(command)).exists());
    assert_eq!(untried, WITHOUT.split(',').collect());
    keeps_shape("json.txt", &today);
}
