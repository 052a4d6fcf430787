//! The SQLite database: the log of signed changes, the archive of what has ended, the books, jobs' commands and
//! webhooks' URLs.

pub mod archive;
pub mod books;
mod commands;
mod damage;
mod progress;
#[cfg(test)]
mod tests;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use gpushare_api::Failure;
use gpushare_core::{Commit, Write};
use gpushare_crdt::{Blob, HostId, RequestId, RequestKey, encoding::digest, ledger::SignedChange};
use rusqlite::{
    Connection, config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as NO_CHECKPOINT_ON_CLOSE, params,
};

pub use self::damage::{is_damage, latest_set_aside};
use self::{damage::Outside, progress::Progress};
use crate::folder::{private, unusable, written_by_newer};

/// Kept in SQLite's `user_version`.
pub const FORMAT: u32 = MIGRATIONS.len() as u32;
/// Each takes a database from the format that is its place here to the next.
const MIGRATIONS: [&str; 4] = [LEDGERS, JOBS, SECRETS, books::TABLES];
const SECRETS: &str = "CREATE TABLE secrets (id INTEGER PRIMARY KEY, text TEXT NOT NULL);";
const JOBS: &str = "
    ALTER TABLE archive ADD COLUMN is_task INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE commands (id TEXT NOT NULL, keeper BLOB NOT NULL, retired INTEGER, bytes BLOB NOT NULL, UNIQUE (id, keeper));
    CREATE INDEX commands_by_end ON commands (retired);
";
const LEDGERS: &str = "
    CREATE TABLE changes (id INTEGER PRIMARY KEY, ledger BLOB NOT NULL, checksum INTEGER NOT NULL, bytes BLOB NOT NULL);
    CREATE INDEX changes_by_ledger ON changes (ledger);
    CREATE TABLE archive (
        id TEXT NOT NULL, submitted INTEGER NOT NULL, ended INTEGER NOT NULL,
        user TEXT NOT NULL, name TEXT, record TEXT NOT NULL,
        UNIQUE (id, submitted)
    );
    CREATE INDEX archive_by_end ON archive (ended);
    CREATE INDEX archive_by_user ON archive (user, ended);
    CREATE INDEX archive_by_name ON archive (name) WHERE name IS NOT NULL;
    CREATE TABLE probe (bytes BLOB);
";

pub struct Store {
    path: PathBuf,
    connection: Connection,
    /// How its files looked after the last write.
    outside: Outside,
    progress: Option<Progress>,
    /// Whether commits are being synced, as SQLite was last told.
    is_syncing: bool,
}

/// What was read back.
#[derive(Debug, Default)]
pub struct Loaded {
    pub changes: Vec<SignedChange>,
    pub commands: Vec<(RequestKey, Blob)>,
    pub books: gpushare_core::books::BooksStart,
    /// Ledgers that were cut short at a change whose checksum was wrong.
    pub damaged: BTreeSet<Vec<u8>>,
}

impl Store {
    /// Opens the database and reads the log. One that SQLite cannot read is set aside for an empty one.
    pub fn open(path: &Path) -> Result<(Self, Loaded), Failure> {
        // SQLite would take an empty file for a new database, and delete the log beside it.
        if damage::is_emptied(path) {
            damage::move_aside(path, &"it is empty or missing")?;
        }
        let opened = match Self::try_open(path) {
            Err(error) if is_damage(&error) => {
                damage::move_aside(path, &error)?;
                Self::try_open(path)
            }
            other => other,
        };
        opened.map_err(|error| unusable(path, &error))?.ok_or_else(|| written_by_newer(path))
    }

