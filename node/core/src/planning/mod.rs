//! What this host hands the planner: the view, the telemetry and its own offers, on its own clock.

mod lab;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering,
};

use gpushare_api::{Priority, Reason, policy};
use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    records::{Appointment, Grant, Length, Request},
};
pub(crate) use lab::{Lending, is_preemptible};

use crate::{
    limits,
    node::Node,
    occupancy::Condition,
    planner::{Decision, Depth, Placement, Plan, Waiting, plan},
};

/// What the plan says of each waiting request, with its place in line.
pub(crate) type Outlook = BTreeMap<RequestKey, (u32, Decision)>;

impl Node {
    /// Whether this host has a card that a plan could give out now.
    pub(crate) fn has_spare_card(&self) -> bool {
        let cards = self.own_sample().map_or(&[][..], |sample| &sample.cards);
        cards.iter().any(|card| match self.view.grants_on(self.me, &card.uuid).next() {
            Some(grant) => grant.portion.share_mib > 0 || is_preemptible(grant),
            None => {
                matches!(card.condition, Condition::Idle | Condition::Cooling { .. })
                    || card.condition.sole_user().is_some()
            }
        })
    }

    /// Those of `keys` that a host could make an offer for now.
    pub(crate) fn servable(
        &self,
        keys: impl Iterator<Item = RequestKey>,
    ) -> impl Iterator<Item = Waiting<'_>> {
        let offered: BTreeSet<RequestKey> = self.granter.offers.values().map(|offer| offer.request).collect();
        let open = keys.filter(move |key| {
            self.is_up(key.keeper) && !offered.contains(key) && !self.granter.declined.contains_key(key)
        });
        open.filter_map(|key| Some(self.waiting(key, self.still_waiting(key)?)))
    }

    /// One of the line, unless another ledger shows it granted or cancelled.
    fn still_waiting(&self, key: RequestKey) -> Option<&Request> {
        let request = self.view.request(key)?;
        let is_plain = !self.view.is_mentioned_elsewhere(key)
            && request.claim.task().is_none()
            && !request.claim.may_requeue();
        let is_waiting = match is_plain {
            true => self.view.roster().speaks_for(key.keeper, &request.claim.user),
            false => self
                .view
                .entry(key)
                .is_some_and(|entry| entry.grant.is_none() && self.view.cancel_of(&entry).is_none()),
        };
        is_waiting.then_some(request)
    }

    pub(crate) fn line(&self) -> Vec<Waiting<'_>> {
        self.servable(self.view.line()).collect()
    }

    /// The line with this request in it, in place of any under its key.
    pub(crate) fn line_with<'a>(&'a self, key: RequestKey, request: &'a Request) -> Vec<Waiting<'a>> {
        let (mut line, waiting) = (self.line(), self.waiting(key, request));
        match line.iter_mut().find(|other| other.key == key) {
            Some(other) => *other = waiting,
            None => line.push(waiting),
        }
        line
    }

    pub(crate) fn waiting<'a>(&'a self, key: RequestKey, request: &'a Request) -> Waiting<'a> {
        let waited = self.granter.waited_for_others(key, self.now.uptime);
        let patience = || self.view.policy().millis(policy::PREEMPT_GRACE) + limits::JOB_CHECK;
        let appointment = request.keeping.appointment.as_ref();
        Waiting {
            groups: self.view.rules().groups_of(&request.claim.user),
            since: self.local_time(key.keeper, request.claim.submitted).min(self.now.wall),
            appointment: appointment
                .map(|appointment| (self.local_time(key.keeper, appointment.starts), appointment)),
            prefer: waited.map(|_| self.me),
            insists: waited.is_some_and(|waited| waited > patience()),
            ..Waiting::new(key, request, self.planned_millis(key, request))
        }
    }

    pub(crate) fn plan(&self, line: Vec<Waiting>, depth: Depth) -> Plan {
        let plan = plan(&self.lab_for(&line, Lending::Preemptible), line, self.now.wall, depth);
        self.planner_steps.fetch_add(plan.steps, Ordering::Relaxed);
        plan
    }

    /// The sum of [`Plan::steps`] for offers and answers since it booted, by which tests guard what a job costs.
    pub fn planner_steps(&self) -> usize {
        self.planner_steps.load(Ordering::Relaxed)
    }

    fn planned_millis(&self, key: RequestKey, request: &Request) -> u64 {
        match request.length {
            Length::Seconds(seconds) => seconds * 1000,
            Length::Until(until) => self.local_time(key.keeper, until).millis_since(self.now.wall),
            Length::Open => self.view.policy().default_seconds() * 1000,
        }
    }

    /// When the time that a grant was promised is up.
    pub(crate) fn promised_end(&self, host: HostId, grant: &Grant) -> Option<Timestamp> {
        grant.term.map(|term| match host == self.me {
            true => self.now.wall.plus_millis(self.millis_left(&term) as i64),
            false => self.local_time(host, term.ends),
        })
    }

    /// When a live grant is expected to end. `None` for a command that has outlasted what was expected of it.
    pub(crate) fn planned_end(&self, host: HostId, grant: &Grant) -> Option<Timestamp> {
        if grant.run.pending {
            let millis = self
                .view
                .request(grant.request)
                .map_or(0, |request| self.planned_millis(grant.request, request));
            return Some(self.now.wall.plus_millis(millis as i64));
        }
        let usual = || self.local_time(host, grant.starts).plus_seconds(self.view.policy().default_seconds());
        let ends = self.promised_end(host, grant).unwrap_or_else(usual);
        (!grant.claim.is_command() || ends > self.now.wall).then_some(ends)
    }

    pub(crate) fn outlook(&self) -> Outlook {
        self.outlook_from(self.plan(self.line(), Depth::Everything))
    }

    pub(crate) fn outlook_from(&self, plan: Plan) -> Outlook {
        let mut outlook: Outlook = plan
            .decisions
            .into_iter()
            .zip(1..)
            .map(|(decision, place)| (decision.key, (place, decision)))
            .collect();
        // These were left out of the plan: their keeper is away, or this host is dealing with them.
        let left_out: Vec<RequestKey> = self.view.line().filter(|key| !outlook.contains_key(key)).collect();
        for key in left_out {
            let (is_up, name) = (self.is_up(key.keeper), |host| self.view.roster().name(host));
            if self.still_waiting(key).is_some() && (is_up || self.view.successor(key).is_none()) {
                let reason = if is_up {
                    Reason::Starting { host: name(self.me) }
                } else {
                    Reason::KeeperSilent { host: name(key.keeper) }
                };
                let (priority, standing) = (Priority::FairShare, Default::default());
                let decision = Decision {
                    key,
                    priority,
                    standing,
                    placement: None,
                    reason: Some(reason),
                    is_contested: true,
                };
                outlook.insert(key, (if is_up { 1 } else { outlook.len() as u32 + 1 }, decision));
            }
        }
        outlook
    }
}

pub(crate) fn appointment_at(placement: &Placement, starts: Timestamp, is_booking: bool) -> Appointment {
    let parts =
        placement.parts.iter().map(|(host, cards)| (*host, cards.iter().map(|card| card.index).collect()));
    let uuids = placement.parts.iter().map(|(_, cards)| cards.iter().map(|card| card.uuid.clone()).collect());
    Appointment { starts, parts: parts.collect(), uuids: uuids.collect(), is_booking }
}
