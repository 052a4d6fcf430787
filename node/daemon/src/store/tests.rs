use std::fs;

use gpushare_api::Reservation;
use gpushare_core::{
    ArchiveFilter,
    books::{BooksWrite, Label, Shelf},
};
use gpushare_crdt::{PublicKey, RequestKey, Timestamp, ledger::LedgerId};

use super::*;

fn append(ledger: u8, content: &str) -> Write {
    Write::Append(LedgerId::Host(PublicKey([ledger; 32])), SignedChange(content.as_bytes().into()))
}

fn ended(id: &str, user: &str, name: Option<&str>, at: i64) -> Write {
    let at = Timestamp::from_millis(at);
    let json = serde_json::json!({
        "id": id, "user": user, "name": name, "state": "ended", "gpus": [], "kind": "reservation",
        "asked": {"hosts": []}, "submitted": at, "ends": at, "keeper": "gpu01",
    });
    Write::Archive(serde_json::from_value(json).unwrap())
}

/// A database that was given these writes and closed.
fn database(writes: Vec<Write>) -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    Store::open(&path).unwrap().0.commit(&Commit { writes, sync: true }).unwrap();
    (folder, path)
}

fn contents(loaded: &Loaded) -> Vec<&str> {
    loaded.changes.iter().map(|change| str::from_utf8(&change.0).unwrap()).collect()
}

fn kept_copies(folder: &tempfile::TempDir) -> usize {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names
        .filter(|name| name.contains("damaged") && !name.ends_with("-wal") && !name.ends_with("-shm"))
        .count()
}

#[test]
fn changes_come_back_in_order_without_those_cleared() {
    let clear = Write::Clear(LedgerId::Host(PublicKey([1; 32])));
    let (_folder, path) = database(vec![append(1, "old"), append(2, "other"), clear, append(1, "new")]);
    assert_eq!(contents(&Store::open(&path).unwrap().1), ["other", "new"]);
}

#[test]
fn a_damaged_change_costs_the_rest_of_its_own_ledger_only() {
    let (folder, path) = database(vec![append(1, "a1"), append(1, "a2"), append(2, "b1"), append(1, "a3")]);
    Connection::open(&path)
        .unwrap()
        .execute("UPDATE changes SET bytes = zeroblob(2) WHERE id = 2", [])
        .unwrap();
    let (store, loaded) = Store::open(&path).unwrap();
    assert_eq!(contents(&loaded), ["a1", "b1"]);
    assert_eq!(loaded.damaged, BTreeSet::from([vec![1; 32]]));
    assert_eq!(kept_copies(&folder), 1);
    assert!(store.load().unwrap().damaged.is_empty());
}

#[test]
fn an_unreadable_database_is_kept_and_replaced() {
    let (folder, path) = database(vec![append(1, "a1")]);
    fs::write(&path, vec![0; 8192]).unwrap();
    assert!(Store::open(&path).unwrap().1.changes.is_empty());
    assert_eq!(kept_copies(&folder), 1);
}

#[test]
fn a_newer_database_is_refused_and_left_as_it_is() {
    let (_folder, path) = database(vec![append(1, "a1")]);
    Connection::open(&path).unwrap().pragma_update(None, "user_version", FORMAT + 1).unwrap();
    let before = fs::read(&path).unwrap();
    assert!(Store::open(&path).err().unwrap().cause.contains("newer gpushare"));
    assert_eq!(fs::read(&path).unwrap(), before);
}

#[test]
fn the_archive_is_searched_by_user_name_and_prefix() {
    let rows = vec![
        ended("aaaa0000", "alice", Some("100%"), 1),
        ended("aaab0000", "bob", None, 2),
        ended("bbbb0000", "alice", None, 3),
    ];
    let (_folder, path) = database(rows);
    let find = |user: Option<&str>, called: Option<&str>| -> Vec<String> {
        let filter = ArchiveFilter {
            user: user.map(String::from),
            called: called.map(String::from),
            tasks: false,
            limit: 9,
        };
        archive::read(&path, &filter)
            .unwrap()
            .iter()
            .map(|row: &Reservation| row.id.unwrap().to_string())
            .collect()
    };
    assert_eq!(find(Some("alice"), None), ["bbbb0000", "aaaa0000"]);
    assert_eq!(find(None, Some("AAA")), ["aaab0000", "aaaa0000"]);
    assert_eq!(find(None, Some("100%")), ["aaaa0000"]);
    assert!(find(None, Some("%")).is_empty());
}

