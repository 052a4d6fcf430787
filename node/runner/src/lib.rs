//! Starts a user's processes and watches over them: a job's supervisor, and what a local `run` shares with it.

pub mod account;
pub mod cgroup;
pub mod containers;
mod fence;
pub mod files;
pub mod folder;
pub mod memory;
pub mod procfs;
pub mod program;
pub mod rlimits;
mod supervisor;
pub mod tree;

pub use supervisor::{ask_for_supervisor, close_inherited, supervise, unpack_snapshot};
