//! The part of the core's boundary that concerns jobs' processes and files.

use gpushare_api::{Command, Failure, JobAnswer, Question};
use gpushare_crdt::{
    OfferId, RequestId, Timestamp,
    records::{Cause, Obstacle, Task, Usage},
};
use serde::{Deserialize, Serialize};

/// What this host's daemon can and may start.
#[derive(Clone, Debug, Default)]
pub struct Execution {
    /// A daemon that is not root runs only its own account's jobs.
    pub only_for: Option<Vec<String>>,
    /// Jobs of root and system accounts are run on another host's word.
    pub allows_system_accounts: bool,
    /// Each job can open only its own GPUs.
    pub fences: bool,
}

/// One attempt at a job on this host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attempt {
    pub id: RequestId,
    pub owner: String,
    pub offer: OfferId,
}

#[derive(Clone, Debug)]
pub enum JobOrder {
    /// Checks, as the owner, that the job could start, and starts nothing. Answered by [`JobNews::Checked`].
    Check(Box<Launch>),
    /// Answered by [`JobNews::Ended`]. With `go`, it first starts the job unless that has ever been done.
    Follow { attempt: Attempt, go: Option<Box<Go>> },
    /// Asks all its processes to stop, and kills those that are left after the grace.
    Stop { attempt: Attempt, grace_ms: u64 },
    /// It will not start, or its end is in the ledger.
    Forget(Attempt),
    /// The caller's right has been checked. Answered by [`JobNews::Answer`].
    Ask { query: u64, id: RequestId, owner: String, question: Question },
    /// These commands, each with its owner. Answered by [`JobNews::Measured`].
    Measure(Vec<(RequestId, String)>),
    /// Fetches a snapshot from a keeper whose deputy this host is.
    CopySnapshot { keeper: String, id: RequestId, owner: String, bytes: u64 },
    /// Deletes logs and snapshots from before then, except what these still need.
    Tidy { before: Timestamp, attempts: Vec<Attempt>, snapshots: Vec<RequestId> },
}

#[derive(Clone, Debug)]
pub enum JobNews {
    /// With a port that is free here, for a job that has ranks.
    Checked {
        offer: OfferId,
        result: Result<Option<u16>, Obstacle>,
    },
    /// All its processes have gone.
    Ended {
        offer: OfferId,
        exit: Exit,
    },
    Measured(Vec<crate::CommandLoad>),
    Answer {
        query: u64,
        reply: Result<JobAnswer, Failure>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub attempt: Attempt,
    pub command: Command,
    pub name: Option<String>,
    pub task: Option<Task>,
    pub host: String,
    pub keeper: String,
    /// Times that it has been put back in line.
    pub requeues: u32,
    /// It was submitted by a process on this very host.
    pub is_typed_here: bool,
    pub may_be_system_account: bool,
    /// The minor numbers of the GPUs that it must not open.
    pub fenced_off: Option<Vec<u32>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Go {
    pub variables: Vec<(String, String)>,
    pub node_rank: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell would give it. `None` if nobody saw it end.
    pub status: Option<i32>,
    pub cause: Option<Cause>,
    pub usage: Usage,
    /// Its supervisor saw it end, and had not told it to stop.
    #[serde(default)]
    pub was_unprompted: bool,
}
