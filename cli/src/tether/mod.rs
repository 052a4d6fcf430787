//! `run` and `shell`: this process starts the command, and its claim lasts as long as the command's tree.
//!
//! The command stays in this process's group, so the terminal and the user's shell treat the two as one job.

mod program;
mod supervisor;
mod terminal;
mod tree;

use std::io::{self, IsTerminal};

use gpushare_api::{Call, Progress, Reserve};
pub use program::Program;

use crate::{
    asking::Asking,
    claim::Claim,
    exit::{Done, Stop},
    output::remark,
    session::Session,
    views::reservation as view,
};

/// Apart from the command's own statuses, as `env`, `timeout` and `docker run` have it.
const OWN_FAILURE: u8 = 125;

pub fn run(session: &mut Session, asking: Asking, program: &Program) -> Done {
    match claim_and_run(session, asking, program) {
        Err(Stop::Failed(failure, 1)) => Err(Stop::Failed(failure, OWN_FAILURE)),
        done => done,
    }
}

fn claim_and_run(session: &mut Session, asking: Asking, program: &Program) -> Done {
    let request = Reserve { tethered: true, ..asking.into_request()? };
    program.check()?;
    if request.dry_run {
        let understood = session.client.ask(Call::Reserve(request))?;
        return session.show(&understood, view::understood);
    }
    let mut claim = Claim::request(&mut session.client, request)?;
    let waited = claim.latest.progress() == Progress::Waiting;
    claim.wait_for_turn()?;
    if claim.latest.progress() != Progress::Active {
        if claim.latest.progress() == Progress::Stopping {
            claim.latest = claim.finish(None)?;
        }
        return Err(claim.ended_unused());
    }
    if waited || io::stderr().is_terminal() {
        let advice = if program.is_shell() { "; `exit` gives the GPUs back" } else { "" };
        remark(format!("{} has {}{advice}", claim.id, view::cards_and_term(&claim.latest)));
    }
    claim.check_for_interrupt()?;

    let ran = supervisor::supervise(&mut claim, program);
    if let Err(failure) = claim.finish(ran.as_ref().ok().map(|&status| status.into())) {
        remark(format!(
            "the end of {} could not be recorded ({}); its GPUs are freed once the daemon sees that it has gone",
            claim.id, failure.cause
        ));
    }
    Err(Stop::Quietly(ran?))
}
