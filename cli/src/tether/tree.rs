//! The processes that descend from this one. As their subreaper it inherits the orphans, so none escapes.

use std::{collections::HashMap, fs};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getpid},
};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, wait, waitid};

use crate::exit::status_of_signal;

pub struct Member {
    pub pid: Pid,
    pub group: Pid,
    pub name: String,
}

pub struct Tree {
    /// Children that this process had before the command, such as the `tee` in `gpushare run > >(tee log)`.
    /// They are not the command's, and may well be waiting for this process to end.
    inherited: Vec<Pid>,
}

pub enum Reaped {
    /// A child ended, with this status as a shell would give it.
    Child(Pid, u8),
    /// A child was suspended, by this signal.
    Suspended(Pid, i32),
    OthersRun,
    NoneLeft,
}

impl Tree {
    /// To be called before the command starts.
    pub fn empty() -> Self {
        let mut tree = Self { inherited: Vec::new() };
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if waitid(WaitId::All, peek).is_ok() {
            tree.inherited = tree.members().iter().map(|member| member.pid).collect();
        }
        tree
    }

    /// Parents come before their children.
    pub fn members(&self) -> Vec<Member> {
        let mut children: HashMap<Pid, Vec<Member>> = HashMap::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            let process = entry.file_name().to_str().and_then(|pid| read_stat(pid.parse().ok()?));
            if let Some((parent, member)) =
                process.filter(|(_, member)| !self.inherited.contains(&member.pid))
            {
                children.entry(parent).or_default().push(member);
            }
        }
        let mut members = children.remove(&getpid()).unwrap_or_default();
        let mut visited = 0;
        while let Some(member) = members.get(visited) {
            members.extend(children.remove(&member.pid).unwrap_or_default());
            visited += 1;
        }
        members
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
                let status = ended.terminating_signal().map(status_of_signal);
                Reaped::Child(pid, status.unwrap_or(ended.exit_status().unwrap_or_default() as u8))
            }
            Ok(None) if self.inherited.is_empty() || !self.members().is_empty() => Reaped::OthersRun,
            _ => Reaped::NoneLeft,
        }
    }
}

/// The process, and its parent.
fn read_stat(pid: i32) -> Option<(Pid, Member)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // A name may hold spaces and parentheses of its own.
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let mut numbers = rest.split_whitespace().skip(1).map(|field| field.parse().ok().map(Pid::from_raw));
    let (parent, group) = (numbers.next()??, numbers.next()??);
    Some((parent, Member { pid: Pid::from_raw(pid), group, name: name.into() }))
}
