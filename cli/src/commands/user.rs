use gpushare_api::{
    Call,
    admin::{AdminCall, DisabledUser, Leaver},
    packed::Packed,
    words,
};

use crate::{
    exit::Done,
    output::{Column::Left, Line, Table, clock, style},
    people,
    session::Session,
    views::lists,
};

/// Shut a leaver out of the lab, or let them back in
#[derive(clap::Args)]
#[command(after_help = "\
Run it on a host that has the lab key. It does not touch their accounts on the hosts.

Examples:
  gpushare user disable dave
  gpushare user enable dave")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Answer any question with yes
    #[arg(short, long, global = true)]
    yes: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List who is disabled
    List,
    /// End their waiting work, bookings, passes and tokens, refuse new ones, and list what still runs
    Disable { user: String },
    /// Let them ask for GPUs again
    Enable { user: String },
}

pub fn run(args: Args, session: &mut Session) -> Done {
    match args.action.unwrap_or(Action::List) {
        Action::List => {
            let users: Vec<DisabledUser> = session.client.ask(Call::Admin(AdminCall::Disabled))?;
            session.show(&users, |users| listed(users))
        }
        Action::Disable { user } => {
            let user = user.trim().to_owned();
            people::warn_of_unknown(&mut session.client, std::slice::from_ref(&user))?;
            let leaver: Leaver = session.client.ask(Call::Admin(AdminCall::Disable { user }))?;
            session.show(&leaver, told)
        }
        Action::Enable { user } => {
            let user = user.trim();
            let users: Vec<DisabledUser> =
                session.client.ask(Call::Admin(AdminCall::Enable { user: user.into() }))?;
            session.show(&users, |_| {
                vec![format!("{user} is enabled. Their old passes and tokens stay void.").into()]
            })
        }
    }
}

fn listed(users: &[DisabledUser]) -> Vec<Line> {
    if users.is_empty() {
        return vec!["Nobody is disabled.".into()];
    }
    let mut table = Table::new([Left("USER"), Left("DISABLED"), Left("BY")]);
    for user in users {
        table.row([
            Line::styled(&user.user, style::STRONG),
            clock::moment(user.since).into(),
            user.by.as_str().into(),
        ]);
    }
    table.lines(crate::output::width())
}

fn told(leaver: &Leaver) -> Vec<Line> {
    let Leaver { user, ended, silent_keepers, revoked, running, unreserved } = leaver;
    let mut lines: Vec<Line> = vec![
        format!("{user} is disabled. Waiting requests and bookings ended: {}. Passes, tokens and sessions revoked: {revoked}.", ended.len()).into(),
    ];
    if !silent_keepers.is_empty() {
        lines.push(format!("Those kept by {} end when it is back.", words::choice(silent_keepers)).into());
    }
    if !unreserved.is_empty() {
        lines
            .push(format!("They have processes on {}, with no reservation.", words::list(unreserved)).into());
    }
    if running.is_empty() {
        lines.push("They hold no GPUs.".into());
    } else {
        lines.push("These go on; `gpushare cancel ID` ends one:".into());
        lines.extend(lists::queue(Packed::of(running.to_vec())));
    }
    lines
}
