//! A job's supervisor: a small process of its own, so that the job and its exit status outlive the daemon.
//!
//! It opens what it needs of the daemon's, becomes the job's owner for good, and only then touches any path
//! that the user chose. It reports its check on its line to the daemon, and starts the job on the word that
//! comes back. If the daemon goes before that, it ends having started nothing.

mod check;
mod control;
mod nursery;
mod relay;
mod snapshot;
mod spawn;
mod streams;
mod tasks;
mod watch;

use std::{
    fs::{self, File},
    io,
    os::unix::net::{UnixListener, UnixStream},
    path::{Path, PathBuf},
};

use gpushare_core::{Exit, Go, Launch};
use gpushare_crdt::records::{Cause, Obstacle, Process};
use nix::{
    sys::{
        prctl,
        stat::{Mode, umask},
    },
    unistd::{geteuid, setsid},
};

pub use self::{
    nursery::{ask_for_supervisor, supervise},
    spawn::close_inherited,
};
use crate::{
    account::Account,
    cgroup,
    files::{JobFiles, Milestone, RunFolder, append_private, read_kernel_text, read_line, write_line},
    folder::boot_id,
    program::NOT_EXECUTABLE,
};

/// All that was opened with the daemon's rights.
struct Job {
    launch: Launch,
    home: PathBuf,
    /// `None` under a daemon that is not root, which is its owner already.
    account: Option<Account>,
    /// One for each local rank.
    logs: Vec<File>,
    whereabouts: Option<File>,
    script: Option<PathBuf>,
}

fn watch_over(home: &Path, run: &RunFolder, daemon: &UnixStream) -> io::Result<()> {
    prctl::set_name(c"gpushare-job").ok();
    setsid().ok();
    prctl::set_child_subreaper(true)?;
    umask(Mode::from_bits_truncate(0o077));
    let journal = match append_private(&run.journal()).and_then(|journal| journal.lock().map(|()| journal)) {
        Ok(journal) => journal,
        Err(error) => return complain(daemon, &error),
    };
    if run.history().started.is_some() {
        return Ok(());
    }
    let checked = match prepare(home, run, &journal) {
        Ok(prepared) => prepared.and_then(|(job, socket)| Ok((check::as_owner(&job)?, job, socket))),
        Err(error) => return complain(daemon, &error),
    };
    write_line(daemon, &checked.as_ref().map(|(port, ..)| port))?;
    let Ok((_, job, socket)) = checked else { return Ok(()) };
    let go: Go = read_line(daemon)?;

    let control = control::Control::serve(socket, job.launch.command.attached.is_some())?;
    let exit = match write_line(&journal, &Milestone::Started(this_process()?)) {
        Ok(()) => watch::run(&job, &go, &control),
        Err(_) => {
            Exit { status: Some(NOT_EXECUTABLE.into()), cause: Some(Cause::NotStarted), ..Exit::default() }
        }
    };
    let recorded = write_line(&journal, &Milestone::Ended(exit.clone()));
    let is_heard = control.announce(&exit) | write_line(daemon, &exit).is_ok();
    if !is_heard {
        // A reboot may come before a daemon does.
        recorded.and_then(|()| journal.sync_data()).ok();
    }
    control.linger();
    Ok(())
}

/// Says that the job could not be checked, and in a second line why. A daemon that has gone need not know.
fn complain(daemon: &UnixStream, error: &io::Error) -> io::Result<()> {
    write_line(daemon, &Err::<(), _>(Obstacle::Unchecked))
        .and_then(|()| write_line(daemon, &error.to_string()))
        .ok();
    Ok(())
}

fn this_process() -> io::Result<Process> {
    let stat = read_kernel_text("/proc/self/stat")?;
    let started = stat.rsplit_once(')').and_then(|(_, rest)| rest.split_whitespace().nth(19)?.parse().ok());
    Ok(Process {
        pid: std::process::id(),
        uid: geteuid().as_raw(),
        started: started.unwrap_or_default(),
        boot: boot_id(),
    })
}

fn prepare(
    home: &Path,
    run: &RunFolder,
    journal: &File,
) -> io::Result<Result<(Job, UnixListener), Obstacle>> {
    let launch: Launch = File::open(run.launch()).and_then(read_line)?;
    let account = match geteuid().is_root().then(|| Account::named(&launch.attempt.owner)).transpose()? {
        Some(None) => return Ok(Err(Obstacle::NoAccount)),
        found => found.flatten(),
    };
    if !launch.may_be_system_account && account.as_ref().is_some_and(Account::is_system) {
        return Ok(Err(Obstacle::SystemAccount));
    }
    open_as_daemon(home, run, journal, launch, account).map(Ok)
}

fn open_as_daemon(
    home: &Path,
    run: &RunFolder,
    journal: &File,
    launch: Launch,
    account: Option<Account>,
) -> io::Result<(Job, UnixListener)> {
    let (files, attempt, command) = (JobFiles { home: home.into() }, &launch.attempt, &launch.command);
    let mut groups = Vec::new();
    let name = format!("gpushare-{}-{:x}-{}", attempt.id, attempt.offer.0, attempt.offer.1);
    let entered = cgroup::enter(&name, launch.fenced_off.as_deref(), &mut groups);
    write_line(journal, &Milestone::Grouped(groups))?;
    entered.map_err(|error| io::Error::other(format!("its GPUs cannot be fenced: {error}")))?;
    fs::remove_file(run.socket().socket()).ok();
    let socket = run.socket().bind()?;
    let log = |rank| append_private(&files.log(attempt.id, &attempt.owner, rank));
    let logs = (0..command.tasks_per_node.unwrap_or(1)).map(log).collect::<io::Result<_>>()?;
    let is_elsewhere = command.output.is_some() || command.errors.is_some() || command.snapshot.is_some();
    let whereabouts =
        is_elsewhere.then(|| append_private(&files.whereabouts(attempt.id, &attempt.owner))).transpose()?;
    let script = command.script.as_ref().map(|script| {
        let path = run.0.join("script");
        fs::write(&path, &script.0)?;
        std::os::unix::fs::chown(&path, account.as_ref().map(|account| account.uid), None).map(|()| path)
    });
    let script = script.transpose()?;
    account.iter().try_for_each(Account::become_for_good)?;
    Ok((Job { launch, home: home.into(), account, logs, whereabouts, script }, socket))
}
