//! The author's side of one epoch of a host ledger.

use super::{
    Header, LedgerId, SignedChange,
    document::{Put, SoleAuthor, batches},
    replica::Log,
};
use crate::{
    Epoch, LabId, Position, SecretKey,
    records::{Lineage, Record},
};

#[derive(Clone, Debug)]
pub struct Writer {
    key: SecretKey,
    lab: LabId,
    author: SoleAuthor,
    log: Log,
}

impl Writer {
    /// Starts a new document, under a new Automerge actor, that holds only `lineage` and `records`.
    pub fn begin(key: SecretKey, lab: LabId, epoch: Epoch, lineage: Lineage, records: Vec<Record>) -> Self {
        let base = batches(std::iter::once(Record::Lineage(lineage)).chain(records));
        let author = SoleAuthor::new(&epoch.random.to_be_bytes());
        let mut writer = Self { key, lab, author, log: Log::new(epoch, base.len() as u32) };
        base.into_iter().for_each(|puts| writer.commit(puts));
        writer
    }

    /// Writes records, as one change if they fit, and returns the changes made.
    pub fn write(&mut self, records: impl IntoIterator<Item = Record>) -> &[SignedChange] {
        let before = self.position();
        batches(records).into_iter().for_each(|puts| self.commit(puts));
        self.log.after(before)
    }

    fn commit(&mut self, puts: Vec<Put>) {
        if let Some(change) = self.author.write(puts) {
            let position = Position { seq: self.position().seq + 1, ..self.position() };
            let header = Header { ledger: LedgerId::Host(self.key.public()), position, base: self.log.base };
            self.log.push(SignedChange::sign(header, change.raw_bytes(), &self.key, self.lab));
        }
    }

    pub fn position(&self) -> Position {
        self.log.position()
    }

    /// The changes that a copy at `position` lacks.
    pub fn after(&self, position: Position) -> &[SignedChange] {
        self.log.after(position)
    }

    /// The epoch has grown by more than it began with.
    pub fn has_doubled(&self) -> bool {
        self.log.bytes > 2 * self.log.base_bytes
    }

    /// The number and bytes of the changes made since the epoch began, not counting what it began with.
    pub fn growth(&self) -> (u32, usize) {
        (self.position().seq.saturating_sub(self.log.base), self.log.bytes - self.log.base_bytes)
    }
}
