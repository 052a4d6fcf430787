//! The few facts about processes that daemons and supervisors read from `/proc`.
//!
//! Any process can exit between two reads, so each of them gives `None` or `false` rather than an error.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
};

use nix::unistd::{SysconfVar, sysconf};

/// The kernel cuts a process's own name to this length.
const COMM_BYTES: usize = 15;
/// The kernel gives the host's PID namespace this inode number.
const HOST_PID_NAMESPACE: u64 = 0xEFFF_FFFC;

/// Of a process, or of one of its threads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub parent: u32,
    pub group: u32,
    pub cpu_ticks: u64,
    pub resident_pages: u64,
    /// Where it last ran.
    pub core: Option<u32>,
    /// Clock ticks from boot to its start.
    pub started: u64,
    /// All its threads have ended, and it only waits to be reaped.
    pub exited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub real: u32,
    pub effective: u32,
}

impl Owner {
    pub fn is(self, uid: u32) -> bool {
        self.real == uid || self.effective == uid
    }
}

pub fn pids() -> impl Iterator<Item = u32> {
    numbers_in("/proc".into())
}

pub fn threads(pid: u32) -> impl Iterator<Item = (u32, Stat)> {
    numbers_in(format!("/proc/{pid}/task"))
        .filter_map(move |thread| Some((thread, parse_stat(&head(pid, &format!("task/{thread}/stat"))?)?)))
}

pub fn page_bytes() -> u64 {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as u64)
}

fn numbers_in(folder: String) -> impl Iterator<Item = u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn stat(pid: u32) -> Option<Stat> {
    parse_stat(&head(pid, "stat")?)
}

fn parse_stat(line: &str) -> Option<Stat> {
    // The name before the last bracket is the process's to choose, and may hold anything.
    let (name, rest) = line.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<&str> = rest.split_whitespace().collect();
    let number = |at: usize| fields.get(at)?.parse::<u64>().ok();
    let threads = number(17)?;
    Some(Stat {
        name: name.into(),
        parent: number(1)? as u32,
        // One that is ending has no group, and gives -1.
        group: number(2).unwrap_or(0) as u32,
        cpu_ticks: number(11)? + number(12)?,
        resident_pages: number(21)?,
        core: number(36).map(|core| core as u32),
        started: number(19)?,
        // A process whose first thread has ended shows as a zombie while the others run.
        exited: matches!(fields[0], "Z" | "X") && threads <= 1,
    })
}

pub fn owner(pid: u32) -> Option<Owner> {
    let status = head(pid, "status")?;
    let mut uids = status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace();
    Some(Owner { real: uids.next()?.parse().ok()?, effective: uids.next()?.parse().ok()? })
}

pub fn resident_pages(pid: u32) -> Option<u64> {
    head(pid, "statm")?.split_whitespace().nth(1)?.parse().ok()
}

/// The executable's file name. Never any argument, since those may hold secrets.
pub fn program(pid: u32) -> Option<String> {
    if let Ok(path) = fs::read_link(format!("/proc/{pid}/exe")) {
        return Some(path.file_name()?.to_string_lossy().trim_end_matches(" (deleted)").into());
    }
    // Only root may follow another user's link.
    let comm = head(pid, "comm")?.trim_end_matches('\n').to_owned();
    let uncut = || {
        let command = head(pid, "cmdline")?;
        let name = command.split(['\0', ' ']).next()?.rsplit('/').next()?;
        name.starts_with(&comm).then(|| name.to_owned())
    };
    Some((comm.len() == COMM_BYTES).then(uncut).flatten().unwrap_or(comm))
}

/// Whether it was started with `entry`, as in `NAME=value`, in its environment.
pub fn has_in_environment(pid: u32, entry: &str) -> bool {
    any_record(pid, "environ", 0, |record| record == entry.as_bytes())
}

/// Whether its soft limit on file locks is `limit`.
pub fn has_lock_limit(pid: u32, limit: u64) -> bool {
    any_record(pid, "limits", b'\n', |line| {
        let line = String::from_utf8_lossy(line);
        line.strip_prefix("Max file locks").and_then(|rest| rest.split_whitespace().next()?.parse().ok())
            == Some(limit)
    })
}

/// Whether the name of a file that it has mapped into memory contains one of `words`.
pub fn has_mapped(pid: u32, words: &[&str]) -> bool {
    any_record(pid, "maps", b'\n', |line| {
        let line = String::from_utf8_lossy(line);
        words.iter().any(|word| line.contains(word))
    })
}

pub fn in_host_pid_namespace() -> bool {
    // A kernel without the link has no other namespaces.
    fs::metadata("/proc/self/ns/pid").map_or(true, |namespace| namespace.ino() == HOST_PID_NAMESPACE)
}

/// The start of a file, in one read: scans do this for every process on the host.
fn head(pid: u32, file: &str) -> Option<String> {
    let mut buffer = [0; 1024];
    let length = File::open(format!("/proc/{pid}/{file}")).ok()?.read(&mut buffer).ok()?;
    Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
}

fn any_record(pid: u32, file: &str, separator: u8, wanted: impl Fn(&[u8]) -> bool) -> bool {
    File::open(format!("/proc/{pid}/{file}")).is_ok_and(|file| {
        BufReader::new(file).split(separator).map_while(Result::ok).any(|record| wanted(&record))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(name: &str, state: char, threads: u32) -> String {
        format!("42 ({name}) {state} 7 42 42 0 -1 4194304 1 0 0 0 0 0 0 0 20 0 {threads} 0 9001 1000 10")
    }

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = parse_stat(&line("a) Z 1 (b\n", 'S', 1));
        let Stat { name, parent, started, exited, resident_pages, .. } = stat.unwrap();
        assert_eq!((&*name, parent, started, exited, resident_pages), ("a) Z 1 (b\n", 7, 9001, false, 10));
        assert_eq!(parse_stat("42 (cut) S 7"), None);
    }

    #[test]
    fn a_zombie_has_exited_unless_other_threads_run_on() {
        assert!(parse_stat(&line("python", 'Z', 1)).unwrap().exited);
        assert!(!parse_stat(&line("python", 'Z', 3)).unwrap().exited);
    }

    #[test]
    fn this_process_reads_as_itself() {
        let me = std::process::id();
        assert!(pids().any(|pid| pid == me));
        assert_eq!(owner(me).unwrap().real, nix::unistd::getuid().as_raw());
        assert_eq!(program(me).as_deref(), std::env::current_exe().unwrap().file_name().unwrap().to_str());
        assert!(resident_pages(me).unwrap() > 0);
    }
}
