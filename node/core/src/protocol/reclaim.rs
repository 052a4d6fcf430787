//! Taking this host's own ledger back from a peer, after its disk was restored, emptied or damaged.

use std::collections::BTreeMap;

use gpushare_crdt::{
    Position,
    encoding::digest,
    ledger::{Rejection, Replica, VerifiedChange},
    planted::Fault,
    records::{Ending, Grant, Keyed, Letter, Lineage, Outcome, Record, Stage},
};

use crate::{calls::SENDER, node::Node};

/// How long a host that has met its own twin leaves the twin's writes alone, so that they do not race.
const TWIN_PAUSE: u64 = 60_000;

pub(crate) const LEDGER_LOST: &str = "this host's database was missing or damaged and no peer had its ledger, \
    so earlier reservations and rules may be lost; ask their holders to reserve again, and check `gpushare policy get`, \
    `access` and `user`";

#[derive(Clone, Debug, Default)]
pub(crate) struct Reclaim {
    /// A peer's copy, as it arrives.
    pub copy: Replica,
    /// When another daemon was last seen writing with this host's key.
    pub twin_seen_at: Option<u64>,
    /// The host started without all of its ledger, since no peer had more.
    pub gave_up: bool,
}

impl Node {
    pub(super) fn own_lineage(&self) -> Lineage {
        let mut lineage = self.view.host(self.me).map(|own| own.lineage.clone()).unwrap_or_default();
        lineage.add(self.position(self.me));
        lineage
    }

    /// Whether a copy of this host's ledger at `position` holds writes that this host knows nothing of.
    pub(super) fn is_foreign(&self, position: Position) -> bool {
        let own = self.position(self.me);
        let is_known = (position.epoch == own.epoch && position.seq <= own.seq)
            || position.seq == 0
            || self.view.host(self.me).is_some_and(|view| view.lineage.includes(position));
        let is_paused = self.reclaim.twin_seen_at.is_some_and(|at| self.now.uptime < at + TWIN_PAUSE);
        !is_known && !is_paused && !Fault::SkipReclaim.is_planted()
    }

    pub(super) fn reclaim_change(&mut self, change: &VerifiedChange) -> Result<(), Rejection> {
        self.reclaim.copy.append(change).map(drop)
    }

    /// Merges as much of the peer's copy as has come.
    pub(super) fn finish_reclaim(&mut self) {
        let copy = std::mem::take(&mut self.reclaim.copy);
        if !self.is_foreign(copy.position()) {
            return;
        }
        let mut theirs = match copy.records() {
            Ok(records) => records,
            Err(rejection) => return self.count_dropped(rejection),
        };
        let their_lineage = theirs.extract_if(.., |record| matches!(record, Record::Lineage(_))).next();
        let Some(Record::Lineage(mut lineage)) = their_lineage else { return };
        lineage.add(copy.position());

        let own = self.own_lineage();
        if self.is_serving() && lineage.ends.iter().any(|end| end.epoch == self.boot) {
            self.reclaim.twin_seen_at = Some(self.now.uptime);
            self.notice("another daemon is writing with this host's key".into());
        } else {
            self.notice("a peer had more of this host's ledger than its disk; taking that back".into());
        }
        let disk_is_only_behind = !self.is_serving() && own.ends.iter().all(|&end| lineage.includes(end));
        let mut records = if disk_is_only_behind { theirs } else { self.merge_with_own(theirs) };
        lineage.forgotten = lineage.forgotten.max(own.forgotten);
        own.ends.into_iter().for_each(|end| lineage.add(end));
        for record in &mut records {
            // The copy may itself lack the last changes, in which a job was bound.
            if let Record::Request(request) = record {
                request.keeping.on_hold |= request.stage == Stage::Waiting
                    && request.claim.job.is_some()
                    && request.claim.tether.is_none();
            }
        }
        records.push(Record::Lineage(lineage));
        self.view.replace(self.me, records);
        (self.ledger_is_lost, self.reclaim.gave_up) = (false, false);
        if self.is_serving() {
            self.rotate();
            self.resume_own_work();
            self.take_stock();
        }
    }

