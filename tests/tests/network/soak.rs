//! Eight hosts under mixed work and random faults, for long. `scripts/soak` runs it.

use std::{
    collections::BTreeMap,
    env,
    fs::{self, File},
    sync::atomic::Ordering,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use gpushare_tests::{Cli, Daemon, Network, eventually, megabytes, steps::file, wait_for_agreement};
use nix::sys::signal::Signal;
use rand::{
    RngExt, SeedableRng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::{
    chaos::{USERS, judge, view},
    history::History,
    text,
    user::{Stage, User},
};

const HOSTS: usize = 8;
/// The first hosts are never killed, so that what they leak adds up.
const LONG_LIVED: usize = 3;
const LOOKS: u32 = 10;
/// Each job notes its start, and whether another job had one of its cards.
const JOB: &str = r#"echo "$GPUSHARE_ID $GPUSHARE_HOST" >> starts
    exec 9> "card-$GPUSHARE_HOST-$CUDA_VISIBLE_DEVICES"; flock -n 9 || echo "$GPUSHARE_ID" >> shared
    echo out; sleep "$0""#;

#[test]
#[ignore = "it takes half an hour"]
fn the_promises_hold_and_nothing_leaks() {
    let number = |name, usual| env::var(name).map_or(usual, |text| text.parse().unwrap());
    let length = Duration::from_secs(60 * number("GPUSHARE_SOAK_MINUTES", 30));
    let mut rng = ChaCha8Rng::seed_from_u64(number("GPUSHARE_CHAOS_SEED", 1));
    let (network, mut hosts) = Network::lab::<HOSTS>(8).expect("it needs network namespaces");
    let stage =
        Stage::new(&hosts, File::create(format!("{}/soak.txt", env!("CARGO_TARGET_TMPDIR"))).unwrap());

    let (mut looks, mut faults) = (Vec::new(), BTreeMap::<&str, u32>::new());
    let acknowledged: Vec<String> = thread::scope(|scope| {
        let stage = &stage;
        for (name, home) in USERS.iter().zip(hosts.iter().cycle()) {
            let user = User::new(stage, name, home.name(), rng.random());
            scope.spawn(|| user.work(1000));
        }
        let terminals: Vec<Cli> = hosts.iter().map(|host| host.cli("--json")).collect();
        let submitters = [(); 3].map(|()| {
            let (terminals, seed) = (terminals.clone(), rng.random());
            scope.spawn(move || submit_jobs(stage, &terminals, seed))
        });
        let (began, _end) = (Instant::now(), End(stage));
        for look in 1..=LOOKS {
            while began.elapsed() < length * look / LOOKS {
                *faults.entry(strike(&network, &mut hosts, &mut rng)).or_default() += 1;
            }
            looks.push(hosts[..LONG_LIVED].iter().map(Usage::of).fold(Usage::default(), Usage::most));
            println!("{:>5.0} s: {:.1?}", began.elapsed().as_secs_f64(), looks.last().unwrap());
        }
        drop(_end);
        submitters.into_iter().flat_map(|submitter| submitter.join().unwrap()).collect()
    });
    println!("faults: {faults:?}");

    let is_job = |record: &Value| record["kind"] != "reservation";
    eventually("all jobs have ended", || {
        hosts.iter().all(|host| !host.cli("queue").json().as_array().unwrap().iter().any(is_job))
    });
    wait_for_agreement(&hosts);
    judge(&History {
        calls: stage.calls.into_inner().unwrap(),
        phases: Vec::new(),
        last_views: hosts.iter().map(view).collect(),
    });
    judge_jobs(&hosts, &acknowledged);
    for host in &hosts {
        assert!(!host.log().contains("panicked"), "{}", host.log());
    }
    // By then the ledgers have been through whole epochs.
    let [early, late] =
        [&looks[2..5], &looks[7..]].map(|looks| looks.iter().copied().fold(Usage::default(), Usage::most));
    let is_level = late.own_mb < early.own_mb * 1.25
        && late.threads <= early.threads + 8
        && late.descriptors <= early.descriptors + 32;
    assert!(is_level, "from {early:?} to {late:?}");
}

/// Sends everyone home, also when a fault fails.
struct End<'a>(&'a Stage);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.is_over.store(true, Ordering::Relaxed);
    }
}

/// One fault, from its start until it is mended.
fn strike(network: &Network, hosts: &mut [Daemon; HOSTS], rng: &mut ChaCha8Rng) -> &'static str {
    let mut all: Vec<usize> = (0..HOSTS).collect();
    all.shuffle(rng);
    let ((few, rest), victim) =
        (all.split_at(rng.random_range(1..=HOSTS / 2)), rng.random_range(LONG_LIVED..HOSTS));
    let fault = *["none", "split", "one-way cut", "loss", "freeze", "kill -9", "stop"].choose(rng).unwrap();
    match fault {
        "split" => network.cut(few, rest),
        "one-way cut" => network.cut_one_way(few, rest),
        "loss" => network.lose(rng.random_range(5..30)),
        "freeze" => hosts[victim].signal(Signal::SIGSTOP),
        "kill -9" => hosts[victim].kill(),
        "stop" => assert!(hosts[victim].stop().success()),
        _ => {}
    }
    sleep(Duration::from_millis(rng.random_range(200..14_000)));
    network.heal();
    match fault {
        "freeze" => hosts[victim].signal(Signal::SIGCONT),
        "kill -9" | "stop" => hosts[victim].restart(),
        _ => {}
    }
    fault
}

