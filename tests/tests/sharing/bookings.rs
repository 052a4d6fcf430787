//! `reserve --at`, and what it means for everything else on the timeline.

use crate::*;

fn booking(host: &Daemon, user: &str, at: i64, flags: &str) -> Cli {
    host.cli(&format!("reserve --at {} {flags}", typed(at))).user(user)
}

#[track_caller]
fn book(host: &Daemon, user: &str, at: i64, flags: &str) -> String {
    let booked = booking(host, user, at, flags).json();
    assert_eq!((&booked["state"], time(&booked["starts"])), (&json!("booked"), at), "{booked:#}");
    id(&booked).into()
}

#[test]
fn a_booking_starts_at_its_time_and_its_owner_is_told() {
    let [first, second] = Lab::new().hosts(1);
    let at = now() + 3000;
    let booked = book(&first, "alice", at, "--host gpu02 --for 1h");
    let active = once("active", &first, &booked);
    assert!((at..at + 10_000).contains(&time(&active["starts"])), "{active:#}");
    assert_eq!(active["gpus"][0]["host"], "gpu02");
    assert_says(&told(&second, "alice", "It is your turn"), &[&booked, "gpu02:0"]);
}

#[test]
fn only_work_that_ends_in_time_starts_before_a_booking() {
    let host = one_host(1, &[]);
    let at = hours_ahead(2);
    let booked = book(&host, "alice", at, "--for 1h");
    let long = reserve(&host, "bob", "--for 8h", "queued");
    let shown = show(&host, &long);
    assert_has(&shown["reason"], json!({"kind": "before_booking", "id": booked, "user": "alice"}));
    assert_eq!(time(&shown["expected_start"]), at + HOUR);

    let short = reserve(&host, "carol", "--for 1h --now", "active");
    host.cli("release").arg(short).ok();
    host.cli("cancel").arg(booked).user("alice").ok();
    once("active", &host, &long);
}

