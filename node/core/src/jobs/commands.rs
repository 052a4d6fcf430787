//! The commands that this host keeps. They are stored beside the ledgers, never in them.

use gpushare_api::{Command, Failure, FailureKind, Reserve};
use gpushare_crdt::{Blob, RequestId, RequestKey, encoding, records::Request};
use serde::{Deserialize, Serialize};

use crate::{Write, limits, node::Node};

/// A job as it was submitted, from which it can be started and submitted again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Kept {
    pub user: String,
    pub reserve: Reserve,
    /// It was submitted by a process on the host that has this, and not on another's word.
    pub typed_here: bool,
}

impl Kept {
    pub fn into_command(self) -> Option<Box<Command>> {
        self.reserve.job.map(|job| Box::new(job.command))
    }
}

/// Encoded, which takes a fraction of the memory.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub bytes: Blob,
    pub user: String,
    pub snapshot: Option<RequestId>,
}

impl Stored {
    pub fn read(bytes: Blob) -> Option<Self> {
        let Kept { user, reserve, .. } = encoding::decode(&bytes).ok()?;
        Some(Self { bytes, user, snapshot: reserve.job?.command.snapshot.map(|snapshot| snapshot.id) })
    }
}

impl Node {
    /// A task has its array's command, and a deputy's copy the original's.
    pub(super) fn command_key(&self, request: &Request) -> RequestKey {
        RequestKey {
            id: request.claim.task().map_or(request.id, |task| task.array),
            keeper: request.keeping.taken_from.unwrap_or(self.me),
        }
    }

    pub(super) fn stored_for(&self, request: &Request) -> Option<&Stored> {
        self.jobs.commands.get(&self.command_key(request)).filter(|stored| stored.user == request.claim.user)
    }

    /// For a request that this host keeps.
    pub(crate) fn kept_for(&self, request: &Request) -> Option<Kept> {
        encoding::decode(&self.stored_for(request)?.bytes).ok()
    }

    pub(crate) fn was_typed_here(&self, id: RequestId) -> bool {
        self.own_request(id).and_then(|own| self.kept_for(own)).is_some_and(|kept| kept.typed_here)
    }

    /// It is on disk before any effect of this step is carried out.
    pub(crate) fn keep_command(&mut self, key: RequestKey, kept: &Kept) -> Result<(), Failure> {
        let bytes = Blob::from(encoding::encode(kept));
        let sizes = self.jobs.commands.values().map(|stored| (stored.bytes.len(), stored.user == kept.user));
        let (all, own) = sizes.fold((bytes.len(), bytes.len()), |(all, own), (size, is_own)| {
            (all + size, own + if is_own { size } else { 0 })
        });
        if bytes.len() > gpushare_api::COMMAND_BYTES {
            let cause = format!(
                "the command and its environment have {} KiB, and the limit is {}",
                bytes.len() / 1024,
                gpushare_api::COMMAND_BYTES / 1024
            );
            return Err(
                FailureKind::Limit.because(cause, "put long arguments in a file, or unset large variables")
            );
        }
        if all > limits::COMMANDS_BYTES || own > limits::COMMANDS_BYTES_PER_USER {
            return Err(FailureKind::Limit.because(
                "this host keeps as many commands as it has room for",
                "use `--array` for many alike, or wait until some have ended",
            ));
        }
        self.jobs.commands.extend(Stored::read(bytes.clone()).map(|stored| (key, stored)));
        self.ledgers.commit.writes.push(Write::KeepCommand(key, bytes));
        self.ledgers.commit.sync = true;
        Ok(())
    }

    /// Lets go of a command that no request needs any more, here or under the keeper that this host stands in for.
    pub(super) fn retire_if_unused(&mut self, key: RequestKey) {
        let is_open = |key| {
            self.view.request(key).is_some_and(|request| !request.has_ended())
                || self.view.open_tasks(key).next().is_some()
        };
        // This host's copy of the keeper's ledger may only be behind.
        let is_unknown = key.keeper != self.me
            && self.view.request(key).is_none()
            && self.view.roster().contains(key.keeper)
            && !self.is_current_on(key.keeper);
        if !is_open(key)
            && !is_open(self.own_key(key.id))
            && !is_unknown
            && self.jobs.commands.remove(&key).is_some()
        {
            self.jobs.deputized.remove(&key.id);
            self.ledgers.commit.writes.push(Write::RetireCommand(key, self.now.wall));
        }
    }

    pub(crate) fn retire_unused_commands(&mut self) {
        for key in self.jobs.commands.keys().copied().collect::<Vec<_>>() {
            self.retire_if_unused(key);
        }
    }
}
