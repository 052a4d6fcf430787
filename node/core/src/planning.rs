//! What this host hands the planner: the view, the telemetry and its own offers, on its own clock.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::Reason;
use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    records::{CardRef, Grant, Length, Request},
};

use crate::{
    node::Node,
    occupancy::Condition,
    planner::{Availability, Decision, Depth, Host, Lab, Slot, Waiting, plan},
};

/// What the plan says of each waiting request, with its place in line.
pub(crate) type Outlook = BTreeMap<RequestKey, (u32, Decision)>;

impl Node {
    /// Whether this host has a card that a plan could give out now.
    pub(crate) fn has_spare_card(&self) -> bool {
        let cards = self.own_sample().map_or(&[][..], |sample| &sample.cards);
        cards.iter().any(|card| {
            (card.condition == Condition::Idle || card.condition.sole_user().is_some())
                && !self.is_granted(&card.uuid)
        })
    }

    pub(crate) fn lab_for_planner(&self) -> Lab<'_> {
        let roster = self.view.roster();
        let promises = self.promises();
        let host = |id: HostId| {
            let promised = promises.get(&id).map_or(&[][..], Vec::as_slice);
            Some(Host {
                id,
                name: roster.known_name(id)?,
                is_up: self.is_up(id),
                slots: self.slots(id, promised),
            })
        };

        let mut cut = BTreeSet::new();
        for other in roster.hosts().filter(|&other| self.is_up(other)) {
            if !self.is_linked(other) {
                cut.extend([(self.me, other), (other, self.me)]);
            } else if self.granter.is_backing_off(other) {
                cut.insert((other, self.me));
            }
        }

        let offered: BTreeSet<RequestKey> = self.granter.offers.values().map(|offer| offer.request).collect();
        let line = self.view.line().filter(|key| {
            self.is_up(key.keeper) && !offered.contains(key) && !self.granter.declined.contains_key(key)
        });
        let line = line.filter_map(|key| {
            let entry = self
                .view
                .entry(key)
                .filter(|entry| entry.grant.is_none() && self.view.cancel_of(entry).is_none())?;
            Some(self.waiting(key, entry.request?))
        });
        Lab { hosts: roster.hosts().filter_map(host).collect(), line: line.collect(), cut }
    }

    pub(crate) fn waiting<'a>(&self, key: RequestKey, request: &'a Request) -> Waiting<'a> {
        Waiting {
            key,
            user: &request.claim.user,
            needs: &request.needs,
            millis: self.planned_millis(key, request),
            now_or_never: request.now_or_never,
            prefer: self.granter.has_waited_for_others(key, self.now.uptime).then_some(self.me),
        }
    }

    fn planned_millis(&self, key: RequestKey, request: &Request) -> u64 {
        match request.length {
            Length::Seconds(seconds) => seconds * 1000,
            Length::Until(until) => self.local_time(key.keeper, until).millis_since(self.now.wall),
            Length::Open => self.view.policy().default_seconds() * 1000,
        }
    }

    /// Cards that are offered and not yet granted, by host: this host's offers, and other hosts' as far as
    /// bindings show them.
    fn promises(&self) -> BTreeMap<HostId, Vec<(&[CardRef], Timestamp)>> {
        let own = self.granter.offers.values().map(|offer| (self.me, offer.request, &offer.cards));
        let others = self.view.bound().filter_map(|key| {
            let binding = self.view.request(key)?.binding()?;
            let is_open = binding.host != self.me && self.view.grant(binding.host, binding.offer).is_none();
            (is_open && self.is_up(key.keeper)).then_some((binding.host, key, &binding.cards))
        });
        let mut promises = BTreeMap::<HostId, Vec<_>>::new();
        for (host, key, cards) in own.chain(others) {
            let millis = self.view.request(key).map_or(0, |request| self.planned_millis(key, request));
            promises
                .entry(host)
                .or_default()
                .push((cards.as_slice(), self.now.wall.plus_millis(millis as i64)));
        }
        promises
    }

    fn slots(&self, host: HostId, promises: &[(&[CardRef], Timestamp)]) -> Vec<Slot<'_>> {
        let cards = self.view.cards(host);
        let sample = self.sample_of(host);
        let grants: Vec<&Grant> = self.view.live_grants(host).collect();
        let slots = cards.iter().map(|card| {
            let has_card = |cards: &[CardRef]| cards.iter().any(|held| held.uuid == card.uuid);
            let sample = sample.and_then(|sample| sample.card(&card.uuid));
            let state = match sample.map(|sample| &sample.condition) {
                None | Some(Condition::Unknown(_) | Condition::Faulty(_)) => Availability::Unusable,
                _ if let Some(grant) = grants.iter().find(|grant| has_card(&grant.cards)) => {
                    Availability::Held { until: self.planned_end(host, grant) }
                }
                _ if let Some(&(_, until)) = promises.iter().find(|(cards, _)| has_card(cards)) => {
                    Availability::Promised { until }
                }
                Some(Condition::Idle) => Availability::Free,
                Some(condition @ Condition::InUse { users, .. }) => {
                    let used = sample.and_then(|sample| sample.load.memory_used_mib);
                    Availability::Busy {
                        user: users.first().map(String::as_str),
                        sole: condition.sole_user().is_some(),
                        free_mib: card
                            .memory_total_mib
                            .zip(used)
                            .map(|(total, used)| total.saturating_sub(used)),
                    }
                }
            };
            Slot { card, state }
        });
        slots.collect()
    }

    /// When a live grant is expected to end. `None` for a command that has outlasted what was expected of it.
    pub(crate) fn planned_end(&self, host: HostId, grant: &Grant) -> Option<Timestamp> {
        let ends = match grant.term {
            Some(term) if host == self.me => self.now.wall.plus_millis(self.millis_left(&term) as i64),
            Some(term) => self.local_time(host, term.ends),
            None => self.local_time(host, grant.starts).plus_seconds(self.view.policy().default_seconds()),
        };
        (grant.claim.tether.is_none() || ends > self.now.wall).then_some(ends)
    }

    pub(crate) fn outlook(&self) -> Outlook {
        let plan = plan(&self.lab_for_planner(), self.now.wall, Depth::Everything);
        let mut decisions: BTreeMap<RequestKey, Decision> =
            plan.decisions.into_iter().map(|decision| (decision.key, decision)).collect();
        let roster = self.view.roster();
        let waiting = self.view.line().filter(|&key| {
            self.view
                .entry(key)
                .is_some_and(|entry| entry.grant.is_none() && self.view.cancel_of(&entry).is_none())
        });
        let outlook = waiting.zip(1..).map(|(key, place)| {
            let decision = decisions.remove(&key).unwrap_or_else(|| {
                // It was left out of the plan: its keeper is away, or this host is dealing with it.
                let reason = match self.is_up(key.keeper) {
                    true => Reason::Starting { host: roster.name(self.me) },
                    false => Reason::KeeperSilent { host: roster.name(key.keeper) },
                };
                Decision { key, placement: None, reason: Some(reason), is_contested: true }
            });
            (key, (place, decision))
        });
        outlook.collect()
    }
}
