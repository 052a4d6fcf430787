//! What earlier versions stored and promised, from tests/fixtures. See docs/compatibility.md.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    path::{Path, PathBuf},
};

use gpushare_tests::{Daemon, Lab, WrongClock, eventually, steps::*};
use serde_json::Value;

/// These follow from who is up, and from the time.
const OF_THE_MOMENT: [&str; 6] =
    ["reason", "expected_start", "place_in_line", "figures", "deliveries", "unread"];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name)
}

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

/// Every line of the snapshot still holds, and with `GPUSHARE_RECORD` the new ones are added. None is ever removed.
fn compare_with_snapshot(
    name: &str,
    today: &BTreeSet<String>,
    is_excused: impl Fn(&str) -> bool,
) -> Vec<String> {
    let text = fs::read_to_string(fixture(name)).unwrap_or_default();
    let kept: BTreeSet<String> = text.lines().map(String::from).collect();
    let gone: Vec<_> = kept.difference(today).filter(|line| !is_excused(line)).collect();
    assert!(gone.is_empty(), "a release had these, so they must stay: {gone:#?}");
    if env::var_os("GPUSHARE_RECORD").is_some() {
        fs::write(fixture(name), kept.union(today).map(|line| line.clone() + "\n").collect::<String>())
            .unwrap();
        return Vec::new();
    }
    today.difference(&kept).cloned().collect()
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
/// They print a program's own output, a stream or a script, need a terminal or more than this lab, or only group others.
const WITHOUT: &str = ",top,events,run,shell,logs,profile,cluster-spec,adopt,up,daemon,policy,policy edit,user,key,key accept,\
                       bench,demo,completions,go-on";

/// The path to each value with its type, as in `status .hosts[].name string`. Where there is nothing, it has no type.
fn shape(value: &Value, path: String, lines: &mut BTreeSet<String>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            fields.iter().for_each(|(name, value)| shape(value, format!("{path}.{name}"), lines))
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().for_each(|item| shape(item, format!("{path}[]"), lines))
        }
        Value::Bool(_) => drop(lines.insert(path + " boolean")),
        Value::Number(_) => drop(lines.insert(path + " number")),
        Value::String(_) => drop(lines.insert(path + " string")),
        Value::Null | Value::Object(_) | Value::Array(_) => drop(lines.insert(path)),
    }
}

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
    assert_eq!(untried, WITHOUT.split(',').collect());
    // What this machine or this moment does not know is null or empty.
    let is_unknown = |line: &str| {
        let is_at_or_below = |low: &str, high: &str| {
            low.strip_prefix(high).is_some_and(|rest| rest.starts_with(['.', '[', ' ']))
        };
        today.iter().any(|found| is_at_or_below(line, found) || is_at_or_below(found, line))
            || line.contains(".reason.")
    };
    compare_with_snapshot("json.txt", &today, is_unknown);
}
