//! Series of times, and figures beside their goals.

use std::{
    fmt::{self, Display},
    time::{Duration, Instant},
};

use gpushare_tests::Cli;
use serde::{Deserialize, Serialize};

/// In milliseconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Spread {
    pub median: f64,
    pub p99: f64,
}

impl Spread {
    pub fn of(times: impl IntoIterator<Item = Duration>) -> Self {
        let mut times: Vec<Duration> = times.into_iter().collect();
        times.sort();
        let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0;
        Self { median: at(50), p99: at(99) }
    }

    /// After three runs to warm up.
    pub fn over(runs: usize, run: impl FnMut() -> Duration) -> Self {
        Self::of(std::iter::repeat_with(run).skip(3).take(runs))
    }

    /// Takes the two in turn, so that whatever else the machine does falls on both.
    pub fn of_both<T>(runs: usize, both: &mut [T; 2], mut run: impl FnMut(&mut T) -> Duration) -> [Self; 2] {
        let pairs: Vec<_> = (0..runs + 3).map(|_| both.each_mut().map(&mut run)).collect();
        [0, 1].map(|side| Self::of(pairs[3..].iter().map(|pair| pair[side])))
    }
}

impl Display for Spread {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", time(self.median), time(self.p99))
    }
}

pub fn time(millis: f64) -> String {
    match millis {
        ..1.0 => format!("{millis:.2} ms"),
        ..100.0 => format!("{millis:.1} ms"),
        ..1000.0 => format!("{millis:.0} ms"),
        _ => format!("{:.2} s", millis / 1000.0),
    }
}

pub fn timed(action: impl FnOnce()) -> Duration {
    let began = Instant::now();
    action();
    began.elapsed()
}

/// From the start of its process to its exit, with what it printed.
pub fn timed_output(cli: Cli) -> (Duration, Vec<u8>) {
    let (mut command, began) = (cli.command(), Instant::now());
    let output = command.output().unwrap();
    let took = began.elapsed();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    (took, output.stdout)
}

#[derive(Default)]
pub struct Goals {
    rows: Vec<String>,
    pub is_any_missed: bool,
}

impl Goals {
    pub fn verdict(&mut self, is_met: bool) -> &'static str {
        self.is_any_missed |= !is_met;
        if is_met { "met" } else { "**missed**" }
    }

    pub fn faster_than(&mut self, what: &str, times: Spread, goal_ms: f64) {
        self.under(what, times, times.median, goal_ms, " ms");
    }

    pub fn smaller_than(&mut self, what: &str, megabytes: f64, goal: f64) {
        self.under(what, size(megabytes), megabytes, goal, " MB");
    }

    pub fn note(&mut self, what: &str, shown: impl Display) {
        self.rows.push(format!("| {what} | {shown} | |"));
    }

    pub fn under(&mut self, what: &str, shown: impl Display, figure: f64, goal: f64, unit: &str) {
        let verdict = self.verdict(figure < goal);
        self.rows.push(format!("| {what} | {shown} | under {goal}{unit}: {verdict} |"));
    }

    /// The second may be this many times the first.
    pub fn ratio(&mut self, what: &str, [first, second]: [f64; 2], show: fn(f64) -> String, most: f64) {
        let (ratio, verdict) = (second / first, self.verdict(second <= first * most));
        let shown = format!("{} to {}: {ratio:.2} times", show(first), show(second));
        self.rows.push(format!("| {what} | {shown} | {most} times: {verdict} |"));
    }

    pub fn print(&mut self) {
        if !self.rows.is_empty() {
            println!("\n| What | Measured | Goal |\n| --- | --- | --- |\n{}", self.rows.join("\n"));
            self.rows.clear();
        }
    }
}

pub fn size(megabytes: f64) -> String {
    format!("{megabytes:.1} MB")
}
