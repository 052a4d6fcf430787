//! The whole lab, as one host sees it.

use std::net::SocketAddr;

use gpushare_crdt::{
    HostId, RequestId, Timestamp,
    records::{Card, Driver, Machine, hosts_called},
};
use serde::{Deserialize, Serialize};

use crate::telemetry::{GpuLoad, GpuProcess, MachineLoad, MigInstance};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Status {
    /// By name, with numbers in their natural order.
    pub hosts: Vec<HostStatus>,
    /// The host that answered.
    pub seen_from: String,
    /// Requests that wait.
    pub waiting: u32,
    /// The caller's.
    pub unread_messages: u32,
    /// What someone should look into, each with its next step.
    pub warnings: Vec<String>,
    pub dropped: Dropped,
    #[serde(default)]
    pub boosts: Vec<crate::Boost>,
    /// Drains, now and to come, and who may use what.
    #[serde(default)]
    pub rules: Vec<crate::CardRuling>,
    /// Cards that are out of service until `resume`.
    #[serde(default)]
    pub faults: Vec<CardFault>,
}

impl Status {
    /// The host with this name, or else all those of whose names it is the short or the full form.
    pub fn hosts_called(&self, name: &str) -> Vec<&HostStatus> {
        hosts_called(name, self.hosts.iter().map(|host| (host.name.as_str(), host)))
    }

    /// The first of [`Self::hosts_called`].
    pub fn host(&self, name: &str) -> Option<&HostStatus> {
        self.hosts_called(name).first().copied()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct CardFault {
    pub host: String,
    pub index: u32,
    pub uuid: String,
    pub cause: String,
    pub xid: Option<u32>,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct HostStatus {
    pub name: String,
    pub state: HostState,
    pub gpus: Vec<GpuStatus>,
    /// The other scheduler that has it. Such a host is only watched, and need not be a member.
    #[serde(default)]
    pub managed_by: Option<crate::Scheduler>,
    pub id: HostId,
    pub addresses: Vec<SocketAddr>,
    pub version: Option<String>,
    pub simulated: bool,
    pub has_lab_key: bool,
    /// The URL of its web page, if it serves one.
    #[serde(default)]
    pub web: Option<String>,
    /// The only users whom the lab lets it speak for. Null for anyone.
    pub trusted_for: Option<Vec<String>>,
    /// The only users whose jobs it runs. Null for anyone's.
    pub runs_only_for: Option<Vec<String>>,
    /// How long it has been silent. Null if it is up, or has not been heard since the answering daemon started.
    pub silent_for_s: Option<u64>,
    /// It is heard only through other hosts, so requests kept by the answering host cannot go to it.
    pub relayed: bool,
    /// Why it has no GPUs, why they cannot be read, or what still holds a driver that it has let go of.
    pub gpu_problem: Option<String>,
    /// Its daemon has closed the NVIDIA driver for a drain. Null for one that never does.
    #[serde(default)]
    pub has_let_go: Option<bool>,
    #[serde(flatten)]
    pub driver: Driver,
    #[serde(flatten)]
    pub machine: Machine,
    #[serde(flatten)]
    pub load: MachineLoad,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    Up,
    Silent,
    Draining,
    Drained,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct GpuStatus {
    #[serde(flatten)]
    pub card: Card,
    pub state: GpuState,
    /// Why it is busy, unknown or faulty.
    pub detail: Option<String>,
    /// If a rule keeps the caller from it, the users and `@groups` that the rule names.
    #[serde(default)]
    pub only_for: Vec<String>,
    pub holders: Vec<Holder>,
    pub processes: Vec<GpuProcess>,
    #[serde(flatten)]
    pub load: GpuLoad,
    pub mig_instances: Vec<MigInstance>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    Free,
    Held,
    /// In use without a reservation.
    Busy,
    /// Its host is silent, its readings do not show whether it is in use, or it is split by MIG.
    Unknown,
    Faulty,
    Drained,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Holder {
    pub id: RequestId,
    pub user: String,
    pub ends: Option<Timestamp>,
    pub note: Option<String>,
    /// It holds only this much of the card, beside other sharers.
    pub share_mib: Option<u64>,
    /// It is waiting for its other hosts to grant too.
    #[serde(default)]
    pub pending: bool,
    pub idle: Option<crate::Idle>,
    #[serde(default)]
    pub preemptible: bool,
}

/// What the answering daemon has thrown away since it started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Dropped {
    /// Changes or samples whose signature is not their author's.
    pub forged: u64,
    /// Changes that it already had. Some are normal, since any member relays any ledger.
    pub replayed: u64,
    /// Changes or messages that are cut short or make no sense.
    pub malformed: u64,
    pub oversized: u64,
    /// Changes that came before those that they follow. They are fetched again.
    pub early: u64,
    /// Changes that contradict those held.
    pub forked: u64,
    /// Changes and records that only a newer version can read.
    pub unreadable: u64,
    /// Messages and changes from hosts that are not members.
    pub strangers: u64,
    /// Changes of a ledger that grew faster than the limit. They are fetched again.
    #[serde(default)]
    pub throttled: u64,
}
