//! The race against tuned Slurm and task-spooler.

use std::{env, fs, path::Path, process::Command, time::Duration};

use gpushare_tests::shared;
use nix::sys::signal::{Signal, kill};
use tempfile::TempDir;

use crate::{
    chart,
    contenders::{Contender, Gpushare, INSIDE_SLURM, Spooler, output},
    crowd,
    figures::{Goals, Spread, time},
    floors::Floors,
    race::{self, Times},
};

const COLD_STARTS: usize = 50;

pub struct Row {
    pub what: &'static str,
    /// How many times faster than Slurm.
    goal: f64,
    /// What must happen one after another: starts of a program, synced commits and round trips.
    floor: [f64; 3],
}

pub const ROWS: [Row; 6] = [
    Row { what: "`run -- true`, end to end", goal: 3.0, floor: [2.0, 4.0, 2.0] },
    Row { what: "Submit to start", goal: 40.0, floor: [3.0, 3.0, 1.5] },
    Row { what: "Gap between two jobs on one GPU", goal: 5.0, floor: [2.0, 2.0, 1.0] },
    Row { what: "500 no-op jobs, until all are done", goal: 4.0, floor: [500.0, 500.0, 0.0] },
    Row { what: "`queue` with 1,000 waiting", goal: 2.0, floor: [1.0, 0.0, 0.0] },
    Row { what: "`status`", goal: 1.0, floor: [1.0, 0.0, 0.0] },
];

pub fn measure(goals: &mut Goals) {
    let floors = Floors::measure();
    // For quick rounds of tuning.
    let has_rivals = env::var_os("GPUSHARE_BENCH_NO_RIVALS").is_none();
    let (mut lab, slurm_lab) = (Gpushare::start(), has_rivals.then(SlurmLab::start).flatten());
    let mut one_spooler = has_rivals.then(Spooler::start).flatten();
    let [mut ours, mut slurm, mut spooler] = [Times::default(); 3];
    // Row by row, since a shared machine's speed drifts.
    for (at, row) in ROWS.iter().enumerate() {
        eprintln!("  {}", row.what);
        spooler[at] = one_spooler.as_mut().and_then(|spooler| race::run(spooler, at));
        ours[at] = race::run(&mut lab, at);
        slurm[at] = slurm_lab.as_ref().and_then(|slurm| slurm.run(at));
        eprintln!(
            "    {:?}",
            [ours[at], slurm[at], spooler[at]].map(|spread| spread.map(|spread| spread.to_string()))
        );
    }
    let cold = Spread::of((0..COLD_STARTS).map(|turn| cold_start(&lab, turn)));
    let history = lab.hosts[0].cli("history --limit 100000").json();
    let completed = history.as_array().unwrap().iter().filter(|row| row["outcome"] == "completed");
    assert_eq!(completed.count(), race::JOBS_RUN + COLD_STARTS, "every job that was timed has succeeded");
    let mixed = mixed_queue(&mut lab);
    println!(
        "\n| Median (99th percentile) | Floor | gpushare | Tuned Slurm | task-spooler | Faster than Slurm | Goal |"
    );
    println!("| --- | --: | --: | --: | --: | --: | --- |");
    let shown = |spread: Option<Spread>| spread.map(|spread| spread.to_string()).unwrap_or_default();
    for (at, Row { what, goal, floor }) in ROWS.iter().enumerate() {
        let (floor, times) = (time(floors.of(*floor)), [ours[at], slurm[at], spooler[at]].map(shown));
        let compared = slurm[at].zip(ours[at]).map(|(theirs, ours)| theirs.median / ours.median);
        let compared = compared.map_or(format!(" | {goal} times"), |faster| {
            format!("{faster:.1} times | {goal} times: {}", goals.verdict(faster >= *goal))
        });
        println!("| {what} | {floor} | {} | {compared} |", times.join(" | "));
    }
    goals.note("Submit to start on a host that has had no job for 20 s", cold);
    goals.note("`queue` with 1,000 waiting of 20 users, in many sizes and lengths", mixed);
    floors.note(goals);
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/performance.svg");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, chart::draw([("gpushare", ours), ("Tuned Slurm", slurm), ("task-spooler", spooler)]))
        .unwrap();
}

/// Such a host must first start the process that forks supervisors. Ending it spares the wait.
fn cold_start(lab: &Gpushare, turn: usize) -> Duration {
    for child in lab.hosts.iter().flat_map(|host| crowd::processes(host).split_off(1)) {
        kill(child, Signal::SIGKILL).ok();
    }
    race::submit_to_start(lab, turn)
}

fn mixed_queue(lab: &mut Gpushare) -> Spread {
    lab.take_all_but(0);
    for job in 0..1000 {
        let (user, gpus, hours) = (job % 20, 1 + job % 3, 1 + job % 7);
        let flags = format!("--as user{user} -g {gpus} --for {hours}h --name sweep-{job} --host gpu[02-04]");
        race::whole(lab.command(&format!("submit {flags} -- true")));
    }
    Spread::over(race::RUNS, || race::whole(lab.command("queue")))
}

/// The script that runs a private Slurm, and a folder for that.
struct SlurmLab(std::path::PathBuf, TempDir);

impl SlurmLab {
    fn start() -> Option<Self> {
        if !nix::unistd::geteuid().is_root() || !Path::new("/usr/bin/sbatch").exists() {
            eprintln!("Slurm is skipped: it needs root, and Debian's slurm-wlm and munge");
            return None;
        }
        let lab = Self(shared("peers/slurm-lab")?, TempDir::new().unwrap());
        eprint!("{}", output(lab.command("up 4 4 tuned")));
        Some(lab)
    }

    fn run(&self, row: usize) -> Option<Spread> {
        let mut inside = self.command("exec");
        inside
            .arg(env::current_exe().unwrap())
            .args([INSIDE_SLURM, &row.to_string()])
            .stderr(std::io::stderr());
        serde_json::from_str(&output(inside)).unwrap()
    }
    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.args(words.split(' ')).env("SLURM_LAB_DIR", self.1.path().join("lab"));
        command
    }
}

impl Drop for SlurmLab {
    fn drop(&mut self) {
        self.command("down").status().ok();
    }
}
