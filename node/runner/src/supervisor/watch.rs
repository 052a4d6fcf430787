//! Starts a job's processes, and watches over them until the last has gone.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io::{self, ErrorKind, Write},
    time::{Duration, Instant},
};

use gpushare_core::{Exit, Go};
use gpushare_crdt::records::Cause;
use nix::{
    sys::{
        signal::{Signal, kill},
        stat::{Mode, umask},
    },
    unistd::Pid,
};

use super::{
    Job,
    control::{Control, Event},
    snapshot, spawn, streams, tasks,
};
use crate::{
    containers,
    files::read_kernel_text,
    program::{self, NOT_EXECUTABLE, NOT_FOUND},
    rlimits,
    tree::{KILL_AGAIN, Reaped, Tree, resident_mib, status_of_signal},
};

/// For a stop that the daemon did not order: one rank has failed, or the supervisor was told to end.
const OWN_GRACE: Duration = Duration::from_secs(10);
/// What a container engine gets beyond the grace.
const ENGINE_PATIENCE: Duration = Duration::from_secs(10);
/// Looks at the job's RAM start a second apart and slow down to this.
const LONGEST_LOOK_INTERVAL: Duration = Duration::from_secs(15);
/// A terminal whose client stays away for this long is hung up, as ssh would.
const HANG_UP_AFTER: Duration = Duration::from_secs(15 * 60);

struct Watch<'a> {
    job: &'a Job,
    go: &'a Go,
    control: &'a Control,
    tree: Tree,
    /// The processes that it started itself and that have not ended, with their ranks.
    ranks: BTreeMap<Pid, u32>,
    /// Of the first rank to fail, or else 0.
    exit: Exit,
    kill_at: Option<Instant>,
    is_shut_down: bool,
}

pub(super) fn run(job: &Job, go: &Go, control: &Control) -> Exit {
    let exit = Exit { status: Some(0), ..Exit::default() };
    let mut watch = Watch {
        job,
        go,
        control,
        tree: Tree::empty(),
        ranks: BTreeMap::new(),
        exit,
        kill_at: None,
        is_shut_down: false,
    };
    let (began, killed_for_memory) = (Instant::now(), memory_kills());
    if let Err(error) = watch.start() {
        watch.fail_to_start(&error);
    }
    let (mut look_at, mut peak_mib, mut have_ranks_ended) = (began + Duration::from_secs(1), None, false);
    while watch.reap() {
        if watch.ranks.is_empty() && !std::mem::replace(&mut have_ranks_ended, true) {
            look_at = Instant::now() + Duration::from_secs(1);
        }
        let due =
            watch.kill_at.map_or(look_at, |kill_at| kill_at.max(Instant::now() + KILL_AGAIN).min(look_at));
        if let Some(event) = control.next(due) {
            watch.take(event);
        }
        if Instant::now() >= look_at {
            look_at =
                Instant::now() + (began.elapsed() / 4).clamp(Duration::from_secs(1), LONGEST_LOOK_INTERVAL);
            peak_mib = peak_mib.max(Some(resident_mib(&watch.tree.members())));
            watch.hang_up_if_abandoned();
            watch.name_leftovers();
        }
        watch.kill_if_due();
    }
    watch.is_shut_down |= control.arrived().any(|event| matches!(event, Event::Caught(libc::SIGTERM)));
    let was_unprompted = watch.kill_at.is_none() && !watch.is_shut_down;
    let mut exit = Exit { usage: Tree::usage(peak_mib), was_unprompted, ..watch.exit };
    if watch.is_shut_down && exit.status != Some(0) {
        (exit.status, exit.cause) = (None, Some(Cause::Shutdown));
    } else if exit.status == Some(status_of_signal(libc::SIGKILL).into())
        && memory_kills() > killed_for_memory
    {
        exit.cause = Some(Cause::OutOfMemory);
    }
    exit
}

