//! The books through faults: every host gives the same report, and its hours are those that the test counted.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::{
    Answer, Ask, Call, HostCards, Reply, Reserve,
    books::{BooksAnswer, BooksCall, GapKind, HOUR_MS, Report, ReportQuery, Scope},
};
use gpushare_core::{
    Message, Tuning,
    books::{Bookkeeper, BooksMessage, Opening},
};
use gpushare_crdt::{
    RequestId, Timestamp,
    records::{Actor, Length},
};
use gpushare_sim::world::{CARD_MIB, Database, Observation, World, invite_in, root, user};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const HEARTBEAT_MS: u64 = 20_000;
const MINUTE_MS: u64 = 60_000;
/// The hosts that are there from the start. One more joins at the end.
const HOSTS: usize = 3;
const USERS: [&str; 3] = ["alice", "bob", "carol"];
/// One host's clock jumps and another's disk is restored, since the books cannot sort out both on one host.
const JUMPING: usize = 1;
const RESTORED: usize = 2;

struct Held {
    id: String,
    host: usize,
    user: &'static str,
    gpus: f64,
    /// In the world's time.
    counted_until: u64,
    ends: u64,
}

struct Lab {
    world: World,
    rng: ChaCha8Rng,
    held: Vec<Held>,
    /// GPU milliseconds.
    account: BTreeMap<&'static str, f64>,
    jobs: u64,
    backup: Option<Database>,
}

impl Lab {
    /// Shortly before a midnight, so that pages turn.
    fn new(seed: u64) -> Self {
        let tuning = Tuning {
            heartbeat_ms: HEARTBEAT_MS,
            silence_ms: 70_000,
            epoch_changes: 12,
            ended_kept: 1,
            ..Tuning::default()
        };
        let mut world = World::new(seed, &[4; HOSTS + 1], tuning);
        world.reading_interval_ms = Some(3 * HEARTBEAT_MS);
        world.hosts.iter_mut().for_each(|host| host.clock.set(0, 23 * HOUR_MS + 40 * MINUTE_MS as i64, 0));
        world.form_lab(HOSTS);
        let (held, account, jobs, backup) = Default::default();
        Self { world, rng: ChaCha8Rng::seed_from_u64(seed), held, account, jobs, backup }
    }

    fn ask(&mut self, host: usize, actor: Actor, call: Call) -> Reply {
        crate::reply_within(MINUTE_MS, &mut self.world, host, actor, call).expect("its daemon runs")
    }

    fn report(&mut self, host: usize, until: Option<Timestamp>) -> Report {
        let query = ReportQuery { scope: Scope { until, ..Scope::default() }, ..ReportQuery::default() };
        match self.ask(host, user("alice"), query.into()) {
            Ok(Answer::Books(ref answer)) if let BooksAnswer::Report(report) = &**answer => {
                (**report).clone()
            }
            other => panic!("{other:?}"),
        }
    }

    fn traced(&mut self, host: usize) -> Vec<RequestId> {
        let trace = Call::Books(BooksCall::Trace { scope: Scope::default(), from: None });
        let Ok(Answer::Books(answer)) = self.ask(host, user("alice"), trace) else { panic!("no trace") };
        let BooksAnswer::Trace(trace) = *answer else { panic!("no trace") };
        trace.runs.iter().map(|run| run.id).collect()
    }

    #[track_caller]
    fn assert_counted(&self, report: &Report, case: &str) {
        for (name, millis) in &self.account {
            let row = report.rows.iter().find(|row| row.name.as_deref() == Some(name)).unwrap();
            let counted = row.held_hours * HOUR_MS as f64;
            // A reply may come a few milliseconds after its grant.
            assert!((counted - millis).abs() < 100.0, "{case}: {name} has {counted} for {millis}");
        }
        assert_eq!(report.total.jobs, self.jobs, "{case}");
    }

    fn count(&mut self) {
        let now = self.world.now;
        for held in &mut self.held {
            let millis = held.ends.min(now) - std::mem::replace(&mut held.counted_until, now);
            *self.account.entry(held.user).or_default() += held.gpus * millis as f64;
        }
        self.held.retain(|held| held.ends > now);
    }

    fn work(&mut self) {
        self.count();
        let (host, name) = (self.rng.random_range(0..HOSTS), USERS[self.rng.random_range(0..USERS.len())]);
        match (self.rng.random_range(0..4), self.held.iter().position(|held| held.host == host)) {
            (0, Some(place)) => {
                let Held { id, user: owner, .. } = self.held.remove(place);
                self.ask(host, user(owner), Call::Release { id }).unwrap();
            }
            (1, Some(place)) => {
                let (id, owner) =
                    (self.held[place].id.clone(), std::mem::replace(&mut self.held[place].user, name));
                self.ask(host, user(owner), Call::Give { id, user: name.into() }).unwrap();
            }
            _ => self.reserve(host, name),
        }
    }

