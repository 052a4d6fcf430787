//! The granting host's side of the exchange: offers, which live only in memory, and their acceptance.

use std::collections::BTreeMap;

use gpushare_api::Command;
use gpushare_crdt::{
    HostId, OfferId, RequestId, RequestKey,
    planted::Fault,
    records::{Binding, CardRef, Obstacle, Part, Stage},
};

use crate::{
    Attempt, Effect, JobOrder, Message, Refusal, limits,
    node::Node,
    planner::{Depth, Plan},
};

#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub request: RequestKey,
    pub cards: Vec<CardRef>,
    pub(super) lapses_at: u64,
    pub(super) resend_at: u64,
    pub(super) renewals: u32,
    /// The accept has come, and the grant waits for the keeper's ledger to show the binding.
    pub(super) accepted: bool,
    /// The keeper has answered, and is waiting for other hosts.
    pub(super) noted: bool,
    /// A job's check, once its command has come.
    pub(super) check: Option<Check>,
}

#[derive(Clone, Debug)]
pub(super) struct Check {
    attempt: Attempt,
    /// Once it has passed: a free port, if the job needs one.
    passed: Option<Option<u16>>,
}

/// A keeper that has let offers lapse.
#[derive(Clone, Copy, Debug, Default)]
struct BackOff {
    lapses: u32,
    until: Option<u64>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Granter {
    pub offers: BTreeMap<OfferId, Offer>,
    offers_made: u64,
    pub(super) rush: super::rush::Rush<(OfferId, crate::Exit)>,
    /// When each grant that waits for the word to start lapses.
    pub(super) pending: BTreeMap<OfferId, u64>,
    back_offs: BTreeMap<HostId, BackOff>,
    /// Requests left alone until then, while this host's copy of their keeper's ledger catches up.
    pub declined: BTreeMap<RequestKey, u64>,
    /// Requests that the plan starts on another host, and when this host stops leaving them to it.
    left_to_others: BTreeMap<RequestKey, u64>,
    /// When the plan must next be made again, though nothing else has changed.
    replan_at: Option<u64>,
    /// Offers that have lapsed. Only a planted fault keeps any.
    lapsed: BTreeMap<OfferId, Offer>,
}

impl Granter {
    pub fn is_backing_off(&self, keeper: HostId) -> bool {
        self.back_offs.get(&keeper).is_some_and(|back_off| back_off.until.is_some())
    }

    pub fn forgive(&mut self, keeper: HostId) {
        self.back_offs.remove(&keeper);
    }

    /// For how long this host has stopped leaving the request to another.
    pub fn waited_for_others(&self, key: RequestKey, uptime: u64) -> Option<u64> {
        uptime.checked_sub(*self.left_to_others.get(&key)?)
    }
}

impl Node {
    pub(crate) fn poll_granter(&mut self) {
        if !self.is_serving() {
            self.replan = false;
            return;
        }
        self.poll_offers();
        self.lapse_pending_grants();
        self.take_news();
        self.poll_pauses();
        self.poll_sharing();
        self.take_news();
        if std::mem::take(&mut self.replan) {
            self.act_on_plan();
        }
        self.wake_for_grants();
    }

    fn poll_offers(&mut self) {
        for (id, offer) in self.granter.offers.clone() {
            let keeper = offer.request.keeper;
            let is_wanted = self.view.request(offer.request).is_some_and(|request| match &request.stage {
                Stage::Waiting => true,
                Stage::Bound(_) => request.is_bound_to(self.me, id) || offer.accepted,
                Stage::Ended { .. } => false,
            });
            let is_checking = offer.check.as_ref().is_some_and(|check| check.passed.is_none());
            let is_bound = offer.accepted && self.is_bound_to(id, offer.request);
            if !is_wanted {
                self.withdraw(id);
            } else if self.is_due(offer.lapses_at) {
                if self.awaits_other_hosts(id, &offer) {
                    self.replan = true;
                    continue;
                }
                if is_checking {
                    self.refuse(id, Refusal::Unfit(Obstacle::Unchecked));
                    continue;
                }
                self.withdraw(id);
                if !offer.noted {
                    self.back_off_from(keeper);
                }
                if Fault::HonourLapsedOffer.is_planted() {
                    self.granter.lapsed.insert(id, offer);
                }
            } else if is_bound && !is_checking {
                self.grant_or_refuse(id, offer);
            } else if !is_bound && self.is_due(offer.resend_at) {
                let resend_at = self.after(limits::RESEND);
                self.granter.offers.insert(id, Offer { resend_at, ..offer.clone() });
                let message = match offer.accepted {
                    true => Message::Pull { ledger: keeper, after: self.received(keeper) },
                    false => Message::Offer { request: offer.request.id, offer: id, cards: offer.cards },
                };
                self.send(keeper, message);
            }
        }
    }

