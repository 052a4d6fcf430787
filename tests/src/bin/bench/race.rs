//! The six things that are timed, in the same way for every scheduler.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

use gpushare_tests::{eventually, eventually_some};

use crate::{
    contenders::Contender,
    figures::{Spread, timed},
};

pub const RUNS: usize = 200;
pub const BURST: usize = 500;
const BURSTS: usize = 5;
const STARTS: usize = 100;
/// By one without a timer: runs with those to warm up, starts, gaps and bursts.
pub const JOBS_RUN: usize = RUNS + 3 + STARTS + STARTS + 1 + BURSTS * BURST;
/// For a scheduler whose every start takes half a second.
const SLOW_STARTS: usize = 30;
const SLOW_BURSTS: usize = 3;
/// Lets the last run's tidying end, which is no part of the next.
const BREATHER: Duration = Duration::from_millis(30);

/// In the order of [`crate::speed::ROWS`].
pub type Times = [Option<Spread>; 6];

pub fn run(contender: &mut dyn Contender, row: usize) -> Option<Spread> {
    let (starts, bursts) = if contender.has_timer() { (SLOW_STARTS, SLOW_BURSTS) } else { (STARTS, BURSTS) };
    Some(match row {
        0 => Spread::over(RUNS, || rested(contender.run())),
        1 => Spread::of((0..starts).map(|turn| submit_to_start(contender, turn))),
        2 => gaps(contender, starts),
        3 => Spread::of((0..bursts).map(|_| burst(contender))),
        4 => long_queue(contender),
        _ => contender.status().map(|_| Spread::over(RUNS, || whole(contender.status().unwrap())))?,
    })
}

fn long_queue(contender: &mut dyn Contender) -> Spread {
    contender.take_all_but(0);
    submit_many(contender, contender.room());
    let times = Spread::over(RUNS, || whole(contender.queue()));
    contender.clear();
    times
}

/// From before its process starts until after it has ended.
pub fn whole(mut command: Command) -> Duration {
    command.stdin(Stdio::null()).stdout(Stdio::null());
    timed(|| assert!(command.status().unwrap().success(), "{command:?} failed"))
}

pub fn rested(command: Command) -> Duration {
    sleep(BREATHER);
    whole(command)
}

pub fn submit_to_start(contender: &dyn Contender, turn: usize) -> Duration {
    // Varied, so that the runs fall all over the period of any timer.
    let longest_pause = if contender.has_timer() { 1000 } else { 50 };
    sleep(BREATHER + Duration::from_millis(turn as u64 * 379 % longest_pause));
    let took = until_started(&contender.folder(), |words| contender.submit(words));
    eventually("it ends", || contender.is_idle());
    took
}

/// From before the submit until the own reading of the clock by a job that runs in `folder`.
pub fn until_started(folder: &Path, submit: impl FnOnce(&[&str]) -> Command) -> Duration {
    let file = folder.join("started");
    fs::write(&file, "").unwrap();
    let command = submit(&["sh", "-c", "exec date +%s%N > started"]);
    let before = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    whole(command);
    // On two cores, looking straight away would compete with the start.
    sleep(BREATHER);
    let started = eventually_some("it starts", || fs::read_to_string(&file).unwrap().trim().parse().ok());
    Duration::from_nanos(started) - before
}

/// Queued jobs share one GPU. From one's last reading of the clock to the next one's first.
fn gaps(contender: &mut dyn Contender, count: usize) -> Spread {
    contender.take_all_but(1);
    let spread = if contender.has_timer() { 1000 } else { 50 };
    for turn in 0..=count {
        // The first lasts until the rest are queued.
        let millis = if turn == 0 { 2000 } else { 100 + turn * 379 % spread };
        let script = format!("date +%s%N >> stamps; sleep {millis}e-3; exec date +%s%N >> stamps");
        whole(contender.submit(&["sh", "-c", &script]));
    }
    let file = contender.folder().join("stamps");
    let stamps = eventually_some("all have run", || {
        let lines = fs::read_to_string(&file).unwrap_or_default();
        let stamps: Vec<u64> = lines.lines().map(|line| line.parse().unwrap()).collect();
        (stamps.len() == 2 * (count + 1)).then_some(stamps)
    });
    contender.clear();
    Spread::of(stamps[1..].chunks_exact(2).map(|pair| Duration::from_nanos(pair[1] - pair[0])))
}

fn submit_many(contender: &dyn Contender, count: usize) {
    for _ in 0..count {
        whole(contender.submit(&["true"]));
    }
}

/// One submit for each job, in sequence, while the jobs run.
fn burst(contender: &dyn Contender) -> Duration {
    sleep(Duration::from_secs(1));
    let began = Instant::now();
    submit_many(contender, BURST);
    while !contender.is_idle() {
        sleep(began.elapsed() / 100);
    }
    began.elapsed()
}
