//! The lab as the planner sees it: what is on each card, and what everyone has used.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::policy;
use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    planted::Fault,
    records::{Card, CardRef, Grant, Portion, Request},
};

use crate::{
    CardSample,
    node::Node,
    occupancy::{Condition, shareable_mib},
    planner::{
        Account, Availability, Displacement, Host, Lab, Load, People, Room, Slot, Tenancy, Waiting, decayed,
        part_of,
    },
};

/// Which held cards a plan may give to others.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lending {
    Preemptible,
    /// Also those that are idle or past their time, to find out whether anyone waits for them.
    Wasted,
}

/// A grant, or an offer that may become one.
#[derive(Clone, Copy)]
struct Tenant<'a> {
    tenancy: Tenancy<'a>,
    cards: &'a [CardRef],
    portion: Portion,
    /// `None` for an offer, and for a part that has not started.
    grant: Option<&'a Grant>,
}

pub(crate) fn is_preemptible(grant: &Grant) -> bool {
    (grant.claim.preemptible || (Fault::PreemptAnyJob.is_planted() && grant.claim.job.is_some()))
        && !grant.run.pending
}

impl Node {
    pub(crate) fn lab_for<'a>(&'a self, line: &[Waiting<'a>], lending: Lending) -> Lab<'a> {
        let roster = self.view.roster();
        let (mut promises, mut people) = (self.promises(), self.people(line));
        let host = |id: HostId| {
            let mut tenants = promises.remove(&id).unwrap_or_default();
            tenants.extend(self.view.outer_grants(id).map(|grant| Tenant {
                tenancy: self.tenancy_of(id, grant),
                cards: &grant.cards,
                portion: grant.portion,
                grant: Some(grant).filter(|grant| !grant.run.pending),
            }));
            let sample = self.sample_of(id).filter(|_| self.is_managed_elsewhere(id).is_none());
            let slot = |card| {
                self.slot(id, card, sample.and_then(|sample| sample.card(&card.uuid)), &tenants, lending)
            };
            let slots: Vec<Slot> = self.view.cards(id).iter().map(slot).collect();
            people.tenancies.extend(tenants.iter().map(|tenant| tenant.tenancy));
            people.tenancies.extend(slots.iter().filter_map(|slot| self.unreserved_tenancy(slot)));
            Some(Host {
                id,
                name: roster.known_name(id)?,
                is_up: self.is_up(id),
                managed_by: self.manager_of(id),
                runs: self.view.runs(id),
                slots,
                room: self.room(id, &tenants),
                rules: self.view.rules().on(id),
            })
        };
        let hosts = roster.hosts().filter_map(host).collect();
        let mut cut = BTreeSet::new();
        for other in roster.hosts().filter(|&other| self.is_up(other)) {
            if !self.is_linked(other) {
                cut.extend([(self.me, other), (other, self.me)]);
            } else if self.granter.is_backing_off(other) {
                cut.insert((other, self.me));
            }
        }
        Lab { hosts, cut, people }
    }

    fn people<'a>(&'a self, line: &[Waiting<'a>]) -> People<'a> {
        let (settings, rules) = (self.view.policy(), self.view.rules());
        let half_life_ms = settings.millis(policy::FAIR_HALF_LIFE);
        let here = |host, time| self.local_time(host, time).min(self.now.wall);
        let account = |user: &'a str| {
            let spent = || {
                self.view.hosts().filter_map(|(host, ledger)| {
                    ledger.spent.get(user).map(|spent| (spent.gpu_ms, here(host, spent.at)))
                })
            };
            let last_held = spent().map(|(_, at)| at).max().unwrap_or_default();
            Account {
                spent_ms: spent()
                    .map(|(gpu_ms, at)| decayed(gpu_ms as f64, at, last_held, half_life_ms))
                    .sum(),
                last_held,
                weight: rules.weight_of(user),
                boosted_until: rules.boost_of(user).and_then(|terms| terms.until),
                limits: rules.limits_of(user),
            }
        };
        let mut accounts = BTreeMap::new();
        for user in line.iter().map(Waiting::user) {
            accounts.entry(user).or_insert_with(|| account(user));
        }
        People {
            accounts,
            tenancies: Vec::new(),
            last_ending: self
                .view
                .hosts()
                .map(|(host, ledger)| here(host, ledger.last_spent))
                .max()
                .unwrap_or_default(),
            half_life_ms,
            long_wait_ms: settings.millis(policy::FAIR_LONG_WAIT),
        }
    }

    /// The part of a grant that has not been charged yet.
    pub(crate) fn tenancy_of<'a>(&'a self, host: HostId, grant: &'a Grant) -> Tenancy<'a> {
        let starts = self.local_time(host, grant.starts);
        Tenancy {
            user: &grant.claim.user,
            groups: self.view.rules().groups_of(&grant.claim.user),
            gpus: self.gpus_in(host, &grant.cards, grant.portion),
            from: grant.watch.charged_until.map_or(starts, |until| self.local_time(host, until)),
            until: self.planned_end(host, grant),
            waited_ms: starts.millis_since(self.local_time(grant.request.keeper, grant.claim.submitted)),
            is_preemptible: grant.claim.preemptible,
        }
    }

    fn gpus_in(&self, host: HostId, cards: &[CardRef], portion: Portion) -> f64 {
        if portion.share_mib == 0 {
            return cards.len() as f64;
        }
        let held =
            self.view.cards(host).iter().filter(|card| cards.iter().any(|held| held.uuid == card.uuid));
        held.map(|card| part_of(card, portion.share_mib)).sum()
    }

    /// It counts as held. Its time is charged by its own host.
    fn unreserved_tenancy<'a>(&'a self, slot: &Slot<'a>) -> Option<Tenancy<'a>> {
        let Availability::Busy { user: Some(user), .. } = slot.state else { return None };
        let (groups, from) = (self.view.rules().groups_of(user), Timestamp::from_millis(i64::MAX));
        Some(Tenancy { user, groups, gpus: 1.0, from, until: None, waited_ms: 0, is_preemptible: false })
    }

    /// Cards that are offered and not yet granted, by host: this host's offers, and other hosts' as far as
    /// bindings show them.
    fn promises(&self) -> BTreeMap<HostId, Vec<Tenant<'_>>> {
        let own = self.granter.offers.values().map(|offer| (self.me, offer.request, &offer.cards));
        let bound = self.view.bound().filter(|key| self.is_up(key.keeper));
        let others = bound.filter_map(|key| Some((key, self.view.request(key)?.binding()?))).flat_map(
            |(key, binding)| {
                let open = binding
                    .parts
                    .iter()
                    .filter(|part| part.host != self.me && self.view.grant(part.host, part.offer).is_none());
                open.map(move |part| (part.host, key, &part.cards))
            },
        );
        let mut promises = BTreeMap::<HostId, Vec<_>>::new();
        for (host, key, cards) in own.chain(others) {
            promises
                .entry(host)
                .or_default()
                .extend(self.view.request(key).map(|request| self.promise(host, key, request, cards)));
        }
        promises
    }

