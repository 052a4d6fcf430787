//! The ledgers that this host holds, and the writes that must reach the disk before the step's effects.

use std::collections::BTreeMap;

use gpushare_crdt::{
    HostId, LabId, Position,
    ledger::{LabLedger, LedgerId, Rejection, Replica, SignedChange, VerifiedChange, Writer},
    planted::Fault,
    records::{Keyed, LabRecord, Record},
};

use crate::{Commit, Write, node::Node};

#[derive(Clone, Debug)]
pub(crate) struct Ledgers {
    pub lab: LabLedger,
    pub replicas: BTreeMap<HostId, Replica>,
    /// Copies that their author's newer epoch knows nothing of, kept in memory until it has taken them back.
    disowned: BTreeMap<HostId, Replica>,
    /// This host's own ledger, once it serves.
    pub writer: Option<Writer>,
    /// Own records written in this step, which become one change at its end.
    staged: BTreeMap<String, Record>,
    /// Changes made in this step, for every peer.
    pub fresh: Vec<SignedChange>,
    pub commit: Commit,
    /// The uptime of the latest own change.
    pub written_at: u64,
}

impl Ledgers {
    pub fn new(lab: LabId, actor: [u8; 16]) -> Self {
        Self {
            lab: LabLedger::new(lab, actor),
            replicas: BTreeMap::new(),
            disowned: BTreeMap::new(),
            writer: None,
            staged: BTreeMap::new(),
            fresh: Vec::new(),
            commit: Commit::default(),
            written_at: 0,
        }
    }

    fn store(&mut self, ledger: LedgerId, changes: impl IntoIterator<Item = SignedChange>) {
        self.commit.writes.extend(changes.into_iter().map(|change| Write::Append(ledger, change)));
    }

    /// Stores changes that this host made, durably, and queues them for its peers.
    fn publish(&mut self, ledger: LedgerId, changes: Vec<SignedChange>) {
        self.commit.sync |= !changes.is_empty() && !Fault::AcknowledgeBeforeSync.is_planted();
        self.fresh.extend(changes.iter().cloned());
        self.store(ledger, changes);
    }

    /// Replaces the own ledger with a new epoch, which already holds whatever was staged.
    pub fn start_epoch(&mut self, me: HostId, writer: Writer) {
        self.staged.clear();
        self.commit.writes.push(Write::Clear(LedgerId::Host(me)));
        self.publish(LedgerId::Host(me), writer.after(Position::default()).to_vec());
        self.writer = Some(writer);
    }

    /// False unless it is the lab ledger's next change.
    pub fn read_back_lab(&mut self, change: &SignedChange) -> bool {
        let change = change.clone().stored();
        change.is_ok_and(|change| change.header().ledger == LedgerId::Lab && self.lab.merge(&change).is_ok())
    }

    /// Replaces the lab ledger with another key's, durably and all at once.
    pub fn replace_lab(&mut self, ledger: LabLedger) {
        self.fresh.retain(|change| change.header().is_ok_and(|header| header.ledger != LedgerId::Lab));
        self.commit.writes.push(Write::Clear(LedgerId::Lab));
        self.commit.sync = true;
        self.store(LedgerId::Lab, ledger.changes().cloned());
        self.lab = ledger;
    }

    /// The step will make a change, and more records cost it nothing.
    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    /// Turns the step's records into a signed change.
    pub fn seal(&mut self, me: HostId) {
        if let Some(writer) = self.writer.as_mut().filter(|_| !self.staged.is_empty()) {
            let changes = writer.write(std::mem::take(&mut self.staged).into_values()).to_vec();
            self.publish(LedgerId::Host(me), changes);
        }
    }
}

impl Node {
    /// Adds a record to this host's ledger. It is on disk before any effect of this step is carried out.
    pub(crate) fn write(&mut self, record: Record) {
        debug_assert!(self.ledgers.writer.is_some(), "a host writes only once it serves");
        self.ledgers.staged.insert(record.key(), record.clone());
        self.ledgers.written_at = self.now.uptime;
        self.view.apply(self.me, record);
    }

