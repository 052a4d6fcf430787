//! Watches over a running command: passes on signals, obeys a cancel, and waits for the whole tree.

use std::{
    iter,
    time::{Duration, Instant},
};

use gpushare_api::{Failure, FailureKind, Progress, Reason, Reservation};
use gpushare_crdt::records::Outcome;
use gpushare_runner::{
    containers, rlimits,
    tree::{KILL_AGAIN, Reaped, Tree},
};
use nix::{
    sys::{
        prctl,
        signal::{Signal, kill},
    },
    unistd::{Pid, getpgrp, getpid, getsid},
};
use signal_hook::{
    consts::SIGCHLD,
    low_level::siginfo::{Cause, Origin},
};

use super::{Program, terminal};
use crate::{claim::Claim, events::Event, exit::Stop, output::remark, views::reservation as view};

/// From SIGTERM to SIGKILL, unless a cancel brings the lab's own figure.
const GRACE: Duration = Duration::from_secs(10);
/// Helpers often outlive their parent by a moment, which is not worth a line.
const LINGER: Duration = Duration::from_secs(1);

struct Supervisor {
    id: String,
    tree: Tree,
    command: Pid,
    is_shell: bool,
    stop_signal: Signal,
    grace: Duration,
    /// The command's exit status, once it has ended.
    status: Option<u8>,
    kill_at: Option<Instant>,
    name_leftovers_at: Option<Instant>,
    told_of_overrun: bool,
}

/// Starts the program and gives its exit status, once all that it started has gone too.
pub fn supervise(claim: &mut Claim, program: &Program, stop_signal: Option<i32>) -> Result<u8, Stop> {
    claim.events.also_catch(SIGCHLD)?;
    prctl::set_child_subreaper(true).map_err(|errno| {
        let cause = format!("cannot keep track of the command's processes: {errno}");
        FailureKind::Failed.because(cause, "use `gpushare reserve` and start it yourself")
    })?;
    claim.latest.id.into_iter().for_each(rlimits::mark);
    let mut supervisor = Supervisor {
        id: claim.id.clone(),
        tree: Tree::empty(),
        command: program.start(&claim.latest.environment(None))?,
        stop_signal: stop_signal.and_then(|signal| Signal::try_from(signal).ok()).unwrap_or(Signal::SIGTERM),
        grace: GRACE,
        is_shell: program.is_shell(),
        status: None,
        kill_at: None,
        name_leftovers_at: None,
        told_of_overrun: false,
    };
    // A Ctrl-C from just before the command existed has not reached it.
    let early: Vec<Origin> = iter::from_fn(|| claim.events.signal()).collect();
    for origin in early {
        supervisor.pass_on(origin.signal, false);
    }
    loop {
        if let Some(status) = supervisor.reap() {
            return Ok(status);
        }
        match claim.events.next(supervisor.kill_at.or(supervisor.name_leftovers_at)) {
            Some(Event::Signal(origin)) => supervisor.pass_on(origin.signal, reached_whole_group(&origin)),
            Some(Event::News(news)) => supervisor.hear(*news),
            Some(Event::Link(_)) => {}
            None => supervisor.act_on_deadline(),
        }
    }
}

/// A terminal signals its whole foreground group, except that a hang-up goes to the session's leader alone.
fn reached_whole_group(origin: &Origin) -> bool {
    origin.cause == Cause::Kernel && !(origin.signal == Signal::SIGHUP as i32 && getsid(None) == Ok(getpid()))
}

impl Supervisor {
    /// The command's status, if nothing is left of its tree.
    fn reap(&mut self) -> Option<u8> {
        loop {
            match self.tree.reap() {
                Reaped::Child(pid, status, _) if pid == self.command && self.status.is_none() => {
                    self.status = Some(status);
                    self.name_leftovers_at = Some(Instant::now() + LINGER);
                    terminal::reclaim(&self.tree);
                }
                Reaped::Suspended(pid, signal) if pid == self.command => terminal::suspend_with(pid, signal),
                Reaped::Child(..) | Reaped::Suspended(..) => {}
                Reaped::OthersRun => return None,
                Reaped::NoneLeft => return self.status,
            }
        }
    }

    fn pass_on(&mut self, signal: i32, group_has_it: bool) {
        let running = self.status.is_none();
        match Signal::try_from(signal) {
            // These mean something only to a program that expects them, and would kill its workers.
            Ok(signal @ (Signal::SIGUSR1 | Signal::SIGUSR2)) if running => drop(kill(self.command, signal)),
            Ok(Signal::SIGHUP) => self.tree.signal(Signal::SIGHUP, group_has_it.then(getpgrp)),
            // Background processes usually ignore Ctrl-C.
            Ok(Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) if !running => self.stop(),
            Ok(signal @ (Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM)) if !group_has_it => {
                self.tree.signal(signal, None);
            }
            _ => {}
        }
    }

    /// A daemon that is away changes nothing for the command.
    fn hear(&mut self, news: Result<Reservation, Failure>) {
        let Ok(reservation) = news else { return };
        let id = &self.id;
        let cancelled = match &reservation.reason {
            Some(Reason::Stopping { by, grace_s }) => {
                self.grace = Duration::from_secs(*grace_s);
                Some(match by.as_str() {
                    "gpushare" if reservation.preemptible => "preempted".into(),
                    "gpushare" => "ended by the lab's policy (see `gpushare inbox`)".into(),
                    by => format!("cancelled by {by}"),
                })
            }
            _ => (reservation.outcome == Some(Outcome::Cancelled)).then(|| view::outcome(&reservation)),
        };
        if let Some(cancelled) = cancelled {
            if self.kill_at.is_none() {
                remark(format!("{id} was {cancelled}; stopping its processes"));
                self.stop();
            }
        } else if reservation.progress() == Progress::Ended {
            let outcome = view::outcome(&reservation);
            remark(format!("{id} has ended ({outcome}); the command goes on, but its GPUs are not reserved"));
        } else {
            let overruns = reservation.reason == Some(Reason::Overrun);
            if overruns && !self.told_of_overrun {
                remark(format!(
                    "the time of {id} is up; it goes on, and `gpushare extend {id} --for 1h` adds more"
                ));
            }
            self.told_of_overrun = overruns;
        }
    }

    fn stop(&mut self) {
        if self.kill_at.is_some() {
            return;
        }
        self.kill_at = Some(Instant::now() + self.grace);
        self.tree.signal(self.stop_signal, None);
        let environment: Vec<_> = std::env::vars_os().collect();
        containers::stop(
            &mut self.tree,
            &self.id,
            self.grace.as_secs(),
            environment.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())),
        );
        if self.is_shell && self.status.is_none() {
            // An interactive shell ignores SIGTERM.
            let _ = kill(self.command, Signal::SIGHUP);
        }
    }

    fn act_on_deadline(&mut self) {
        if self.kill_at.is_some() {
            self.tree.signal(Signal::SIGKILL, None);
            self.kill_at = Some(Instant::now() + KILL_AGAIN);
        } else if self.name_leftovers_at.take().is_some()
            && let Some(names) = self.tree.leftovers()
        {
            remark(format!(
                "the command has ended, but {} keeps its GPUs for {names} in the background; wait, or press \
                 Ctrl-C to stop what is left",
                self.id
            ));
        }
    }
}
