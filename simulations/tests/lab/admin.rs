//! Invites for many, removals, leavers and new lab keys, over a bad network and through crashes.

use gpushare_api::{
    Answer, Ask, Call, FailureKind, HostCards, Reason, Reply, Reservation, Reserve, State, Status,
    Submission,
    admin::{AdminAnswer, AdminCall, KeyCall, KeyStatus},
    policy,
};
use gpushare_core::{NO_LONGER_A_MEMBER, Tuning};
use gpushare_crdt::records::{Actor, CardRule, Length, Outcome, Setting, Terms};
use gpushare_sim::world::{Database, Observation, Weather, World, invite_in, root, user};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const SETTLED: u64 = 20_000;

fn lab(seed: u64, hosts: usize, members: usize) -> World {
    let mut world = World::new(seed, &vec![2; hosts], Tuning::default());
    world.form_lab(members);
    world.run_for(3000);
    world
}

/// `None` if the daemon went away first.
fn try_to(world: &mut World, host: usize, actor: Actor, call: Call) -> Option<Reply> {
    crate::reply_within(15_000, world, host, actor, call)
}

fn ask(world: &mut World, host: usize, actor: Actor, call: Call) -> Reply {
    try_to(world, host, actor, call).expect("its daemon runs")
}

fn key(world: &mut World, host: usize, call: KeyCall) -> KeyStatus {
    match ask(world, host, root(), Call::Admin(AdminCall::Key(call))) {
        Ok(Answer::Admin(ref answer)) if let AdminAnswer::Key(status) = &**answer => status.clone(),
        other => panic!("{other:?}"),
    }
}

fn status(world: &mut World, host: usize) -> Status {
    let Ok(Answer::Status(status)) = ask(world, host, root(), Call::Status) else { panic!() };
    *status
}

fn reserve(world: &mut World, via: usize, who: &str, reserve: Reserve) -> Reservation {
    let reserve = Reserve { length: Some(Length::Seconds(3600)), ..reserve };
    match ask(world, via, user(who), Call::Reserve(reserve)) {
        Ok(Answer::Reservation(shown)) => *shown,
        other => panic!("{other:?}"),
    }
}

fn gpus(count: u32, on: &[&str]) -> Reserve {
    let hosts = on.iter().map(|&host| HostCards { host: host.into(), cards: Vec::new() }).collect();
    Reserve { ask: Ask { gpus: Some(count), hosts, ..Ask::default() }, ..Reserve::default() }
}

fn show(world: &mut World, host: usize, of: &Reservation) -> Reservation {
    match ask(world, host, root(), Call::Show { id: of.id.unwrap().to_string() }) {
        Ok(Answer::Reservation(shown)) => *shown,
        other => panic!("{other:?}"),
    }
}

fn queue(world: &mut World, host: usize) -> Vec<Reservation> {
    let Ok(Answer::Reservations(all)) = ask(world, host, root(), Call::Queue { user: None }) else {
        panic!()
    };
    all
}

fn inbox(world: &mut World, who: &str) -> Vec<String> {
    let Ok(Answer::Inbox(mail)) = ask(world, 0, user(who), Call::Inbox { limit: 99, peek: true }) else {
        panic!()
    };
    mail.into_iter().map(|letter| letter.text).collect()
}

fn set(world: &mut World, host: usize, key: &str, value: Setting) -> Reply {
    ask(world, host, root(), Call::SetPolicy { key: key.into(), value })
}

fn drain(world: &mut World, via: usize, actor: Actor, host: &str) {
    let cards = vec![HostCards { host: host.into(), cards: Vec::new() }];
    ask(world, via, actor, Call::Rule { cards, rule: CardRule::Drain, terms: Some(Terms::default()) })
        .unwrap();
}

fn invite(world: &mut World, via: usize, names: &[&str], uses: Option<u32>) -> Reply {
    let names = names.iter().map(|&name| name.into()).collect();
    ask(world, via, root(), Call::Admin(AdminCall::Invite { names, uses, valid_seconds: 3600, users: None }))
}

