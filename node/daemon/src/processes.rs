//! Follows the processes that a local `run`, or a job's supervisor, leaves behind.
//!
//! A `run` client normally outlasts its command. If it is killed, the command's processes are *orphans*:
//! those of the same user, started no earlier, that carry either of the reservation's marks (`ID_VARIABLE` and
//! `lock_limit_mark`), and all their descendants.
//!
//! A daemon that is not root cannot signal other users' processes, and under `hidepid` cannot see them at
//! all, in which case it follows the client alone. An orphan that is still on a GPU then keeps that card
//! busy, like any other process without a reservation.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
    os::fd::OwnedFd,
    time::Duration,
};

use gpushare_api::{ID_VARIABLE, lock_limit_mark};
use gpushare_crdt::{RequestId, records::Process};
pub use gpushare_runner::folder::boot_id;
use rustix::{
    io::Errno,
    process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal, test_kill_process},
};
use tokio::{
    net::unix::pipe::Receiver,
    time::{Instant, sleep},
};

use crate::procfs;

/// Between looks at orphans, and at a client on a kernel without pidfds.
const POLL: Duration = Duration::from_secs(1);
/// A scan can miss a process that is just forking or starting a program, so an empty one is made again.
const SECOND_LOOK: Duration = Duration::from_millis(100);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(10);
/// Stands for the start time of a process that `hidepid` hides.
const HIDDEN: u64 = 0;

/// `None` if `pid` is not a live process of that user.
pub fn identify(pid: u32, uid: u32) -> Option<Process> {
    let started = match procfs::stat(pid) {
        Some(stat) => (!stat.exited && procfs::owner(pid)?.is(uid)).then_some(stat.started)?,
        None => exists(pid).then_some(HIDDEN)?,
    };
    Some(Process { pid, uid, started, boot: boot_id() })
}

/// Resolves once the client has exited and none of its orphans is left.
pub async fn gone(id: RequestId, process: Process) {
    exit_of(process).await;
    let mut orphans = Orphans::of(id, process);
    while orphans.remain().await {
        sleep(POLL).await;
    }
}

/// Stops a cancelled run's orphans. A live client stops its own command, so this waits for it to exit first.
pub async fn stop_orphans(id: RequestId, process: Process) {
    stop_within(GRACE, id, process).await;
}

/// Kills the process, unless its pid is another's by now.
pub fn kill(process: Process) {
    if process.boot == boot_id() {
        Orphan { pid: process.pid, started: process.started }.signal(Signal::KILL);
    }
}

/// Asks those of the processes that are the user's to stop, and kills them after the grace.
pub async fn terminate(user: String, pids: Vec<u32>, grace: Duration) {
    let find = move || {
        let is_theirs = |pid: &u32| {
            procfs::owner(*pid).is_some_and(|owner| crate::accounts::user_name(owner.real) == user)
        };
        let found =
            pids.into_iter().filter_map(|pid| Some(Orphan { pid, started: procfs::stat(pid)?.started }));
        found.filter(|process| is_theirs(&process.pid)).collect::<Vec<_>>()
    };
    let found = tokio::task::spawn_blocking(find).await.unwrap_or_default();
    found.iter().for_each(|process| {
        [Signal::TERM, Signal::CONT].into_iter().for_each(|signal| process.signal(signal))
    });
    sleep(grace).await;
    found.iter().for_each(|process| process.signal(Signal::KILL));
}

pub async fn stop_within(grace: Duration, id: RequestId, process: Process) {
    exit_of(process).await;
    let deadline = Instant::now() + grace;
    let mut orphans = Orphans::of(id, process);
    let mut warned = BTreeSet::new();
    while orphans.remain().await {
        for orphan in &orphans.known {
            if Instant::now() >= deadline {
                orphan.signal(Signal::KILL);
            } else if !warned.contains(orphan) {
                orphan.signal(Signal::TERM);
                // A stopped process cannot act on the warning.
                orphan.signal(Signal::CONT);
            }
        }
        warned.clone_from(&orphans.known);
        sleep(POLL).await;
    }
}

