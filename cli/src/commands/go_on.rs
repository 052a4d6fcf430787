use gpushare_api::{Call, Identity, admin::AdminCall, words};
use gpushare_crdt::records::Process;
use gpushare_daemon::accounts::user_name;
use gpushare_runner::files::{JobFiles, RunFolder};

use super::up::place::Place;
use crate::{confirm::confirm, exit::Done, output::remark, session::Session};

/// As root, have a host serve without the database that it lost
#[derive(clap::Args)]
#[command(after_help = "\
Such a host grants nothing until a peer has given its ledger back. Use this when no
peer has it, or none will be up soon. Cards that were reserved can then be granted
again, unless a process is on them. Jobs that still run are named first. If a copy turns
up later, it is merged, and both holders of such a card are told.

Example:
  sudo gpushare go-on")]
pub struct Args {
    /// Answer any question with yes
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { yes }: Args, session: &mut Session) -> Done {
    let jobs = Place::of(session).map(|place| JobFiles { home: place.home.0 }.running()).unwrap_or_default();
    let name = |(run, supervisor): &(RunFolder, Process)| {
        let id = run.0.file_name()?.to_str()?.split('-').next()?.to_owned();
        Some(format!("{id} of {} (`kill {}` stops it)", user_name(supervisor.uid), supervisor.pid))
    };
    if !jobs.is_empty() {
        remark(format!(
            "warning: these jobs still run here, and their cards will count as free whenever they do not use them: {}",
            words::list(&jobs.iter().filter_map(name).collect::<Vec<_>>())
        ));
    }
    if !yes {
        confirm(
            "Go on, and forget whatever this host has lost?",
            "whatever this host has lost is then forgotten",
        )?;
    }
    let identity: Identity = session.client.ask(Call::Admin(AdminCall::GoOn))?;
    session.show(&identity, |Identity { host, .. }| {
        vec![format!("{host} serves again. Ask those who held its GPUs to reserve them anew.").into()]
    })
}
