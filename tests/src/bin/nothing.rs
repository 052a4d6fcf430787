//! The least that a Rust program can take to start and end, as a floor for the benchmarks.

fn main() {}
