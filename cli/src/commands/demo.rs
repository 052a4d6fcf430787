use std::io::{self, IsTerminal};

use crate::{
    demo::{Lab, janitor, playground, story},
    exit::Done,
    output,
    session::Session,
};

/// Watch a simulated lab at work, then play with it
#[derive(clap::Args)]
#[command(after_help = "\
Starts three real daemons with simulated GPUs, on the loopback address and in a
temporary folder. It touches no real lab, and removes everything at its end.")]
pub struct Args {
    /// End after the tour, even on a terminal
    #[arg(long)]
    no_shell: bool,
    /// Be the process that cleans up after a demo
    #[arg(long, hide = true)]
    janitor: bool,
}

pub fn run(args: Args, session: &mut Session) -> Done {
    if args.janitor {
        return janitor::serve();
    }
    let mut lab = Lab::new()?;
    let watched = io::stdin().is_terminal() && io::stdout().is_terminal() && !session.json;
    let transcript = story::tell(&mut lab, session.json, watched)?;
    if session.json {
        return output::print_json(&transcript);
    }
    if watched && !args.no_shell {
        playground::open(&mut lab)?;
    }
    drop(lab);
    output::print(["".into(), "The demo's daemons are stopped, and its folder is removed.".into()])
}
