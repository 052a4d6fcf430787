use gpushare_api::Call;

use super::release::end_each;
use crate::{exit::Done, session::Session};

/// End a wait, a reservation or a running command
#[derive(clap::Args)]
#[command(after_help = "\
A running command's processes get SIGTERM, and SIGKILL ten seconds later.
Cancelling twice is harmless.

Example:
  gpushare cancel last")]
pub struct Args {
    /// An id, the start of one, a name, or `last`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    end_each(args.ids, |id| Call::Cancel { id }, session)
}
