pub mod spreadsheet;
mod table;

use gpushare_api::{
    Failure, FailureKind,
    books::{Gap, Grouping, Report, ReportQuery, Scope, TypedPeriod},
};
use gpushare_crdt::Timestamp;

use crate::{
    exit::Done,
    output::{clock, remark},
    parse,
    session::Session,
};

/// Show who used the GPUs in a period
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  gpushare report
  gpushare report --month 2027-01 --by group --csv > january.csv
  gpushare report --since monday --host gpu[01-04] --by host")]
pub struct Args {
    /// A row for each user, group, host or model
    #[arg(long, value_name = "WHAT", default_value = "user", value_parser = str::parse::<Grouping>)]
    by: Grouping,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Only these hosts' GPUs
    #[arg(long, value_name = "HOSTLIST")]
    host: Option<String>,
    /// Print CSV; the period and any gaps go to standard error
    #[arg(long)]
    csv: bool,
    #[command(flatten, next_help_heading = "The period, in whole hours; by default the last 30 days")]
    period: Period,
}

#[derive(clap::Args, Default, PartialEq)]
pub struct Period {
    /// Its start: 2027-01-01, "jan 5 9:00", yesterday, monday, or 30d ago
    #[arg(long, visible_alias = "from", value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Its end; a day alone is included [default: now]
    #[arg(long, visible_alias = "to", value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
    /// Its length, such as 7d, 3mo or 1y
    #[arg(long = "for", visible_alias = "last", value_name = "DURATION", allow_hyphen_values = true)]
    length: Option<String>,
    /// One month: 2027-01, jan, this or last
    #[arg(long, conflicts_with_all = ["since", "until", "length"])]
    month: Option<String>,
}

impl Period {
    pub fn typed(&self) -> TypedPeriod<'_> {
        let [since, until, length, month] =
            [&self.since, &self.until, &self.length, &self.month].map(Option::as_deref);
        TypedPeriod { since, until, length, month }
    }
}

pub fn run(args: Args, session: &mut Session) -> Done {
    if args.csv {
        refuse_json(session)?;
    }
    let hosts = args.host.as_deref().map(parse::host_names).transpose()?.unwrap_or_default();
    let scope =
        Scope { user: args.user.clone(), hosts, ..clock::local().report_period(args.period.typed())? };
    let report: Report = session.client.ask(ReportQuery { scope, by: args.by, parts: Vec::new() }.into())?;
    if args.csv {
        remark(heading(&report));
        report.gaps.iter().for_each(|gap| remark(gap_in_words(gap)));
        return spreadsheet::write_report(&report);
    }
    session.show(&report, |report| table::lines(report, args.user.as_deref()))
}

pub fn refuse_json(session: &Session) -> Result<(), Failure> {
    match session.json {
        true => Err(FailureKind::Invalid.because("--csv cannot be used with --json", "give one of them")),
        false => Ok(()),
    }
}

pub fn gap_in_words(gap: &Gap) -> String {
    let clock = clock::local();
    format!("gap: {}", gap.words(|time| clock.moment(time)))
}

fn heading(report: &Report) -> String {
    let clock = clock::local();
    let in_full = |time: Timestamp| clock.zoned(time).strftime("%F %H:%M %Z").to_string();
    format!("GPU hours by {}, from {} to {}", report.by.word(), in_full(report.since), in_full(report.until))
}

/// The row for free cards and their energy, and for use that no name can be put to.
const NOBODY: &str = "(nobody)";
