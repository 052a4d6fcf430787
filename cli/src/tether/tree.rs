//! The processes that descend from this one. As their subreaper it inherits the orphans, so none escapes.

use std::{collections::HashMap, fs};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getpid},
};
use rustix::process::{WaitOptions, wait};

use crate::exit::status_of_signal;

pub struct Member {
    pub pid: Pid,
    pub group: Pid,
    pub name: String,
}

impl Member {
    pub fn signal(&self, signal: Signal) {
        // It may have ended since it was listed, or have become another user's, as under `sudo`.
        let _ = kill(self.pid, signal);
    }
}

/// Parents come before their children.
pub fn members() -> Vec<Member> {
    let mut children: HashMap<Pid, Vec<Member>> = HashMap::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some((parent, member)) =
            entry.file_name().to_str().and_then(|pid| read_stat(pid.parse().ok()?))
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

pub enum Reaped {
    /// A child ended, with this status as a shell would give it.
    Child(Pid, u8),
    OthersRun,
    NoneLeft,
}

pub fn reap() -> Reaped {
    // Not with `nix`, which loses the status of a child that a real-time signal ended.
    match wait(WaitOptions::NOHANG) {
        Ok(Some((pid, ended))) => {
            let status = ended.terminating_signal().map(status_of_signal);
            let status = status.unwrap_or(ended.exit_status().unwrap_or_default() as u8);
            Reaped::Child(Pid::from_raw(pid.as_raw_nonzero().get()), status)
        }
        Ok(None) => Reaped::OthersRun,
        Err(_) => Reaped::NoneLeft,
    }
}
