use gpushare_api::{Call, Reservation};

use crate::{exit::Done, session::Session, views::lists};

/// List what is held, and what waits, in order
#[derive(clap::Args)]
pub struct Args {
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    let queue: Vec<Reservation> = session.client.ask(Call::Queue { user: args.user.clone() })?;
    session.show(&queue, |queue| match &args.user {
        Some(user) if queue.is_empty() => {
            vec![format!("{user} holds nothing, and waits for nothing.").into()]
        }
        _ => lists::queue(queue),
    })
}
