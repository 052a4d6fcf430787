//! From what a user typed for an ID to one request: in the ledgers, or else in the archive.

use gpushare_api::{
    Answer, Call, Failure, FailureKind, JobState, Kind, Reply, Reservation, State,
    words::{self, quote},
};
use gpushare_crdt::{
    RequestId, RequestKey,
    records::{Cause, Outcome, Task},
};

use super::{Caller, Handled, Next, Wait, invalid};
use crate::{ArchiveFilter, Effect, limits, node::Node, view::Entry};

/// Rows that the archive is asked for, to tell one match from several.
const CANDIDATES: u32 = 16;

impl Node {
    pub(super) fn call_about(&mut self, caller: &Caller, id: &str, call: Call) -> Handled {
        let id = id.trim();
        if id.is_empty() {
            return invalid("the ID is empty", "`gpushare queue` lists the IDs");
        }
        if let Some(key) = self.find_request(&caller.actor.user, id)? {
            return self.act_on(caller, key, call);
        }
        let array = split_task(id)
            .map(|(array, index)| Ok((self.find_request(&caller.actor.user, array)?, index)))
            .transpose()?;
        if let Some((Some(key), index)) = array
            && let Some(array) = self.view.request(key).and_then(|request| request.keeping.array.as_ref())
        {
            let is_to_come =
                array.unfinished.contains(index) && self.view.entry(key).is_some_and(|entry| entry.is_open());
            return match is_to_come {
                true => self.act_on_future_task(caller, key, index, call),
                false => self.search_for_task(self.shown_as(key, &mut None)?, index, call),
            };
        }
        Ok(self.search_archive(caller, id, call))
    }

    pub(super) fn search_archive(&mut self, caller: &Caller, id: &str, call: Call) -> Next {
        let filter = match is_last(id) {
            true => {
                ArchiveFilter { user: Some(caller.actor.user.clone()), limit: 1, ..ArchiveFilter::default() }
            }
            // A task has its array's name, and is found only by its whole id.
            false => ArchiveFilter {
                user: None,
                called: Some(id.into()),
                tasks: id.parse::<RequestId>().is_ok(),
                limit: CANDIDATES,
            },
        };
        self.read_archive(filter, Wait::Archived { id: id.into(), task: None, call })
    }

    fn search_for_task(&mut self, array: Reservation, index: u32, call: Call) -> Handled {
        let Some((id, tasks)) =
            array.id.zip(array.array.as_ref()).filter(|(_, tasks)| tasks.all_tasks.contains(index))
        else {
            return Err(FailureKind::NotFound.because(
                format!(
                    "there is no task {index} in {}",
                    array.id.map(|id| id.to_string()).unwrap_or_default()
                ),
                "`gpushare show` lists an array's tasks",
            ));
        };
        let never_ran = Reservation {
            id: Some(id.of_task(index)),
            kind: Kind::Job,
            state: State::Ended,
            job: array.job.clone().map(|job| JobState { task: Some(Task { array: id, index }), ..job }),
            outcome: Some(if tasks.failed_tasks.contains(index) {
                array.outcome.unwrap_or(Outcome::Failed)
            } else {
                Outcome::Completed
            }),
            exit_code: (!tasks.failed_tasks.contains(index)).then_some(0),
            cause: array.cause.clone().filter(|cause| !matches!(cause, Cause::TasksFailed { .. })),
            gpus: Vec::new(),
            starts: None,
            reason: None,
            array: None,
            ..array
        };
        let id = id.of_task(index).to_string();
        let filter = ArchiveFilter { user: None, called: Some(id), tasks: true, limit: 1 };
        Ok(self.read_archive(filter, Wait::ArchivedTask { otherwise: Box::new(never_ran), call }))
    }

    /// Goes on with a call that the archive has given rows for, newest first.
    pub(super) fn resume_from_archive(
        &mut self,
        caller: &Caller,
        wait: Wait,
        rows: Vec<Reservation>,
    ) -> Handled {
        let (id, task, call) = match wait {
            Wait::Archived { id, task, call } => (id, task, call),
            // What its array says of a task stands in for a row that was never made, or that this host missed.
            Wait::ArchivedTask { otherwise, call } => {
                return self.act_on_found(caller, "", rows.into_iter().next().unwrap_or(*otherwise), call);
            }
            _ => return Ok(Next::Answer(Answer::Reservations(rows))),
        };
        match (pick_row(caller, &id, rows), task, split_task(&id)) {
            (Ok(array), Some(index), _) => self.search_for_task(array, index, call),
            (Ok(row), None, _) => self.act_on_found(caller, &id, row, call),
            (Err(failure), None, Some((array, index)))
                if failure.kind == FailureKind::NotFound && !matches!(call, Call::Reserve(_)) =>
            {
                let mut next = self.search_archive(caller, array, call);
                if let Next::Wait(Wait::Archived { task, .. }, _) = &mut next {
                    *task = Some(index);
                }
                Ok(next)
            }
            (Err(failure), ..) => Err(failure),
        }
    }

