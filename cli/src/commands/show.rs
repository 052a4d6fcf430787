use gpushare_api::Call;

use crate::{exit::Done, session::Session, views::reservation};

/// Show one reservation in full
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gpushare show last")]
pub struct Args {
    /// An id, the start of one, a name, or `last`
    id: String,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    let found = session.client.ask(Call::Show { id: args.id })?;
    session.show(&found, reservation::in_full)
}
