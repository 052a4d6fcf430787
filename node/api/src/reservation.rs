//! A reservation or a command's claim, as clients see it.

use gpushare_crdt::{RequestId, Timestamp, records::Outcome};
use serde::{Deserialize, Serialize};

use crate::{Ask, Reason};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    /// Absent from a dry run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<RequestId>,
    pub user: String,
    pub state: State,
    /// Empty until it is granted.
    pub gpus: Vec<HeldGpu>,
    /// The length asked for, extensions included. Null for a command without a limit.
    pub duration_s: Option<u64>,
    pub starts: Option<Timestamp>,
    /// When it will end or, once it has, when it did.
    pub ends: Option<Timestamp>,
    pub note: Option<String>,
    /// Why it waits, or why it has not ended yet after a cancel.
    pub reason: Option<Reason>,
    pub outcome: Option<Outcome>,
    pub exit_code: Option<i32>,

    pub name: Option<String>,
    pub kind: Kind,
    /// What was asked for, with `gpus` filled in.
    pub asked: Ask,
    pub submitted: Timestamp,
    /// The name of the host that keeps the request.
    pub keeper: String,
    /// From 1, while it waits.
    pub place_in_line: Option<u32>,
    /// When the plan has it start, if everyone ahead keeps their time.
    pub expected_start: Option<Timestamp>,
    pub ended_by: Option<String>,
}

impl Reservation {
    pub fn progress(&self) -> Progress {
        match (self.state, &self.reason) {
            (State::Queued | State::Booked, _) => Progress::Waiting,
            (State::Active, Some(Reason::Stopping { .. })) => Progress::Stopping,
            (State::Active, _) => Progress::Active,
            (State::Ended, _) => Progress::Ended,
        }
    }

    /// The variables that point a program at these GPUs. Empty unless it is active.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let (State::Active, Some(id), Some(first)) = (self.state, self.id, self.gpus.first()) else {
            return Vec::new();
        };
        let list = |item: fn(&HeldGpu) -> String| self.gpus.iter().map(item).collect::<Vec<_>>().join(",");
        vec![
            ("CUDA_VISIBLE_DEVICES", list(|gpu| gpu.index.to_string())),
            // CUDA otherwise numbers the fastest card first, unlike NVML.
            ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into()),
            ("GPUSHARE_GPU_UUIDS", list(|gpu| gpu.uuid.clone())),
            (ID_VARIABLE, id.to_string()),
            ("GPUSHARE_HOST", first.host.clone()),
        ]
    }
}

/// Marks every process that a command starts.
pub const ID_VARIABLE: &str = "GPUSHARE_ID";

/// Marks them too, as their soft limit on file locks. Linux ignores that limit, yet every process inherits
/// it and shows it in `/proc`, so the mark survives `env -i` and can be read without root.
pub fn lock_limit_mark(id: RequestId) -> u64 {
    gpushare_crdt::encoding::digest(&id) >> 2 | 1 << 62
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Queued,
    Booked,
    Active,
    Ended,
}

/// The points in a reservation's life that a client can wait between.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    Waiting,
    Active,
    Stopping,
    Ended,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Reservation,
    /// A command started by `run` or `shell`.
    Run,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldGpu {
    pub host: String,
    pub index: u32,
    pub uuid: String,
}