    /// Both copies have writes that the other lacks. Keeps all records, each at its furthest stage.
    fn merge_with_own(&self, theirs: Vec<Record>) -> Vec<Record> {
        let own = self.view.host(self.me).into_iter().flat_map(|own| own.records());
        let mut merged: BTreeMap<String, Record> = own.map(|record| (record.key(), record)).collect();
        let mut newcomers = Vec::new();
        for record in theirs {
            match merged.get_mut(&record.key()) {
                Some(own) if progress(&record) > progress(own) => *own = record,
                Some(_) => {}
                None => newcomers.push(record),
            }
        }
        for mut record in newcomers {
            // A card that was promised again in ignorance stays with its later holder, who may be using it.
            if let Record::Grant(earlier) = &mut record {
                let letters: Vec<Record> =
                    merged.values().filter_map(|other| self.letter_if_clashing(earlier, other)).collect();
                if !letters.is_empty() {
                    earlier.ending = Some(Ending::new(self.now.wall, Outcome::Lost));
                }
                merged.extend(letters.into_iter().map(|letter| (letter.key(), letter)));
            }
            merged.insert(record.key(), record);
        }
        merged.into_values().collect()
    }

    /// What to tell both holders, if `other` is a live grant of one of the same cards.
    fn letter_if_clashing(&self, earlier: &Grant, other: &Record) -> Option<Record> {
        let Record::Grant(later) = other else { return None };
        let (first, second) = (earlier.portion, later.portion);
        let is_nested = first.inside.or(second.inside).is_some() && earlier.claim.user == later.claim.user;
        if is_nested || (first.share_mib > 0 && second.share_mib > 0) {
            return None;
        }
        let mut shared = later.cards.clone();
        shared.retain(|card| earlier.cards.iter().any(|held| held.uuid == card.uuid));
        if shared.is_empty() || !earlier.is_live() || !later.is_live() {
            return None;
        }
        let about = self.label(&shared);
        let (loser, keeper) = (earlier.claim.user.clone(), later.claim.user.clone());
        let text = format!(
            "{} had lost part of its ledger, and gave {about} to {keeper} ({}) while {loser} ({}) held it. \
             {keeper} keeps it. {loser}'s reservation has ended; check for work that still runs there.",
            self.view.roster().name(self.me),
            later.request.id,
            earlier.request.id
        );
        let (id, from, to) = (digest(&(earlier.offer, later.offer)), SENDER.into(), vec![loser, keeper]);
        Some(Record::Letter(Letter {
            id,
            from,
            to,
            about: Some(about),
            text,
            sent: self.now.wall,
            ..Letter::default()
        }))
    }
}

fn progress(record: &Record) -> (u8, u64) {
    match record {
        Record::Receipt(receipt) => (receipt.is_final.into(), receipt.attempts.into()),
        Record::Preferences(chosen) => (0, chosen.serial),
        Record::Listing(listing) => (0, listing.serial),
        Record::Request(request) => {
            let done = request
                .keeping
                .array
                .as_ref()
                .map_or(0, |array| array.next + array.all.len().saturating_sub(array.unfinished.len()));
            let step = request.binding().map_or(0, |binding| 1 + u64::from(binding.start.is_some()));
            (u8::from(request.has_ended()), u64::from(request.attempt) * 3 + step + u64::from(done))
        }
        Record::Grant(grant) => {
            let step =
                [!grant.run.pending, grant.stopping.is_some(), !grant.is_live()].iter().rposition(|&is| is);
            (step.map_or(0, |step| step as u8 + 1), grant.term.map_or(0, |term| term.seconds))
        }
        Record::Spent(spent) => (0, spent.at.millis() as u64),
        Record::Ruling(ruling) => (0, ruling.serial),
        _ => (0, 0),
    }
}
