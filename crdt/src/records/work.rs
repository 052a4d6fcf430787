//! Requests, which their keeper writes, and grants, which the GPU's own host writes.

use serde::{Deserialize, Serialize};

use super::{Card, fits, is_user_name};
use crate::{HostId, OfferId, Position, RequestId, RequestKey, Timestamp, limits};

/// Who did something, on the word of the host that recorded it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Actor {
    pub user: String,
    /// Root on that host, or the account that its daemon runs as.
    pub host_admin: bool,
}

/// Which GPUs will do. All of them are on one host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Needs {
    pub count: u32,
    /// Empty for any host.
    pub hosts: Vec<HostChoice>,
    pub model: Option<String>,
    pub min_memory_mib: Option<u64>,
}

impl Needs {
    pub fn allows_host(&self, host: HostId) -> bool {
        self.hosts.is_empty() || self.hosts.iter().any(|choice| choice.host == host)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostChoice {
    pub host: HostId,
    /// UUIDs; empty for any of its cards.
    pub cards: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Length {
    Seconds(u64),
    Until(Timestamp),
    /// For as long as the command runs.
    Open,
}

/// A process that cannot be confused with a later one that got the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub uid: u32,
    /// Clock ticks from boot to its start.
    pub started: u64,
    pub boot: u64,
}

/// Whose work this is and what they said about it. The grant has its own copy, so it outlives the keeper.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub user: String,
    pub name: Option<String>,
    pub note: Option<String>,
    pub submitted: Timestamp,
    /// One more than any that the keeper had seen: arrival order that does not rest on clocks.
    pub ticket: u64,
    /// For `run` and `shell`: the claim lasts as long as this process on the keeper and all that it starts.
    pub tether: Option<Process>,
}

impl Claim {
    fn is_sound(&self) -> bool {
        is_user_name(&self.user)
            && fits(&self.name, limits::LABEL_BYTES)
            && fits(&self.note, limits::NOTE_BYTES)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub claim: Claim,
    pub needs: Needs,
    pub length: Length,
    /// It is refused rather than left waiting.
    pub now_or_never: bool,
    pub stage: Stage,
}

impl Request {
    pub fn binding(&self) -> Option<&Binding> {
        match &self.stage {
            Stage::Bound(binding) => Some(binding),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended { .. })
    }

    pub fn is_sound(&self) -> bool {
        let cards = match &self.stage {
            Stage::Waiting | Stage::Ended { held: None, .. } => 0,
            Stage::Bound(binding) => binding.cards.len(),
            Stage::Ended { held: Some(held), .. } => held.cards.len(),
        };
        self.claim.is_sound()
            && (1..=limits::GPUS_PER_HOST).contains(&(self.needs.count as usize))
            && self.needs.hosts.len() <= limits::HOSTS_PER_REQUEST
            && fits(&self.needs.model, limits::LABEL_BYTES)
            && !matches!(self.length, Length::Seconds(seconds) if seconds > limits::SECONDS)
            && cards <= limits::GPUS_PER_HOST
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    /// The keeper took an offer. The request is active once that host's ledger has the grant.
    Bound(Binding),
    Ended {
        ending: Ending,
        held: Option<Held>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Binding {
    pub host: HostId,
    pub offer: OfferId,
    pub cards: Vec<CardRef>,
}

/// A card, with the index that it had when it was offered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CardRef {
    pub index: u32,
    pub uuid: String,
}

impl From<&Card> for CardRef {
    fn from(card: &Card) -> Self {
        Self { index: card.index, uuid: card.uuid.clone() }
    }
}

/// What an ended request had, in a form that outlives the grant and its host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    pub host_name: String,
    pub cards: Vec<CardRef>,
    pub starts: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    pub outcome: Outcome,
    pub exit_code: Option<i32>,
    /// Who ended it, if a person did.
    pub by: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Released,
    Expired,
    Cancelled,
    /// The command exited with 0.
    Completed,
    Failed,
    /// Its host was removed or restored, or its processes went without a word.
    Lost,
    /// It asked for GPUs now, and there were none.
    Refused,
    /// An outcome that a newer version has.
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grant {
    pub request: RequestKey,
    pub offer: OfferId,
    /// How far the keeper's ledger went when it showed the binding. An older copy says nothing of this grant.
    pub bound_at: Position,
    pub claim: Claim,
    pub cards: Vec<CardRef>,
    pub starts: Timestamp,
    /// `None` for a command without a time limit.
    pub term: Option<Term>,
    /// Someone cancelled the command. The cards are held until its processes have gone.
    pub stopped_by: Option<String>,
    pub ending: Option<Ending>,
}

impl Grant {
    pub fn is_live(&self) -> bool {
        self.ending.is_none()
    }

    pub(super) fn is_sound(&self) -> bool {
        self.claim.is_sound() && self.cards.len() <= limits::GPUS_PER_HOST
    }
}

/// When a grant runs out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Term {
    /// The whole length, extensions included.
    pub seconds: u64,
    /// For people, and for the host itself after a reboot.
    pub ends: Timestamp,
    /// The machine's boot, and the reading of its monotonic clock at which the time is up.
    pub boot: u64,
    pub ends_uptime_ms: u64,
}

/// A wish to end a request, which any host can record while its keeper or its granting host is away.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cancel {
    pub request: RequestKey,
    pub by: Actor,
    /// Said with `release`, which never stops a command.
    pub release: bool,
}
