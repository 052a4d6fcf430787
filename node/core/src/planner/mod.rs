//! Who gets which GPUs, when, and why not sooner: a pure function of the lab's state and the time.
//!
//! Requests are taken in order of arrival. One that cannot start gets a held start time, and a later one
//! may pass it only if that delays nobody. The plan is advice: safety never rests on it.

mod explain;
mod suitability;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BTreeSet;

use gpushare_api::Reason;
use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    records::{Card, CardRef, Needs},
};
pub use suitability::{names_card, suits};
use timeline::Timeline;

use crate::limits;

/// All that a plan depends on. Times are on the clock of the host that plans.
#[derive(Clone, Debug, Default)]
pub struct Lab<'a> {
    /// In the same order on every host, since ties go to the first.
    pub hosts: Vec<Host<'a>>,
    /// In order of arrival.
    pub line: Vec<Waiting<'a>>,
    /// Keepers and hosts that are both up but cannot reach each other.
    pub cut: BTreeSet<(HostId, HostId)>,
}

#[derive(Clone, Debug)]
pub struct Host<'a> {
    pub id: HostId,
    pub name: &'a str,
    pub is_up: bool,
    pub slots: Vec<Slot<'a>>,
}

#[derive(Clone, Debug)]
pub struct Slot<'a> {
    pub card: &'a Card,
    pub state: Availability<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability<'a> {
    Free,
    /// `None` for an overrun, whose end nobody knows.
    Held {
        until: Option<Timestamp>,
    },
    /// Offered, and not yet granted.
    Promised {
        until: Timestamp,
    },
    /// In use without a reservation. With `sole`, all of that use is `user`'s.
    Busy {
        user: Option<&'a str>,
        sole: bool,
        free_mib: Option<u64>,
    },
    Unusable,
}

#[derive(Clone, Debug)]
pub struct Waiting<'a> {
    pub key: RequestKey,
    pub user: &'a str,
    pub needs: &'a Needs,
    /// How long it is expected to hold its GPUs.
    pub millis: u64,
    pub now_or_never: bool,
    /// A host to take, if it has room, over the best fit.
    pub prefer: Option<HostId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Only until this host has nothing left to give, and without reasons.
    StartsOn(HostId),
    Everything,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order of the line.
    pub decisions: Vec<Decision>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub key: RequestKey,
    /// `None` if no start can be foreseen.
    pub placement: Option<Placement>,
    pub reason: Option<Reason>,
    /// It would have room if requests that are about to start elsewhere, or not at all, left it.
    pub is_contested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub host: HostId,
    pub cards: Vec<CardRef>,
    /// `None` for now.
    pub starts: Option<Timestamp>,
}

impl Plan {
    pub fn starts_now(self) -> impl Iterator<Item = (RequestKey, Placement)> {
        let placed =
            self.decisions.into_iter().filter_map(|decision| Some((decision.key, decision.placement?)));
        placed.filter(|(_, placement)| placement.starts.is_none())
    }
}

pub fn plan(lab: &Lab, now: Timestamp, depth: Depth) -> Plan {
    let mut timeline = Timeline::new(lab, now);
    let mut decisions = Vec::new();
    let mut held_starts = 0;
    for waiting in &lab.line {
        if matches!(depth, Depth::StartsOn(host) if !timeline.has_anything_left_on(host)) {
            break;
        }
        let mut decision = Decision {
            key: waiting.key,
            placement: timeline.start_now(waiting),
            reason: None,
            is_contested: false,
        };
        if depth == Depth::Everything {
            let (reason, is_contested) = explain::why(&timeline, waiting, decision.placement.as_ref());
            (decision.reason, decision.is_contested) = (Some(reason), is_contested);
        }
        if decision.placement.is_none() && !waiting.now_or_never && held_starts < limits::HELD_STARTS {
            decision.placement = timeline.hold_start(waiting);
            held_starts += usize::from(decision.placement.is_some());
        }
        decisions.push(decision);
    }
    Plan { decisions }
}
