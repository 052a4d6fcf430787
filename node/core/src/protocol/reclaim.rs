//! Taking this host's own ledger back from a peer, after its disk was restored, emptied or damaged.

use std::collections::BTreeMap;

use gpushare_crdt::{
    Position,
    ledger::{Rejection, Replica, VerifiedChange},
    planted::Fault,
    records::{Ending, Keyed, Lineage, Outcome, Record, Stage},
};

use crate::node::Node;

/// How long a host that has met its own twin leaves the twin's writes alone, so that they do not race.
const TWIN_PAUSE: u64 = 60_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Reclaim {
    /// A peer's copy, as it arrives.
    pub copy: Replica,
    /// When another daemon was last seen writing with this host's key.
    pub twin_seen_at: Option<u64>,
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
        records.push(Record::Lineage(lineage));
        self.view.replace(self.me, records);
        self.ledger_is_lost = false;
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
            if let Record::Grant(grant) = &mut record
                && grant.is_live()
                && merged.values().any(|other| {
                    matches!(other, Record::Grant(other) if other.is_live()
                        && other.cards.iter().any(|card| grant.cards.iter().any(|held| held.uuid == card.uuid)))
                })
            {
                grant.ending = Some(Ending { at: self.now.wall, outcome: Outcome::Lost, exit_code: None, by: None });
            }
            merged.insert(record.key(), record);
        }
        merged.into_values().collect()
    }
}

fn progress(record: &Record) -> (u8, u64) {
    match record {
        Record::Request(request) => match request.stage {
            Stage::Waiting => (0, 0),
            Stage::Bound(_) => (1, 0),
            Stage::Ended { .. } => (2, 0),
        },
        Record::Grant(grant) => (u8::from(!grant.is_live()), grant.term.map_or(0, |term| term.seconds)),
        _ => (0, 0),
    }
}