#[test]
fn pruning_keeps_the_newest_rows_whatever_the_clock_says() {
    let left_after = |before, keep| {
        let mut writes: Vec<Write> =
            (1..=5).map(|n| ended(&format!("a000000{n}"), "alice", None, n)).collect();
        writes.push(Write::PruneArchive { before: Timestamp::from_millis(before), keep });
        let (_folder, path) = database(writes);
        archive::read(&path, &ArchiveFilter { limit: 9, ..ArchiveFilter::default() }).unwrap().len()
    };
    assert_eq!([left_after(3, 1), left_after(1000, 2), left_after(1000, 9)], [3, 2, 5]);
}

fn job_key(id: &str) -> RequestKey {
    RequestKey { id: id.parse().unwrap(), keeper: PublicKey([1; 32]) }
}

#[test]
fn a_database_from_before_jobs_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let (old, change) = (Connection::open(&path).unwrap(), SignedChange(b"a1"[..].into()));
    old.execute_batch(&format!("{LEDGERS} PRAGMA user_version = 1")).unwrap();
    old.execute("INSERT INTO changes VALUES (1, ?, ?, ?)", ([1u8; 32], checksum(&change), &change.0[..]))
        .unwrap();
    let Write::Archive(row) = ended("aaaa0000", "alice", None, 1) else { unreachable!() };
    let record = serde_json::to_string(&row).unwrap();
    old.execute("INSERT INTO archive VALUES ('aaaa0000', 1, 1, 'alice', NULL, ?)", [record]).unwrap();
    drop(old);

    let (mut store, loaded) = Store::open(&path).unwrap();
    assert_eq!(contents(&loaded), ["a1"]);
    assert_eq!(
        archive::read(&path, &ArchiveFilter { limit: 9, ..ArchiveFilter::default() }).unwrap(),
        [*row]
    );
    let writes = vec![Write::KeepCommand(job_key("bbbb0000"), b"train"[..].into())];
    store.commit(&Commit { writes, sync: true }).unwrap();
    assert_eq!(store.load().unwrap().commands.len(), 1);
}

#[test]
fn pruning_never_drops_an_open_jobs_command() {
    let (open, over) = (job_key("aaaa0000"), job_key("bbbb0000"));
    let (_folder, path) = database(vec![
        Write::KeepCommand(open, b"open"[..].into()),
        Write::KeepCommand(over, b"over"[..].into()),
        Write::RetireCommand(over, Timestamp::from_millis(5)),
        Write::PruneCommands { before: Timestamp::from_millis(1000), keep: 0 },
    ]);
    let (store, loaded) = Store::open(&path).unwrap();
    assert_eq!(loaded.commands, [(open, b"open"[..].into())]);
    assert_eq!(store.connection.query_row("SELECT count(*) FROM commands", [], |row| row.get(0)), Ok(1));
}

fn label(day: u32, hash: u64, revision: u64) -> Label {
    Label { mark: (day, hash), author: PublicKey([1; 32]), revision, begins: Timestamp::default() }
}

fn page(label: Label, content: &str) -> Write {
    Write::Books(BooksWrite::Page(label, content.as_bytes().into()))
}

#[test]
fn a_database_from_before_the_books_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state.db");
    let old = Connection::open(&path).unwrap();
    old.execute_batch(&format!("{} PRAGMA user_version = 3", MIGRATIONS[..3].concat())).unwrap();
    old.execute("INSERT INTO secrets VALUES (7, 'kept')", []).unwrap();
    let change = SignedChange(b"old"[..].into());
    old.execute("INSERT INTO changes VALUES (1, x'01', ?, ?)", params![checksum(&change), &change.0[..]])
        .unwrap();
    drop(old);

    // Until a daemon has written a draft, each start is told that the history has yet to be booked.
    assert!(Store::open(&path).unwrap().1.books.follows_older_version);
    let (mut store, loaded) = Store::open(&path).unwrap();
    assert!(loaded.books.follows_older_version && contents(&loaded) == ["old"]);
    assert_eq!((store.secret(7).unwrap().as_str(), loaded.books.draft), ("kept", None));
    let drafts = [b"old", b"new"].map(|draft| Write::Books(BooksWrite::Draft(draft[..].into())));
    store.commit(&Commit { writes: drafts.into(), sync: false }).unwrap();
    let books = store.load().unwrap().books;
    assert_eq!((books.draft, books.follows_older_version), (Some(b"new"[..].into()), false));

    let (_folder, new) = database(vec![append(1, "joined")]);
    assert!(!Store::open(&new).unwrap().1.books.follows_older_version);
}

