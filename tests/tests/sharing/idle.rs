//! Held cards that nobody uses.

use crate::*;

const QUICK: [&str; 2] = ["idle.after 1s", "idle.grace 1s"];

#[track_caller]
fn marked(host: &Daemon, id: &str) -> Value {
    shown_when(host, id, "is marked as idle", |shown| shown["idle"][0].is_object())
}

#[test]
fn an_idle_card_is_left_alone_until_someone_wants_it_and_then_passes_on() {
    let [first, second] = Lab::new().hosts(2);
    set(&first, &QUICK);
    let unwanted = reserve(&first, "carol", "--host gpu02:0", "active");
    let held = reserve(&first, "alice", "--host gpu01 -g 2", "active");
    marked(&second, &unwanted);
    assert_eq!(marked(&second, &held)["idle"][0]["grace_ends"], Value::Null);
    assert_says(&second.cli("status").ok(), &["idle for"]);

    let bobs = second.cli("reserve --host gpu01:1 --wait").user("bob").json();
    assert_eq!(bobs["state"], "active");
    assert_says(&told(&second, "alice", "wanted by bob"), &["gpu01:1", &format!("gpushare keep {held}")]);
    told(&second, "alice", "has passed on");
    let rest = show(&first, &held);
    assert_eq!((&rest["state"], rest["gpus"].as_array().unwrap().len()), (&json!("active"), 1));

    // Its own two periods have passed by now as well.
    assert_eq!(show(&second, &unwanted)["state"], "active");
    assert_eq!(inbox(&second, "carol"), [""; 0]);
}

#[test]
fn keep_protects_it_as_long_and_as_often_as_the_policy_allows() {
    let host = one_host(1, &["idle.after 1s", "idle.keeps 1", "idle.keep_for 1h"]);
    let held = reserve(&host, "alice", "", "active");
    let waiting = reserve(&host, "bob", "", "queued");
    told(&host, "alice", "wanted by bob");
    assert_says(&host.cli("keep").arg(&held).user("bob").fails(1), &["alice"]);
    assert_says(&host.cli("keep last").user("bob").fails(1), &["holds no GPUs"]);
    assert_says(&host.cli("keep last --for 2h").user("alice").fails(2), &["idle.keep_for"]);

    let kept = host.cli("keep last --for 2s").user("alice").json();
    assert_eq!(kept["idle"], json!([]));
    assert_says(&host.cli("keep last").user("alice").fails(1), &["idle.keeps"]);
    set(&host, &["idle.grace 1s"]);
    let started = time(&once("active", &host, &waiting)["starts"]);
    assert!(started >= time(&kept["kept_until"]), "{kept:#}");
    assert_eq!(show(&host, &held)["outcome"], "handed_over");
}

#[test]
fn real_use_takes_the_mark_away() {
    let host = one_host(1, &["idle.after 1s"]);
    let held = reserve(&host, "alice", "", "active");
    reserve(&host, "bob", "", "queued");
    shown_when(&host, &held, "is in its grace", |shown| shown["idle"][0]["grace_ends"].is_string());
    let draft = file(&host, "draft.xml");
    fs::write(&draft, gpushare_tests::gpus_xml(1).replace("<gpu_util>0", "<gpu_util>90")).unwrap();
    fs::rename(draft, host.gpus_file()).unwrap();
    assert_eq!(
        shown_when(&host, &held, "is not idle", |shown| shown["idle"] == json!([]))["state"],
        "active"
    );
}

#[test]
fn an_idle_process_is_only_told_about_unless_the_policy_stops_it() {
    let (host, mut driver) = with_driver(1, &QUICK);
    let held = reserve(&host, &me(), "", "active");
    let mut program = Program::start(&host, &mut driver, None);
    let waiting = reserve(&host, "bob", "", "queued");
    assert_says(&told(&host, &me(), "wanted by bob"), &["Nothing is stopped"]);
    assert_says(&told(&host, "bob", "has been idle"), &[&held, &me()]);
    let grace_ends = time(&marked(&host, &held)["idle"][0]["grace_ends"]);
    let after = shown_when(&host, &held, "is past its grace", |_| now() > grace_ends + 500);
    assert!(after["state"] == "active" && program.is_running(), "{after:#}");

    set(&host, &["idle.stop true"]);
    eventually("the program is stopped", || !program.is_running());
    told(&host, &me(), "has been stopped");
    program.end(&mut driver);
    once("active", &host, &waiting);
}

#[test]
fn idle_stop_ends_a_job_with_its_signal() {
    let host = one_host(1, &[QUICK[0], QUICK[1], "idle.stop true"]);
    let job = start_job(&host, "", "trap 'echo asked > signal; exit' TERM; echo yes > ready; pause");
    holds(&host, "ready", "yes");
    reserve(&host, "bob", "", "active");
    assert_has(&once("ended", &host, &job), json!({"outcome": "cancelled", "cause": {"kind": "idle"}}));
    holds(&host, "signal", "asked");
    told(&host, &me(), "what runs there is stopped");
}
