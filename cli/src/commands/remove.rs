use std::io::{self, IsTerminal};

use gpushare_api::{Call, Failure, FailureKind, words};
use serde_json::json;

use crate::{exit::Done, output, parse, session::Session};

/// Take hosts out of the lab for good
#[derive(clap::Args)]
#[command(after_help = "\
A removed host's passes and waiting requests are void. It needs a new invite and
a new folder to come back.

Example:
  gpushare remove gpu07 --yes")]
pub struct Args {
    /// The hosts, like gpu07 or gpu[07-08]
    #[arg(required = true, value_name = "HOSTLIST")]
    hosts: Vec<String>,
    /// Even if they hold reservations, which then end as lost
    #[arg(long)]
    lost: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    let mut hosts = parse::host_names(&args.hosts.join(","))?;
    hosts.sort();
    hosts.dedup();
    if !args.yes {
        confirm(&hosts)?;
    }
    session.client.ask::<()>(Call::Remove { hosts: hosts.clone(), lost: args.lost })?;
    session.show(&json!({ "removed": hosts }), |_| vec![format!("Removed {}.", words::list(&hosts)).into()])
}

fn confirm(hosts: &[String]) -> Result<(), Failure> {
    if !io::stdin().is_terminal() {
        return Err(FailureKind::Invalid
            .because("a removal is for good, and there is no terminal to ask on", "add --yes"));
    }
    output::tell(format!("Remove {} from the lab for good? [y/N]", hosts.join(", ")));
    let answer = io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(FailureKind::Failed.because("nothing was removed", "answer y, or add --yes")),
    }
}
