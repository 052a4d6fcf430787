use gpushare_api::{Call, Reservation};

use crate::{
    exit::Done,
    output::{Line, style},
    session::Session,
    views::reservation,
};

/// Set what everyone sees beside a reservation's GPUs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  gpushare note last ETA tonight\n  gpushare note last \"\"")]
pub struct Args {
    /// An id, the start of one, a name, or `last`
    id: String,
    /// The note; "" removes it
    #[arg(required = true, allow_negative_numbers = true)]
    text: Vec<String>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    let noted: Reservation = session.client.ask(Call::Note { id: args.id, text: args.text.join(" ") })?;
    session.show(&noted, |noted| {
        let said = noted.note.as_ref().map_or(" has no note now".into(), |note| format!(" now says: {note}"));
        vec![Line::styled(reservation::id(noted), style::STRONG).and(said)]
    })
}
