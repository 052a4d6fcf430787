//! What people type: lengths, times, sizes and host lists. These functions do no I/O and never panic.

mod duration;
mod hostlist;
mod jobs;
mod moments;
mod recipient;
mod sbatch;
mod size;
mod text;
mod time;

use std::net::SocketAddr;

pub use duration::{duration, length};
pub use hostlist::{host_names, hosts_with_cards};
pub use jobs::{after, array, signal, sweep};
pub use moments::Clock;
pub use recipient::recipient;
pub use sbatch::{Directives, directives, slurm_time};
pub use size::size;
pub use text::decode_text;
pub use time::{MONTHS, end_time, recurs, time};

pub use crate::words::quote;
use crate::{Failure, FailureKind};

/// How many of something: 1 or more.
pub fn count(text: &str) -> Result<u32, Failure> {
    let count = whole_number(trim(text)).and_then(|count| count.try_into().ok()).filter(|count| *count > 0);
    count.ok_or_else(|| refuse(text, "is not a count", "give a whole number from 1 up"))
}

pub fn gpu_count(text: &str) -> Result<u32, Failure> {
    count(text).map_err(|_| {
        refuse(text, "is not a number of GPUs", "give a count from 1 up, or name cards like --host gpu03:0,1")
    })
}

/// A bare IP address gets the usual port.
pub fn address(text: &str, usual_port: u16) -> Result<SocketAddr, Failure> {
    let text = text.trim();
    let bare = || text.trim_matches(['[', ']']).parse().map(|ip| SocketAddr::new(ip, usual_port));
    text.parse().or_else(|_| bare()).map_err(|_| {
        refuse(
            text,
            "is not an IP address and port",
            format!("write it like 0.0.0.0:{usual_port} or 10.0.0.5"),
        )
    })
}

/// With commas between them, or spaces. Where there are commas, a name may have spaces in it.
pub fn names(text: &str) -> Vec<String> {
    let separator = if text.contains(',') { ',' } else { ' ' };
    text.split(separator).map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// `` `text` `` followed by what is wrong with it.
pub fn refuse(text: &str, problem: impl AsRef<str>, next_step: impl Into<String>) -> Failure {
    FailureKind::Invalid.because(format!("{} {}", quote(text), problem.as_ref()), next_step)
}

/// Without the spaces and the byte-order mark that pasting brings along.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Digits only: no sign and no spaces.
fn whole_number(text: &str) -> Option<u64> {
    is_digits(text).then(|| text.parse().ok())?
}

/// Splits `1.5 h…` into 1.5 and `h…`.
fn leading_number(text: &str) -> Option<(f64, &str)> {
    let (number, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, rest.trim_start()))
}
