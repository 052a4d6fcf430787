//! A file for each command.

pub mod faults;
mod progress;
pub mod scale;
pub mod scenario;
