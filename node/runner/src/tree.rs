//! The processes that descend from this one. As their subreaper it inherits the orphans, so none escapes.

use std::{collections::HashMap, time::Duration};

use gpushare_crdt::records::Usage;
use nix::{
    sys::{
        resource::{UsageWho, getrusage},
        signal::{Signal, kill},
        time::TimeValLike,
    },
    unistd::{Pid, getpid},
};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, wait, waitid};

use crate::procfs;

/// Between rounds of SIGKILL, for processes that were started while the last round was sent.
pub const KILL_AGAIN: Duration = Duration::from_millis(200);

/// The status that a shell gives a command that this signal ended.
pub fn status_of_signal(signal: i32) -> u8 {
    128 | signal as u8
}

pub struct Member {
    pub pid: Pid,
    pub group: Pid,
    pub name: String,
    pub resident_pages: u64,
}

pub struct Tree {
    /// Children that this process had before the command, such as the `tee` in `gpushare run > >(tee log)`.
    /// They are not the command's, and may well be waiting for this process to end.
    inherited: Vec<Pid>,
    /// Children that this process started to help stop the command. They are waited for, and only ever killed.
    helpers: Vec<Pid>,
}

pub enum Reaped {
    /// A child ended, with this status as a shell would give it, and by this signal if by one.
    Child(Pid, u8, Option<i32>),
    /// A child was suspended, by this signal.
    Suspended(Pid, i32),
    OthersRun,
    NoneLeft,
}

impl Tree {
    /// To be called before the command starts.
    pub fn empty() -> Self {
        let mut tree = Self { inherited: Vec::new(), helpers: Vec::new() };
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if waitid(WaitId::All, peek).is_ok() {
            tree.inherited = tree.members().iter().map(|member| member.pid).collect();
        }
        tree
    }

    /// Parents come before their children.
    pub fn members(&self) -> Vec<Member> {
        descendants(getpid(), &[&self.inherited[..], &self.helpers].concat())
    }

    /// What still runs, in words.
    pub fn leftovers(&self) -> Option<String> {
        let named = |left: &Member| format!("{} ({})", left.name.escape_debug(), left.pid);
        let names: Vec<String> = self.members().iter().map(named).collect();
        (!names.is_empty()).then(|| gpushare_api::words::list(&names))
    }

    pub fn add_helper(&mut self, pid: Pid) {
        self.helpers.push(pid);
    }

    pub fn kill_helpers(&mut self) {
        self.helpers.clear();
        self.signal(Signal::SIGKILL, None);
    }

    /// The CPU time of the processes that have ended, and the most RAM that they or those of `peak_mib` used.
    pub fn usage(peak_mib: Option<u64>) -> Usage {
        let Ok(used) = getrusage(UsageWho::RUSAGE_CHILDREN) else { return Usage::default() };
        let cpu_ms = u64::try_from((used.user_time() + used.system_time()).num_milliseconds()).ok();
        Usage {
            cpu_ms,
            peak_ram_mib: peak_mib.max(u64::try_from(used.max_rss() / 1024).ok()),
            ..Usage::default()
        }
    }

    pub fn signal(&self, signal: Signal, except_group: Option<Pid>) {
        for member in self.members().iter().filter(|member| Some(member.group) != except_group) {
            // It may have ended since it was listed, or have become another user's, as under `sudo`.
            // A suspended process would not act on the signal without SIGCONT.
            let _ = kill(member.pid, signal).and_then(|()| kill(member.pid, Signal::SIGCONT));
        }
    }

    pub fn reap(&mut self) -> Reaped {
        // Not with `nix`, which loses the status of a child that a real-time signal ended.
        match wait(WaitOptions::NOHANG | WaitOptions::UNTRACED) {
            Ok(Some((pid, ended))) => {
                let pid = Pid::from_raw(pid.as_raw_nonzero().get());
                if let Some(signal) = ended.stopping_signal() {
                    return Reaped::Suspended(pid, signal);
                }
                self.inherited.retain(|&inherited| inherited != pid);
                self.helpers.retain(|&helper| helper != pid);
                let signal = ended.terminating_signal();
                Reaped::Child(
                    pid,
                    signal.map_or(ended.exit_status().unwrap_or_default() as u8, status_of_signal),
                    signal,
                )
            }
            Ok(None)
                if self.inherited.is_empty() || !self.helpers.is_empty() || !self.members().is_empty() =>
            {
                Reaped::OthersRun
            }
            _ => Reaped::NoneLeft,
        }
    }
}

/// All that descend from `root`, other than through `except`.
pub fn descendants(root: Pid, except: &[Pid]) -> Vec<Member> {
    take_descendants(&mut children_by_parent(except), root)
}

/// The same for each of several, from one look at all processes.
pub fn descendants_of_each(roots: &[Pid]) -> Vec<Vec<Member>> {
    let mut children = children_by_parent(&[]);
    roots.iter().map(|&root| take_descendants(&mut children, root)).collect()
}

fn children_by_parent(except: &[Pid]) -> HashMap<Pid, Vec<Member>> {
    let mut children: HashMap<Pid, Vec<Member>> = HashMap::new();
    let as_pid = |number: u32| Pid::from_raw(number as i32);
    for pid in procfs::pids().filter(|&pid| !except.contains(&as_pid(pid))) {
        if let Some(procfs::Stat { name, parent, group, resident_pages, .. }) = procfs::stat(pid) {
            let member = Member { pid: as_pid(pid), group: as_pid(group), name, resident_pages };
            children.entry(as_pid(parent)).or_default().push(member);
        }
    }
    children
}

fn take_descendants(children: &mut HashMap<Pid, Vec<Member>>, root: Pid) -> Vec<Member> {
    let mut members = children.remove(&root).unwrap_or_default();
    let mut visited = 0;
    while let Some(member) = members.get(visited) {
        members.extend(children.remove(&member.pid).unwrap_or_default());
        visited += 1;
    }
    members
}

/// Pages that processes share count once for each.
pub fn resident_mib(members: &[Member]) -> u64 {
    (members.iter().map(|member| member.resident_pages).sum::<u64>() * procfs::page_bytes()) >> 20
}
