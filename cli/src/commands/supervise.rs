use std::path::PathBuf;

use crate::{
    exit::{Done, Stop},
    output,
    session::Session,
};

/// The child process from which a daemon's jobs get their supervisors
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    daemons_folder: PathBuf,
}

pub fn run(args: Args, _: &mut Session) -> Done {
    gpushare_runner::supervise(&args.daemons_folder).map_err(|error| {
        output::tell(error.to_string());
        Stop::Quietly(1)
    })
}