    fn reserve(&mut self, host: usize, name: &'static str) {
        let (gpus, seconds) = ([0.25, 1.0, 2.0][self.rng.random_range(0..3)], self.rng.random_range(1..1500));
        let ask = Ask {
            gpus: Some(f64::ceil(gpus) as u32),
            share_mib: (gpus < 1.0).then_some(CARD_MIB / 4),
            hosts: vec![HostCards { host: self.world.hosts[host].name.clone(), cards: Vec::new() }],
            ..Ask::default()
        };
        let reserve =
            Reserve { ask, length: Some(Length::Seconds(seconds)), now: true, ..Reserve::default() };
        if let Ok(Answer::Reservation(granted)) = self.ask(host, user(name), Call::Reserve(reserve)) {
            let (id, now) = (granted.address(), self.world.now);
            self.held.push(Held {
                id,
                host,
                user: name,
                gpus,
                counted_until: now,
                ends: now + seconds * 1000,
            });
            self.jobs += 1;
        }
    }

    fn fault(&mut self) {
        let (host, millis) = (self.rng.random_range(0..HOSTS), self.rng.random_range(1..4 * MINUTE_MS));
        match self.rng.random_range(0..7) {
            kind @ (0 | 1) => {
                self.world.crash(host, kind == 0);
                self.world.run_for(millis);
                self.world.start(host);
            }
            2 => {
                self.world.pause(host, millis);
                self.world.run_for(millis);
            }
            3 => {
                let jump = self.rng.random_range(-3 * HOUR_MS..3 * HOUR_MS);
                self.world.hosts[JUMPING].clock.set(self.world.now, jump, 0);
                self.world.run_for(millis);
                self.world.hosts[JUMPING].clock.set(self.world.now, -jump, 0);
            }
            4 => {
                let links = [(host, (host + 1) % HOSTS), ((host + 1) % HOSTS, host)];
                links.into_iter().for_each(|link| self.world.network.cut(link));
                self.world.run_for(millis);
                links.into_iter().for_each(|link| self.world.network.mend(link));
            }
            5 if self.backup.is_none() => self.backup = Some(self.world.hosts[RESTORED].disk.read()),
            _ => {
                // What no other host has yet would be lost with the disk, and named as a gap.
                self.report(0, None);
                self.world.crash(RESTORED, false);
                let disk = self.backup.take().unwrap_or_default();
                self.world.hosts[RESTORED].disk.overwrite(disk);
                self.world.start(RESTORED);
            }
        }
        self.world.run_for(2 * HEARTBEAT_MS);
    }

    fn admit_the_last_host(&mut self) {
        let reply = self.ask(0, root(), Call::Invite { name: None, valid_seconds: 3600, users: None });
        self.world.hosts[HOSTS].invite = invite_in(&reply);
        self.world.start(HOSTS);
        self.world.run_for(2 * HEARTBEAT_MS);
    }
}

#[test]
fn after_faults_every_host_reports_the_hours_that_were_held() {
    let mut kinds = Vec::new();
    for seed in 0..6 {
        let mut lab = Lab::new(seed);
        for _ in 0..16 {
            (0..3).for_each(|_| lab.work());
            lab.fault();
        }
        lab.count();
        for Held { id, host, user: owner, .. } in std::mem::take(&mut lab.held) {
            lab.ask(host, user(owner), Call::Release { id }).unwrap();
        }
        lab.admit_the_last_host();

        let now = lab.world.hosts[0].clock.now(lab.world.now).wall.millis();
        let midnight = Some(Timestamp::from_millis(now - now % (24 * HOUR_MS)));
        let closed: Vec<Report> = (0..=HOSTS).map(|host| lab.report(host, midnight)).collect();
        assert!(
            closed[0].total.held_hours > 0.0 && closed.iter().all(|report| *report == closed[0]),
            "seed {seed}: {closed:#?}"
        );
        for host in 0..=HOSTS {
            let report = lab.report(host, None);
            lab.assert_counted(&report, &format!("seed {seed}, host {host}"));
            kinds.extend(report.gaps.iter().map(|gap| gap.kind));
        }
        let ids: BTreeSet<_> = lab.traced(HOSTS).into_iter().collect();
        assert_eq!(ids.len() as u64, lab.jobs, "seed {seed}");
    }
    for kind in [GapKind::DaemonOff, GapKind::Unread, GapKind::Missing] {
        assert!(kinds.contains(&kind), "no seed had a gap of the kind {kind:?}");
    }
}