/// Gives the ids of the plain jobs that were acknowledged.
fn submit_jobs(stage: &Stage, terminals: &[Cli], seed: u64) -> Vec<String> {
    let (mut rng, mut acknowledged) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
    while !stage.is_over.load(Ordering::Relaxed) {
        let terminal = terminals.choose(&mut rng).unwrap().clone();
        let command = |words: &str| words.split_whitespace().fold(terminal.clone(), Cli::arg);
        let kinds = [
            "submit",
            "submit",
            "submit",
            "submit --array 0-3",
            "submit --nodes 2",
            "run --now",
            "logs last",
            "report",
            "msg ada hello",
        ];
        let kind = *kinds.choose(&mut rng).unwrap();
        let seconds = format!("{:.2}", rng.random_range(0.0..3.0));
        let finished = match kind.starts_with("submit") || kind.starts_with("run") {
            true => command(&format!("{kind} --name job -- sh -c")).arg(JOB).arg(seconds).run(),
            false => command(kind).run(),
        };
        assert!(!finished.stderr.contains("panicked"), "{finished:?}");
        if kind == "submit" && finished.status.success() {
            acknowledged.push(text(&finished.json()["id"]));
        }
        sleep(Duration::from_millis(rng.random_range(0..600)));
    }
    acknowledged
}

fn judge_jobs(hosts: &[Daemon], acknowledged: &[String]) {
    let read = |name| fs::read_to_string(file(&hosts[0], name)).unwrap_or_default();
    let starts = read("starts");
    let mut hosts_of = BTreeMap::<&str, Vec<&str>>::new();
    starts
        .lines()
        .filter_map(|line| line.split_once(' '))
        .for_each(|(id, host)| hosts_of.entry(id).or_default().push(host));
    println!(
        "{} jobs and tasks started, of which {} were plain and acknowledged",
        hosts_of.len(),
        acknowledged.len()
    );
    assert_eq!(read("shared"), "", "these found another job on their card");
    for (id, on) in &hosts_of {
        assert!(matches!(on[..], [_] | [_, _]) && on.first() != on.get(1), "{id} started on {on:?}");
    }

    // The hosts have one clock, so the times of all their records can be compared.
    let (mut outcomes, mut holds) = (BTreeMap::new(), BTreeMap::<String, BTreeMap<_, _>>::new());
    for host in hosts {
        for record in host.cli("history --tasks --limit 100000").json().as_array().unwrap() {
            let time =
                |field: &str| serde_json::from_value::<gpushare_crdt::Timestamp>(record[field].clone()).ok();
            outcomes.insert(text(&record["id"]), text(&record["outcome"]));
            // A job on several hosts has one pair of times for all its parts.
            let cards = record["gpus"].as_array().unwrap();
            let own = cards.iter().filter(|card| card["host"] == host.name());
            if record["kind"] != "array"
                && own.clone().count() == cards.len()
                && let Some(held) = time("starts").zip(time("ends"))
            {
                own.for_each(|card| {
                    drop(holds.entry(card.to_string()).or_default().insert(held, text(&record["id"])))
                });
            }
        }
    }
    for id in acknowledged {
        assert_eq!(
            (hosts_of.get(&**id).map(Vec::len), outcomes.get(id).map(|it| &**it)),
            (Some(1), Some("completed")),
            "{id}"
        );
    }
    for (card, holds) in holds {
        for (earlier, later) in holds.iter().zip(holds.iter().skip(1)) {
            assert!(earlier.0.1 <= later.0.0, "{card} was held by {earlier:?} and {later:?}");
        }
    }
}

/// The least of some looks, since work comes and goes.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    own_mb: f64,
    threads: usize,
    descriptors: usize,
}

impl Usage {
    fn of(host: &Daemon) -> Self {
        let count = |what| {
            let look = |_| {
                sleep(Duration::from_millis(50));
                fs::read_dir(format!("/proc/{}/{what}", host.pid())).unwrap().count()
            };
            (0..5).map(look).min().unwrap()
        };
        Self {
            own_mb: megabytes(host.pid(), "status", "RssAnon"),
            threads: count("task"),
            descriptors: count("fd"),
        }
    }

    fn most(self, other: Self) -> Self {
        let (threads, descriptors) =
            (self.threads.max(other.threads), self.descriptors.max(other.descriptors));
        Self { own_mb: self.own_mb.max(other.own_mb), threads, descriptors }
    }
}
