//! Speed beside other schedulers, cost at rest, and growth. It prints Markdown, and fails if a goal is missed.

mod basics;
mod chart;
mod contenders;
mod cost;
mod crowd;
mod figures;
mod floors;
mod growth;
mod heal;
mod jobs;
mod race;
mod report;
mod speed;
mod starting;
mod top;
mod web;

use std::{
    env,
    os::unix::process::CommandExt,
    process::{Command, ExitCode},
};

use crate::figures::Goals;

type Part = (&'static str, &'static str, fn(&mut Goals));

const PARTS: [Part; 13] = [
    ("speed", "beside tuned Slurm and task-spooler; it draws target/performance.svg", speed::measure),
    ("idle", "labs of 10 and 50 at rest, and how soon a change is seen", cost::at_rest),
    ("hundred", "100 daemons keep the promises, and what they cost beside 10", cost::hundred),
    ("queue", "ten times the queue", growth::longer_queue),
    ("age", "a lab after 200,000 jobs beside a fresh one, and ten times the history", growth::old_age),
    ("restart", "a restart until serving", starting::restart),
    ("catch-up", "a new host in a lab of 200", starting::catch_up),
    ("basics", "`status`, and a reservation on another host", basics::measure),
    ("jobs", "a huge array, a supervisor's memory, and a log of 5 GB", jobs::measure),
    ("top", "how soon `top` shows a change, and a frame for 200 hosts", top::measure),
    ("web", "100 open pages", web::measure),
    ("report", "reports over 1,000,000 jobs", report::measure),
    ("heal", "agreement after a partition", heal::measure),
];
/// Set once this program has a network of its own.
const ALONE: &str = "GPUSHARE_BENCH_ALONE";

fn main() -> ExitCode {
    let words: Vec<String> = env::args().skip(1).collect();
    if let [first, row] = &words[..]
        && first == contenders::INSIDE_SLURM
    {
        println!("{}", serde_json::json!(race::run(&mut contenders::Slurm::default(), row.parse().unwrap())));
        return ExitCode::SUCCESS;
    }
    if let [first, program, words @ ..] = &words[..]
        && first == report::PEAK_OF
    {
        report::print_peak_of(program, words);
        return ExitCode::SUCCESS;
    }
    if words.iter().any(|word| word == "--help" || word == "-h") {
        println!("Usage: scripts/bench [PART...]\n\nWith no part it runs all of these:");
        PARTS.iter().for_each(|(name, about, _)| println!("  {name:<10}{about}"));
        println!("\nSlurm and the traffic figures need root. It exits with 1 if a goal is missed.");
        println!("GPUSHARE_BINARY names a binary to measure instead of a fresh release build.");
        return ExitCode::SUCCESS;
    }
    if let Some(word) = words.iter().find(|word| !PARTS.iter().any(|(name, ..)| name == word)) {
        eprintln!("there is no part {word:?}; `scripts/bench --help` lists them");
        return ExitCode::from(2);
    }
    enter_own_network(&words);
    let mut goals = Goals::default();
    for (name, _, measure) in PARTS {
        if words.is_empty() || words.iter().any(|word| word == name) {
            eprintln!("== {name}");
            measure(&mut goals);
            goals.print();
        }
    }
    if goals.is_any_missed { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

/// So that what crosses loopback is the lab's own traffic. Without root, the machine's is counted too.
fn enter_own_network(words: &[String]) {
    if nix::unistd::geteuid().is_root() && env::var_os(ALONE).is_none() {
        let error = Command::new("unshare")
            .args(["--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#])
            .arg(env::current_exe().unwrap())
            .args(words)
            .env(ALONE, "1")
            .exec();
        panic!("unshare cannot be run: {error}");
    }
}
