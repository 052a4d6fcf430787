//! From what a user typed for an ID to one request: in the ledgers, or else in the archive.

use gpushare_api::{Answer, Call, Failure, FailureKind, Reply, Reservation, words};
use gpushare_crdt::{RequestKey, records::Outcome};

use super::{Caller, Handled, Next, Wait, quoted};
use crate::{ArchiveFilter, Effect, limits, node::Node, view::Entry};

/// Rows that the archive is asked for, to tell one match from several.
const CANDIDATES: u32 = 16;

impl Node {
    pub(super) fn call_about(&mut self, caller: &Caller, id: &str, call: Call) -> Handled {
        let id = id.trim();
        if id.is_empty() {
            return Err(FailureKind::Invalid.because("the ID is empty", "`gpushare queue` lists the IDs"));
        }
        if let Some(key) = self.find_request(&caller.actor.user, id)? {
            return self.act_on(caller, key, call);
        }
        let filter = match is_last(id) {
            true => ArchiveFilter { user: Some(caller.actor.user.clone()), called: None, limit: 1 },
            false => ArchiveFilter { user: None, called: Some(id.into()), limit: CANDIDATES },
        };
        Ok(self.read_archive(filter, Wait::Archived { id: id.into(), call }))
    }

    pub(super) fn history(&mut self, user: Option<String>, limit: u32) -> Next {
        self.read_archive(
            ArchiveFilter { user, called: None, limit: limit.min(limits::HISTORY_ROWS) },
            Wait::History,
        )
    }

    fn read_archive(&mut self, filter: ArchiveFilter, wait: Wait) -> Next {
        self.effects.push(Effect::ReadArchive { query: self.calls.serial, filter });
        Next::Wait(wait, limits::FORWARD)
    }

    /// In order: a whole id; a card such as `gpu03:1`; `last`; the name of something open, the caller's own first; the start of an open
    /// id; then the same among what has ended.
    fn find_request(&self, user: &str, text: &str) -> Result<Option<RequestKey>, Failure> {
        let lowercase = text.to_ascii_lowercase();
        if let Ok(id) = lowercase.parse() {
            let same_id: Vec<Entry> =
                self.view.keys_with_id(id).filter_map(|key| self.view.entry(key)).collect();
            if let Some(entry) =
                same_id.iter().min_by_key(|entry| (entry.claim.user != user, !entry.is_open()))
            {
                return Ok(Some(entry.key));
            }
        }
        if let Some(key) = self.holder_of(text) {
            return Ok(Some(key));
        }
        let was_refused =
            |entry: &Entry| entry.ending().is_some_and(|ending| ending.outcome == Outcome::Refused);
        let entries: Vec<Entry> = self
            .view
            .keys()
            .filter_map(|key| self.view.entry(key))
            .filter(|entry| !was_refused(entry))
            .collect();
        let is_own = |entry: &Entry| entry.claim.user == user;
        let is_named = |entry: &Entry| entry.claim.name.as_deref() == Some(text);
        let has_prefix = |entry: &Entry| entry.key.id.as_str().starts_with(&lowercase);
        let latest = |test: &dyn Fn(&Entry) -> bool| {
            entries
                .iter()
                .filter(|entry| test(entry))
                .max_by_key(|entry| (entry.claim.ticket, entry.claim.submitted))
                .map(|entry| entry.key)
        };
        let only = |test: &dyn Fn(&Entry) -> bool| {
            let found: Vec<RequestKey> =
                entries.iter().filter(|entry| test(entry)).map(|entry| entry.key).collect();
            match found[..] {
                [] | [_] => Ok(found.first().copied()),
                _ => Err(ambiguous(text, found.iter().map(|key| key.id.to_string()).collect())),
            }
        };
        if is_last(text) {
            return Ok(latest(&is_own));
        }
        if let Some(key) = only(&|entry| entry.is_open() && is_own(entry) && is_named(entry))? {
            return Ok(Some(key));
        }
        // The caller's own ended reservation goes before anyone else's of that name, or before an id that
        // happens to start so: a repeated `cancel NAME` must stay harmless.
        if let Some(key) = latest(&|entry| is_own(entry) && is_named(entry)) {
            return Ok(Some(key));
        }
        match only(&|entry| entry.is_open() && is_named(entry))? {
            None => only(&|entry| entry.is_open() && has_prefix(entry)),
            found => Ok(found),
        }
    }

    fn holder_of(&self, card: &str) -> Option<RequestKey> {
        let (host, index) = card.split_once(':')?;
        let host = self.find_host(host).ok()?;
        let uuid = self.find_card(host, index.parse().ok()?).ok()?;
        Some(self.view.grant_on(host, &uuid)?.request)
    }
}

fn is_last(text: &str) -> bool {
    text.eq_ignore_ascii_case("last")
}

fn ambiguous(text: &str, ids: Vec<String>) -> Failure {
    FailureKind::Invalid
        .because(format!("{} could be {}", quoted(text), words::choice(&ids)), "give the whole ID")
}

/// `rows` are newest first.
pub(super) fn answer_from_archive(
    caller: &Caller,
    text: &str,
    call: &Call,
    mut rows: Vec<Reservation>,
) -> Reply {
    let is_named = |row: &Reservation| row.name.as_deref() == Some(text);
    if rows.iter().any(is_named) {
        rows.retain(is_named);
        rows.sort_by_key(|row| row.user != caller.actor.user);
    } else if rows.len() > 1 {
        return Err(ambiguous(text, rows.iter().filter_map(|row| Some(row.id?.to_string())).collect()));
    }
    match rows.into_iter().next() {
        Some(row) => answer_for_ended(call, row),
        None if is_last(text) => {
            Err(FailureKind::NotFound.because("you have no reservations", "make one with `gpushare reserve`"))
        }
        None => Err(FailureKind::NotFound.because(
            format!("there is no reservation {}", quoted(text)),
            "`gpushare queue` and `gpushare history` list them",
        )),
    }
}

/// Ending something again is harmless. Changing it is too late.
pub(super) fn answer_for_ended(call: &Call, ended: Reservation) -> Reply {
    match (call, ended.id) {
        (Call::Extend { .. } | Call::Note { .. }, Some(id)) => {
            Err(FailureKind::Failed
                .because(format!("{id} has ended"), "make a new one with `gpushare reserve`"))
        }
        _ => Ok(Answer::Reservation(Box::new(ended))),
    }
}
