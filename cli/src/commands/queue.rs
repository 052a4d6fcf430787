use gpushare_api::{Call, Reservation};

use crate::{exit::Done, output, session::Session, views::lists};

/// List what is held, and what waits, in order
#[derive(clap::Args)]
pub struct Args {
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    let call = Call::Queue { user: args.user.clone() };
    if session.json {
        return output::print_json(&session.client.ask::<Vec<Reservation>>(call)?);
    }
    let queue = session.client.ask_for_list(call)?;
    output::print(match args.user {
        _ if !queue.is_empty() => lists::queue(queue),
        Some(user) => vec![format!("{user} holds nothing, and waits for nothing.").into()],
        None => vec!["Nothing is held, and nothing waits.".into()],
    })
}
