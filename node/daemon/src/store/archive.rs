//! Ended reservations, each stored as the JSON that `history` prints.

use std::path::Path;

use gpushare_api::Reservation;
use gpushare_core::ArchiveFilter;
use gpushare_crdt::Timestamp;
use rusqlite::{Connection, OpenFlags, ToSql, params};

pub(super) fn add(connection: &Connection, ended: &Reservation) -> rusqlite::Result<usize> {
    let record = serde_json::to_string(ended).expect("it is plain data");
    let id = ended.id.map(|id| id.to_string()).unwrap_or_default();
    let (submitted, at) = (ended.submitted.millis(), ended.ends.unwrap_or(ended.submitted).millis());
    let is_task = ended.job.as_ref().is_some_and(|job| job.task.is_some());
    connection.prepare_cached("INSERT OR REPLACE INTO archive VALUES (?, ?, ?, ?, ?, ?, ?)")?.execute(
        params![id, submitted, at, ended.user, ended.name.as_ref().filter(|_| !is_task), record, is_task],
    )
}

pub(super) fn prune(connection: &Connection, before: Timestamp, keep: u32) -> rusqlite::Result<usize> {
    // Finding the oldest row to keep walks past all the newer ones, and a start waits for that.
    let has_old_rows = "SELECT EXISTS (SELECT 1 FROM archive WHERE ended < ?)";
    if !connection.query_row(has_old_rows, [before.millis()], |row| row.get(0))? {
        return Ok(0);
    }
    let oldest_kept = "SELECT ended FROM archive ORDER BY ended DESC LIMIT 1 OFFSET ?2 - 1";
    connection.execute(
        &format!("DELETE FROM archive WHERE ended < min(?1, ({oldest_kept}))"),
        params![before.millis(), keep],
    )
}

/// Uses a connection of its own, so that a long history can be read off the daemon's thread.
pub fn read(database: &Path, filter: &ArchiveFilter) -> rusqlite::Result<Vec<Reservation>> {
    let connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let mut query = String::from("SELECT CAST(record AS BLOB) FROM archive WHERE true");
    let mut values: Vec<(&str, &dyn ToSql)> = vec![(":limit", &filter.limit)];
    if !filter.tasks {
        query += " AND NOT is_task";
    }
    if let Some(user) = &filter.user {
        query += " AND user = :user";
        values.push((":user", user));
    }
    if let Some(called) = &filter.called {
        // A range rather than LIKE, so that `%` and `_` in what was typed stay text.
        query += " AND (name = :called OR (id >= lower(:called) AND id < lower(:called) || '~'))";
        values.push((":called", called));
    }
    let mut select = connection.prepare(&(query + " ORDER BY ended DESC, rowid DESC LIMIT :limit"))?;
    let records = select.query_map(&values[..], |row| row.get::<_, Vec<u8>>(0))?;
    // A row that cannot be understood costs only itself.
    records
        .filter_map(|record| record.map(|record| serde_json::from_slice(&record).ok()).transpose())
        .collect()
}

/// As [`gpushare_core::books::Shelf::history`].
pub(super) fn visit_next(
    connection: &Connection,
    host: &str,
    after: Timestamp,
    rows: usize,
    visit: &mut dyn FnMut(Reservation),
) -> rusqlite::Result<Option<Timestamp>> {
    let last: Option<i64> = connection.query_row(
        "SELECT max(ended) FROM (SELECT ended FROM archive WHERE ended > ? ORDER BY ended LIMIT ?)",
        params![after.millis(), rows as i64],
        |row| row.get(0),
    )?;
    // In a large lab most rows are other hosts', and searching their text costs far less than parsing it.
    let mut select = connection.prepare(
        "SELECT CAST(record AS BLOB) FROM archive
         WHERE ended > ? AND ended <= ? AND instr(record, ?) ORDER BY ended, id",
    )?;
    for record in select.query_map(params![after.millis(), last, host], |row| row.get::<_, Vec<u8>>(0))? {
        serde_json::from_slice(&record?).into_iter().for_each(&mut *visit);
    }
    Ok(last.map(Timestamp::from_millis))
}
