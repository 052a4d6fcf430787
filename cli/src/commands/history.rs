mod trace;

use gpushare_api::{Call, FailureKind, Reservation, books::Scope};

use super::report::{Period, refuse_json};
use crate::{exit::Done, session::Session, views::lists};

/// A screenful for people. Scripts get far more, so that a count of the records is seldom short.
const DEFAULT_LIMIT: u32 = 30;
const DEFAULT_JSON_LIMIT: u32 = 1000;

/// List what has ended, newest first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gpushare history --user alice --limit 100
  gpushare history --csv --since 90d > trace.csv")]
pub struct Args {
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// At most this many [default: 30, or 1000 with --json]
    #[arg(short = 'n', long, value_name = "N", allow_negative_numbers = true, value_parser = crate::parse::count)]
    limit: Option<u32>,
    /// Give each task of an array a row too
    #[arg(long)]
    tasks: bool,
    /// Write all that held GPUs as a trace for `gpushare-sim replay`, oldest first
    #[arg(long, conflicts_with = "limit")]
    csv: bool,
    #[command(flatten, next_help_heading = "With --csv, only what ended in a period")]
    period: Period,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    if args.csv {
        refuse_json(session)?;
        let scope =
            Scope { user: args.user, ..crate::output::clock::local().period(args.period.typed(), None)? };
        return trace::write(scope, session);
    } else if args.period != Period::default() {
        let next_step = "add `--csv`, or use `gpushare report` for its totals";
        return Err(FailureKind::Invalid.because("only a trace can be cut to a period", next_step).into());
    }
    let limit = args.limit.unwrap_or(if session.json { DEFAULT_JSON_LIMIT } else { DEFAULT_LIMIT });
    let history: Vec<Reservation> =
        session.client.ask(Call::History { user: args.user, limit, tasks: args.tasks })?;
    session.show(&history, |history| lists::history(history, limit))
}