/// Why it was turned away, if it was.
fn join(world: &mut World, host: usize, invitation: &Reply) -> Option<String> {
    world.hosts[host].invite = invite_in(invitation);
    world.start(host);
    let until = world.now + SETTLED;
    let mut all = std::iter::from_fn(|| world.observe(until));
    let end = all.find_map(|seen| match seen {
        Observation::Serving(serving) if serving == host => Some(None),
        Observation::Exited { failure, .. } => Some(Some(failure.cause)),
        _ => None,
    });
    end.expect("it serves or stops")
}

#[test]
fn one_invite_lets_in_each_named_host_and_no_other() {
    let mut world = lab(1, 4, 1);
    let line = invite(&mut world, 0, &["gpu02.example.edu", "GPU03"], None);
    assert_eq!(
        join(&mut world, 3, &line).unwrap(),
        "this invite is for gpu02.example.edu or GPU03, not gpu04"
    );
    assert_eq!(join(&mut world, 1, &line), None);
    assert_eq!(join(&mut world, 2, &line), None);
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu03".into()], lost: true }).unwrap();
    world.run_for(SETTLED);
    world.hosts[3].name = "gpu03".into();
    assert_eq!(join(&mut world, 3, &line).unwrap(), "this invite was already used, by gpu03");
    let fresh = invite(&mut world, 0, &["gpu03"], None);
    assert_eq!(join(&mut world, 3, &fresh), None);
    assert_eq!(status(&mut world, 0).warnings, [""; 0]);
}

#[test]
fn a_counted_invite_runs_out_and_a_new_hosts_cards_serve_the_line_at_once() {
    let mut world = lab(2, 4, 1);
    reserve(&mut world, 0, "ann", gpus(2, &[]));
    let waiting = reserve(&mut world, 0, "bob", gpus(2, &[]));
    let line = invite(&mut world, 0, &[], Some(2));
    assert_eq!(join(&mut world, 1, &line), None);
    world.run_for(200);
    assert_eq!(show(&mut world, 0, &waiting).state, State::Active);
    assert_eq!(join(&mut world, 2, &line), None);
    assert!(join(&mut world, 3, &line).unwrap().starts_with("this invite was already used, by gpu0"));
}

#[test]
fn a_limit_that_is_a_part_of_the_lab_grows_and_shrinks_with_it() {
    let mut world = lab(3, 2, 1);
    set(&mut world, 0, policy::BOOKING_HORIZON, Setting::Seconds(5 * 3600)).unwrap();
    // One hour of one GPU for each two GPUs in the lab.
    set(&mut world, 0, policy::BOOKING_AMOUNT, Setting::Percent(10)).unwrap();
    let may_book_two = |world: &mut World| {
        let at = Some(world.hosts[0].clock.now(world.now).wall.plus_seconds(7200));
        let booking = Reserve { at, dry_run: true, length: Some(Length::Seconds(3600)), ..gpus(2, &[]) };
        ask(world, 0, user("ann"), Call::Reserve(booking)).map(drop).map_err(|failure| failure.kind)
    };
    assert_eq!(may_book_two(&mut world), Err(FailureKind::Limit));
    let line = invite(&mut world, 0, &[], None);
    join(&mut world, 1, &line);
    world.run_for(3000);
    assert_eq!(may_book_two(&mut world), Ok(()));
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu02".into()], lost: false }).unwrap();
    assert_eq!(may_book_two(&mut world), Err(FailureKind::Limit));
}