#[test]
fn an_upgrade_books_the_history_once_even_through_a_crash() {
    for seed in 0..4 {
        let mut lab = Lab::new(seed);
        for round in 0..30 {
            lab.reserve(round % HOSTS, USERS[round / 2 % USERS.len()]);
            lab.world.run_for(MINUTE_MS);
        }
        (0..HOSTS).for_each(|host| lab.world.crash(host, false));
        for host in &mut lab.world.hosts[..HOSTS] {
            host.disk.overwrite(host.disk.read().without_books());
        }
        // Some reservations run out meanwhile, and some last.
        lab.world.run_for(2 * MINUTE_MS);
        (0..HOSTS).for_each(|host| lab.world.start(host));
        let until = lab.world.now + MINUTE_MS;
        let serving = std::iter::from_fn(|| lab.world.observe(until)).find_map(|seen| match seen {
            Observation::Serving(host) => Some(host),
            _ => None,
        });
        // It has asked for the first piece of its history, and has many to go.
        let victim = serving.unwrap();
        lab.world.hosts[victim].crash_armed = Some(seed % 2 == 0);
        lab.world.run_for(2 * HEARTBEAT_MS);
        assert!(lab.world.hosts[victim].daemon.is_none(), "seed {seed}");
        lab.world.start(victim);
        lab.world.run_for(30 * MINUTE_MS);
        lab.count();
        lab.admit_the_last_host();

        for host in 0..=HOSTS {
            let report = lab.report(host, None);
            lab.assert_counted(&report, &format!("seed {seed}, host {host}"));
            let before_books = report.gaps.iter().filter(|gap| gap.kind == GapKind::BeforeBooks).count();
            assert_eq!(before_books, HOSTS, "{:?}", report.gaps);
            assert!(!report.gaps.iter().any(|gap| gap.kind.hides_work()), "{:?}", report.gaps);
            assert_eq!(lab.traced(host).len() as u64, lab.jobs, "seed {seed}, host {host}");
        }
    }
}

#[test]
fn a_host_that_gives_no_answer_is_named_and_one_whose_clock_is_days_ahead_is_counted() {
    let mut lab = Lab::new(0);
    lab.world.hosts[JUMPING].clock.set(lab.world.now, 72 * HOUR_MS, 0);
    lab.world.run_for(2 * HEARTBEAT_MS);
    lab.reserve(JUMPING, "alice");
    lab.world.pause(RESTORED, 10 * MINUTE_MS);
    for kind in [GapKind::Unanswered, GapKind::Silent] {
        let report = lab.report(0, None);
        let hiding = report.gaps.iter().filter(|gap| gap.kind.hides_work());
        let hiding: Vec<_> = hiding.map(|gap| (gap.kind, gap.host.as_deref())).collect();
        assert_eq!((hiding, report.total.jobs), (vec![(kind, Some("gpu03"))], 1));
        lab.world.run_for(2 * MINUTE_MS);
    }
}

#[test]
fn the_books_cost_a_job_no_message_and_no_sync() {
    let messages_for = |jobs| {
        let mut lab = Lab::new(0);
        lab.world.run_for(10 * HEARTBEAT_MS);
        lab.world.is_tapped = true;
        let (until, mut messages) = (lab.world.now + 10 * HEARTBEAT_MS, 0);
        for job in 1..=jobs {
            let reserve = Reserve { length: Some(Length::Seconds(1)), ..Reserve::default() };
            lab.world.call(0, user("alice"), None, Call::Reserve(reserve));
            let next = until - 10 * HEARTBEAT_MS * (jobs - job) / jobs;
            messages += std::iter::from_fn(|| lab.world.observe(next))
                .filter(|seen| matches!(seen, Observation::Sent { message, .. } if matches!(**message, Message::Books(_))))
                .count();
        }
        assert_eq!(lab.report(1, None).total.jobs, jobs);

        // Only the books write now, and what they write stays unsynced.
        lab.world.run_for(2 * HEARTBEAT_MS);
        let unsynced = lab.world.hosts[0].disk.unsynced_commits();
        lab.report(0, None);
        assert!(lab.world.hosts[0].disk.unsynced_commits() > unsynced);
        messages
    };
    let (few, many) = (messages_for(4), messages_for(80));
    assert!(few > 0 && many == few, "{few} messages for 4 jobs, and {many} for 80");
}

#[test]
fn a_page_counts_only_as_a_member_signed_it() {
    let mut lab = Lab::new(0);
    let (sender, now) = (lab.world.hosts[1].key.clone(), lab.world.hosts[0].clock.now(lab.world.now));
    let page_of = |author| {
        let mut books = Bookkeeper::new(Opening {
            author,
            host: "made-up".into(),
            random: 1,
            is_first: false,
            machine_boot: 0,
            now,
        });
        books.see(Some(vec![gpushare_core::books::CardUse {
            model: "made-up".into(),
            is_unreserved: true,
            ..Default::default()
        }]));
        books.advance(gpushare_core::Now { wall: now.wall.plus_millis(1000), uptime: now.uptime + 1000 });
        books.open_page()
    };
    let (member, stranger) = (lab.world.hosts[2].id, lab.world.hosts[HOSTS].key.clone());
    let genuine = page_of(sender.public()).sign(&sender).1;
    let mut unreserved_after = |page| {
        lab.world.transmit(sender.public(), 0, Message::Books(BooksMessage::Page(page)).encode());
        lab.world.run_for(100);
        lab.report(0, None).total.unreserved_hours
    };
    let in_anothers_name = page_of(member).sign(&sender).1;
    let a_strangers = page_of(stranger.public()).sign(&stranger).1;
    for page in [in_anothers_name, a_strangers, genuine[..genuine.len() - 1].into()] {
        assert_eq!(unreserved_after(page), 0.0);
    }
    assert!(unreserved_after(genuine) > 0.0);
}
