//! Reading and changing the lab's settings.

use crate::*;

#[track_caller]
fn get(host: &Daemon, key: &str) -> String {
    host.cli("policy get").arg(key).ok().trim().into()
}

fn edit(host: &Daemon, editor: &str) -> Cli {
    host.cli("policy edit").env("EDITOR", editor).env("TMPDIR", host.lab().folder())
}

#[test]
fn a_setting_is_in_force_on_another_host_until_it_is_unset() {
    let [first, second] = Lab::new().hosts(1);
    assert_eq!(first.cli("policy set reserve.default 90m").ok(), "reserve.default = 1h30m\n");
    eventually("gpu02 has the setting", || get(&second, "reserve.default") == "1h30m");
    assert_eq!(second.cli("reserve --host gpu02").json()["duration_s"], 5400);
    assert_says(&second.cli("policy set reserve.default 1h").fails(1), &["lab key"]);
    assert_says(&first.cli("policy set reserve.default 1h").user("alice").fails(1), &["lab key"]);
    first.cli("policy unset reserve.default").ok();
    eventually("gpu02 has the default", || get(&second, "reserve.default") == "4h");
}

#[test]
fn a_bad_value_names_its_key_and_changes_nothing() {
    let host = one_host(1, &[]);
    let before = host.cli("policy get").ok();
    for setting in [
        "idle.after soon",
        "idle.after 0s",
        "idle.aftr 1m",
        "idle.below 200",
        "idle.stop perhaps",
        "overrun.stop sometimes",
        "tell.by pigeon",
        "users.alice.weight -1",
        "access.gpu09.allow alice",
        "access.gpu01:7.allow alice",
    ] {
        let key = setting.split(' ').next().unwrap();
        assert_says(&host.cli(&format!("policy set {setting}")).fails(2), &[key]);
    }
    for (bad, words) in [
        ("idle.grace = 'soon'", "line 3: idle.grace"),
        ("access.gpu09.allow = ['a']", "line 3: access.gpu09.allow"),
    ] {
        fs::write(file(&host, "policy.toml"), format!("idle.after = '1h'\n\n{bad}\n")).unwrap();
        assert_says(&host.cli("policy edit policy.toml").fails(2), &[words]);
    }
    assert_eq!(host.cli("policy get").ok(), before);
}

#[test]
fn what_get_prints_is_what_edit_takes() {
    let host = one_host(1, &["users.alice.weight 2", "access.gpu01:0.first alice,@vision"]);
    let all = host.cli("policy get").ok();
    assert_says(&all, &["[idle] # how long a held GPU is idle before it is marked after = \"30m\""]);
    fs::write(file(&host, "policy.toml"), all).unwrap();
    assert_eq!(host.cli("policy edit policy.toml").ok(), "Nothing has changed.\n");

    edit(&host, r#"sed -i -e 's/^after = .*/after = "1h"/' -e '/^weight/d'"#).ok();
    assert_eq!([get(&host, "idle.after"), get(&host, "users.alice.weight")], ["1h", "1"]);
    assert_eq!(get(&host, "access.gpu01:0.first"), "alice, @vision");
}

#[test]
fn a_bad_edit_changes_nothing_and_keeps_the_draft() {
    let host = one_host(1, &[]);
    let before = host.cli("policy get").ok();
    let line = before.lines().position(|line| line.starts_with("below =")).unwrap() + 1;
    let said =
        edit(&host, r#"sed -i -e 's/^after = .*/after = "1h"/' -e 's/^below = .*/below = 200/'"#).fails(2);
    assert_says(&said, &[&format!("line {line}: idle.below")]);
    let draft = said.split_once("draft is in ").and_then(|(_, rest)| rest.split(',').next()).expect(&said);
    assert_says(&fs::read_to_string(draft).unwrap(), &["after = \"1h\""]);
    assert_says(&edit(&host, "false").fails(1), &["nothing has changed"]);
    assert_eq!(host.cli("policy get").ok(), before);
}

#[test]
fn a_line_deleted_from_the_whole_policy_goes_back_to_its_default() {
    let host = one_host(1, &["idle.after 1h", "idle.grace 1h", "tell.by both"]);
    assert_eq!(get(&host, "tell.by"), "mail, terminal");
    fs::write(file(&host, "all.toml"), host.cli("policy get").ok().replace("\nafter = \"1h\"", "")).unwrap();
    assert_eq!(host.cli("policy edit all.toml").ok(), "idle.after = 30m\n");
    fs::write(file(&host, "some.toml"), "idle.below = 7").unwrap();
    gpushare_tests::keeps_json("policy edit", host.cli("policy edit some.toml").json());
    assert_says(&get(&host, "idle"), &["idle.after = 30m", "idle.below = 7", "idle.grace = 1h"]);
}
