use crate::{
    asking::Asking,
    exit::Done,
    session::Session,
    tether::{self, Program},
};

/// Wait for GPUs on this host and open a shell on them
#[derive(clap::Args)]
#[command(after_help = "\
Starts $SHELL as `gpushare run` would. Leaving the shell gives the GPUs back.

Example:
  gpushare shell -g 2 --for 2h --note debugging")]
pub struct Args {
    #[command(flatten)]
    asking: Asking,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    tether::run(session, args.asking, &Program::users_shell())
}
