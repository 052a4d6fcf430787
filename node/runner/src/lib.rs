//! Starts a user's processes and watches over them: a job's supervisor, and what a local `run` shares with it.

pub mod account;
pub mod cgroup;
pub mod containers;
mod fence;
pub mod files;
pub mod folder;
pub mod limits;
pub mod memory;
pub mod program;
mod supervisor;
pub mod tree;

pub use supervisor::{ask_for_supervisor, close_inherited, supervise};
