//! Whether anyone is using a card, judged from one reading as a person would judge it.

use gpushare_api::{
    policy,
    telemetry::{CardReading, GpuProcess, ProcessKind},
    words,
};
use gpushare_crdt::{Timestamp, records::Card};
use serde::{Deserialize, Serialize};

use crate::{CardSample, policy::Policy};

/// A graphics process this large is a renderer or a simulator, not a window on a desktop.
const RENDERER_MIB: u64 = 2048;
/// The utilization at which a card counts as in use with no work listed on it.
const LOADED_PERCENT: u32 = 10;
const LOADED_DESKTOP_PERCENT: u32 = 50;
/// An older driver counts its own share, up to a fortieth of the card, as used.
const DRIVER_SHARE: u64 = 40;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Idle,
    /// `users` have work on it. With `others`, so has someone or something that cannot be named.
    InUse {
        users: Vec<String>,
        others: bool,
    },
    /// Idle, and kept back after use without a reservation, from all but `user`.
    Cooling {
        user: Option<String>,
        until: Timestamp,
    },
    Unknown(String),
    Faulty(String),
}

impl Condition {
    /// The one user whose work explains all that is on the card.
    pub fn sole_user(&self) -> Option<&str> {
        match self {
            Self::InUse { users, others: false } if users.len() == 1 => Some(&users[0]),
            _ => None,
        }
    }
}

pub fn judge(reading: &CardReading, policy: &Policy) -> Condition {
    if let Some(fault) = &reading.fault {
        return Condition::Faulty(fault.clone());
    }
    if reading.card.mig {
        let instances = words::count(reading.mig_instances.len() as u64, "MIG instance");
        return Condition::Unknown(format!("split into {instances}, and not handed out whole"));
    }
    let listed = reading.processes.as_deref().unwrap_or_default();
    let work: Vec<&GpuProcess> = listed.iter().filter(|process| !is_desktop(process, policy)).collect();
    let hidden_memory = has_unexplained_memory(reading, listed, policy);
    if !work.is_empty() {
        let mut users: Vec<String> = work.iter().filter_map(|process| process.user.clone()).collect();
        users.sort();
        users.dedup();
        return Condition::InUse {
            users,
            others: hidden_memory || work.iter().any(|process| process.user.is_none()),
        };
    }
    let loaded = if listed.is_empty() { LOADED_PERCENT } else { LOADED_DESKTOP_PERCENT };
    let load = &reading.load;
    if hidden_memory || load.utilization_percent.is_some_and(|percent| percent >= loaded) {
        Condition::InUse { users: Vec::new(), others: true }
    } else if reading.processes.is_none() {
        Condition::Unknown("the driver does not list its processes".into())
    } else if load.memory_used_mib.is_none() && load.utilization_percent.is_none() {
        Condition::Unknown("the driver gives neither its memory use nor its utilization".into())
    } else {
        Condition::Idle
    }
}

/// The memory of a shared card that one more sharer may have. Each user is charged the more of what they
/// declared and what they use, so that jobs that have not allocated yet are counted.
pub fn shareable_mib(card: &Card, sample: &CardSample, sharers: &[(&str, u64)]) -> u64 {
    let users: std::collections::BTreeSet<&str> = sharers.iter().map(|(user, _)| *user).collect();
    // A container's processes are root's, and count as a holder's.
    let is_stranger = |user: &String| user != "root" && !users.contains(user.as_str());
    match &sample.condition {
        Condition::InUse { users, .. } if users.iter().any(is_stranger) => return 0,
        Condition::Unknown(_) | Condition::Faulty(_) => return 0,
        Condition::Idle | Condition::InUse { .. } | Condition::Cooling { .. } => {}
    }
    let charge = |&user: &&str| {
        let declared = sharers.iter().filter(|(sharer, _)| *sharer == user).map(|(_, mib)| *mib);
        let own = sample.processes.iter().filter(|process| process.user.as_deref() == Some(user));
        declared
            .fold(0, u64::saturating_add)
            .max(own.filter_map(|process| process.memory_mib).fold(0, u64::saturating_add))
    };
    // What the driver keeps for itself is not in `used`. A first share may still be as large as the card is sold.
    let drivers = sample.load.memory_reserved_mib.filter(|_| !sharers.is_empty()).unwrap_or(0);
    let taken = sample.load.memory_used_mib.unwrap_or(0).saturating_add(drivers);
    let charged = users.iter().map(charge).fold(0, u64::saturating_add).max(taken);
    card.memory_total_mib.unwrap_or(0).saturating_sub(charged)
}

pub(crate) fn is_desktop(process: &GpuProcess, policy: &Policy) -> bool {
    let command = process.name.as_deref().unwrap_or_default();
    // Some drivers give the whole command line, and a path may hold spaces.
    let path = command.split(" -").next().unwrap_or(command);
    let program = path.rsplit(['/', '\\']).next().unwrap_or(path);
    if policy.names(policy::BUSY_IGNORE).iter().any(|ignored| ignored.eq_ignore_ascii_case(program)) {
        return true;
    }
    match process.kind {
        ProcessKind::Graphics => process.memory_mib.is_none_or(|mib| mib < RENDERER_MIB),
        // Windows lists every window like this.
        ProcessKind::Both => command.is_empty() && process.memory_mib.is_none(),
        ProcessKind::Compute => false,
    }
}

fn has_unexplained_memory(reading: &CardReading, listed: &[GpuProcess], policy: &Policy) -> bool {
    let explained =
        listed.iter().try_fold(0u64, |sum, process| Some(sum.saturating_add(process.memory_mib?)));
    let (Some(used), Some(explained)) = (reading.load.memory_used_mib, explained) else {
        return false;
    };
    let drivers = match reading.load.memory_reserved_mib {
        Some(_) => 0,
        None => reading.card.memory_total_mib.unwrap_or(0) / DRIVER_SHARE,
    };
    used.saturating_sub(explained).saturating_sub(drivers) > policy.number(policy::BUSY_MEMORY)
}
