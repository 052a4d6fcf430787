//! The granting host's side of the exchange: offers, which live only in memory, and their acceptance.

use std::collections::BTreeMap;

use gpushare_crdt::{
    HostId, OfferId, RequestId, RequestKey,
    planted::Fault,
    records::{Binding, CardRef, Request, Stage},
};

use crate::{
    Message, Refusal, limits,
    node::Node,
    planner::{Depth, plan},
};

#[derive(Clone, Debug)]
pub(crate) struct Offer {
    pub request: RequestKey,
    pub cards: Vec<CardRef>,
    lapses_at: u64,
    resend_at: u64,
    /// The accept has come, and the grant waits for the keeper's ledger to show the binding.
    accepted: bool,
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

    pub fn has_waited_for_others(&self, key: RequestKey, uptime: u64) -> bool {
        self.left_to_others.get(&key).is_some_and(|&until| until <= uptime)
    }
}

impl Node {
    pub(crate) fn poll_granter(&mut self) {
        if !self.is_serving() {
            self.replan = false;
            return;
        }
        self.poll_offers();
        self.take_news();
        self.poll_pauses();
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
                Stage::Bound(binding) => (binding.host, binding.offer) == (self.me, id) || offer.accepted,
                Stage::Ended { .. } => false,
            });
            if !is_wanted {
                self.withdraw(id);
            } else if self.is_due(offer.lapses_at) {
                self.withdraw(id);
                self.back_off_from(keeper);
                if Fault::HonourLapsedOffer.is_planted() {
                    self.granter.lapsed.insert(id, offer);
                }
            } else if offer.accepted && self.is_bound_to(id, offer.request) {
                self.withdraw(id);
                self.grant_or_refuse(id, offer);
            } else if self.is_due(offer.resend_at) {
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
        self.granter.offers.remove(&id);
        self.replan = true;
    }

    /// Makes the offers, and for its own requests the grants, that the plan gives to this host.
    fn act_on_plan(&mut self) {
        let mut starts = Vec::new();
        if self.view.line().next().is_some() && self.has_spare_card() {
            let plan = plan(&self.lab_for_planner(), self.now.wall, Depth::StartsOn(self.me));
            starts.extend(plan.starts_now());
        }
        let left_before = std::mem::take(&mut self.granter.left_to_others);
        for (key, placement) in starts {
            if placement.host != self.me {
                let until =
                    left_before.get(&key).copied().unwrap_or(self.now.uptime + limits::SPARE_OFFER_DELAY);
                self.granter.left_to_others.insert(key, until);
            } else if placement.cards.iter().all(|card| self.hardware.is_checked(&card.uuid)) {
                self.offer(key, placement.cards);
            } else {
                self.granter.left_to_others.extend(left_before.get(&key).map(|&until| (key, until)));
            }
        }
        self.granter.replan_at =
            self.granter.left_to_others.values().copied().filter(|&at| at > self.now.uptime).min();
        if let Some(at) = self.granter.replan_at {
            self.wake_by(at);
        }
    }

    fn offer(&mut self, request: RequestKey, cards: Vec<CardRef>) {
        self.granter.offers_made += 1;
        let id = OfferId(self.boot.random, self.granter.offers_made);
        if request.keeper == self.me {
            // On one host, binding and granting are one change.
            if self.may_grant(request, &cards) {
                self.set_stage(
                    request.id,
                    Stage::Bound(Binding { host: self.me, offer: id, cards: cards.clone() }),
                );
                self.grant(id, request, cards);
            }
            return;
        }
        // A keeper that is merely slow gets longer each time.
        let lapses = self.granter.back_offs.get(&request.keeper).map_or(0, |back_off| back_off.lapses.min(4));
        let lapses_at = self.after(limits::OFFER * u64::from(1 + lapses));
        let resend_at = self.after(limits::RESEND);
        self.send(request.keeper, Message::Offer { request: request.id, offer: id, cards: cards.clone() });
        self.granter.offers.insert(id, Offer { request, cards, lapses_at, resend_at, accepted: false });
    }

    fn is_bound_to(&self, offer: OfferId, request: RequestKey) -> bool {
        let binding = self.view.request(request).and_then(Request::binding);
        binding.is_some_and(|binding| (binding.host, binding.offer) == (self.me, offer))
    }

    pub(super) fn on_accept(&mut self, from: HostId, id: RequestId, offer: OfferId) {
        let request = RequestKey { id, keeper: from };
        // Grants are looked at first, so that a repeat gets the same answer, also after a restart.
        if self.view.grant(self.me, offer).is_some() {
            return self.send(from, Message::Have(vec![(self.me, self.position(self.me))]));
        }
        if let Some(lapsed) = self.granter.lapsed.remove(&offer) {
            return self.grant(offer, request, lapsed.cards);
        }
        match self.granter.offers.get_mut(&offer) {
            Some(open) if open.request != request => {}
            Some(open) => {
                if !std::mem::replace(&mut open.accepted, true) {
                    open.resend_at = 0;
                }
            }
            None => self.send(from, Message::Refuse { request: id, offer, cause: Refusal::Lapsed }),
        }
    }

    fn grant_or_refuse(&mut self, id: OfferId, offer: Offer) {
        let Offer { request, cards, .. } = offer;
        self.granter.forgive(request.keeper);
        let is_cancelled =
            self.view.entry(request).is_some_and(|entry| self.view.cancel_of(&entry).is_some());
        if is_cancelled || !self.may_grant(request, &cards) {
            let cause = if is_cancelled { Refusal::Cancelled } else { Refusal::CardsUnusable };
            self.send(request.keeper, Message::Refuse { request: request.id, offer: id, cause });
        } else {
            self.grant(id, request, cards);
        }
    }

    pub(super) fn on_decline(&mut self, from: HostId, id: OfferId) {
        if let Some(offer) =
            self.granter.offers.get(&id).filter(|offer| offer.request.keeper == from && !offer.accepted)
        {
            self.granter.declined.insert(offer.request, self.now.uptime + 2 * limits::RESEND);
            self.granter.forgive(from);
            self.withdraw(id);
        }
    }
}
