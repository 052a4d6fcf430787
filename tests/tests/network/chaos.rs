//! Ten users work through five hosts while the network and the daemons fail, and their history is judged.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    hash::{BuildHasher, RandomState},
    sync::atomic::Ordering,
    thread,
};

use gpushare_tests::{Daemon, Network, eventually, wait_for_agreement};
use nix::sys::signal::Signal;
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use crate::{
    checker::{check, granters},
    history::{Action, Answer, History, Phase, Record, Time, View},
    text,
    user::{Stage, User},
    wait_until_it_hears,
};

pub const USERS: [&str; 10] = ["ada", "bob", "cy", "di", "eve", "flo", "gus", "hal", "ida", "jo"];
/// Few enough that users often have to wait.
const GPUS_PER_HOST: u32 = 7;
/// What each side must grant in each phase.
const QUOTA: usize = 8;
/// The longest pause between a user's commands, which leaves the daemons some of the processor.
const THINKING_MS: u64 = 160;
const ALL: [usize; 5] = [0, 1, 2, 3, 4];

#[test]
fn the_promises_hold_through_cuts_loss_freezes_and_kills() {
    let Some((network, mut hosts)) = Network::lab::<5>(GPUS_PER_HOST) else { return };
    let seed =
        env::var("GPUSHARE_CHAOS_SEED").map_or(RandomState::new().hash_one(()), |seed| seed.parse().unwrap());
    println!("GPUSHARE_CHAOS_SEED={seed}");
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let transcript = format!("{}/chaos-{seed}.txt", env!("CARGO_TARGET_TMPDIR"));
    println!("every call is noted in {transcript}");
    let stage = Stage::new(&hosts, File::create(&transcript).unwrap());

    // These are never released, so they have to come through everything.
    for (index, host) in hosts.iter().enumerate() {
        let name = format!("lasting-{index}");
        let words = format!("reserve --wait --for 4h --name {name} --host {}", host.name());
        let answer = stage.call("kim", hosts[(index + 1) % 5].name(), Action::Reserve(name), &words);
        assert!(matches!(answer, Answer::Done(_)), "{answer:?}");
    }

    let phases = thread::scope(|scope| {
        for (name, home) in USERS.iter().zip(hosts.iter().cycle()) {
            let user = User::new(&stage, name, home.name(), rng.random());
            scope.spawn(|| user.work(THINKING_MS));
        }
        let mut schedule =
            Schedule { stage: &stage, network: &network, hosts: &mut hosts, rng, phases: Vec::new() };
        schedule.run();
        std::mem::take(&mut schedule.phases)
    });

    wait_for_agreement(&hosts);
    let last_views = hosts.iter().map(view).collect();
    let history = History { calls: stage.calls.into_inner().unwrap(), phases, last_views };
    judge(&history);
    fs::remove_file(transcript).unwrap();
}

struct Schedule<'a> {
    stage: &'a Stage,
    network: &'a Network,
    hosts: &'a mut [Daemon; 5],
    rng: ChaCha8Rng,
    phases: Vec<Phase>,
}

