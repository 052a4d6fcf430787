//! A host's disk. What was not synced may be lost with the power.

use std::collections::BTreeMap;

use gpushare_api::Reservation;
use gpushare_core::{ArchiveFilter, Commit, Write, books::BooksStart, limits};
use gpushare_crdt::{
    Blob, RequestId, RequestKey,
    ledger::{LedgerId, SignedChange},
    records::Contact,
};

use super::books::Books;

/// The database, as a backup would hold it.
#[derive(Clone, Debug, Default)]
pub struct Database {
    pub secrets: BTreeMap<u64, String>,
    ledgers: BTreeMap<LedgerId, Vec<SignedChange>>,
    archive: BTreeMap<Option<RequestId>, Reservation>,
    /// Each with whether it has been retired.
    commands: BTreeMap<RequestKey, (Blob, bool)>,
    books: Books,
}

impl Database {
    pub fn with_lab_ledger(changes: Vec<SignedChange>) -> Self {
        Self { ledgers: BTreeMap::from([(LedgerId::Lab, changes)]), ..Self::default() }
    }

    fn apply(&mut self, write: Write) {
        match write {
            Write::Append(ledger, change) => self.ledgers.entry(ledger).or_default().push(change),
            Write::Clear(ledger) => drop(self.ledgers.remove(&ledger)),
            Write::Archive(ended) => drop(self.archive.insert(ended.id, *ended)),
            Write::KeepCommand(key, bytes) => drop(self.commands.insert(key, (bytes, false))),
            Write::RetireCommand(key, _) => {
                self.commands.entry(key).and_modify(|(_, is_retired)| *is_retired = true);
            }
            Write::Books(write) => self.books.apply(&write),
            Write::KeepSecret(id, text) => drop(self.secrets.insert(id, text)),
            Write::PruneSecrets(kept) => self.secrets.retain(|id, _| kept.contains(id)),
            // No run has as many rows as pruning always keeps.
            Write::PruneArchive { .. } | Write::PruneCommands { .. } => {}
        }
    }

    pub fn books_start(&self) -> BooksStart {
        self.books.start.clone()
    }

    /// As a version that kept no books would have left it.
    pub fn without_books(mut self) -> Self {
        self.books = Books::default();
        self.books.start.follows_older_version = true;
        self
    }

    pub fn changes(&self) -> Vec<SignedChange> {
        self.ledgers.values().flatten().cloned().collect()
    }

    pub fn ledger(&self, ledger: LedgerId) -> &[SignedChange] {
        self.ledgers.get(&ledger).map_or(&[], Vec::as_slice)
    }

    pub fn open_commands(&self) -> Vec<(RequestKey, Blob)> {
        self.commands
            .iter()
            .filter(|(_, (_, is_retired))| !is_retired)
            .map(|(key, (bytes, _))| (*key, bytes.clone()))
            .collect()
    }

    pub fn commands_with_id(&self, id: RequestId) -> Vec<Blob> {
        self.commands.iter().filter(|(key, _)| key.id == id).map(|(_, (bytes, _))| bytes.clone()).collect()
    }

    pub fn read_archive(&self, filter: &ArchiveFilter) -> Vec<Reservation> {
        let is_called = |row: &Reservation, called: &String| {
            row.name.as_ref() == Some(called) || row.id.is_some_and(|id| id.as_str().starts_with(called))
        };
        let mut rows: Vec<Reservation> = (self.archive.values())
            .filter(|row| filter.user.as_ref().is_none_or(|user| row.user == *user))
            .filter(|row| filter.tasks || row.job.as_ref().is_none_or(|job| job.task.is_none()))
            .filter(|row| filter.called.as_ref().is_none_or(|called| is_called(row, called)))
            .cloned()
            .collect();
        rows.sort_by_key(|row| std::cmp::Reverse(row.ends));
        rows.truncate(filter.limit as usize);
        rows
    }
}

#[derive(Clone, Debug, Default)]
pub struct Disk {
    durable: Database,
    /// Commits that the operating system has and the disk may not.
    unsynced: Vec<Vec<Write>>,
    /// From which of those on a daemon would still hold them in memory, and since when.
    held: Option<(usize, u64)>,
    pub syncs: u64,
    pub is_full: bool,
    /// Keeps nothing, for long runs in which no host restarts.
    pub is_sink: bool,

    // The daemon's small files, which are written durably.
    pub contacts: Vec<Contact>,
    pub is_admitted: bool,
    pub has_served: bool,
}

impl Disk {
    pub fn commit(&mut self, commit: Commit) -> Result<(), String> {
        if commit.writes.is_empty() || self.is_sink {
            return Ok(());
        }
        if self.is_full {
            return Err("database or disk is full".into());
        }
        self.unsynced.push(commit.writes);
        if commit.sync {
            self.syncs += 1;
            self.lose_all_after(usize::MAX);
        }
        Ok(())
    }

    /// Before each commit: the time, if its writes may be held back.
    pub fn note_held(&mut self, now: Option<u64>) {
        self.held = now.map(|now| self.still_held(now).unwrap_or((self.unsynced.len(), now)));
    }

    fn still_held(&self, now: u64) -> Option<(usize, u64)> {
        self.held.filter(|&(from, since)| from < self.unsynced.len() && now < since + limits::HOLD_COPIES)
    }

    /// `kill -9`.
    pub fn lose_held(&mut self, now: u64) {
        self.unsynced.truncate(self.still_held(now).map_or(usize::MAX, |(from, _)| from));
        self.held = None;
    }

    pub fn has_durably(&self, ledger: LedgerId) -> bool {
        !self.durable.ledger(ledger).is_empty()
    }

    pub fn unsynced_commits(&self) -> usize {
        self.unsynced.len()
    }

    /// A power loss, which only the first `kept` unsynced commits survive.
    pub fn lose_all_after(&mut self, kept: usize) {
        let survivors = std::mem::take(&mut self.unsynced).into_iter().take(kept);
        survivors.flatten().for_each(|write| self.durable.apply(write));
    }

    /// What a process reads. Reading makes nothing durable.
    pub fn read(&self) -> Database {
        let mut database = self.durable.clone();
        self.unsynced.iter().flatten().for_each(|write| database.apply(write.clone()));
        database
    }

    /// That part of [`Self::read`], which is far less to copy.
    pub fn books(&self) -> Books {
        let mut books = self.durable.books.clone();
        for write in self.unsynced.iter().flatten() {
            if let Write::Books(write) = write {
                books.apply(write);
            }
        }
        books
    }

    pub fn overwrite(&mut self, database: Database) {
        (self.durable, self.unsynced) = (database, Vec::new());
    }
}
