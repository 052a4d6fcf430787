use gpushare_api::{Call, Identity, admin::AdminCall};

use crate::{confirm::confirm, exit::Done, session::Session};

/// As root, have a host serve without the database that it lost
#[derive(clap::Args)]
#[command(after_help = "\
Such a host grants nothing until a peer has given its ledger back. Use this when no
peer has it, or none will be up soon. Cards that were reserved and are not in use can
then be granted again. If a copy turns up later, it is merged, and both holders of
such a card are told.

Example:
  sudo gpushare go-on")]
pub struct Args {
    /// Answer any question with yes
    #[arg(short, long)]
    yes: bool,
}

pub fn run(Args { yes }: Args, session: &mut Session) -> Done {
    if !yes {
        confirm(
            "Forget the reservations that this host had granted?",
            "the reservations that this host had granted are forgotten",
        )?;
    }
    let identity: Identity = session.client.ask(Call::Admin(AdminCall::GoOn))?;
    session.show(&identity, |Identity { host, .. }| {
        vec![format!("{host} serves again. Ask those who held its GPUs to reserve them anew.").into()]
    })
}
