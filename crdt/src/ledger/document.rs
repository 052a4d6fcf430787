//! The only calls into Automerge. A ledger is one map from record keys to bytes, changed only by puts.

use std::{
    collections::BTreeMap,
    num::NonZeroU64,
    panic::{AssertUnwindSafe, catch_unwind},
};

use automerge::{
    ActorId, Automerge, Change, ChangeHash, ExpandedChange, ROOT, ReadDoc, ScalarValue, ScalarValueRef,
    ValueRef,
    legacy::{Key, ObjectId, Op, OpId, OpType},
    transaction::Transactable,
};
use sha2::{Digest, Sha256};

use super::{Rejection, VerifiedChange, columns};
use crate::{encoding::encode, limits, records::Keyed};

/// A record's key and its encoding.
pub(super) type Put = (String, Vec<u8>);

/// Parses a change and makes sure that it holds nothing but puts.
pub(super) fn parse(change: &VerifiedChange) -> Result<(Change, Vec<Put>), Rejection> {
    let bytes = change.automerge_bytes();
    columns::check(bytes)?;
    let (change, operations) = catch_unwind(|| {
        let change = Change::try_from(bytes).ok()?;
        let operations = change.decode().operations;
        Some((change, operations))
    })
    .ok()
    .flatten()
    .ok_or(Rejection::Malformed)?;
    if operations.len() > limits::CHANGE_RECORDS {
        return Err(Rejection::Oversized);
    }
    let puts = operations.into_iter().map(|op| match (op.obj, op.key, op.action, op.insert) {
        (ObjectId::Root, Key::Map(key), OpType::Put(ScalarValue::Bytes(value)), false) => {
            Ok((key.into(), value))
        }
        _ => Err(Rejection::Malformed),
    });
    Ok((change, puts.collect::<Result<_, _>>()?))
}

/// Encodes records, in groups that each fit one change.
pub(super) fn batches<R: Keyed>(records: impl IntoIterator<Item = R>) -> Vec<Vec<Put>> {
    let mut batches: Vec<Vec<Put>> = Vec::new();
    let mut bytes = 0;
    for record in records {
        let put = (record.key(), encode(&record));
        let size = put.0.len() + put.1.len();
        bytes += size;
        match batches.last_mut() {
            Some(batch) if batch.len() < limits::CHANGE_RECORDS && bytes <= limits::CHANGE_BYTES / 2 => {
                batch.push(put)
            }
            _ => {
                batches.push(vec![put]);
                bytes = size;
            }
        }
    }
    batches
}

/// Makes the very changes that a [`Document`] with no other author would, without keeping one. Its cost does not
/// grow with history.
#[derive(Clone, Debug)]
pub(super) struct SoleAuthor {
    actor: ActorId,
    changes: u64,
    head: Option<ChangeHash>,
    next_operation: NonZeroU64,
    /// For each key, the operation that last put it and a hash of that value.
    latest: BTreeMap<String, (u64, [u8; 32])>,
}

impl SoleAuthor {
    pub fn new(actor: &[u8]) -> Self {
        Self {
            actor: actor.into(),
            changes: 0,
            head: None,
            next_operation: NonZeroU64::MIN,
            latest: BTreeMap::new(),
        }
    }

    /// `None` if the puts changed nothing.
    pub fn write(&mut self, puts: Vec<Put>) -> Option<Change> {
        let (start_op, mut operations) = (self.next_operation, Vec::new());
        for (key, value) in puts {
            let (hash, replaced) = (Sha256::digest(&value).into(), self.latest.get(&key).copied());
            if replaced.is_some_and(|(_, held)| held == hash) {
                continue;
            }
            operations.push(Op {
                action: OpType::Put(ScalarValue::Bytes(value)),
                obj: ObjectId::Root,
                key: Key::Map(key.as_str().into()),
                pred: replaced.map(|(operation, _)| OpId::new(operation, &self.actor)).into_iter().collect(),
                insert: false,
            });
            self.latest.insert(key, (self.next_operation.get(), hash));
            self.next_operation = self.next_operation.saturating_add(1);
        }
        if operations.is_empty() {
            return None;
        }
        self.changes += 1;
        let change = Change::from(ExpandedChange {
            operations,
            actor_id: self.actor.clone(),
            author: None,
            hash: None,
            seq: self.changes,
            start_op,
            time: 0,
            message: None,
            deps: self.head.into_iter().collect(),
            extra_bytes: Vec::new(),
        });
        self.head = Some(change.hash());
        Some(change)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Document(Box<Automerge>);

impl Document {
    pub fn new(actor: &[u8]) -> Self {
        Self(Box::new(Automerge::new().with_actor(ActorId::from(actor))))
    }

    /// `None` if the puts changed nothing.
    pub fn write(&mut self, puts: Vec<Put>) -> Option<Change> {
        let mut transaction = self.0.transaction();
        for (key, value) in puts {
            // Where edits made apart have met, Automerge turns a put of the winning value into a delete.
            let held = transaction.get(ROOT, key.as_str()).expect("the root is a map");
            if held.is_none_or(|(held, _)| held.as_bytes() != Some(&value[..])) {
                transaction.put(ROOT, key, ScalarValue::Bytes(value)).expect("the root is a map");
            }
        }
        transaction.commit().0?;
        self.0.get_last_local_change()
    }

    /// Applies a batch. After an error the document may be damaged, and must be rebuilt.
    pub fn apply(&mut self, changes: Vec<Change>) -> Result<(), Rejection> {
        match catch_unwind(AssertUnwindSafe(|| self.0.apply_changes(changes))) {
            Ok(Ok(())) => Ok(()),
            Ok(Err(_)) => Err(Rejection::Forked),
            Err(_) => Err(Rejection::Malformed),
        }
    }

    pub fn heads(&self) -> Vec<ChangeHash> {
        self.0.get_heads()
    }

    /// Every record that can be understood, in key order.
    pub fn records<R: Keyed>(&self) -> Vec<R> {
        let read = |item: automerge::iter::MapRangeItem| match &item.value {
            ValueRef::Scalar(ScalarValueRef::Bytes(bytes)) => R::read(&item.key, bytes),
            _ => None,
        };
        self.0.map_range(ROOT, ..).filter_map(read).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sole_author_makes_the_same_bytes_as_a_document() {
        let (mut author, mut document) = (SoleAuthor::new(b"actor"), Document::new(b"actor"));
        let (mut made, mut idle) = (0, 0);
        for turn in 0..400u64 {
            // Few keys and values, so that puts replace each other, also within a change, or change nothing.
            let put = |at: u64| {
                let chance = crate::encoding::digest(&(turn, at));
                (format!("key/{}", chance % 7), vec![(chance >> 8) as u8 % 2; 3])
            };
            let puts: Vec<Put> = (0..turn % 5).map(put).collect();
            let bytes = |change: Option<Change>| change.map(|change| change.raw_bytes().to_vec());
            let expected = bytes(document.write(puts.clone()));
            *if expected.is_some() { &mut made } else { &mut idle } += 1;
            assert_eq!(bytes(author.write(puts)), expected, "turn {turn}");
        }
        assert!(made > 200 && idle > 80, "{made} and {idle}");
    }
}