    fn promise<'a>(
        &'a self,
        host: HostId,
        key: RequestKey,
        request: &'a Request,
        cards: &'a [CardRef],
    ) -> Tenant<'a> {
        let (waiting, portion, now) = (self.waiting(key, request), request.needs.portion, self.now.wall);
        let tenancy = Tenancy {
            user: waiting.user(),
            groups: waiting.groups,
            gpus: if portion.inside.is_some() { 0.0 } else { self.gpus_in(host, cards, portion) },
            from: now,
            until: Some(now.plus_millis(waiting.millis as i64)),
            waited_ms: now.millis_since(waiting.since),
            is_preemptible: waiting.is_preemptible(),
        };
        Tenant { tenancy, cards, portion, grant: None }
    }

    fn room(&self, host: HostId, tenants: &[Tenant]) -> Room {
        let machine = self.view.profile(host).map(|profile| &profile.machine);
        let ram_mib = machine.and_then(|machine| machine.ram_total_mib).unwrap_or(0);
        let used = self.sample_of(host).and_then(|sample| sample.load.ram_used_mib).unwrap_or(0);
        let declaring =
            tenants.iter().filter(|tenant| (tenant.portion.cpus, tenant.portion.ram_mib) != (0, 0));
        let load = |tenant: &Tenant| Load {
            from: self.now.wall,
            until: tenant.tenancy.until,
            cpus: tenant.portion.cpus,
            ram_mib: tenant.portion.ram_mib,
            is_preemptible: tenant.tenancy.is_preemptible,
        };
        Room {
            cpus: machine.and_then(|machine| machine.cpu_count).unwrap_or(0),
            ram_mib,
            ram_free_mib: ram_mib.saturating_sub(used),
            loads: declaring.map(load).collect(),
        }
    }

    fn slot<'a>(
        &'a self,
        host: HostId,
        card: &'a Card,
        sample: Option<&'a CardSample>,
        tenants: &[Tenant<'a>],
        lending: Lending,
    ) -> Slot<'a> {
        let on_it: Vec<&Tenant> =
            tenants.iter().filter(|tenant| tenant.cards.iter().any(|held| held.uuid == card.uuid)).collect();
        let claims = on_it.iter().filter(|tenant| !tenant.tenancy.is_preemptible).filter_map(|tenant| {
            match tenant.grant {
                Some(grant) => self.promised_end(host, grant),
                None => tenant.tenancy.until,
            }
        });
        let profile = self.view.profile(host);
        let state = match sample {
            _ if profile.is_some_and(|profile| !profile.shares(&card.uuid)) => Availability::Unusable,
            // The drain keeps it for now, and what is booked for afterwards keeps its place.
            Some(CardSample { condition: Condition::Unknown(_), .. })
                if on_it.is_empty() && profile.is_some_and(|profile| profile.has_let_go == Some(true)) =>
            {
                Availability::Free
            }
            None | Some(CardSample { condition: Condition::Unknown(_) | Condition::Faulty(_), .. }) => {
                Availability::Unusable
            }
            Some(sample)
                if on_it.is_empty()
                    && sample.condition != Condition::Idle
                    && self.is_being_vacated(host, &card.uuid) =>
            {
                Availability::Lent { cost: Displacement::Leaving, except: None, until: Some(self.now.wall) }
            }
            Some(sample) if on_it.is_empty() => self.unheld(host, card, sample),
            Some(sample) => self
                .lent(host, card, &on_it, lending)
                .unwrap_or_else(|| self.held(host, card, sample, &on_it)),
        };
        Slot { card, state, claimed_until: claims.max() }
    }

    fn unheld<'a>(&self, host: HostId, card: &Card, sample: &'a CardSample) -> Availability<'a> {
        match &sample.condition {
            Condition::Idle => Availability::Free,
            Condition::Cooling { user, until } => {
                Availability::Cooling { user: user.as_deref(), until: self.local_time(host, *until) }
            }
            condition @ Condition::InUse { users, .. } => Availability::Busy {
                user: users.first().map(String::as_str),
                sole: condition.sole_user().is_some(),
                free_mib: card
                    .memory_total_mib
                    .zip(sample.load.memory_used_mib)
                    .map(|(total, used)| total.saturating_sub(used)),
            },
            Condition::Unknown(_) | Condition::Faulty(_) => Availability::Unusable,
        }
    }

    fn held<'a>(
        &self,
        host: HostId,
        card: &Card,
        sample: &CardSample,
        on_it: &[&Tenant],
    ) -> Availability<'a> {
        // An idle card whose holder has been warned is expected back when the grace ends.
        let ends = |tenant: &Tenant| {
            let idle =
                tenant.grant.and_then(|grant| grant.idle_card(&card.uuid)).filter(|idle| !idle.is_occupied);
            let passes = idle.and_then(|idle| idle.grace_ends).map(|time| self.local_time(host, time));
            tenant.tenancy.until.map(|until| passes.map_or(until, |passes| passes.min(until)))
        };
        let until =
            on_it.iter().try_fold(Timestamp::default(), |latest, tenant| Some(latest.max(ends(tenant)?)));
        let is_promised = on_it.iter().all(|tenant| tenant.grant.is_none());
        if on_it.iter().all(|tenant| tenant.portion.share_mib > 0) {
            let sharers: Vec<_> =
                on_it.iter().map(|tenant| (tenant.tenancy.user, tenant.portion.share_mib)).collect();
            return Availability::Shared {
                free_mib: shareable_mib(card, sample, &sharers),
                is_promised,
                until,
            };
        }
        match until {
            Some(until) if is_promised => Availability::Promised { until },
            until => Availability::Held { until },
        }
    }

    /// The card, if all that hold it would give way.
    fn lent<'a>(
        &self,
        host: HostId,
        card: &Card,
        on_it: &[&Tenant<'a>],
        lending: Lending,
    ) -> Option<Availability<'a>> {
        let cost = |grant: &Grant| {
            if is_preemptible(grant) {
                return Some(if grant.stopping.is_some() {
                    Displacement::Leaving
                } else {
                    Displacement::Preemptible
                });
            }
            let is_overrun = grant.term.is_some() && self.planned_end(host, grant).is_none();
            match grant.idle_card(&card.uuid).map(|idle| (idle.is_occupied, idle.grace_ends.is_some())) {
                _ if lending == Lending::Preemptible => None,
                _ if grant.stopping.is_some() => Some(Displacement::Leaving),
                _ if is_overrun => Some(Displacement::Overrun),
                Some((false, true)) => Some(Displacement::IdleAndWarned),
                Some((false, false)) => Some(Displacement::Idle),
                Some((true, true)) => Some(Displacement::OccupiedAndWarned),
                Some((true, false)) => Some(Displacement::Occupied),
                None => None,
            }
        };
        let cost = on_it
            .iter()
            .try_fold(Displacement::Leaving, |most, tenant| Some(most.max(cost(tenant.grant?)?)))?;
        let until = on_it
            .iter()
            .try_fold(Timestamp::default(), |latest, tenant| Some(latest.max(tenant.tenancy.until?)));
        let except =
            on_it.first().map(|tenant| tenant.tenancy.user).filter(|_| cost > Displacement::Preemptible);
        Some(Availability::Lent { cost, except, until })
    }
}