#[test]
fn a_clash_names_the_other_booking_and_offers_a_command_that_works() {
    let host = one_host(1, &[]);
    let at = hours_ahead(24);
    let alices = book(&host, "alice", at, "--for 2h");
    let said = booking(&host, "bob", at + HOUR, "--for 3h --note").arg("it's mine").fails(3);
    assert_says(&said, &[&format!("alice's booking {alices} on gpu01")]);

    let (_, offered) = said.split_once("the earliest free slot is: gpushare ").expect(&said);
    let paste = format!(r#""$0" {} --json"#, offered.trim());
    let bobs = host
        .cli("")
        .launcher(&["sh".into(), "-c".into(), paste.into(), gpushare_tests::binary().into()])
        .run()
        .json();
    assert_has(&bobs, json!({"user": "bob", "state": "booked", "duration_s": 10_800, "note": "it's mine"}));
    assert_eq!(time(&bobs["starts"]), at + 2 * HOUR);
}

#[test]
fn a_booking_does_not_take_what_is_held_until_later() {
    let host = one_host(1, &[]);
    let held = reserve(&host, "alice", "--for 8h", "active");
    let said = booking(&host, "bob", hours_ahead(1), "--for 1h").fails(3);
    assert_says(&said, &[&format!("alice's reservation {held}"), "earliest free slot"]);
}

#[test]
fn the_horizon_and_the_amount_are_policy() {
    let host = one_host(2, &["booking.horizon 2d", "booking.amount 10h"]);
    assert_says(&booking(&host, "alice", hours_ahead(49), "--for 1h").fails(2), &["2d", "booking.horizon"]);
    let first = book(&host, "alice", hours_ahead(1), "-g 2 --for 4h");
    assert_says(&booking(&host, "alice", hours_ahead(20), "--for 3h").fails(1), &["11h", "booking.amount"]);
    assert_says(&host.cli("extend --for 2h").arg(first).user("alice").fails(1), &["booking.amount"]);
    book(&host, "alice", hours_ahead(20), "--for 2h");
    book(&host, "bob", hours_ahead(30), "--for 10h");
}

#[test]
fn an_extension_may_not_delay_a_booking() {
    let host = one_host(1, &[]);
    let held = reserve(&host, "alice", "--for 1h", "active");
    let at = hours_ahead(3);
    let booked = book(&host, "bob", at, "--for 1h");
    let said = host.cli("extend --for 6h").arg(&held).user("alice").fails(3);
    assert_says(&said, &[&format!("bob's booking {booked}")]);
    assert_eq!(show(&host, &held)["duration_s"], 3600);

    let offered = said.split('`').nth(1).and_then(|command| command.strip_prefix("gpushare ")).expect(&said);
    let extended = host.cli(offered).user("alice").json();
    assert!((at - 2000..=at).contains(&time(&extended["ends"])), "{extended:#}");
}

#[test]
fn the_calendar_has_what_is_held_booked_expected_and_drained() {
    let host = one_host(2, &[]);
    let held = reserve(&host, "alice", "--host gpu01:0 --for 2h", "active");
    let waiting = reserve(&host, "carol", "--host gpu01:0 --for 1h", "queued");
    let at = hours_ahead(5);
    let booked = book(&host, "bob", at, "--host gpu01:1 --for 2h --note a,b;c");
    host.cli(&format!("drain gpu01 --at {} --for 1h --reason disks", typed(at + 3 * HOUR))).ok();

    let events = host.cli("calendar").json();
    let kinds: Vec<_> = events.as_array().unwrap().iter().map(|event| &event["kind"]).collect();
    assert_eq!(kinds, ["active", "expected", "booked", "drain"]);
    let drawn = host.cli("calendar").ok();
    let marks = |card: &str| {
        let row = drawn.lines().find_map(|line| line.strip_prefix(card)).expect(&drawn);
        let mut marks: Vec<char> = row.trim().chars().collect();
        marks.dedup();
        String::from_iter(marks)
    };
    assert_eq!([marks("gpu01:0"), marks("gpu01:1")], ["Ab.#", ".C.#"], "{drawn}");
    assert_says(&drawn, &[&held, &waiting, &booked, "disks"]);

    let ics = host.cli("calendar gpu01:1 --user bob --ics").ok();
    assert!(ics.starts_with("BEGIN:VCALENDAR\r\n") && ics.ends_with("END:VCALENDAR\r\n"), "{ics:?}");
    assert_eq!(ics.matches("BEGIN:VEVENT").count(), 2, "{ics}");
    let starts = format!("DTSTART:{}Z", typed(at)[..19].replace(['-', ':'], ""));
    assert_says(&ics, &[&format!("UID:{booked}@gpushare"), &starts, "SUMMARY:bob: gpu01:1", r"a\,b\;c"]);
    assert_says(&host.cli("calendar gpu09").fails(2), &["gpu09"]);
}

#[test]
fn a_drain_over_a_booking_is_told_to_both_and_shown_everywhere() {
    let host = one_host(1, &[]);
    let at = hours_ahead(5);
    let booked = book(&host, "carol", at, "--for 1h");
    let drained = host.cli(&format!("drain gpu01 --at {} --for 2h --reason disks", typed(at))).run();
    assert_says(&drained.stderr, &[&format!("carol's booking {booked}"), "expected to start about"]);
    assert_says(&told(&host, "carol", "2h late"), &[&booked, "drained gpu01 (disks)"]);
    let shown = show(&host, &booked);
    assert_eq!((&shown["is_late"], time(&shown["expected_start"])), (&json!(true), at + 2 * HOUR));
    for words in [format!("why {booked}"), format!("show {booked}"), "queue".into()] {
        assert_says(&host.cli(&words).ok(), &["but it is expected to start about"]);
    }
    assert_says(&host.cli("why").arg(&booked).ok(), &["gpu01 is drained", "disks"]);
    let event = &host.cli("calendar").json()[1];
    assert_eq!([time(&event["booked_for"]), time(&event["starts"])], [at, at + 2 * HOUR]);
    let starts = format!("DTSTART:{}Z", typed(at + 2 * HOUR)[..19].replace(['-', ':'], ""));
    assert_says(&host.cli("calendar --ics").ok(), &[&starts, "TENTATIVE"]);

    assert_says(&host.cli("drain gpu01").run().stderr, &[&booked, "no start can be foreseen"]);
    host.cli("resume gpu01").ok();
    told(&host, "carol", "can start on time again");
    assert_eq!(show(&host, &booked)["is_late"], false);
}

#[test]
fn a_clash_names_a_drain_or_a_firm_start_and_always_has_a_next_step() {
    let host = one_host(2, &["booking.horizon 1d"]);
    let at = hours_ahead(1);
    host.cli(&format!("drain gpu01 --at {} --for 2h --reason disks", typed(at))).ok();
    let said = booking(&host, "carol", at, "--for 1h").fails(3);
    assert_says(&said, &["gpu01 is drained", "disks", "earliest free slot"]);
    host.cli("resume gpu01").ok();

    reserve(&host, "alice", "--for 1h", "active");
    let large = reserve(&host, "bob", "-g 2 --for 3d", "queued");
    let said = booking(&host, "carol", hours_ahead(5), "--for 1h").fails(3);
    let firm = format!("the firm start of bob's waiting request {large}");
    assert_says(&said, &[&firm, "booking.horizon", "leave out `--at`"]);
}

#[test]
fn what_has_no_known_end_is_not_drawn_as_free_and_a_booking_on_it_is_warned() {
    let (host, mut driver) = with_driver(2, &[]);
    let _program = Program::start(&host, &mut driver, None);
    let job = start_job(&host, "--for 1s", "pause");
    shown_when(&host, &job, "overruns", |shown| shown["reason"]["kind"] == "overrun");
    let drawn = host.cli("calendar").ok();
    let rows: Vec<&str> = drawn.lines().filter(|line| line.starts_with("gpu01:")).collect();
    assert!(rows.len() == 2 && rows.iter().all(|row| row.ends_with("??") && !row.contains('.')), "{drawn}");

    let booked = booking(&host, "bob", hours_ahead(2), "-g 2 --for 1h").run();
    assert!(booked.status.success(), "{booked:?}");
    assert_says(&booked.stderr, &["warning: gpu01:0 is in use", "without a reservation", "past its time"]);
}

#[test]
fn a_booked_job_starts_at_its_time() {
    let host = one_host(1, &[]);
    let at = now() + 3000;
    let job = shell(&host, &format!("submit --at {}", typed(at)), "echo ran > proof").json();
    assert_eq!(job["state"], "booked");
    holds(&host, "proof", "ran");
    assert!(time(&once("ended", &host, id(&job))["starts"]) >= at);
}

#[test]
fn a_booking_survives_a_restart() {
    let mut host = one_host(1, &[]);
    let at = hours_ahead(2);
    let booked = book(&host, "alice", at, "--for 1h");
    host.kill();
    host.restart();
    host.wait_for_gpus("free", 1);
    assert_eq!(time(&once("booked", &host, &booked)["starts"]), at);
    assert_says(&booking(&host, "bob", at, "--for 1h").fails(3), &[&booked]);
}

#[test]
fn an_extension_can_name_its_end() {
    let host = one_host(1, &[]);
    reserve(&host, "alice", "--for 1h", "active");
    let until = hours_ahead(3);
    let extend = |until| host.cli("extend last --until").arg(typed(until)).user("alice");
    let ends = time(&extend(until).json()["ends"]);
    assert!((until - 2000..until + 1000).contains(&ends), "{ends} against {until}");
    assert_says(&extend(until - HOUR).fails(2), &["already lasts until"]);
}