#[test]
fn a_removal_waits_for_work_moves_what_it_can_and_keeps_the_hosts_orders() {
    let mut world = lab(4, 3, 3);
    set(&mut world, 0, policy::ADMINS, Setting::Names(vec!["eve".into()])).unwrap();
    world.run_for(1000);
    drain(&mut world, 2, user("eve"), "gpu02");
    reserve(&mut world, 0, "ann", gpus(2, &["gpu01"]));
    let active = reserve(&mut world, 2, "ann", gpus(2, &["gpu03"]));
    let movable = reserve(&mut world, 2, "bob", gpus(2, &[]));
    let pinned = reserve(&mut world, 0, "cat", gpus(1, &["gpu03"]));
    world.run_for(1000);

    let remove = || Call::Remove { hosts: vec!["gpu03".into()], lost: false };
    assert_eq!(ask(&mut world, 0, root(), remove()).unwrap_err().kind, FailureKind::Unavailable);
    drain(&mut world, 0, root(), "gpu03");
    ask(&mut world, 0, user("ann"), Call::Release { id: active.id.unwrap().to_string() }).unwrap();
    ask(&mut world, 0, root(), remove()).unwrap();
    world.run_for(SETTLED);

    assert!(world.hosts[2].daemon.is_none());
    assert_eq!(show(&mut world, 1, &pinned).state, State::Ended);
    let waiting: Vec<Reservation> =
        queue(&mut world, 1).into_iter().filter(|work| work.state == State::Queued).collect();
    let [moved] = &waiting[..] else { panic!("{waiting:?}") };
    assert_eq!((&moved.user, moved.submitted), (&movable.user, movable.submitted));
    assert!(inbox(&mut world, "bob").concat().contains(&format!(
        "{} (now {})",
        movable.id.unwrap(),
        moved.id.unwrap()
    )));
    assert!(
        inbox(&mut world, "cat")
            .concat()
            .contains(&format!("Ended by that, so ask again if you still need them: {}", pinned.id.unwrap()))
    );
    assert_eq!(status(&mut world, 1).rules.iter().map(|rule| &*rule.host).collect::<Vec<_>>(), ["gpu02"]);
}

#[test]
fn a_newcomer_whose_admitter_is_removed_unawares_says_that_it_is_no_member() {
    let mut world = lab(6, 3, 2);
    let line = invite(&mut world, 0, &[], None);
    world.network.sides = vec![true, false, false];
    join(&mut world, 2, &line);
    world.run_for(SETTLED);
    assert_eq!(status(&mut world, 2).warnings, [""; 0]);
    world.crash(1, true);
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu02".into()], lost: true }).unwrap();
    world.network.sides.clear();
    world.run_for(SETTLED);

    let warnings = status(&mut world, 2).warnings.concat();
    assert!(warnings.starts_with(NO_LONGER_A_MEMBER) && warnings.contains("through gpu02"), "{warnings}");
    assert_eq!(status(&mut world, 0).hosts.len(), 1);
}

#[test]
fn a_job_that_loses_its_keeper_and_a_part_to_a_removal_is_stopped_and_not_said_to_run_again() {
    let mut world = lab(7, 3, 3);
    let job = Submission { requeue: true, ..crate::submission() };
    let mut on_two = Reserve { job: Some(Box::new(job)), ..gpus(1, &["gpu02", "gpu03"]) };
    on_two.ask.nodes = Some(2);
    let job = reserve(&mut world, 2, "ann", on_two);
    world.run_for(SETTLED);
    assert_eq!(show(&mut world, 0, &job).state, State::Active);

    world.crash(2, true);
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu03".into()], lost: true }).unwrap();
    world.run_for(SETTLED);
    assert!(matches!(show(&mut world, 0, &job).reason, Some(Reason::Stopping { .. })));
    let told = inbox(&mut world, "ann").concat();
    assert!(told.contains("Ended by that") && !told.contains("run again"), "{told}");
}

#[test]
fn the_owners_of_a_lost_hosts_work_are_told_once() {
    let mut world = lab(5, 3, 3);
    let held = reserve(&mut world, 1, "ann", gpus(2, &["gpu03"]));
    world.crash(2, true);
    world.run_for(SETTLED);
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu03".into()], lost: true }).unwrap();
    world.run_for(SETTLED);
    assert_eq!(show(&mut world, 1, &held).outcome, Some(Outcome::Lost));
    let told = inbox(&mut world, "ann");
    assert!(
        told.len() == 1
            && told[0].contains("gpu03 from the lab as lost")
            && told[0].contains(held.id.unwrap().as_str()),
        "{told:?}"
    );
}

