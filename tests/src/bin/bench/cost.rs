//! What daemons cost at rest, in labs of 10, 50 and 100.

use std::{
    collections::BTreeSet,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use gpushare_api::{Call, Progress, Reservation, State};
use gpushare_tests::{Daemon, eventually, eventually_some, megabytes};

use crate::{
    crowd::{self, client, id, one_gpu_on},
    figures::{Goals, Spread, size, time},
    race::whole,
};

const SETTLING: Duration = Duration::from_secs(10);
const WATCHED: Duration = Duration::from_secs(30);

/// Of one host, with its reader.
struct Cost {
    /// The mean.
    core_percent: f64,
    readers_percent: f64,
    /// The largest.
    resident_mb: f64,
    anonymous_mb: f64,
    /// Sent and received.
    kb_per_s: f64,
}

impl Cost {
    fn of(hosts: &[Daemon]) -> Self {
        eprintln!("leaving them alone for {} s", (SETTLING + WATCHED).as_secs());
        sleep(SETTLING);
        let processes: Vec<_> = hosts.iter().map(crowd::processes).collect();
        assert!(processes.iter().all(|own| own.len() == 2), "each has a daemon and a reader");
        let look = || {
            let cpu =
                |which: usize| processes.iter().map(|own| crowd::cpu_time(own[which]).as_secs_f64()).sum();
            [cpu(0), cpu(1), crowd::loopback_bytes()]
        };
        let before = look();
        sleep(WATCHED);
        let after = look();
        let [daemons, readers, bytes] =
            [0, 1, 2].map(|at| (after[at] - before[at]) / WATCHED.as_secs_f64() / hosts.len() as f64);
        let largest = |field| {
            let of_host = |own: &Vec<_>| own.iter().map(|pid| megabytes(pid, "status", field)).sum();
            processes.iter().map(of_host).fold(0.0, f64::max)
        };
        Self {
            core_percent: 100.0 * (daemons + readers),
            readers_percent: 100.0 * readers,
            resident_mb: largest("VmRSS"),
            anonymous_mb: largest("RssAnon"),
            kb_per_s: 2.0 * bytes / 1000.0,
        }
    }

    fn shown(&self) -> [String; 3] {
        [
            format!("{:.2}% of a core, {:.2} of it the reader's", self.core_percent, self.readers_percent),
            format!("{}, {:.1} of it not the binary's", size(self.resident_mb), self.anonymous_mb),
            format!("{:.1} kB/s", self.kb_per_s),
        ]
    }
}

pub fn at_rest(goals: &mut Goals) {
    let ten = Cost::of(&crowd::start(10));
    let [cpu, memory, traffic] = ten.shown();
    goals.under("Idle in a lab of 10: CPU", cpu, ten.core_percent, 0.3, "%");
    goals.under("Resident memory", memory, ten.resident_mb, 25.0, " MB");
    goals.note("Traffic", traffic);

    let hosts = crowd::start(50);
    let fifty = Cost::of(&hosts);
    let [cpu, memory, traffic] = fifty.shown();
    goals.under("Idle in a lab of 50: CPU", cpu, fifty.core_percent, 1.0, "%");
    goals.under("Resident memory", memory, fifty.resident_mb, 40.0, " MB");
    goals.under("Traffic", traffic, fifty.kb_per_s, 30.0, " kB/s");
    let seen = seen_by_all(&hosts);
    goals.under("A change seen on all 50", seen, seen.median, 100.0, " ms");
}

/// From before a release is sent until the last host has told a client of it.
fn seen_by_all(hosts: &[Daemon]) -> Spread {
    let mut clients: Vec<_> = hosts.iter().map(|host| client(host, None)).collect();
    let mut turns = hosts.iter().cycle();
    Spread::over(100, || {
        let author = turns.next().unwrap();
        let mut own = client(author, None);
        let id = id(&mut own, Call::Reserve(one_gpu_on(&[author.name()])));
        for client in &mut clients {
            eventually("it has heard", || client.call(Call::Show { id: id.clone() }).is_ok());
        }
        thread::scope(|scope| {
            let watch = |client: &mut gpushare_api::client::Client| {
                let ended: Reservation =
                    client.ask(Call::Await { id: id.clone(), seen: Progress::Active }).unwrap();
                assert_eq!(ended.state, State::Ended);
                Instant::now()
            };
            let watchers: Vec<_> =
                clients.iter_mut().map(|client| scope.spawn(move || watch(client))).collect();
            sleep(Duration::from_millis(100));
            let began = Instant::now();
            own.call(Call::Release { id: id.clone() }).unwrap();
            watchers.into_iter().map(|watcher| watcher.join().unwrap()).max().unwrap() - began
        })
    })
}

pub fn hundred(goals: &mut Goals) {
    let measure = |hosts: &[Daemon]| {
        (Cost::of(hosts), Spread::over(50, || whole(hosts[0].cli("status").command())).median)
    };
    let (ten, status_of_ten) = measure(&crowd::start(10));
    let began = Instant::now();
    let mut hosts = crowd::start(100);
    goals.note(
        "100 daemons join one by one, until each hears all",
        time(began.elapsed().as_secs_f64() * 1000.0),
    );
    let (hundred, status) = measure(&hosts);
    goals.ratio(
        "From 10 hosts to 100: idle CPU",
        [ten.core_percent, hundred.core_percent],
        |part| format!("{part:.2}%"),
        10.0,
    );
    goals.ratio("Resident memory", [ten.resident_mb, hundred.resident_mb], size, 10.0);
    goals.ratio("`status`", [status_of_ten, status], time, 10.0);
    goals.note("Traffic in the lab of 100", &hundred.shown()[2]);
    goals.note("A change seen on all 100", seen_by_all(&hosts));

    eprintln!("asking for more than there is, through every host at once");
    let began = Instant::now();
    let asked: BTreeSet<String> = thread::scope(|scope| {
        let ask = |host| {
            let mut whole_host = one_gpu_on(&[]);
            whole_host.ask.gpus = Some(8);
            scope.spawn(move || id(&mut client(host, None), Call::Reserve(whole_host)))
        };
        let askers: Vec<_> = hosts.iter().chain(&hosts[..20]).map(ask).collect();
        askers.into_iter().map(|asker| asker.join().unwrap()).collect()
    });
    let holders = agreed_holders(&hosts, &asked);
    let settled = time(began.elapsed().as_secs_f64() * 1000.0);
    eprintln!("killing ten");
    hosts.iter_mut().step_by(10).for_each(Daemon::kill);
    hosts.iter_mut().step_by(10).for_each(Daemon::restart);
    assert_eq!(agreed_holders(&hosts, &asked), holders, "a grant was lost or moved");
    goals.note(
        "120 requests at once for the 100 hosts",
        format!("All agree after {settled}: each card is held once, 20 wait, and `kill -9` of ten hosts changes nothing"),
    );
}

/// Once every host shows every request, and all 800 cards held: each card with its one holder.
fn agreed_holders(hosts: &[Daemon], asked: &BTreeSet<String>) -> BTreeSet<(String, u32, String)> {
    let holders_on = |host| {
        eventually_some("all cards are granted", || {
            let queue: Vec<Reservation> = client(host, None).ask(Call::Queue { user: None }).ok()?;
            let ids: BTreeSet<String> = queue.iter().map(|row| row.address()).collect();
            let held = queue
                .iter()
                .flat_map(|row| row.gpus.iter().map(|gpu| (gpu.host.clone(), gpu.index, row.address())));
            let held: BTreeSet<_> = held.collect();
            let cards: BTreeSet<_> = held.iter().map(|(host, index, _)| (host, index)).collect();
            assert_eq!(cards.len(), held.len(), "a card is promised twice");
            (ids == *asked && held.len() == 8 * hosts.len()).then_some(held)
        })
    };
    let mut views: BTreeSet<_> = hosts.iter().map(holders_on).collect();
    assert_eq!(views.len(), 1, "the hosts disagree");
    views.pop_first().unwrap()
}
