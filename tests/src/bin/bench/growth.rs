//! Whether a long queue or a long life slows a lab down.

use std::{
    collections::VecDeque,
    env, fs,
    path::Path,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use gpushare_api::{Call, Progress, Reservation};
use gpushare_tests::{Daemon, eventually};

use crate::{
    contenders::{Contender, Gpushare},
    crowd::{self, client, id, no_op_job},
    figures::{Goals, Spread, size, time},
    race::{RUNS, rested, submit_to_start, whole},
    starting::until_serving,
};

const JOBS: usize = 200_000;
/// That have been submitted and have not been waited for.
const UNDER_WAY: usize = 24;
/// Longer than a host takes to drop its past and give memory back.
const RESTING: Duration = Duration::from_secs(35);
const SUBMITTERS: usize = 50;

fn medians(spreads: [Spread; 2]) -> [f64; 2] {
    spreads.map(|spread| spread.median)
}

fn largest(lab: &Gpushare) -> f64 {
    lab.hosts.iter().map(crowd::resident).fold(0.0, f64::max)
}

pub fn longer_queue(goals: &mut Goals) {
    let mut labs = [1000, 10_000].map(|waiting| {
        eprintln!("queueing {waiting} jobs");
        let mut lab = Gpushare::start();
        lab.take_all_but(0);
        thread::scope(|scope| {
            for user in 0..SUBMITTERS {
                let mut client = client(&lab.hosts[0], Some(&format!("user{user}")));
                scope.spawn(move || {
                    (0..waiting / SUBMITTERS).for_each(|_| drop(id(&mut client, no_op_job())))
                });
            }
        });
        lab
    });
    sleep(RESTING / 4);
    goals.ratio("From 1,000 waiting to 10,000: resident memory", labs.each_ref().map(largest), size, 10.0);
    for words in ["queue", "status", "submit --host gpu[02-04] -- true", "run --host gpu01 --for 1s -- true"]
    {
        let times = Spread::of_both(50, &mut labs, |lab| rested(lab.command(words)));
        goals.ratio(&format!("`{}`", words.split(' ').next().unwrap()), medians(times), time, 10.0);
    }
}

pub fn old_age(goals: &mut Goals) {
    let jobs = env::var("GPUSHARE_BENCH_JOBS").map_or(JOBS, |jobs| jobs.parse().unwrap());
    let old = Gpushare::start();
    let mut first = None;
    let looks = [jobs / 10, jobs - jobs / 10].map(|count| {
        let first = first.get_or_insert_with(|| id(&mut client(&old.hosts[0], None), no_op_job()));
        let took = put_through(&old.hosts[0], count);
        eventually("all have ended", || old.is_idle());
        sleep(RESTING);
        let words = ["history".into(), format!("show {first}"), "report".into()];
        let times = words.map(|words| Spread::over(50, || whole(old.command(&words))).median);
        (took / count as u32, times, Disk::of(&old.hosts), largest(&old))
    });
    let [(early_pace, early, early_disk, early_memory), (late_pace, late, disk, memory)] = looks;
    let paces = [early_pace, late_pace].map(|pace| pace.as_secs_f64() * 1000.0);
    goals.ratio(&format!("From {} ended jobs to {jobs}: time for each job", jobs / 10), paces, time, 1.2);
    for (at, what) in ["`history`", "`show` of the first job", "`report`"].into_iter().enumerate() {
        goals.ratio(what, [early[at], late[at]], time, 10.0);
    }
    goals.ratio("Resident memory", [early_memory, memory], size, 10.0);
    goals.note("The four archives", format!("{} to {}", size(early_disk.archive), size(disk.archive)));
    goals.ratio("The rest of the four folders", [early_disk.rest, disk.rest], size, 1.2);

    eprintln!("comparing it with a fresh lab");
    let mut labs = [Gpushare::start(), old];
    let times = Spread::of_both(RUNS, &mut labs, |lab| rested(lab.run()));
    goals.ratio("From a fresh lab to that one: `run -- true`", medians(times), time, 1.2);
    let times = Spread::of_both(RUNS / 2, &mut labs, |lab| submit_to_start(lab, 0));
    goals.ratio("Submit to start", medians(times), time, 1.2);
    let times = Spread::of_both(RUNS, &mut labs, |lab| whole(lab.command("status")));
    goals.ratio("`status`", medians(times), time, 1.2);
    sleep(RESTING);
    goals.ratio("Resident memory", labs.each_ref().map(largest), size, 1.2);
    let times = Spread::of_both(40, &mut labs, |lab| until_serving(&mut lab.hosts[0]));
    goals.ratio("Restart until serving", medians(times), time, 1.2);
}

fn put_through(keeper: &Daemon, count: usize) -> Duration {
    let (began, mut client, mut under_way) = (Instant::now(), client(keeper, None), VecDeque::new());
    for number in 1..=count {
        under_way.push_back(id(&mut client, no_op_job()));
        while under_way.len() > if number < count { UNDER_WAY } else { 0 } {
            let (id, mut seen) = (under_way.pop_front().unwrap(), Progress::Waiting);
            while seen != Progress::Ended {
                let job: Reservation = client.ask(Call::Await { id: id.clone(), seen }).unwrap();
                seen = job.progress();
                assert!(seen != Progress::Ended || job.exit_code == Some(0), "{job:?}");
            }
        }
        if number % 10_000 == 0 {
            eprintln!("  {number} of {count} jobs in {:.0} s", began.elapsed().as_secs_f64());
        }
    }
    began.elapsed()
}

/// In megabytes.
struct Disk {
    /// With its indexes, and the books that reports are made from.
    archive: f64,
    rest: f64,
}

impl Disk {
    fn of(hosts: &[Daemon]) -> Self {
        let archive_of = |host: &Daemon| {
            let database = rusqlite::Connection::open(host.home().join("state.db")).unwrap();
            let query = "SELECT sum(pgsize) FROM dbstat JOIN sqlite_schema USING (name)
                         WHERE tbl_name IN ('archive', 'pages', 'days')";
            database.query_row(query, [], |row| row.get::<_, f64>(0)).unwrap()
        };
        let archive: f64 = hosts.iter().map(archive_of).sum();
        let all: u64 = hosts.iter().map(|host| bytes_in(&host.home())).sum();
        Self { archive: archive / 1e6, rest: (all as f64 - archive) / 1e6 }
    }
}

fn bytes_in(path: &Path) -> u64 {
    let inside = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| bytes_in(&entry.path()));
    fs::metadata(path).map_or(0, |found| found.len()) + inside.sum::<u64>()
}