impl Schedule<'_> {
    fn run(&mut self) {
        self.phase("calm", &[&ALL]);

        let [a, b, c, d, e] = self.shuffled();
        self.network.cut(&[a, b], &[c, d, e]);
        self.phase("a 2 | 3 split", &[&[a, b], &[c, d, e]]);
        self.hosts[a].restart();
        self.hosts[c].restart();
        self.phase("the split, after a kill on each side", &[&[a, b], &[c, d, e]]);
        self.heal();

        self.network.lose(20);
        eventually("many frames are lost", || self.network.dropped() >= 500);
        self.phase("20% loss", &[&ALL]);
        self.heal();

        let [a, b, c, d, e] = self.shuffled();
        self.network.cut(&[a], &[b, c, d, e]);
        self.phase("a host alone", &[&[a], &[b, c, d, e]]);
        // Straight into other sides, with no time to catch up.
        self.network.heal();
        self.network.cut_one_way(&[a, b, c], &[d, e]);
        self.phase("a one-way cut", &[&[a, b, c], &[d, e]]);
        self.heal();

        let [a, b, _, d, e] = self.shuffled();
        self.network.cut(&[a, b], &[d, e]);
        eventually("news is relayed", || self.hosts[a].view_of(self.hosts[e].name())["relayed"] == true);
        self.phase("two pairs that meet only in the fifth host", &[&ALL]);
        self.heal();

        let [a, rest @ ..] = self.shuffled();
        *self.stage.frozen.lock().unwrap() = Some(self.hosts[a].name().into());
        self.hosts[a].signal(Signal::SIGSTOP);
        self.phase("a frozen host", &[&rest]);
        self.hosts[a].signal(Signal::SIGCONT);
        *self.stage.frozen.lock().unwrap() = None;
        self.phase("the thaw", &[&ALL]);

        for victim in self.shuffled() {
            self.hosts[victim].kill();
            self.phase("a dead host", &[&ALL.into_iter().filter(|&host| host != victim).collect::<Vec<_>>()]);
            self.hosts[victim].restart();
        }
        self.hosts.iter_mut().for_each(Daemon::kill);
        self.hosts.iter_mut().for_each(Daemon::restart);
        self.phase("after all were killed at once", &[&ALL]);
    }

    fn shuffled(&mut self) -> [usize; 5] {
        let mut hosts = ALL;
        hosts.shuffle(&mut self.rng);
        hosts
    }

    fn heal(&mut self) {
        assert!(self.network.dropped() > 0, "the fault dropped nothing");
        self.network.heal();
        self.hosts.iter().for_each(|host| host.wait_for_hosts(5));
        self.phase("healed", &[&ALL]);
    }

    /// Lasts until every host has noticed the faults just made, and every side has then met its quota.
    fn phase(&mut self, name: &'static str, sides: &[&[usize]]) {
        let start = self.stage.now();
        for side in sides {
            side.iter().for_each(|&host| wait_until_it_hears(&self.hosts[host], side));
        }
        let names = |side: &&[usize]| side.iter().map(|&host| self.hosts[host].name().into()).collect();
        let noticed =
            Phase { name, start: self.stage.now(), end: Time::MAX, sides: sides.iter().map(names).collect() };
        for side in &noticed.sides {
            eventually(&format!("{side:?} have granted {QUOTA} requests during {name}"), || {
                granters(&self.stage.calls.lock().unwrap(), &noticed, side).len() >= QUOTA
            });
        }
        let phase = Phase { start, end: self.stage.now(), ..noticed };
        println!(
            "{start:.1?}: {name}, {sides:?}, noticed at {:.1?}, over at {:.1?}",
            noticed.start, phase.end
        );
        self.phases.push(phase);
    }
}

/// Sends the users home, also when the schedule fails.
impl Drop for Schedule<'_> {
    fn drop(&mut self) {
        self.stage.is_over.store(true, Ordering::Relaxed);
    }
}

/// Of the reservations.
pub fn view(host: &Daemon) -> View {
    let mut holders = BTreeSet::new();
    for seen in host.status()["hosts"].as_array().unwrap() {
        for gpu in seen["gpus"].as_array().unwrap() {
            let card = (text(&seen["name"]), gpu["index"].as_u64().unwrap());
            holders.extend(
                gpu["holders"].as_array().unwrap().iter().map(|held| (card.clone(), text(&held["id"]))),
            );
        }
    }
    let reservations = |words| {
        let mut all = host.cli(words).json();
        all.as_array_mut().unwrap().retain(|record| record["kind"] == "reservation");
        Record::all_in(&all)
    };
    let [queue, ended] = ["queue", "history --limit 100000"].map(reservations);
    View { host: host.name().into(), queue, holders, ended }
}

pub fn judge(history: &History) {
    let count = |test: fn(&Answer) -> bool| history.calls.iter().filter(|call| test(&call.answer)).count();
    let refused = count(|answer| *answer == Answer::Refused);
    let in_doubt = count(|answer| matches!(answer, Answer::InDoubt(_)));
    println!("{} calls, {refused} refused and {in_doubt} in doubt", history.calls.len());

    let violations = check(history, QUOTA);
    for violation in violations.iter().take(10) {
        println!("{:?}: {}", violation.fault, violation.detail);
    }
    assert_eq!(violations.len(), 0);
    assert!(in_doubt > 0, "no call met a fault");
}
