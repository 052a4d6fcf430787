//! The chores that need the lab key: hosts, leavers, and the key itself.

use gpushare_crdt::{PublicKey, SecretKey, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{Reservation, State};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdminCall {
    /// One invite for each of these hosts, or for `uses` hosts of any names. Answered by `Answer::Invitation`.
    Invite {
        names: Vec<String>,
        uses: Option<u32>,
        valid_seconds: u64,
        users: Option<Vec<String>>,
    },
    /// What `Call::Remove` would do now. Answered by [`AdminAnswer::Removal`].
    PlanRemoval {
        hosts: Vec<String>,
        lost: bool,
    },
    /// Answered by [`AdminAnswer::Leaver`].
    Disable {
        user: String,
    },
    /// Answered by [`AdminAnswer::Disabled`], like `Disabled`.
    Enable {
        user: String,
    },
    Disabled,
    /// Has a host that lost its ledger serve without it. Answered by `Answer::Identity`.
    GoOn,
    /// Answered by [`AdminAnswer::Key`], unless it says otherwise.
    Key(KeyCall),
}

/// All but `Show` are for root on the host itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeyCall {
    Show,
    /// Answered by [`AdminAnswer::Secret`].
    Export,
    /// What `Export` gave is now safe on a disk.
    BackedUp(PublicKey),
    Restore(SecretKey),
    /// The key in force hands over to a new one, and every host follows.
    Replace,
    /// This host moves to a new key, and others when their roots `Accept` it.
    Recover,
    Accept(PublicKey),
}

impl AdminCall {
    pub fn changes_something(&self) -> bool {
        !matches!(self, Self::PlanRemoval { .. } | Self::Disabled | Self::Key(KeyCall::Show))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AdminAnswer {
    Removal(RemovalPlan),
    Leaver(Leaver),
    Disabled(Vec<DisabledUser>),
    Key(KeyStatus),
    Secret(SecretKey),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RemovalPlan {
    /// By the names that the lab has for them.
    pub hosts: Vec<String>,
    pub silent: Vec<String>,
    /// What a removal waits for: work that is on those hosts, or that only they can start elsewhere.
    pub awaited: Vec<Reservation>,
    /// What ends with them.
    pub ended: Vec<Reservation>,
    /// Waiting reservations and bookings that they keep, and that the removing host takes over.
    pub moved: Vec<Reservation>,
}

impl RemovalPlan {
    /// `2 running and 1 waiting`.
    pub fn awaited_in_words(&self) -> String {
        let active = self.awaited.iter().filter(|work| work.state == State::Active).count();
        let counts = [(active, "active"), (self.awaited.len() - active, "waiting")];
        let parts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, kind)| format!("{count} {kind}"))
            .collect();
        format!("{} {}", parts.join(" and "), if self.awaited.len() == 1 { "request" } else { "requests" })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaver {
    pub user: String,
    /// Waiting work and bookings, as they stood. Each ends when its keeper hears of this.
    pub ended: Vec<Reservation>,
    /// Keepers of some of those that are silent.
    pub silent_keepers: Vec<String>,
    /// Passes, tokens and sessions.
    pub revoked: u32,
    pub running: Vec<Reservation>,
    /// Cards with a process of theirs and no reservation, such as `gpu03:1`.
    pub unreserved: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DisabledUser {
    pub user: String,
    pub by: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyStatus {
    /// The public half of the key that the answering host follows.
    pub key: PublicKey,
    /// The answering host has the secret half.
    pub is_here: bool,
    pub holders: Vec<String>,
    pub backed_up: Option<Timestamp>,
    /// Members that follow another key, and those of which that is not known.
    pub following_another: Vec<String>,
    pub silent: Vec<String>,
}
