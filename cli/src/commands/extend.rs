use gpushare_api::{Call, words};

use crate::{exit::Done, parse, session::Session, views::reservation};

/// Add time to a reservation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gpushare extend last --for 2h")]
pub struct Args {
    /// An id, the start of one, a name, or `last`
    id: String,
    /// How much more: 90m, 2h30m, 1d, 12:00:00 or 1-00:00:00
    #[arg(long = "for", value_name = "DURATION", allow_hyphen_values = true, value_parser = parse::length)]
    seconds: u64,
}

pub fn run(Args { id, seconds }: Args, session: &mut Session) -> Done {
    let extended = session.client.ask(Call::Extend { id, seconds })?;
    let added = format!(" ({} added)", words::duration(seconds));
    session.show(&extended, |extended| vec![reservation::summary(extended).and(added)])
}