async fn exit_of(process: Process) {
    // Opened before the check, so that it cannot belong to a later process with the same pid.
    // It is never read: a pipe's receiver is only tokio's safe way to wait on a descriptor.
    let handle = open(process.pid).and_then(|fd| Receiver::from_owned_fd_unchecked(fd).ok());
    while is_alive(process) {
        if let Some(handle) = &handle
            && handle.readable().await.is_ok()
        {
            return;
        }
        sleep(POLL).await;
    }
}

fn is_alive(process: Process) -> bool {
    process.boot == boot_id()
        && match procfs::stat(process.pid) {
            Some(stat) => !stat.exited && (process.started == HIDDEN || process.started == stat.started),
            None => exists(process.pid),
        }
}

/// Unlike `/proc`, this answers for hidden processes too.
fn exists(pid: u32) -> bool {
    kernel_pid(pid).is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

fn open(pid: u32) -> Option<OwnedFd> {
    pidfd_open(kernel_pid(pid)?, PidfdFlags::empty()).ok()
}

/// `None` for the numbers that the kernel would take for a whole group of processes.
fn kernel_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Orphan {
    pid: u32,
    started: u64,
}

impl Orphan {
    fn signal(self, signal: Signal) {
        let handle = open(self.pid);
        let same = procfs::stat(self.pid).is_some_and(|stat| stat.started == self.started);
        let sent = match (handle, kernel_pid(self.pid)) {
            (Some(handle), _) if same => pidfd_send_signal(handle, signal),
            (None, Some(pid)) if same => kill_process(pid, signal),
            _ => return,
        };
        if let Err(error) = sent {
            tracing::debug!("cannot signal process {}: {error}", self.pid);
        }
    }
}

#[derive(Clone)]
struct Orphans {
    client: Process,
    mark: String,
    lock_limit: u64,
    /// Remembered, because a descendant without the mark has no other tie to the job once its parent exits.
    known: BTreeSet<Orphan>,
}

impl Orphans {
    fn of(id: RequestId, client: Process) -> Self {
        Self {
            client,
            mark: format!("{ID_VARIABLE}={id}"),
            lock_limit: lock_limit_mark(id),
            known: BTreeSet::new(),
        }
    }

    async fn remain(&mut self) -> bool {
        if self.client.boot != boot_id() {
            return false;
        }
        if self.has_found_none().await {
            sleep(SECOND_LOOK).await;
            return !self.has_found_none().await;
        }
        true
    }

    /// A scan that cannot find this very process, as when descriptors have run out, proves nothing.
    async fn has_found_none(&mut self) -> bool {
        let (before, can_look) = (self.clone(), || File::open("/proc/self/stat").is_ok());
        let found =
            tokio::task::spawn_blocking(move || can_look().then(|| before.scan()).filter(|_| can_look()));
        let Ok(Some(found)) = found.await else { return false };
        self.known = found;
        self.known.is_empty()
    }

    fn scan(&self) -> BTreeSet<Orphan> {
        let mut tied = Vec::new();
        let mut children: HashMap<u32, Vec<Orphan>> = HashMap::new();
        // The daemon has the mark itself if it was restarted from inside the job's shell.
        for pid in procfs::pids().filter(|&pid| pid != std::process::id()) {
            let Some(stat) = procfs::stat(pid) else { continue };
            if stat.exited || stat.started < self.client.started {
                continue;
            }
            let process = Orphan { pid, started: stat.started };
            if self.known.contains(&process) || (stat.parent != std::process::id() && self.is_marked(pid)) {
                tied.push(process);
            } else {
                children.entry(stat.parent).or_default().push(process);
            }
        }
        let mut found = BTreeSet::new();
        while let Some(process) = tied.pop() {
            found.insert(process);
            tied.extend(children.remove(&process.pid).into_iter().flatten());
        }
        found
    }

    fn is_marked(&self, pid: u32) -> bool {
        procfs::owner(pid).is_some_and(|owner| owner.is(self.client.uid))
            && (procfs::has_lock_limit(pid, self.lock_limit) || procfs::has_in_environment(pid, &self.mark))
    }
}

#[cfg(test)]
mod tests;
