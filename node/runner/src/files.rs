//! What a daemon and its supervisors share: the files under `jobs/`, and the lines that they send each other.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, BufRead, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use gpushare_api::{OsText, Telling, home::Home};
use gpushare_core::{Attempt, Exit};
use gpushare_crdt::{RequestId, encoding::digest};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::account::Account;

/// One line between a daemon and a supervisor.
pub const LINE_BYTES: u64 = 4 * gpushare_api::COMMAND_BYTES as u64;

/// The `jobs` folder in a daemon's.
#[derive(Clone, Debug)]
pub struct JobFiles {
    pub home: PathBuf,
}

impl JobFiles {
    /// With the owner in it, nobody reaches another's files by claiming their job's id.
    pub fn name(id: RequestId, owner: &str) -> String {
        format!("{id}-{:016x}", digest(&owner))
    }

    pub fn runs(&self) -> PathBuf {
        self.home.join("jobs/runs")
    }

    pub fn logs(&self) -> PathBuf {
        self.home.join("jobs/logs")
    }

    pub fn snapshots(&self) -> PathBuf {
        self.home.join("jobs/snapshots")
    }

    pub fn make(&self) -> io::Result<()> {
        // A job passes through to its own script, and can list nothing.
        [
            (self.home.join("jobs"), 0o711),
            (self.runs(), 0o711),
            (self.logs(), 0o700),
            (self.snapshots(), 0o700),
        ]
        .iter()
        .try_for_each(|(folder, mode)| make_folder(folder, *mode))
    }

    /// The supervisors whose jobs have started and not ended, each with its folder.
    pub fn running(&self) -> Vec<(RunFolder, gpushare_crdt::records::Process)> {
        let runs = fs::read_dir(self.runs()).into_iter().flatten().flatten().map(|run| RunFolder(run.path()));
        let if_running = |run: RunFolder| match run.look() {
            (true, History { started: Some(supervisor), exit: None, .. }) => Some((run, supervisor)),
            _ => None,
        };
        runs.filter_map(if_running).collect()
    }

    pub fn run(&self, Attempt { id, owner, offer }: &Attempt) -> RunFolder {
        RunFolder(self.runs().join(format!("{}-{:x}.{}", Self::name(*id, owner), offer.0, offer.1)))
    }

    pub fn log(&self, id: RequestId, owner: &str, local_rank: u32) -> PathBuf {
        self.logs().join(format!("{}.{local_rank}.log", Self::name(id, owner)))
    }

    /// Holds a [`Whereabouts`].
    pub fn whereabouts(&self, id: RequestId, owner: &str) -> PathBuf {
        self.logs().join(format!("{}.where", Self::name(id, owner)))
    }
}

pub fn make_folder(folder: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(folder)?;
    fs::set_permissions(folder, PermissionsExt::from_mode(mode))
}

/// A file in `/proc` has no size, and would be read 32 bytes at a time.
pub(crate) fn read_kernel_text(path: &str) -> io::Result<String> {
    let mut text = String::with_capacity(8192);
    File::open(path)?.take(u64::MAX).read_to_string(&mut text).map(|_| text)
}

/// Opens a file that only the daemon's account can read, for adding to it.
pub fn append_private(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

/// One attempt's folder, from its check until its end is in the ledger.
#[derive(Clone, Debug)]
pub struct RunFolder(pub PathBuf);

impl RunFolder {
    /// Holds a `Launch`.
    pub fn launch(&self) -> PathBuf {
        self.0.join("launch")
    }

    /// Holds a [`Milestone`] on each line. The supervisor keeps it locked for as long as it lives.
    pub fn journal(&self) -> PathBuf {
        self.0.join("journal")
    }

    pub fn socket(&self) -> Home {
        Home(self.0.clone())
    }

    pub fn has_supervisor(&self) -> bool {
        self.open_journal().map_or_else(|error| may_exist(&error), |(is_locked, _)| is_locked)
    }

    pub fn history(&self) -> History {
        self.look().1
    }

    /// Whether it has a supervisor, and then its history, so that one that ends in between has left its last word.
    /// If that cannot be found out, as when descriptors have run out, it counts as having one.
    pub fn look(&self) -> (bool, History) {
        let read = |(is_locked, journal): (bool, File)| {
            let mut bytes = Vec::new();
            (&journal)
                .read_to_end(&mut bytes)
                .map(|_| (is_locked, History::of(&String::from_utf8_lossy(&bytes))))
        };
        self.open_journal().and_then(read).unwrap_or_else(|error| (may_exist(&error), History::default()))
    }

    /// With whether a supervisor has it locked.
    fn open_journal(&self) -> io::Result<(bool, File)> {
        File::open(self.journal()).map(|journal| (journal.try_lock_shared().is_err(), journal))
    }
}

fn may_exist(error: &io::Error) -> bool {
    error.kind() != io::ErrorKind::NotFound
}

impl History {
    fn of(journal: &str) -> Self {
        let mut history = Self::default();
        for line in journal.lines() {
            match serde_json::from_str(line) {
                Ok(Milestone::Grouped(groups)) => history.groups.extend(groups),
                Ok(Milestone::Started(supervisor)) => history.started = Some(supervisor),
                Ok(Milestone::Ended(exit)) => history.exit = Some(exit),
                Err(_) => {}
            }
        }
        history
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    /// The control groups that were made for it.
    Grouped(Vec<PathBuf>),
    /// Written before any of the job's processes exists, and never twice.
    Started(gpushare_crdt::records::Process),
    Ended(Exit),
}

#[derive(Debug, Default)]
pub struct History {
    pub groups: Vec<PathBuf>,
    pub started: Option<gpushare_crdt::records::Process>,
    pub exit: Option<Exit>,
}

/// Where a job keeps what is not in the daemon's folder. The last line of the file counts.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Whereabouts {
    /// Whose rights to read them with, under a daemon that is root.
    pub account: Option<Account>,
    /// For each local rank, the files of its output and its errors.
    pub outputs: Vec<[Option<OsText>; 2]>,
    pub snapshot: Option<OsText>,
}

/// What a daemon asks on a supervisor's socket, one to a connection.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Answered by the `Exit`, once there is one.
    Wait,
    /// Answered by `()`.
    Stop {
        grace_ms: u64,
    },
    /// Both are answered by a `JobAnswer`.
    Listen([u64; 2]),
    Tell(Telling),
}

pub fn to_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    Ok(line)
}

pub fn write_line(mut to: impl Write, value: &impl Serialize) -> io::Result<()> {
    to.write_all(&to_line(value)?)
}

pub fn read_line<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    let mut line = Vec::new();
    io::BufReader::new(from.take(LINE_BYTES)).read_until(b'\n', &mut line)?;
    Ok(serde_json::from_slice(&line)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_journal_that_is_not_there_shows_that_no_supervisor_is() {
        assert!(!RunFolder("/no/such/folder".into()).has_supervisor());
        assert!(RunFolder("/dev/null".into()).has_supervisor(), "it cannot be opened for another reason");
    }
}