#[test]
fn the_history_is_read_in_pieces_that_never_split_a_moment() {
    let rows = [("aaaaaaaa", 10), ("bbbbbbbb", 20), ("cccccccc", 20), ("dddddddd", 30)];
    let (_folder, path) = database(rows.map(|(id, at)| ended(id, "alice", None, at)).into());
    let piece = |host, after| {
        let (shelf, mut count) = (books::StoredPages::open(&path), 0);
        let last = shelf.history(host, Timestamp::from_millis(after), 2, &mut |_| count += 1).unwrap();
        (count, last.map(Timestamp::millis))
    };
    assert_eq!([0, 20, 30].map(|after| piece("gpu01", after)), [(3, Some(20)), (1, Some(30)), (0, None)]);
    assert_eq!(piece("gpu02", 0), (0, Some(20)));
}

#[test]
fn only_a_higher_revision_replaces_a_page_and_its_days_digest_follows() {
    let (first, second, other) = (label(5, 11, 1), label(5, 11, 2), label(5, 10, 1));
    let (_folder, path) = database(vec![
        page(first, "first"),
        page(other, "other"),
        page(second, "second"),
        page(first, "late"),
    ]);
    let shelf = books::StoredPages::open(&path);
    assert_eq!(shelf.labels((5, 0), (6, 0), 9), Ok(vec![other, second]));
    assert_eq!(shelf.labels((5, 11), (5, u64::MAX), 9), Ok(vec![second]));
    assert_eq!(shelf.page(first.mark), Ok(Some(b"second".into())));
    assert_eq!(shelf.days(), Ok(vec![(5, second.stamp() ^ other.stamp())]));
}

#[test]
fn pruning_keeps_the_newest_days_whatever_the_clock_says() {
    let left_after = |before, keep| {
        let mut writes: Vec<Write> = (1..=5).map(|day| page(label(day, 1, 1), "")).collect();
        writes.push(Write::Books(BooksWrite::Prune { before, keep }));
        let (_folder, path) = database(writes);
        let shelf = books::StoredPages::open(&path);
        (shelf.days().unwrap().len(), shelf.labels((0, 0), (9, 0), 9).unwrap().len())
    };
    assert_eq!([left_after(3, 1), left_after(1000, 2), left_after(1000, 9)], [(3, 3), (2, 2), (5, 5)]);
}

#[test]
fn a_rewound_log_has_one_page_and_loses_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (mut store, _) = Store::open(&folder.path().join("state.db")).unwrap();
    let writes = vec![Write::Append(LedgerId::Lab, SignedChange(vec![7; 9000].into())); 20];
    store.commit(&Commit { writes, sync: true }).unwrap();
    store.rewind_log().unwrap();
    let pages = store.connection.query_row("PRAGMA wal_checkpoint", [], |row| row.get::<_, i64>(1));
    assert_eq!((pages.unwrap(), store.load().unwrap().changes.len()), (1, 20));
}

#[test]
fn a_row_of_history_that_is_not_text_costs_only_itself() {
    let (_folder, path) =
        database(vec![ended("aaaaaaaa", "ann", None, 1), ended("bbbbbbbb", "ann", None, 2)]);
    let spoil = "UPDATE archive SET record = CAST(x'ff' AS TEXT) WHERE rowid = 1";
    Connection::open(&path).unwrap().execute(spoil, []).unwrap();
    assert_eq!(
        archive::read(&path, &ArchiveFilter { limit: 9, ..ArchiveFilter::default() }).unwrap().len(),
        1
    );
}

#[test]
fn damage_that_only_a_write_meets_is_set_aside_too() {
    let (folder, path) = database(vec![append(1, "a")]);
    let root = "SELECT rootpage FROM sqlite_schema WHERE name = 'changes_by_ledger'";
    let page: u32 = Connection::open(&path).unwrap().query_row(root, [], |row| row.get(0)).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes.chunks_mut(4096).nth(page as usize - 1).unwrap().fill(0);
    fs::write(&path, bytes).unwrap();

    let (mut store, next) =
        (Store::open(&path).unwrap().0, Commit { writes: vec![append(1, "b")], sync: true });
    let error = store.commit(&next).unwrap_err();
    assert!(is_damage(&error), "{error}");
    store.set_aside(&error).unwrap();
    store.commit(&next).unwrap();
    assert_eq!((contents(&store.load().unwrap()), kept_copies(&folder)), (vec!["b"], 1));
}

#[test]
fn keeping_a_copy_leaves_the_database_locked() {
    let (_folder, path) = database(vec![append(1, "a")]);
    Connection::open(&path).unwrap().execute("UPDATE changes SET checksum = 0", []).unwrap();
    let (_store, loaded) = Store::open(&path).unwrap();
    let inode = std::os::unix::fs::MetadataExt::ino(&fs::metadata(&path).unwrap());
    assert_eq!(loaded.damaged.len(), 1);
    assert!(fs::read_to_string("/proc/locks").unwrap().contains(&format!(":{inode} ")));
}
