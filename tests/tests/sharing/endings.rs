//! Reminders, turns, overruns and gifts.

use crate::*;

#[test]
fn a_holder_is_reminded_and_the_next_is_told_of_their_turn() {
    let host = one_host(1, &["reserve.remind 59m59s"]);
    let held = reserve(&host, "alice", "--for 1h", "active");
    let next = reserve(&host, "bob", "--for 30m", "queued");
    let asked = now();
    assert_says(&told(&host, "alice", "is up in"), &[&format!("gpushare extend {held}")]);

    eventually("bob's wait is worth a message", || now() > asked + 2000);
    host.cli("release").arg(held).ok();
    assert_says(&told(&host, "bob", "It is your turn"), &[&next, "gpu01:0 for 30m"]);
    assert_eq!(inbox(&host, "alice").iter().filter(|text| text.contains("is up in")).count(), 1);
}

#[test]
fn an_overrun_is_told_to_both_sides_and_stopped_only_by_policy() {
    let host = one_host(1, &["overrun.grace 0s"]);
    let job = start_job(&host, "--for 1s --signal USR1", "trap 'echo warned > signal; exit' USR1; pause");
    let waiting = reserve(&host, "bob", "", "queued");
    assert_says(&told(&host, &me(), "bob is waiting"), &[&job, "Nothing is stopped"]);
    assert_says(&told(&host, "bob", "running past its time"), &[&job, &me()]);
    assert_says(&host.cli("why").arg(&waiting).ok(), &[&format!("{job} on gpu01 is running past its time")]);
    assert_has(&show(&host, &job), json!({"state": "active", "reason": {"kind": "overrun"}}));

    set(&host, &["overrun.stop wanted"]);
    assert_has(&once("ended", &host, &job), json!({"outcome": "cancelled", "cause": {"kind": "overrun"}}));
    assert_says(&told(&host, &me(), "has been stopped"), &[&job, "overrun.stop"]);
    holds(&host, "signal", "warned");
    once("active", &host, &waiting);
}

#[test]
fn an_overrun_that_nobody_waits_for_is_stopped_only_by_always() {
    let host = one_host(1, &["overrun.grace 0s", "overrun.stop wanted"]);
    let mut run = shell(&host, "run --name job --for 1s", "pause").spawn();
    told(&host, &me(), "it is stopped if someone waits");
    assert_eq!(show(&host, "job")["reason"]["kind"], "overrun");
    assert!(run.is_running());
    set(&host, &["overrun.stop always"]);
    assert!(!run.wait().status.success());
    assert_eq!(once("ended", &host, "job")["cause"]["kind"], "overrun");
}

#[test]
fn a_reservation_that_is_given_is_the_colleagues() {
    let [first, second] = Lab::new().hosts(1);
    let held = reserve(&first, "alice", "--host gpu02", "active");
    assert_says(&first.cli(&format!("give {held} carol")).user("carol").fails(1), &["alice"]);
    assert_says(&first.cli(&format!("give {held} bob --force")).user("alice").ok(), &["it is now bob's"]);
    for host in [&first, &second] {
        let given = shown_when(host, &held, "is bob's", |shown| shown["user"] == "bob");
        assert_has(&given, json!({"state": "active", "given_by": "alice"}));
    }
    told(&first, "bob", &format!("alice has given you {held}"));
    first.cli("release").arg(&held).user("alice").fails(1);
    first.cli("release").arg(&held).user("bob").ok();
    assert_eq!(once("ended", &first, &held)["user"], "bob");
}

#[test]
fn a_place_in_line_and_a_booking_can_be_given_and_a_job_cannot() {
    let host = one_host(1, &[]);
    start_job(&host, "--for 1h", "pause");
    assert_says(&host.cli("give job bob --force").fails(1), &["runs as its owner"]);
    let booked = reserve(&host, "alice", &format!("--at {}", typed(hours_ahead(24))), "booked");
    let waiting = reserve(&host, "alice", "", "queued");
    for (id, state) in [(&booked, "booked"), (&waiting, "queued")] {
        assert_has(
            &host.cli(&format!("give {id} bob --force")).user("alice").json(),
            json!({"user": "bob", "state": state}),
        );
    }
    resume(&host);
    assert_eq!(once("active", &host, &waiting)["user"], "bob");
}

#[test]
fn an_owner_is_told_of_what_an_admin_ends() {
    let host = one_host(1, &["admins ada"]);
    let held = reserve(&host, "alice", "", "active");
    let booked = reserve(&host, "alice", &format!("--at {}", typed(hours_ahead(24))), "booked");
    let own = reserve(&host, "alice", "", "queued");
    host.cli("cancel").arg(own).user("alice").ok();
    host.cli("release").arg(&held).user("ada").ok();
    host.cli("cancel").arg(&booked).user("ada").ok();
    told(&host, "alice", &format!("ada has released your reservation {held}"));
    told(&host, "alice", &format!("ada has cancelled your booking {booked}"));
    assert_eq!(inbox(&host, "alice").len(), 2);
}
