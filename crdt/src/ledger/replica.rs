//! A copy of another host's ledger.
//!
//! A host ledger has one author, so its changes form a chain and the last put of a key wins. A replica
//! therefore keeps the signed log and reads each change's puts, without a document of its own: applying a
//! change costs time in proportion to history, and is where Automerge panics on bad input.

use automerge::ChangeHash;

use super::{
    Rejection, SignedChange, VerifiedChange,
    document::{self, Document},
};
use crate::{
    Epoch, Position, limits,
    records::{Keyed, Record},
};

/// The signed changes of one epoch.
#[derive(Clone, Debug, Default)]
pub(super) struct Log {
    epoch: Epoch,
    pub base: u32,
    changes: Vec<SignedChange>,
    pub bytes: usize,
    pub base_bytes: usize,
}

impl Log {
    pub fn new(epoch: Epoch, base: u32) -> Self {
        Self { epoch, base, ..Self::default() }
    }

    pub fn push(&mut self, change: SignedChange) {
        self.bytes += change.0.len();
        self.changes.push(change);
        if self.position().seq <= self.base {
            self.base_bytes = self.bytes;
        }
    }

    pub fn position(&self) -> Position {
        Position { epoch: self.epoch, seq: self.changes.len() as u32 }
    }

    pub fn after(&self, position: Position) -> &[SignedChange] {
        match position.epoch.cmp(&self.epoch) {
            std::cmp::Ordering::Less => &self.changes,
            std::cmp::Ordering::Equal => self.changes.get(position.seq as usize..).unwrap_or_default(),
            std::cmp::Ordering::Greater => &[],
        }
    }
}

/// A log whose changes were each checked to follow from the one before.
#[derive(Clone, Debug, Default)]
struct Chain {
    log: Log,
    head: Option<ChangeHash>,
    operations: u64,
}

impl Chain {
    /// Adds the next change. Returns its records, and how many more could not be understood.
    fn extend(&mut self, verified: &VerifiedChange) -> Result<(Vec<Record>, usize), Rejection> {
        let header = verified.header();
        let bytes = self.log.bytes + verified.signed().0.len();
        if header.position.seq > limits::EPOCH_CHANGES || bytes > limits::EPOCH_BYTES {
            return Err(Rejection::Oversized);
        }
        let (change, puts) = document::parse(verified)?;
        let follows = header.base == self.log.base
            && change.actor_id().to_bytes() == self.log.epoch.random.to_be_bytes()
            && change.other_actor_ids().is_empty()
            && change.seq() == u64::from(header.position.seq)
            && change.start_op().get() == self.operations + 1
            && change.deps() == self.head.as_slice();
        if !follows {
            return Err(Rejection::Forked);
        }
        self.head = Some(change.hash());
        self.operations += puts.len() as u64;
        self.log.push(verified.signed().clone());
        let records: Vec<Record> = puts.iter().filter_map(|(key, value)| Record::read(key, value)).collect();
        let unreadable = puts.len() - records.len();
        Ok((records, unreadable))
    }
}

/// What a change did to a replica.
#[derive(Debug, Default)]
pub struct Update {
    /// A new epoch took over: `records` are all that the ledger now holds.
    pub replaces_all: bool,
    pub records: Vec<Record>,
    /// Records of unknown kinds or unsound content. They are relayed, and otherwise ignored.
    pub unreadable: usize,
    /// The changes that became part of the replica, to be stored.
    pub changes: Vec<SignedChange>,
}

#[derive(Clone, Debug, Default)]
pub struct Replica {
    current: Chain,
    /// A newer epoch whose base has not all arrived. Readers go on seeing the older one until it has.
    incoming: Option<Box<(Chain, Vec<Record>)>>,
}

impl Replica {
    pub fn position(&self) -> Position {
        self.current.log.position()
    }

    /// The position to ask for changes after.
    pub fn received(&self) -> Position {
        self.incoming.as_ref().map_or(self.position(), |incoming| incoming.0.log.position())
    }

    /// The changes that a copy at `position` lacks.
    pub fn after(&self, position: Position) -> &[SignedChange] {
        self.current.log.after(position)
    }

    /// Whether a change that claims `position` would be the next one.
    pub fn expects(&self, position: Position) -> Result<(), Rejection> {
        // The current epoch goes on growing while a newer one arrives: that one may never be completed.
        let held = if position.epoch == self.position().epoch { self.position() } else { self.received() };
        if position <= held || position.seq == 0 {
            Err(Rejection::Replayed)
        } else if position.seq == if position.epoch == held.epoch { held.seq + 1 } else { 1 } {
            Ok(())
        } else {
            Err(Rejection::Early)
        }
    }

    /// Takes the next change. After an error the replica is as it was.
    pub fn append(&mut self, change: &VerifiedChange) -> Result<Update, Rejection> {
        let header = change.header();
        self.expects(header.position)?;
        if header.base == 0 || header.position.epoch.counter == 0 {
            return Err(Rejection::Malformed);
        }
        if header.position.epoch == self.position().epoch {
            let (records, unreadable) = self.current.extend(change)?;
            return Ok(Update {
                replaces_all: false,
                records,
                unreadable,
                changes: vec![change.signed().clone()],
            });
        }
        let unreadable = match &mut self.incoming {
            Some(incoming) if header.position.seq > 1 => {
                let (records, unreadable) = incoming.0.extend(change)?;
                incoming.1.extend(records);
                unreadable
            }
            _ => {
                let mut chain =
                    Chain { log: Log::new(header.position.epoch, header.base), ..Chain::default() };
                let (records, unreadable) = chain.extend(change)?;
                self.incoming = Some(Box::new((chain, records)));
                unreadable
            }
        };
        let Some(complete) = self.incoming.take_if(|_| header.position.seq == header.base) else {
            return Ok(Update { unreadable, ..Update::default() });
        };
        let records;
        (self.current, records) = *complete;
        Ok(Update { replaces_all: true, records, unreadable, changes: self.current.log.changes.clone() })
    }

    /// Builds the Automerge document from the log, in one batch, and reads every record from it.
    pub fn records(&self) -> Result<Vec<Record>, Rejection> {
        let parse = |change: &SignedChange| Ok(document::parse(&change.clone().stored()?)?.0);
        let mut document = Document::new(b"reader");
        document.apply(self.current.log.changes.iter().map(parse).collect::<Result<_, Rejection>>()?)?;
        Ok(document.records())
    }
}