    /// Adds records to the lab ledger, if this host has the lab key.
    pub(crate) fn write_lab(&mut self, records: Vec<LabRecord>) {
        if let Some(lab_key) = &self.lab_key {
            let changes = self.ledgers.lab.write(lab_key, records);
            self.ledgers.publish(LedgerId::Lab, changes);
            self.view.replace_lab(self.ledgers.lab.records());
        }
    }

    /// Takes the next change of a ledger that this host does not write, or reads its own back from disk.
    /// After changes to the lab ledger, the caller brings the view up to date.
    pub(crate) fn absorb(&mut self, change: &VerifiedChange) -> Result<(), Rejection> {
        let ledger = change.header().ledger;
        let LedgerId::Host(author) = ledger else {
            self.ledgers.lab.merge(change)?;
            // A removal must not be undone by a power loss.
            self.ledgers.commit.sync = true;
            self.ledgers.store(ledger, [change.signed().clone()]);
            return Ok(());
        };
        let replica = self.ledgers.replicas.entry(author).or_default();
        let before = (change.header().position.epoch != replica.position().epoch).then(|| replica.clone());
        let update = replica.append(change)?;
        self.dropped.unreadable += update.unreadable as u64;
        if update.replaces_all {
            self.ledgers.commit.writes.push(Write::Clear(ledger));
            self.view.replace(author, update.records);
            self.keep_if_disowned(author, before);
        } else {
            update.records.into_iter().for_each(|record| self.view.apply(author, record));
        }
        self.ledgers.store(ledger, update.changes);
        Ok(())
    }

    fn keep_if_disowned(&mut self, author: HostId, replaced: Option<Replica>) {
        let lineage = self.view.host(author).map(|ledger| &ledger.lineage);
        let copies = self.ledgers.disowned.remove(&author).into_iter().chain(replaced);
        let mut disowned =
            copies.filter(|copy| lineage.is_some_and(|lineage| !lineage.includes(copy.position())));
        self.ledgers.disowned.extend(disowned.next().map(|copy| (author, copy)));
    }

    /// The copy of a host's ledger to tell that host about, and to give back to it.
    pub(crate) fn copy_for_author(&self, author: HostId) -> Option<&Replica> {
        self.ledgers.disowned.get(&author).or_else(|| self.ledgers.replicas.get(&author))
    }

    pub(crate) fn position_for_author(&self, author: HostId) -> Position {
        self.copy_for_author(author).map(Replica::position).unwrap_or_default()
    }

    /// Forgets the ledger of a host that is no longer a member.
    pub(crate) fn void_ledger(&mut self, host: HostId) {
        self.ledgers.replicas.remove(&host);
        self.ledgers.disowned.remove(&host);
        self.ledgers.commit.writes.push(Write::Clear(LedgerId::Host(host)));
        self.view.replace(host, Vec::new());
    }

    /// How far this host has a host's ledger.
    pub fn position(&self, host: HostId) -> Position {
        match &self.ledgers.writer {
            Some(writer) if host == self.me => writer.position(),
            _ => self.ledgers.replicas.get(&host).map(Replica::position).unwrap_or_default(),
        }
    }

    /// The position to ask for more of another host's ledger after.
    pub(crate) fn received(&self, host: HostId) -> Position {
        self.ledgers.replicas.get(&host).map(Replica::received).unwrap_or_default()
    }

    /// The changes of a host's ledger that a copy at `position` lacks.
    pub(crate) fn changes_after(&self, host: HostId, position: Position) -> &[SignedChange] {
        match &self.ledgers.writer {
            Some(writer) if host == self.me => writer.after(position),
            _ => self.ledgers.replicas.get(&host).map_or(&[], |replica| replica.after(position)),
        }
    }
}
