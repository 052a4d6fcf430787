use std::ffi::OsString;

use crate::{
    asking::Asking,
    exit::Done,
    session::Session,
    tether::{self, Program},
};

/// Wait for GPUs on this host and run a command on them
#[derive(clap::Args)]
#[command(
    override_usage = "gpushare run [OPTIONS] -- <COMMAND>...",
    after_help = "\
The command sees only its GPUs, through CUDA_VISIBLE_DEVICES. They go back when
it, and all that it started, has ended. --for tells others when to expect that;
nothing is stopped when the time is up.

The exit status is the command's, 128+N for signal N, or 125 if gpushare fails.

Examples:
  gpushare run -- python train.py
  gpushare run -g 2 --min-memory 40G --for 8h -- torchrun train.py"
)]
pub struct Args {
    #[command(flatten)]
    asking: Asking,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    tether::run(session, args.asking, &Program::command(args.command))
}
