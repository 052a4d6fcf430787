//! A process's memory, as the kernel counts it.

use std::{fmt::Display, fs};

/// One line of a file in `/proc/PID`. 0 once the process has ended.
pub fn megabytes(pid: impl Display, file: &str, field: &str) -> f64 {
    let text = fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let kib = text.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':')?.strip_suffix("kB"));
    kib.map_or(0.0, |kib| kib.trim().parse::<f64>().unwrap() * 1024.0 / 1e6)
}
