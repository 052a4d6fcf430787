//! People who do not use the tool, and what an admin can do for them.

use gpushare_tests::Terminal;

use crate::*;

#[test]
fn unreserved_use_is_shown_told_by_mail_charged_and_followed_by_a_cool_down() {
    let settings = ["unreserved.tell_after 1s", "tell.by mail", "tell.mail_domain example.edu"];
    let (host, mut driver) = with_driver(1, &settings);
    let program = Program::start(&host, &mut driver, None);
    assert_says(&host.cli("status").ok(), &["gpu01:0 busy", &me()]);
    let waiting = reserve(&host, "bob", "", "queued");
    assert_has(&show(&host, &waiting)["reason"], json!({"kind": "busy", "user": me()}));
    let mail = holds(&host, "mail", "chooses which notices").replace("=\n", "");
    assert_says(&mail, &["gpushare adopt", "Message-ID: <"]);
    assert_says(&mail, &[&format!("-i -- {0}@example.edu To: {0}@example.edu", me()), "gpu01:0"]);
    told(&host, &me(), "without a reservation");

    program.end(&mut driver);
    shown_when(&host, &waiting, "waits for the cool-down", |shown| shown["reason"]["kind"] == "cooling_down");
    once("active", &host, &waiting);

    let [mine, carols] = [&me(), "carol"].map(|user| reserve(&host, user, "", "queued"));
    assert_eq!([carols, mine].map(|id| show(&host, &id)["place_in_line"].clone()), [1, 2]);
}

#[test]
fn an_adopted_process_is_a_reservation_that_ends_with_it() {
    let (host, mut driver) = with_driver(2, &[]);
    assert_says(&host.cli("adopt").fails(1), &["no process of yours"]);
    let program = Program::start(&host, &mut driver, None);
    host.cli("adopt").arg(program.0.id().to_string()).user("bob").fails(1);

    let adopted = gpushare_tests::keeps_json("adopt", host.cli("adopt --note tonight").json());
    assert_has(&adopted, json!({"state": "active", "user": me(), "note": "tonight"}));
    assert_eq!(host.gpus()[0]["holders"][0]["id"], adopted["id"]);
    program.end(&mut driver);
    let ended = once("ended", &host, id(&adopted));
    assert_ne!(ended["outcome"], "lost", "{ended:#}");
    host.wait_for_gpus("free", 2);
}

#[test]
fn an_admin_reserves_for_someone_and_nudges_them() {
    let [first, second] = Lab::new().hosts(1);
    set(&first, &["admins ada"]);
    assert_says(&first.cli("reserve --user bob --force").user("carol").fails(1), &["admin"]);
    let held = reserve(&first, "ada", "--user bob --force --host gpu02", "active");
    assert_eq!(show(&first, &held)["user"], "bob");
    told(&second, "bob", "ada has reserved GPUs for you");

    assert_says(&first.cli("nudge bob").user("carol").fails(1), &["admin"]);
    for whom in ["bob", "gpu02:0", &held] {
        assert_eq!(first.cli(&format!("nudge {whom} about {whom}")).user("ada").ok(), "Nudged bob.\n");
        assert_says(&told(&first, "bob", &format!("about {whom}")), &["You hold gpu02:0, and it is idle"]);
    }
    assert_says(&first.cli("nudge gpu01").user("ada").fails(1), &["nobody"]);
}

#[test]
fn a_nudge_reaches_the_terminal_of_someone_without_a_reservation() {
    // No other test has it, so no other terminal is written to.
    const STRANGER: u32 = 61_077;
    if !is_root() {
        return;
    }
    let (host, mut driver) = with_driver(1, &["tell.by terminal"]);
    let mut terminal = Terminal::shell(&host.cli(""));
    terminal.type_in(&format!("chown {STRANGER} $(tty) && chmod g+w $(tty) && echo their''s\n"));
    terminal.expect("theirs");
    let _program = Program::start(&host, &mut driver, Some(STRANGER));
    assert_eq!(host.cli("nudge gpu01").ok(), format!("Nudged {STRANGER}.\n"));
    terminal.expect("You are using gpu01:0 without a reservation");
}