#[test]
fn a_leavers_waiting_work_ends_also_on_a_host_that_was_off_and_what_they_hold_stays() {
    let mut world = lab(6, 2, 2);
    let held = [0, 1].map(|via| reserve(&mut world, via, "dave", gpus(2, &[])));
    let waiting = [0, 1].map(|via| reserve(&mut world, via, "dave", gpus(1, &[])));
    let others = reserve(&mut world, 1, "ann", gpus(1, &[]));
    world.run_for(1000);
    world.crash(1, false);
    world.run_for(SETTLED);
    let Ok(Answer::Admin(answer)) =
        ask(&mut world, 0, root(), Call::Admin(AdminCall::Disable { user: "dave".into() }))
    else {
        panic!()
    };
    let AdminAnswer::Leaver(leaver) = *answer else { panic!() };
    assert_eq!(
        (leaver.ended.len(), leaver.running.len(), leaver.silent_keepers),
        (2, 2, vec!["gpu02".into()])
    );
    world.start(1);
    world.run_for(SETTLED);

    assert_eq!(waiting.map(|work| show(&mut world, 1, &work).outcome), [Some(Outcome::Cancelled); 2]);
    assert_eq!(held.each_ref().map(|work| show(&mut world, 1, work).state), [State::Active; 2]);
    assert_eq!(show(&mut world, 1, &others).state, State::Queued);
    let id = held[0].id.unwrap().to_string();
    for call in [Call::Reserve(gpus(1, &[])), Call::Extend { id: id.clone(), seconds: 60 }] {
        assert_eq!(
            ask(&mut world, 1, user("dave"), call).unwrap_err().cause,
            "root has disabled dave in this lab"
        );
    }
    ask(&mut world, 1, user("dave"), Call::Release { id }).unwrap();
    ask(&mut world, 0, root(), Call::Admin(AdminCall::Enable { user: "dave".into() })).unwrap();
    reserve(&mut world, 0, "dave", gpus(1, &[]));
}

/// Loses messages, and crashes, rolls back and wipes hosts other than the first, then lets all settle.
fn bad_spell(world: &mut World, rng: &mut ChaCha8Rng, backups: &[Database]) {
    for _ in 0..4 {
        world.run_for(rng.random_range(0..1500));
        let host = rng.random_range(1..backups.len());
        world.crash(host, rng.random());
        match rng.random_range(0..6) {
            0 => world.hosts[host].disk.overwrite(backups[host].clone()),
            1 => world.hosts[host].disk.overwrite(Database::default()),
            _ => {}
        }
        world.run_for(rng.random_range(0..3000));
        world.start(host);
        world.run_for(rng.random_range(0..SETTLED));
    }
    world.network.weather = Weather::default();
    world.run_for(2 * SETTLED);
}

