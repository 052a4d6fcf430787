//! The keeper's side of the exchange. Only the keeper binds a request, and it binds again only after a
//! refusal: with no answer it goes on asking.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_crdt::{
    HostId, OfferId, RequestId, RequestKey,
    planted::Fault,
    records::{Binding, CardRef, Ending, Held, Length, Outcome, Record, Request, Stage},
};

use crate::{Message, limits, node::Node};

const LONGEST_ASK_INTERVAL: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Keeper {
    /// Bound requests with no sign of a grant: since when, and when to ask next.
    doubts: BTreeMap<RequestId, (u64, u64)>,
    /// Bound requests whose grant has been seen. If it vanishes, its host lost it, and it is not bound again.
    granted: BTreeSet<RequestId>,
}

impl Node {
    pub(crate) fn own_key(&self, id: RequestId) -> RequestKey {
        RequestKey { id, keeper: self.me }
    }

    pub(crate) fn own_request(&self, id: RequestId) -> Option<&Request> {
        self.view.request(self.own_key(id))
    }

    pub(crate) fn own_open_requests(&self) -> impl Iterator<Item = &Request> {
        let own = self.view.host(self.me).into_iter().flat_map(|own| own.requests.values());
        own.filter(|request| !request.has_ended())
    }

    pub(super) fn on_offer(&mut self, from: HostId, id: RequestId, offer: OfferId, cards: Vec<CardRef>) {
        let Some(request) = self.own_request(id) else { return self.decline(from, offer) };
        let suits = request.needs.allows_host(from)
            && cards.len() == request.needs.count as usize
            && cards.iter().all(|card| card.uuid.len() <= gpushare_api::telemetry::TEXT_BYTES);
        match &request.stage {
            // A late offer from a host that has since gone would leave the request in doubt for nothing.
            Stage::Waiting if suits && self.hears(from) => {
                self.set_stage(id, Stage::Bound(Binding { host: from, offer, cards }));
            }
            Stage::Bound(binding) if (binding.host, binding.offer) == (from, offer) => {
                self.send(from, Message::Accept { request: id, offer });
            }
            _ => self.decline(from, offer),
        }
    }

    fn decline(&mut self, host: HostId, offer: OfferId) {
        self.send(host, Message::Decline(offer));
        self.send(host, Message::Have(vec![(self.me, self.position(self.me))]));
    }

    pub(super) fn on_refuse(&mut self, from: HostId, id: RequestId, offer: OfferId) {
        let binding = self.own_request(id).and_then(Request::binding);
        if binding.is_some_and(|binding| (binding.host, binding.offer) == (from, offer))
            && self.keeper.doubts.contains_key(&id)
        {
            self.set_stage(id, Stage::Waiting);
        }
    }

    pub(crate) fn set_stage(&mut self, id: RequestId, stage: Stage) {
        if let Some(request) = self.own_request(id) {
            self.write(Record::Request(Request { stage, ..request.clone() }));
            self.keeper.doubts.remove(&id);
        }
    }

    /// Ends a request that has no grant.
    pub(crate) fn end_request(&mut self, id: RequestId, outcome: Outcome, by: Option<String>) {
        let ending = Ending { at: self.now.wall, outcome, exit_code: None, by };
        self.set_stage(id, Stage::Ended { ending, held: None });
    }

    /// Brings a request that this host keeps into line with what the other ledgers say of it.
    pub(crate) fn reconsider_request(&mut self, key: RequestKey) {
        if key.keeper != self.me {
            return;
        }
        let id = key.id;
        let entry = self.view.entry(key);
        let Some((entry, request)) =
            entry.and_then(|entry| Some((entry, entry.request.filter(|r| !r.has_ended())?)))
        else {
            self.keeper.doubts.remove(&id);
            self.keeper.granted.remove(&id);
            return;
        };
        match (request.binding(), entry.grant) {
            (binding, Some((host, grant))) => {
                if let Some(ending) = grant.ending.clone() {
                    let held = Held {
                        host_name: self.view.roster().name(host),
                        cards: grant.cards.clone(),
                        starts: grant.starts,
                    };
                    let ended = Request {
                        claim: gpushare_crdt::records::Claim {
                            note: grant.claim.note.clone(),
                            ..request.claim.clone()
                        },
                        length: grant.term.map_or(Length::Open, |term| Length::Seconds(term.seconds)),
                        stage: Stage::Ended { ending, held: Some(held) },
                        ..request.clone()
                    };
                    self.write(Record::Request(ended));
                } else if binding.is_none() {
                    // The binding was lost with this host's disk.
                    self.set_stage(
                        id,
                        Stage::Bound(Binding { host, offer: grant.offer, cards: grant.cards.clone() }),
                    );
                } else {
                    self.keeper.doubts.remove(&id);
                    self.keeper.granted.insert(id);
                }
            }
            (Some(binding), None) => {
                let host_is_gone = binding.host == self.me || !self.view.roster().contains(binding.host);
                if host_is_gone || self.keeper.granted.contains(&id) {
                    self.end_request(id, Outcome::Lost, None);
                } else {
                    self.keeper.doubts.entry(id).or_insert((self.now.uptime, self.now.uptime));
                }
            }
            (None, None) => {
                if let Some(cancel) = self.view.cancel_of(&entry) {
                    self.end_request(id, Outcome::Cancelled, Some(cancel.by.user.clone()));
                } else if request.now_or_never && !self.calls.is_waiting_for(key) {
                    self.end_request(id, Outcome::Refused, None);
                }
            }
        }
    }

    /// Notes a grant seen before this host serves, since catching up may show that its host has lost it.
    pub(crate) fn remember_grant(&mut self, key: RequestKey) {
        if key.keeper == self.me && self.view.entry(key).is_some_and(|entry| entry.grant.is_some()) {
            self.keeper.granted.insert(key.id);
        }
    }

    /// Sends the accepts that are due.
    pub(crate) fn poll_keeper(&mut self) {
        for (id, (since, ask_at)) in self.keeper.doubts.clone() {
            let binding =
                self.own_request(id).and_then(Request::binding).map(|binding| (binding.host, binding.offer));
            let Some((host, offer)) = binding.filter(|_| self.is_due(ask_at)) else { continue };
            let waited = self.now.uptime - since;
            if Fault::RebindOnTimeout.is_planted() && waited > limits::OFFER {
                self.set_stage(id, Stage::Waiting);
                continue;
            }
            self.send(host, Message::Accept { request: id, offer });
            let ask_at = self.after((waited / 4).clamp(limits::RESEND, LONGEST_ASK_INTERVAL));
            self.keeper.doubts.insert(id, (since, ask_at));
        }
    }

    /// Ends requests whose `--until` has passed while they waited.
    pub(super) fn end_overdue_requests(&mut self) {
        let is_overdue = |request: &&Request| {
            request.stage == Stage::Waiting
                && matches!(request.length, Length::Until(until) if until <= self.now.wall)
        };
        let overdue: Vec<RequestId> =
            self.own_open_requests().filter(is_overdue).map(|request| request.id).collect();
        overdue.into_iter().for_each(|id| self.end_request(id, Outcome::Expired, None));
    }
}
