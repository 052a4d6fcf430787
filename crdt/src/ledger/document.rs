//! The only calls into Automerge. A ledger is one map from record keys to bytes, changed only by puts.

use std::panic::{AssertUnwindSafe, catch_unwind};

use automerge::{
    ActorId, Automerge, Change, ChangeHash, ROOT, ReadDoc, ScalarValue, ScalarValueRef, ValueRef,
    legacy::{Key, ObjectId, OpType},
    transaction::Transactable,
};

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
            transaction.put(ROOT, key, ScalarValue::Bytes(value)).expect("the root is a map");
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