#[test]
fn whatever_befalls_a_change_of_key_the_lab_ends_on_the_new_one_with_all_that_it_had() {
    for seed in 0..24 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (mut world, is_lost) = (lab(seed, 6, 4), seed % 2 == 1);
        set(&mut world, 0, policy::IDLE_KEEPS, Setting::Count(7)).unwrap();
        let held = [0, 1, 2, 3].map(|via| reserve(&mut world, via, "ann", gpus(1, &[])));
        let stale_invite = invite(&mut world, 0, &[], None);
        world.run_for(3000);
        let backups: Vec<Database> = (0..4).map(|host| world.hosts[host].disk.read()).collect();
        let old = world.key_files[0].secrets[0].clone();
        key(&mut world, 1, KeyCall::Restore(old.clone()));
        world.run_for(1000);
        drain(&mut world, 1, root(), "gpu04");
        world.run_for(1000);

        world.network.weather = Weather { loss_percent: 15, ..Weather::default() };
        world.crash(3, false);
        let mut new = key(&mut world, 0, if is_lost { KeyCall::Recover } else { KeyCall::Replace }).key;
        if !is_lost {
            new = key(&mut world, 0, KeyCall::Replace).key;
        }
        world.start(3);
        if is_lost {
            world.run_for(SETTLED);
            assert_eq!(key(&mut world, 0, KeyCall::Show).following_another.len(), 3, "seed {seed}");
            assert_eq!(
                key(&mut world, 2, KeyCall::Show).key,
                old.public(),
                "only root moves a host, seed {seed}"
            );
            for host in 1..4 {
                while ask(&mut world, host, root(), Call::Admin(AdminCall::Key(KeyCall::Accept(new))))
                    .is_err()
                {}
            }
        }
        bad_spell(&mut world, rng, &backups);

        assert!(world.agrees(0..4), "seed {seed}");
        assert!(join(&mut world, 4, &stale_invite).unwrap().contains("has been replaced"), "seed {seed}");
        let fresh = invite(&mut world, 0, &[], None);
        assert_eq!(join(&mut world, 5, &fresh), None, "seed {seed}");
        world.crash(5, true);
        world.start(5);
        world.run_for(SETTLED);
        assert_eq!(
            set(&mut world, 1, policy::IDLE_KEEPS, Setting::Count(1)).unwrap_err().kind,
            FailureKind::Forbidden
        );
        for host in [0, 1, 2, 3, 5] {
            let (shown, lab) = (key(&mut world, host, KeyCall::Show), status(&mut world, host));
            assert_eq!(
                (shown.key, shown.holders, lab.hosts.len(), lab.rules.len()),
                (new, vec!["gpu01".into()], 5, 1),
                "seed {seed}"
            );
            assert_eq!(lab.warnings, [""; 0], "seed {seed}");
            assert_eq!(
                held.each_ref().map(|work| show(&mut world, host, work).state),
                [State::Active; 4],
                "seed {seed}"
            );
            let Ok(Answer::Policy(settings)) = ask(&mut world, host, root(), Call::Policy) else { panic!() };
            assert!(
                settings
                    .iter()
                    .any(|entry| entry.key == policy::IDLE_KEEPS && entry.value == Setting::Count(7))
            );
        }
    }
}

#[test]
fn a_host_that_dies_between_saving_a_key_and_using_it_still_has_one_that_works() {
    for seed in 0..30 {
        let mut world = lab(seed, 2, 2);
        world.hosts[0].crash_armed = Some(true);
        try_to(&mut world, 0, root(), Call::Admin(AdminCall::Key(KeyCall::Replace)));
        world.crash(0, true);
        world.start(0);
        world.run_for(SETTLED);
        set(&mut world, 0, policy::IDLE_KEEPS, Setting::Count(7)).unwrap();
        world.run_for(3000);
        assert!(world.agrees(0..2), "seed {seed}");
    }
}

#[test]
fn a_host_that_was_removed_under_a_key_that_it_has_not_heard_of_stops() {
    let mut world = lab(7, 2, 2);
    world.crash(1, false);
    key(&mut world, 0, KeyCall::Replace);
    ask(&mut world, 0, root(), Call::Remove { hosts: vec!["gpu02".into()], lost: true }).unwrap();
    world.start(1);
    world.run_for(SETTLED);
    assert!(world.hosts[1].daemon.is_none());
}

#[test]
fn an_invite_that_was_used_on_both_sides_of_a_split_is_flagged() {
    let mut world = lab(8, 4, 2);
    let line = invite(&mut world, 0, &[], None);
    world.network.sides = vec![false, true, false, true];
    assert_eq!([2, 3].map(|host| join(&mut world, host, &line)), [None, None]);
    world.network.sides.clear();
    for (a, b) in [(0, 1), (0, 3), (2, 1), (2, 3)] {
        world.redial(a, b, 0);
    }
    world.run_for(2 * SETTLED);
    for host in 0..4 {
        let warnings = status(&mut world, host).warnings.concat();
        assert!(warnings.contains("gpu03 and gpu04 joined with the same invite"), "{warnings}");
    }
}
