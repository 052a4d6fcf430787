use gpushare_api::{Call, Reservation, client::is_passing};

use crate::{
    exit::{self, Done, Stop},
    output,
    session::Session,
    views::reservation,
};

/// Give GPUs back, or stop waiting for them
#[derive(clap::Args)]
#[command(after_help = "\
No process is stopped. For a running command, use `gpushare cancel`.

Example:
  gpushare release last")]
pub struct Args {
    /// An id, the start of one, a name, or `last`
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    end_each(args.ids, |id| Call::Release { id }, session)
}

/// One wrong id does not keep the others from being ended.
pub fn end_each(ids: Vec<String>, call: fn(String) -> Call, session: &mut Session) -> Done {
    let (mut ended, mut failures) = (Vec::new(), Vec::new());
    for id in ids {
        match session.client.ask::<Reservation>(call(id)) {
            Ok(reservation) => ended.push(reservation),
            Err(failure) if failures.contains(&failure) && is_passing(&failure) => break,
            Err(failure) => failures.push(failure),
        }
    }
    let printed = match ended.as_slice() {
        _ if !session.json => output::print(ended.iter().map(reservation::summary)),
        _ if !failures.is_empty() => Ok(()),
        [only] => output::print_json(only),
        _ => output::print_json(&ended),
    };
    failures.iter().for_each(exit::report);
    failures.first().map_or(printed, |first| Err(Stop::Quietly(first.kind.exit_status())))
}