    /// `None` for a database in a newer format, which is left untouched.
    fn try_open(path: &Path) -> rusqlite::Result<Option<(Self, Loaded)>> {
        // It holds other people's messages. SQLite gives its side files the same mode, and reports any failure.
        // Closing a descriptor of a database that is open would drop SQLite's locks on it.
        if !path.exists() {
            private(path).ok();
        }
        let connection = Connection::open(path)?;
        // Until it has proved sound and ours, it is left as it was found.
        connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;

        let format: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if format > FORMAT {
            return Ok(None);
        }
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -512",
        )?;
        if format < FORMAT {
            let steps = MIGRATIONS[format as usize..].concat();
            connection.execute_batch(&format!("BEGIN; {steps} PRAGMA user_version = {FORMAT}; COMMIT"))?;
        }
        let store = Self {
            path: path.into(),
            connection,
            outside: Outside::of(path),
            progress: None,
            is_syncing: true,
        };
        let loaded = store.load()?;
        store.connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, false)?;
        Ok(Some((store, loaded)))
    }

    /// From now on, a start notices if the database has less of this host's ledger than was synced.
    pub fn note_progress_of(&mut self, host: HostId) -> Result<(), Failure> {
        self.progress = Some(Progress::open(&self.path, host).map_err(|error| unusable(&self.path, &error))?);
        Ok(())
    }

    pub fn load(&self) -> rusqlite::Result<Loaded> {
        let (commands, books) = (commands::of_open_jobs(&self.connection)?, books::start(&self.connection)?);
        let (mut loaded, mut cuts) = (Loaded { commands, books, ..Loaded::default() }, Vec::new());
        let mut select =
            self.connection.prepare("SELECT id, ledger, checksum, bytes FROM changes ORDER BY id")?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let (ledger, change) =
                (row.get_ref(1)?.as_blob()?, SignedChange(row.get_ref(3)?.as_blob()?.into()));
            if loaded.damaged.contains(ledger) {
                continue;
            }
            if row.get::<_, i64>(2)? == checksum(&change) {
                loaded.changes.push(change);
            } else {
                loaded.damaged.insert(ledger.to_vec());
                cuts.push((ledger.to_vec(), row.get::<_, i64>(0)?));
            }
        }
        if let Some((_, first)) = cuts.first() {
            let kept = damage::name_to_keep(&self.path);
            let kept = self.copy_to(&kept).map(|()| kept);
            let kept = kept.map_or_else(
                |error| format!("no copy could be kept: {error}"),
                |kept| format!("a copy is in {}", kept.display()),
            );
            tracing::error!(
                "change {first} in the database is damaged ({kept}); what follows it is fetched from peers"
            );
        }
        if let Some(ledger) = progress::lost_from(&self.path, &loaded.changes)
            && loaded.damaged.insert(ledger.to_bytes().into())
            && !loaded.changes.is_empty()
        {
            damage::keep_log(&self.path);
        }
        for (ledger, id) in cuts {
            self.connection
                .execute("DELETE FROM changes WHERE ledger = ? AND id >= ?", params![ledger, id])?;
        }
        Ok(loaded)
    }

    pub fn commands_with_id(&self, id: RequestId) -> rusqlite::Result<Vec<Blob>> {
        commands::with_id(&self.connection, id)
    }

    pub fn secret(&self, id: u64) -> rusqlite::Result<String> {
        self.connection
            .query_row("SELECT text FROM secrets WHERE id = ?", [id.cast_signed()], |row| row.get(0))
    }

    /// Stores all of the writes or none.
    pub fn commit(&mut self, commit: &Commit) -> rusqlite::Result<()> {
        if commit.writes.is_empty() {
            return Ok(());
        }
        self.check_files()?;
        let stored = self.write(commit);
        self.outside.note_own_write(&self.path);
        stored.map(|()| self.progress.iter().for_each(|progress| progress.note(commit)))
    }

    fn write(&mut self, commit: &Commit) -> rusqlite::Result<()> {
        self.set_syncing(commit.sync)?;
        let transaction = self.connection.transaction()?;
        for write in &commit.writes {
            match write {
                Write::Append(ledger, change) => transaction
                    .prepare_cached("INSERT INTO changes (ledger, checksum, bytes) VALUES (?, ?, ?)")?
                    .execute(params![ledger.to_bytes(), checksum(change), &change.0[..]])?,
                Write::Clear(ledger) => transaction
                    .prepare_cached("DELETE FROM changes WHERE ledger = ?")?
                    .execute([ledger.to_bytes()])?,
                Write::Archive(reservation) => archive::add(&transaction, reservation)?,
                Write::KeepCommand(key, bytes) => commands::keep(&transaction, *key, bytes)?,
                Write::RetireCommand(key, at) => commands::retire(&transaction, *key, *at)?,
                Write::PruneCommands { before, keep } => commands::prune(&transaction, *before, *keep)?,
                Write::Books(write) => books::write(&transaction, write)?,
                Write::KeepSecret(id, text) => transaction.execute(
                    "INSERT OR REPLACE INTO secrets VALUES (?, ?)",
                    params![id.cast_signed(), text],
                )?,
                Write::PruneSecrets(kept) => {
                    let kept =
                        serde_json::Value::from_iter(kept.iter().map(|id| id.cast_signed())).to_string();
                    transaction.execute(
                        "DELETE FROM secrets WHERE id NOT IN (SELECT value FROM json_each(?))",
                        [kept],
                    )?
                }
                Write::PruneArchive { before, keep } => archive::prune(&transaction, *before, *keep)?,
            };
        }
        transaction.commit()
    }

    /// Syncing the write-ahead log makes every commit before it durable too.
    fn set_syncing(&mut self, sync: bool) -> rusqlite::Result<()> {
        if sync != self.is_syncing {
            self.connection.pragma_update(None, "synchronous", if sync { "FULL" } else { "NORMAL" })?;
            self.is_syncing = sync;
        }
        Ok(())
    }

    /// A start after `kill -9` reads all of the write-ahead log, and copies it again. The file keeps its size, since
    /// a sync is faster where it need not grow.
    pub fn rewind_log(&mut self) -> rusqlite::Result<()> {
        self.check_files()?;
        let pages: i64 = self.connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |row| row.get(1))?;
        self.outside.note_own_write(&self.path);
        // Only a write begins the log again, and this is the least that there is.
        if pages > 1 { self.connection.pragma_update(None, "user_version", FORMAT) } else { Ok(()) }
    }

    /// Tries a real write, since figures for free space cannot be trusted.
    pub fn probe(&mut self) -> rusqlite::Result<()> {
        self.check_files()?;
        self.set_syncing(true)?;
        self.connection.execute("INSERT INTO probe VALUES (randomblob(262144))", [])?;
        self.connection.execute("DELETE FROM probe", []).map(drop)
    }
}

fn checksum(change: &SignedChange) -> i64 {
    digest(change).cast_signed()
}
