use std::process::ExitCode;

use crate::{
    exit::{Done, Stop},
    session::Session,
};

/// The child process in which a daemon reads NVML
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {}

pub fn run(_: Args, _: &mut Session) -> Done {
    Err(Stop::Quietly((gpushare_daemon::sensors::nvml_reader() != ExitCode::SUCCESS).into()))
}
