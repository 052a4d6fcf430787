//! Times reports over a year of a lab's books, in a real daemon's folder that also has every job in its archive.

use std::{
    env,
    ffi::OsString,
    fs,
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use gpushare_api::{Reservation, books::HOUR_MS};
use gpushare_core::Write;
use gpushare_crdt::{RequestId, Timestamp};
use gpushare_tests::{
    Daemon, Lab, binary,
    books::{PastJob, pages, store},
    megabytes,
};
use nix::sys::resource::{UsageWho, getrusage};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::figures::{Goals, Spread, size, timed_output};

const GOAL_MS: f64 = 2000.0;
/// For the daemon and the command together.
const GOAL_MB: f64 = 100.0;
const RUNS: usize = 5;
const USERS: u32 = 100;
const YEAR_MS: i64 = 365 * 24 * HOUR_MS;
const MODELS: [&str; 3] = ["NVIDIA A100-SXM4-80GB", "NVIDIA H100 80GB HBM3", "NVIDIA GeForce RTX 4090"];
/// Each host's eight cards, as the jobs that follow one another on them take them.
const LANES: [&[usize]; 6] = [&[0], &[1], &[2], &[3], &[4, 5], &[6, 7]];
const WHOLE_YEAR: &str = "--since 367d";
/// Runs the rest of the arguments, and prints their peak memory. A child of the benchmark would inherit its peak.
pub const PEAK_OF: &str = "--peak-of";

pub fn print_peak_of(program: &str, words: &[String]) {
    assert!(Command::new(program).args(words).output().unwrap().status.success());
    println!("{}", getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * 1024.0 / 1e6);
}

pub fn measure(goals: &mut Goals) {
    let year = env::var("GPUSHARE_BENCH_YEAR").unwrap_or_default();
    let arguments: Vec<&str> = year.split_whitespace().collect();
    let number =
        |place: usize, usual| arguments.get(place).map_or(usual, |text| text.parse().expect("a count"));
    let (jobs, hosts) = (number(0, 1_000_000), number(1, 50));
    let (asker, held_hours) = lab_with_a_past(jobs, hosts);

    let total = asker.cli(&format!("report {WHOLE_YEAR}")).json()["total"].take();
    assert_eq!(total["jobs"], jobs + 1);
    assert!((total["held_hours"].as_f64().unwrap() - held_hours).abs() < 0.01, "{total} and {held_hours}");
    let database_mb = fs::metadata(asker.home().join("state.db")).unwrap().len() as f64 / 1e6;
    goals.note(&format!("state.db with {jobs} jobs of {hosts} hosts"), size(database_mb));
    for by in ["user", "group", "host", "model"] {
        let times = [(); RUNS].map(|()| timed_output(asker.cli(&format!("report {WHOLE_YEAR} --by {by}"))).0);
        goals.faster_than(&format!("A year by {by}"), Spread::of(times), GOAL_MS);
    }
    let (daemon_mb, command_mb) =
        (megabytes(asker.pid(), "status", "VmHWM"), peak_mb(&asker, &format!("report {WHOLE_YEAR}")));
    goals.smaller_than("Most resident, daemon and command together", daemon_mb + command_mb, GOAL_MB);

    let (took, trace) = timed_output(asker.cli("history --csv"));
    assert_eq!(trace.iter().filter(|&&byte| byte == b'\n').count(), jobs + 2);
    goals.note("`history --csv`", format!("{took:.1?}, {}", size(peak_mb(&asker, "history --csv"))));
    goals.note(
        "A new host, until it has all the books",
        format!("{:.1?}", catching_up(&asker, &total["jobs"])),
    );
}

fn peak_mb(host: &Daemon, words: &str) -> f64 {
    let launcher: [OsString; 3] = [env::current_exe().unwrap().into(), PEAK_OF.into(), binary().into()];
    host.cli(words).launcher(&launcher).ok().trim().parse().unwrap()
}

fn catching_up(asker: &Daemon, jobs: &serde_json::Value) -> Duration {
    let (began, newcomer) = (Instant::now(), asker.lab().host("newcomer").gpus(1).start());
    while newcomer.cli(&format!("report {WHOLE_YEAR}")).json()["total"]["jobs"] != *jobs {
        assert!(began.elapsed().as_secs() < 600, "the new host does not catch up");
    }
    began.elapsed()
}

/// The one host that runs, and the GPU hours that were held. The others have joined, and are off.
fn lab_with_a_past(jobs: usize, hosts: usize) -> (Daemon, f64) {
    let lab = Lab::new();
    let mut asker = lab.host("gpu01").gpus(8).start();
    asker.cli("reserve --now").ok();
    let sample: Reservation = serde_json::from_value(asker.cli("release last").json()).unwrap();
    for group in 0..10 {
        let members: Vec<String> =
            (0..USERS).filter(|user| user % 10 == group).map(|user| format!("user{user}")).collect();
        asker.cli(&format!("policy set groups.team{group}.members {}", members.join(","))).ok();
    }
    let join = |number| {
        let mut host = lab.host(&format!("gpu{number:02}")).gpus(8).start();
        host.kill();
        host
    };
    let others: Vec<Daemon> = (2..=hosts).map(join).collect();
    asker.stop();

    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let (year, mut rng) = ((now - HOUR_MS - YEAR_MS, now - HOUR_MS), ChaCha8Rng::seed_from_u64(0));
    let (mut held_ms, mut page_bytes) = (0, 0);
    for (number, host) in [&asker].into_iter().chain(&others).enumerate() {
        let past = jobs_of_a_year(part_of(jobs, number, hosts), year.0, &mut rng);
        held_ms += past.iter().map(|job| (job.ends - job.starts) * job.cards.len() as i64).sum::<i64>();
        let mut writes = pages(host, MODELS[number % MODELS.len()], 8, year, &past);
        page_bytes += writes.iter().map(size_of_page).sum::<usize>();
        writes.extend(past.into_iter().map(|job| archived(job, &sample)));
        store(&asker, writes);
        eprintln!("wrote the past of {} of {hosts} hosts", number + 1);
    }
    eprintln!("the books have {:.1} MB", page_bytes as f64 / 1e6);
    asker.restart();
    (asker, held_ms as f64 / HOUR_MS as f64)
}

fn size_of_page(write: &Write) -> usize {
    match write {
        Write::Books(gpushare_core::books::BooksWrite::Page(_, bytes)) => bytes.len(),
        _ => 0,
    }
}

/// The parts add up to `all`.
fn part_of(all: usize, part: usize, parts: usize) -> usize {
    all * (part + 1) / parts - all * part / parts
}

fn jobs_of_a_year(count: usize, from: i64, rng: &mut ChaCha8Rng) -> Vec<PastJob> {
    let mut jobs = Vec::new();
    for (lane, cards) in LANES.iter().enumerate() {
        let count = part_of(count, lane, LANES.len()) as i64;
        for turn in 0..count {
            let length = YEAR_MS / count;
            let starts = from + turn * length + rng.random_range(0..length / 5);
            jobs.push(PastJob {
                id: RequestId::from_random(rng.random()),
                user: format!("user{}", rng.random_range(0..USERS)),
                cards: cards.to_vec(),
                submitted: starts - rng.random_range(0..HOUR_MS),
                starts,
                ends: starts + rng.random_range(length / 2..length * 4 / 5),
                works: rng.random_ratio(9, 10),
            });
        }
    }
    jobs
}

fn archived(job: PastJob, sample: &Reservation) -> Write {
    let [submitted, starts, ends] = [job.submitted, job.starts, job.ends].map(Timestamp::from_millis);
    let (id, starts, ends) = (Some(job.id), Some(starts), Some(ends));
    Write::Archive(Box::new(Reservation { id, user: job.user, submitted, starts, ends, ..sample.clone() }))
}
