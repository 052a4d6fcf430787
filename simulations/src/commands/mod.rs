//! A file for each command.

pub mod faults;
mod progress;
pub mod replay;
pub mod scale;
pub mod scenario;