    /// Ends the back-offs and other pauses whose time has come.
    fn poll_pauses(&mut self) {
        let uptime = self.now.uptime;
        let granter = &mut self.granter;
        let declined = granter.declined.len();
        granter.declined.retain(|_, until| *until > uptime);
        self.replan |=
            granter.declined.len() < declined || granter.replan_at.take_if(|at| *at <= uptime).is_some();
        for back_off in granter.back_offs.values_mut() {
            self.replan |= back_off.until.take_if(|until| *until <= uptime).is_some();
        }
        let back_offs = granter.back_offs.values().filter_map(|back_off| back_off.until);
        if let Some(next) = granter.declined.values().copied().chain(back_offs).chain(granter.replan_at).min()
        {
            self.wake_by(next);
        }
    }

    fn back_off_from(&mut self, keeper: HostId) {
        let lapses = self.granter.back_offs.get(&keeper).map_or(0, |back_off| back_off.lapses);
        let until = self.after((1000 << lapses.min(8)).min(limits::LONGEST_KEEPER_BACK_OFF));
        self.granter
            .back_offs
            .insert(keeper, BackOff { lapses: lapses.saturating_add(1), until: Some(until) });
    }

    fn withdraw(&mut self, id: OfferId) {
        if let Some(Offer { check: Some(check), .. }) = self.granter.offers.remove(&id) {
            self.effects.push(Effect::Job(JobOrder::Forget(check.attempt)));
        }
        self.replan = true;
    }

    /// Withdraws an open offer, and tells the keeper why.
    fn refuse(&mut self, id: OfferId, cause: Refusal) {
        if let Some(RequestKey { id: request, keeper }) =
            self.granter.offers.get(&id).map(|offer| offer.request)
        {
            self.withdraw(id);
            self.send(keeper, Message::Refuse { request, offer: id, cause });
        }
    }

    /// Makes the offers, and for its own requests the grants, that the plan gives to this host.
    fn act_on_plan(&mut self) {
        let mut laid_down = self.lay_down_offers();
        let is_worth_a_plan = self.view.line().next().is_some() && self.has_spare_card();
        let plan =
            if is_worth_a_plan { self.plan(self.line(), Depth::StartsOn(self.me)) } else { Plan::default() };
        let changes_at = plan.changes_at.map(|time| self.now.uptime + time.millis_since(self.now.wall));
        let left_before = std::mem::take(&mut self.granter.left_to_others);
        for (key, placement) in plan.starts_now() {
            let Some((_, cards)) = placement.parts.into_iter().find(|(host, _)| *host == self.me) else {
                let until =
                    left_before.get(&key).copied().unwrap_or(self.now.uptime + limits::SPARE_OFFER_DELAY);
                self.granter.left_to_others.insert(key, until);
                continue;
            };
            let crowding = if placement.displaces { Some(cards.clone()) } else { self.crowding(key) };
            if crowding.is_none() && cards.iter().all(|card| self.hardware.is_checked(&card.uuid)) {
                if !self.renew(&mut laid_down, key, &cards) {
                    self.offer(key, cards);
                }
            } else {
                self.preempt(&crowding.unwrap_or_default());
                self.granter.left_to_others.extend(left_before.get(&key).map(|&until| (key, until)));
            }
        }
        self.withdraw_unrenewed(laid_down);
        self.offer_inside_reservations();
        self.granter.replan_at = self
            .granter
            .left_to_others
            .values()
            .copied()
            .chain(changes_at)
            .filter(|&at| at > self.now.uptime)
            .min();
        if let Some(at) = self.granter.replan_at {
            self.wake_by(at);
        }
    }

    pub(super) fn offer(&mut self, request: RequestKey, cards: Vec<CardRef>) {
        self.granter.offers_made += 1;
        let id = OfferId(self.boot.random, self.granter.offers_made);
        let is_own_affair = self
            .view
            .request(request)
            .is_some_and(|own| own.needs.width() == 1 && !self.would_supervise(request, own));
        if request.keeper == self.me && is_own_affair {
            // With nothing to check and nobody to ask, binding and granting are one change.
            if self.may_grant(request, &cards) {
                let parts = vec![Part { host: self.me, offer: id, cards: cards.clone() }];
                self.set_stage(request.id, Stage::Bound(Binding { parts, start: None }));
                self.grant(id, request, cards, None);
            }
            return;
        }
        // A keeper that is merely slow gets longer each time.
        let lapses = self.granter.back_offs.get(&request.keeper).map_or(0, |back_off| back_off.lapses.min(4));
        let lapses_at = self.after(limits::OFFER * u64::from(1 + lapses));
        let resend_at = self.after(limits::RESEND);
        self.send(request.keeper, Message::Offer { request: request.id, offer: id, cards: cards.clone() });
        self.granter.offers.insert(
            id,
            Offer {
                request,
                cards,
                lapses_at,
                resend_at,
                renewals: 0,
                accepted: false,
                noted: false,
                check: None,
            },
        );
    }

