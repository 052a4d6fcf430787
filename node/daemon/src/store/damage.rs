//! A database that is damaged, or that is deleted or replaced under the daemon. Nothing that was found is thrown away.

use std::{
    fmt::Display,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use gpushare_api::Failure;
use rusqlite::{Connection, ErrorCode, ffi};

use super::{Loaded, NO_CHECKPOINT_ON_CLOSE, Store};
use crate::{
    clock,
    folder::{private, unusable},
};

pub fn is_damage(error: &rusqlite::Error) -> bool {
    matches!(error.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
        || matches!(
            error,
            rusqlite::Error::FromSqlConversionFailure(..)
                | rusqlite::Error::InvalidColumnType(..)
                | rusqlite::Error::Utf8Error(..)
        )
}

/// What shows that another program has been at a database.
pub(super) struct Outside {
    /// Also of its write-ahead log.
    inodes: [Option<u64>; 2],
    written: Option<SystemTime>,
}

impl Outside {
    pub fn of(path: &Path) -> Self {
        let files = ["", "-wal"].map(|suffix| fs::metadata(beside(path, suffix)).ok());
        let written = files[0].as_ref().and_then(|database| database.modified().ok());
        Self { inodes: files.map(|file| file.map(|file| file.ino())), written }
    }

    pub fn note_own_write(&mut self, path: &Path) {
        self.written = fs::metadata(path).and_then(|database| database.modified()).ok();
    }
}

fn beside(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn is_emptied(path: &Path) -> bool {
    fs::metadata(path).map_or_else(|_| beside(path, "-wal").exists(), |found| found.len() == 0)
}

const KEPT_AS: &str = "damaged-";

/// It says when the damage was found.
pub(super) fn name_to_keep(path: &Path) -> PathBuf {
    path.with_added_extension(format!("{KEPT_AS}{}", clock::now().wall.millis()))
}

/// Of the files in a daemon's folder that [`name_to_keep`] has named.
pub fn latest_set_aside(folder: &Path) -> Option<PathBuf> {
    let dated = fs::read_dir(folder).ok()?.flatten().filter_map(|entry| {
        let path = entry.path();
        let found_at: i64 = path.extension()?.to_str()?.strip_prefix(KEPT_AS)?.parse().ok()?;
        Some((found_at, path))
    });
    dated.max().map(|(_, path)| path)
}

/// With its side files. Gives whether there was any.
fn rename_all(from: &Path, to: &Path) -> io::Result<bool> {
    ["-wal", "-shm", ""].into_iter().try_fold(false, |was_any, suffix| {
        match fs::rename(beside(from, suffix), beside(to, suffix)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(was_any),
            renamed => renamed.map(|()| true),
        }
    })
}

pub(super) fn move_aside(path: &Path, why: &dyn Display) -> Result<(), Failure> {
    let kept = name_to_keep(path);
    rename_all(path, &kept).map_err(|error| unusable(path, &error))?;
    tracing::error!("the database is damaged ({why}); what is left of it is kept as {}", kept.display());
    Ok(())
}

/// For a database that has less than was synced. SQLite would write over what is left of its log.
pub(super) fn keep_log(path: &Path) {
    let log = beside(path, "-wal");
    let kept = name_to_keep(&log);
    let has_any = fs::metadata(&log).is_ok_and(|log| log.len() > 0) && fs::copy(&log, &kept).is_ok();
    let rest = if has_any { format!(", and is kept as {}", kept.display()) } else { String::new() };
    tracing::error!(
        "the database lacks changes that were synced: it was restored, or its log was damaged{rest}"
    );
}

impl Store {
    /// Goes on with an empty database.
    pub fn set_aside(&mut self, why: &rusqlite::Error) -> Result<(), Failure> {
        self.close().map_err(|error| unusable(&self.path, &error))?;
        move_aside(&self.path, why)?;
        *self = Self { progress: self.progress.take(), ..Self::open(&self.path)?.0 };
        Ok(())
    }

    pub fn load_or_set_aside(&mut self) -> Result<Loaded, Failure> {
        match self.load() {
            Err(error) if is_damage(&error) => self.set_aside(&error).map(|()| Loaded::default()),
            loaded => loaded.map_err(|error| unusable(&self.path, &error)),
        }
    }

    /// Leaves the files as they are.
    fn close(&mut self) -> rusqlite::Result<()> {
        self.connection.set_db_config(NO_CHECKPOINT_ON_CLOSE, true)?;
        self.connection = Connection::open_in_memory()?;
        Ok(())
    }

    /// Through SQLite, since closing a descriptor of our own would drop its locks.
    pub(super) fn copy_to(&self, copy: &Path) -> rusqlite::Result<()> {
        let file = private(copy).and_then(|file| file.set_len(0).map(|()| file)).map_err(cannot_open)?;
        self.connection.execute("VACUUM INTO CAST(? AS TEXT)", [copy.as_os_str().as_encoded_bytes()])?;
        file.sync_all().map_err(cannot_open)
    }

    /// Commits to a file that has been deleted or overwritten would succeed, and be gone at the next start.
    pub(super) fn check_files(&mut self) -> rusqlite::Result<()> {
        let now = Outside::of(&self.path);
        if now.inodes != self.outside.inodes {
            return self.write_out_again();
        }
        if now.written != self.outside.written {
            self.connection.execute_batch("PRAGMA shrink_memory")?;
            let verdict: String = self.connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
            if verdict != "ok" {
                let why = Some("another program has written to it".into());
                return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CORRUPT), why));
            }
        }
        self.outside = now;
        Ok(())
    }

    /// All is still in the files that the connection has open.
    fn write_out_again(&mut self) -> rusqlite::Result<()> {
        let (copy, kept) = (self.path.with_added_extension("new"), name_to_keep(&self.path));
        self.copy_to(&copy).inspect_err(|_| drop(fs::remove_file(&copy)))?;
        let put_in_place = || {
            let was_any = rename_all(&self.path, &kept)?;
            fs::rename(&copy, &self.path)?;
            self.path.parent().map(File::open).transpose()?.iter().try_for_each(File::sync_all)?;
            Ok(was_any)
        };
        let was_any = put_in_place().map_err(cannot_open)?;
        let (reopened, _) = Self::try_open(&self.path)?.ok_or(rusqlite::Error::InvalidQuery)?;
        self.close()?;
        *self = Self { progress: self.progress.take(), ..reopened };
        let rest =
            if was_any { format!("; what was there is kept as {}", kept.display()) } else { String::new() };
        tracing::error!(
            "the database was deleted or replaced under the daemon, which has written it out again{rest}"
        );
        Ok(())
    }
}

fn cannot_open(error: io::Error) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_CANTOPEN), Some(error.to_string()))
}
