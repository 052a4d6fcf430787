//! How far this host's own ledger has been synced, noted outside the database. SQLite takes a write-ahead log that was
//! cut or deleted for one that ended there, and so would lose what was acknowledged without a word.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gpushare_core::{Commit, Write};
use gpushare_crdt::{
    HostId, Position,
    encoding::{decode, encode},
    ledger::{LedgerId, SignedChange},
};

use crate::folder::private;

pub(super) struct Progress {
    host: HostId,
    file: File,
}

fn beside(database: &Path) -> PathBuf {
    database.with_file_name("progress")
}

impl Progress {
    pub fn open(database: &Path, host: HostId) -> io::Result<Self> {
        Ok(Self { host, file: private(&beside(database))? })
    }

    /// After the commit's sync. The note has none of its own: one that is behind only proves less.
    pub fn note(&self, commit: &Commit) {
        let last = commit.writes.iter().rev().find_map(|write| match write {
            Write::Append(LedgerId::Host(host), change) if *host == self.host => change.header().ok(),
            _ => None,
        });
        if let Some(header) = last.filter(|_| commit.sync) {
            self.file.write_all_at(&encode(&(self.host, header.position)), 0).ok();
        }
    }
}

/// The ledger that was once further than it is in these changes.
pub(super) fn lost_from(database: &Path, changes: &[SignedChange]) -> Option<LedgerId> {
    let (host, noted): (HostId, Position) = decode(&fs::read(beside(database)).ok()?).ok()?;
    let mut headers = changes.iter().filter_map(|change| change.header().ok());
    let ledger = LedgerId::Host(host);
    (!headers.any(|header| header.ledger == ledger && header.position >= noted)).then_some(ledger)
}