    pub(super) fn is_bound_to(&self, offer: OfferId, request: RequestKey) -> bool {
        self.view.request(request).is_some_and(|request| request.is_bound_to(self.me, offer))
    }

    pub(super) fn on_noted(&mut self, from: HostId, id: OfferId) {
        if let Some(offer) = self.granter.offers.get_mut(&id).filter(|offer| offer.request.keeper == from) {
            offer.noted = true;
        }
    }

    pub(super) fn on_accept(
        &mut self,
        from: HostId,
        id: RequestId,
        offer: OfferId,
        command: Option<Box<Command>>,
    ) {
        let request = RequestKey { id, keeper: from };
        // Grants are looked at first, so that a repeat gets the same answer, also after a restart.
        if self.view.grant(self.me, offer).is_some() {
            return self.send(from, Message::Have(vec![(self.me, self.position(self.me))]));
        }
        if let Some(lapsed) = self.granter.lapsed.remove(&offer) {
            return self.grant(offer, request, lapsed.cards, None);
        }
        match self.granter.offers.get_mut(&offer) {
            Some(open) if open.request != request => {}
            Some(open) => {
                if !std::mem::replace(&mut open.accepted, true) {
                    // The binding follows once it is on the keeper's disk.
                    open.resend_at = self.now.uptime + limits::RESEND;
                    self.begin_check(offer, command);
                }
            }
            None => self.send(from, Message::Refuse { request: id, offer, cause: Refusal::Lapsed }),
        }
    }

    /// A job is checked here, as its owner, before it is granted.
    fn begin_check(&mut self, id: OfferId, command: Option<Box<Command>>) {
        let Some(offer) = self.granter.offers.get(&id) else { return };
        let Some(request) =
            self.view.request(offer.request).filter(|request| self.would_supervise(offer.request, request))
        else {
            return;
        };
        match self.launch(offer.request, request, id, &offer.cards, command) {
            Ok(launch) => {
                let (check, lapses_at) = (
                    Some(Check { attempt: launch.attempt.clone(), passed: None }),
                    self.after(limits::JOB_CHECK),
                );
                self.granter
                    .offers
                    .entry(id)
                    .and_modify(|offer| (offer.check, offer.lapses_at) = (check, lapses_at));
                self.effects.push(Effect::Job(JobOrder::Check(Box::new(launch))));
            }
            Err(obstacle) => self.refuse(id, Refusal::Unfit(obstacle)),
        }
    }

    pub(crate) fn on_job_checked(&mut self, id: OfferId, result: Result<Option<u16>, Obstacle>) {
        match (self.granter.offers.get_mut(&id).and_then(|offer| offer.check.as_mut()), result) {
            (Some(check), Ok(port)) => check.passed = Some(port),
            (Some(_), Err(obstacle)) => self.refuse(id, Refusal::Unfit(obstacle)),
            (None, _) => {}
        }
    }

    /// The jobs that are being checked, or have been and are not granted yet.
    pub(crate) fn attempts_on_offer(&self) -> impl Iterator<Item = Attempt> {
        self.granter.offers.values().filter_map(|offer| Some(offer.check.as_ref()?.attempt.clone()))
    }

    fn grant_or_refuse(&mut self, id: OfferId, offer: Offer) {
        let Offer { request, cards, check, .. } = offer;
        self.granter.forgive(request.keeper);
        let Some(entry) = self.view.entry(request) else { return self.refuse(id, Refusal::Other) };
        // The keeper could have rewritten its request since the check.
        let checked_for = check.as_ref().map(|check| &check.attempt.owner);
        let is_as_checked = checked_for
            == entry.request.filter(|now| self.would_supervise(request, now)).map(|now| &now.claim.user);
        if self.view.cancel_of(&entry).is_some() {
            self.refuse(id, Refusal::Cancelled);
        } else if !is_as_checked || !self.may_grant(request, &cards) {
            self.refuse(id, Refusal::CardsUnusable);
        } else {
            self.granter.offers.remove(&id);
            self.grant(id, request, cards, check.and_then(|check| check.passed?));
        }
    }

    pub(super) fn on_decline(&mut self, from: HostId, id: OfferId) {
        // Of several hosts, the keeper may also give up those that it has accepted.
        let may_be_given_up = |offer: &Offer| {
            !offer.accepted
                || self.view.request(offer.request).is_some_and(|request| request.needs.width() > 1)
        };
        if let Some(offer) = self
            .granter
            .offers
            .get(&id)
            .filter(|offer| offer.request.keeper == from && may_be_given_up(offer))
        {
            self.granter.declined.insert(offer.request, self.now.uptime + 2 * limits::RESEND);
            self.granter.forgive(from);
            self.withdraw(id);
        }
    }
}