/// How many processes the kernel has killed for want of memory since it booted.
fn memory_kills() -> Option<u64> {
    read_kernel_text("/proc/vmstat")
        .ok()?
        .lines()
        .find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

impl Watch<'_> {
    fn start(&mut self) -> io::Result<()> {
        let (job, command) = (self.job, &self.job.launch.command);
        umask(Mode::from_bits_truncate(command.umask));
        if let Some(code) = &command.snapshot {
            let control = self.control;
            snapshot::enter(job, code, || {
                control.arrived().any(|event| !matches!(event, Event::Caught(libc::SIGCHLD)))
            })?;
        }
        let streams = streams::open(job, self.go, self.control.relay.as_ref())?;
        rlimits::adopt(&command.limits);
        rlimits::mark(job.launch.attempt.id);
        let words = tasks::words(job);
        let name = words.first().ok_or(ErrorKind::NotFound)?;
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", name.display()));
        let program = program::find(name, command.variable("PATH")).map_err(named)?;
        for (local_rank, streams) in (0..).zip(streams) {
            let environment = tasks::environment(job, self.go, local_rank);
            let started = spawn::Start { program: &program, words: &words, environment, streams }
                .in_own_session(self.has_terminal() && local_rank == 0)
                .map_err(|error| match error.kind() {
                    // The file itself was just found.
                    ErrorKind::NotFound => io::Error::new(
                        error.kind(),
                        "its first line names a missing interpreter, or has Windows line endings",
                    ),
                    _ => error,
                });
            self.ranks.insert(started.map_err(named)?, tasks::rank(job, self.go, local_rank));
        }
        Ok(())
    }

    fn has_terminal(&self) -> bool {
        self.job.launch.command.attached.is_some_and(|attached| attached.terminal.is_some())
    }

    fn fail_to_start(&mut self, error: &io::Error) {
        let line = format!("gpushare: cannot start on {}: {error}\n", self.job.launch.host);
        (&self.job.logs[0]).write_all(line.as_bytes()).ok();
        self.control.relay.iter().for_each(|relay| relay.say(&line));
        let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE };
        self.exit = Exit { status: Some(status.into()), cause: Some(Cause::NotStarted), ..Exit::default() };
        self.stop(OWN_GRACE);
    }

    /// Whether anything is left.
    fn reap(&mut self) -> bool {
        loop {
            match self.tree.reap() {
                Reaped::Child(pid, status, signal) if let Some(rank) = self.ranks.remove(&pid) => {
                    let launch = &self.job.launch;
                    let among_ranks = launch
                        .command
                        .tasks_per_node
                        .map(|_| Cause::Rank { rank, host: launch.host.clone() });
                    if status != 0 && self.exit.status == Some(0) {
                        self.exit = Exit {
                            status: Some(status.into()),
                            cause: among_ranks.or(signal.map(|signal| Cause::Signal { signal })),
                            ..Exit::default()
                        };
                        // The other ranks would wait for it for ever.
                        if self.job.launch.command.tasks_per_node.is_some() {
                            self.stop(OWN_GRACE);
                        }
                    }
                }
                Reaped::Child(..) | Reaped::Suspended(..) => {}
                Reaped::OthersRun => return true,
                Reaped::NoneLeft => return false,
            }
        }
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::Stop(grace) => self.stop(grace),
            Event::Caught(libc::SIGTERM) => {
                self.is_shut_down = true;
                self.stop(OWN_GRACE);
            }
            Event::Caught(_) => {}
            Event::Pass(signal) => match Signal::try_from(signal) {
                // These mean something only to a program that expects them, and would kill its workers.
                Ok(signal @ (Signal::SIGUSR1 | Signal::SIGUSR2)) => self.signal_ranks(signal),
                // Background processes usually ignore Ctrl-C.
                Ok(Signal::SIGINT | Signal::SIGQUIT | Signal::SIGTERM) if self.ranks.is_empty() => {
                    self.stop(OWN_GRACE)
                }
                Ok(signal) => self.tree.signal(signal, None),
                Err(_) => {}
            },
        }
    }

    fn signal_ranks(&self, signal: Signal) {
        for &rank in self.ranks.keys() {
            kill(rank, signal).ok();
        }
    }

    fn stop(&mut self, grace: Duration) {
        if self.kill_at.is_some() {
            return;
        }
        self.kill_at = Some(Instant::now() + grace);
        self.tree.signal(
            self.job
                .launch
                .command
                .signal
                .and_then(|signal| Signal::try_from(signal).ok())
                .unwrap_or(Signal::SIGTERM),
            None,
        );
        if self.has_terminal() {
            // An interactive shell ignores SIGTERM.
            self.signal_ranks(Signal::SIGHUP);
        }
        let environment = tasks::environment(self.job, self.go, 0);
        let environment = environment
            .iter()
            .map(|(name, value): (&OsString, &OsString)| (name.as_os_str(), value.as_os_str()));
        containers::stop(&mut self.tree, self.job.launch.attempt.id.as_str(), grace.as_secs(), environment);
    }

    fn kill_if_due(&mut self) {
        match self.kill_at.and_then(|kill_at| Instant::now().checked_duration_since(kill_at)) {
            Some(overdue) if overdue > ENGINE_PATIENCE => self.tree.kill_helpers(),
            Some(_) => self.tree.signal(Signal::SIGKILL, None),
            None => {}
        }
    }

    fn name_leftovers(&self) {
        if let Some(relay) =
            self.control.relay.as_ref().filter(|_| self.ranks.is_empty() && self.kill_at.is_none())
            && let Some(names) = self.tree.leftovers()
        {
            relay.name_leftovers(&names);
        }
    }

    fn hang_up_if_abandoned(&self) {
        if self.has_terminal()
            && self.control.relay.as_ref().is_some_and(|relay| relay.client_silence() > HANG_UP_AFTER)
        {
            self.tree.signal(Signal::SIGHUP, None);
        }
    }
}
