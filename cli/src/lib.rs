//! The `gpushare` command. It reads what people type, asks a daemon and shows the answer; it holds no policy.

mod arguments;
mod asking;
mod claim;
mod clash;
mod commands;
mod confirm;
mod demo;
mod draining;
mod events;
mod exit;
mod job;
mod output;
mod people;
mod policy_file;
mod running;
mod secret_file;
mod session;
mod tether;
mod top;
mod usage;
mod views;

use std::process::ExitCode;

pub use gpushare_api::parse;

use crate::{arguments::Arguments, session::Session};

pub fn main() -> ExitCode {
    gpushare_runner::memory::share_one_heap();
    match Arguments::read(&std::env::args_os().collect::<Vec<_>>()) {
        Ok(Arguments { global, command }) => {
            let mut session = Session::new(global);
            let done = command.unwrap_or_default().run(&mut session);
            exit::conclude(done, session.json)
        }
        Err(error) => exit::conclude(usage::explain(&error), false),
    }
}
