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
    io::{self, Write},
    os::unix::{
        fs::{MetadataExt, fchown},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
};

use gpushare_core::{Exit, Go, Launch, limits};
use gpushare_crdt::records::{Cause, Obstacle, Process};
use nix::{
    sys::{
        prctl,
        stat::{Mode, umask},
    },
    unistd::{alarm, geteuid, setsid},
};

pub use self::{
    nursery::{ask_for_supervisor, supervise},
    snapshot::unpack_snapshot,
    spawn::close_inherited,
};
use crate::{
    account::Account,
    cgroup,
    files::{JobFiles, Milestone, RunFolder, append_private, read_line, write_line},
    folder::boot_id,
    procfs,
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
    // A folder or a name service that hangs must not collect a process for each try. The daemon has given up by then.
    alarm::set((limits::JOB_CHECK / 1000) as u32 + 1);
    let checked = match prepare(home, run, &journal) {
        Ok(prepared) => prepared.and_then(|(job, socket)| Ok((check::as_owner(&job)?, job, socket))),
        Err(error) => return complain(daemon, &error),
    };
    alarm::cancel();
    write_line(daemon, &checked.as_ref().map(|(port, ..)| port))?;
    let Ok((_, job, socket)) = checked else { return Ok(()) };
    let go: Go = read_line(daemon)?;

    let control = control::Control::serve(socket, job.launch.command.attached.is_some())?;
    let exit = match write_line(&journal, &Milestone::Started(this_process())) {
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

fn this_process() -> Process {
    let pid = std::process::id();
    let started = procfs::stat(pid).map_or(0, |stat| stat.started);
    Process { pid, uid: geteuid().as_raw(), started, boot: boot_id() }
}

fn prepare(
    home: &Path,
    run: &RunFolder,
    journal: &File,
) -> io::Result<Result<(Job, UnixListener), Obstacle>> {
    let file = File::open(run.launch())?;
    // It says whom to become, and the folders above it may be open to others.
    if file.metadata()?.uid() != geteuid().as_raw() {
        return Err(io::Error::other("its order was not written by the daemon"));
    }
    let launch: Launch = read_line(file)?;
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
    let owner = account.as_ref().map(|account| account.uid);
    // Its owner's, or the job could not open `/dev/stdout`. The folder stays closed.
    let log = |rank| {
        let log = append_private(&files.log(attempt.id, &attempt.owner, rank))?;
        fchown(&log, owner, None).map(|()| log)
    };
    let logs = (0..command.tasks_per_node.unwrap_or(1)).map(log).collect::<io::Result<_>>()?;
    let is_elsewhere = command.output.is_some() || command.errors.is_some() || command.snapshot.is_some();
    let whereabouts =
        is_elsewhere.then(|| append_private(&files.whereabouts(attempt.id, &attempt.owner))).transpose()?;
    let script = command.script.as_ref().map(|script| {
        let path = run.0.join("script");
        let mut file = append_private(&path)?;
        file.set_len(0)?;
        file.write_all(&script.0)?;
        fchown(&file, owner, None).map(|()| path)
    });
    let script = script.transpose()?;
    account.iter().for_each(|_| spawn::take_own_keyring());
    account.iter().try_for_each(Account::become_for_good)?;
    Ok((Job { launch, home: home.into(), account, logs, whereabouts, script }, socket))
}
