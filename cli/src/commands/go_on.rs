use gpushare_api::{Call, Identity, admin::AdminCall, words};
use gpushare_crdt::records::Process;
use gpushare_daemon::accounts::user_name;
use gpushare_runner::files::{JobFiles, RunFolder};

use super::up::{place::Place, process::Daemon};
use crate::{confirm::confirm, exit::Done, output::remark, session::Session};

/// As root, have a host serve without the database that it lost
#[derive(clap::Args)]
#[command(after_help = "\
Such a host grants nothing until a peer has given its ledger back. Use this when no
peer has it, or none will be up soon. Cards that were reserved can then be granted
again, unless a process is on them. Drains and access rules that were set here are gone,
and with no peer up so are the policy and the disabled users. Jobs that still run are
named first. If a copy turns up later, it is merged, and both holders of such a card are told.

Example:
  sudo gpushare go-on")]
pub struct Args {
    /// Answer any question with yes
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { yes }: Args, session: &mut Session) -> Done {
    let place = Place::of(session).ok();
    let running = place.as_ref().and_then(|place| place.folder().running(Daemon::find(&place.home)?.pid));
    // One that serves refuses, and says why.
    if !running.is_some_and(|running| running.is_serving) {
        warn_and_confirm(place, yes)?;
    }
    let identity: Identity = session.client.ask(Call::Admin(AdminCall::GoOn))?;
    session.show(&identity, |Identity { host, .. }| {
        vec![
            format!("{host} serves again. Ask those who held its GPUs to reserve them anew.").into(),
            "Check the policy, the access rules and the disabled users: `gpushare policy get`, `access` and `user`.".into(),
        ]
    })
}

fn warn_and_confirm(place: Option<Place>, yes: bool) -> Done {
    let jobs = place.map(|place| JobFiles { home: place.home.0 }.running()).unwrap_or_default();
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
    Ok(())
}