    fn act_on_found(&mut self, caller: &Caller, typed: &str, row: Reservation, call: Call) -> Handled {
        match call {
            Call::Reserve(reserve) => self.reserve(caller, Self::without_dependency(reserve, typed, &row)?),
            call => self.act_on_past(caller, row, call),
        }
    }

    pub(super) fn history(&mut self, user: Option<String>, limit: u32, tasks: bool) -> Next {
        self.read_archive(
            ArchiveFilter { user, called: None, tasks, limit: limit.min(limits::HISTORY_ROWS) },
            Wait::History,
        )
    }

    fn read_archive(&mut self, filter: ArchiveFilter, wait: Wait) -> Next {
        self.effects.push(Effect::ReadArchive { query: self.calls.serial, filter });
        Next::Wait(wait, limits::FORWARD)
    }

    /// What is called so, or else the task in `ARRAY_7`, if that has a request.
    pub(super) fn find_request(&self, user: &str, text: &str) -> Result<Option<RequestKey>, Failure> {
        let mut found = self.find_whole(user, text)?;
        if let Some((array, index)) = split_task(text).filter(|_| found.is_none())
            && let Some(array) = self.find_whole(user, array)?
        {
            found = self.view.keys_with_id(array.id.of_task(index)).next();
        }
        Ok(found.and_then(|key| Some(self.view.current(key)?.key)))
    }

    /// In order: a whole id; a card such as `gpu03:1`; `last`; the name of something open, the caller's own
    /// first; the start of an open id; then the same among what has ended.
    fn find_whole(&self, user: &str, text: &str) -> Result<Option<RequestKey>, Failure> {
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
        if let Some(holders) = self.holders_of(text).filter(|holders| !holders.is_empty()) {
            let own: Vec<_> = holders.iter().filter(|(_, holder)| *holder == user).collect();
            return match (&own[..], &holders[..]) {
                (&[&(key, _)], _) | (_, &[(key, _)]) => Ok(Some(key)),
                _ => Err(ambiguous(text, holders.iter().map(|(key, _)| key.id.to_string()).collect())),
            };
        }
        let was_refused =
            |entry: &Entry| entry.ending().is_some_and(|ending| ending.outcome == Outcome::Refused);
        let entries: Vec<Entry> = self
            .view
            .keys()
            .filter_map(|key| self.view.current(key).filter(|entry| entry.key == key))
            .filter(|entry| !was_refused(entry) && entry.claim.task().is_none())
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

    fn holders_of(&self, card: &str) -> Option<Vec<(RequestKey, &str)>> {
        let (host, index) = card.split_once(':')?;
        let host = self.find_host(host).ok()?;
        let uuid = self.find_card(host, index.parse().ok()?).ok()?;
        Some(
            self.view
                .outer_grants(host)
                .filter(|grant| grant.has_card(&uuid))
                .map(|grant| (grant.request, grant.claim.user.as_str()))
                .collect(),
        )
    }
}

/// `ARRAY_7` as Slurm writes it, or `ARRAY[7]`.
fn split_task(text: &str) -> Option<(&str, u32)> {
    let (array, index) =
        text.strip_suffix(']').map_or_else(|| text.rsplit_once('_'), |open| open.rsplit_once('['))?;
    Some((array, index.parse().ok()?)).filter(|_| !array.is_empty())
}

fn is_last(text: &str) -> bool {
    text.eq_ignore_ascii_case("last")
}

fn ambiguous(text: &str, ids: Vec<String>) -> Failure {
    FailureKind::Invalid
        .because(format!("{} could be {}", quote(text), words::choice(&ids)), "give the whole ID")
}

fn pick_row(caller: &Caller, text: &str, mut rows: Vec<Reservation>) -> Result<Reservation, Failure> {
    let is_named = |row: &Reservation| row.name.as_deref() == Some(text);
    if rows.iter().any(is_named) {
        rows.retain(is_named);
        rows.sort_by_key(|row| {
            (row.user != caller.actor.user, row.job.as_ref().is_some_and(|job| job.task.is_some()))
        });
    } else if rows.len() > 1 {
        return Err(ambiguous(text, rows.iter().filter_map(|row| Some(row.id?.to_string())).collect()));
    }
    match rows.into_iter().next() {
        Some(row) => Ok(row),
        None if is_last(text) => {
            Err(FailureKind::NotFound.because("you have no reservations", "make one with `gpushare reserve`"))
        }
        None => Err(FailureKind::NotFound.because(
            format!("there is no reservation {}", quote(text)),
            "`gpushare queue` and `gpushare history` list them",
        )),
    }
}

/// Ending something again is harmless. Changing it is too late.
pub(super) fn answer_for_ended(call: &Call, ended: Reservation) -> Reply {
    match (call, ended.id) {
        (Call::Why { .. }, _) => Ok(Answer::Explanation(Box::new(super::explain::unplanned(ended)))),
        (Call::Extend { .. } | Call::Note { .. } | Call::Keep { .. } | Call::Give { .. }, Some(id)) => {
            Err(FailureKind::Failed
                .because(format!("{id} has ended"), "make a new one with `gpushare reserve`"))
        }
        _ => Ok(Answer::Reservation(Box::new(ended))),
    }
}
