//! A keeper's side of offers: taking those that a request needs, asking until they are granted or refused.
//!
//! On one host it binds again only after a refusal: with no answer it goes on asking. Several hosts start
//! nothing before the keeper's word, so until then it may give them up at any time.

use gpushare_crdt::{
    HostId, OfferId, RequestId, encoding,
    limits::RECORD_BYTES,
    planted::Fault,
    records::{Binding, Part, Record, Request, RuledOut, Stage},
};

use crate::{Message, Refusal, limits, node::Node, planner::obstacle};

const LONGEST_ASK_INTERVAL: u64 = 2000;
/// How much too soon a host whose clock is ahead may start a booking.
const CLOCK_MARGIN: u64 = 2000;
/// A host repeats an open offer, so one that has not been heard for this long is gone.
const GATHERED_FOR: u64 = 3 * limits::RESEND;

impl Node {
    pub(super) fn on_offer(&mut self, id: RequestId, part: Part) {
        let (from, offer, key) = (part.host, part.offer, self.own_key(id));
        let Some(request) = self.own_request(id) else { return self.decline(from, offer) };
        if request.is_bound_to(from, offer) {
            return self.accept(id, from, offer);
        }
        let is_early =
            request.booked_for().is_some_and(|starts| starts.millis_since(self.now.wall) > CLOCK_MARGIN)
                && !Fault::StartBookingEarly.is_planted();
        let suits = request.is_ready()
            && !is_early
            && request.needs.allows_host(from)
            && obstacle(key, request, from, self.view.runs(from)).is_none()
            && part.cards.len() == request.needs.count as usize
            && part.cards.iter().all(|card| card.uuid.len() <= gpushare_api::telemetry::TEXT_BYTES);
        // A late offer from a host that has since gone would leave the request in doubt for nothing.
        if !suits || !(from == self.me || self.hears(from)) {
            return self.decline(from, offer);
        }
        let request = request.clone();
        let Some(parts) = self.gather(&request, part) else { return self.send(from, Message::Noted(offer)) };
        let bound = Request { stage: Stage::Bound(Binding { parts, start: None }), ..request };
        // With room for the ending and the hosts' names.
        if encoding::encode(&bound).len() > RECORD_BYTES * 3 / 4 {
            return self.decline(from, offer);
        }
        self.keeper.forget(id);
        self.write(Record::Request(bound));
    }

    /// All the parts that the request needs, once this offer completes them.
    fn gather(&mut self, request: &Request, part: Part) -> Option<Vec<Part>> {
        let uptime = self.now.uptime;
        let model = |part: &Part| {
            let card = self
                .view
                .cards(part.host)
                .iter()
                .find(|card| part.cards.iter().any(|offered| offered.uuid == card.uuid));
            card.and_then(|card| card.name.as_deref()).filter(|_| !request.needs.mixed)
        };
        let gathered = self.keeper.gathered.entry(request.id).or_default();
        gathered.retain(|(other, at)| other.host != part.host && at + GATHERED_FOR > uptime);
        gathered.push((part.clone(), uptime));
        let alike =
            gathered.iter().rev().map(|(other, _)| other).filter(|other| model(other) == model(&part));
        let mut parts: Vec<Part> = alike.take(request.needs.width()).cloned().collect();
        if parts.len() > 1 {
            parts.sort_by_cached_key(|part| self.view.roster().hosts().position(|host| host == part.host));
        }
        (parts.len() == request.needs.width()).then_some(parts)
    }

    pub(super) fn decline(&mut self, host: HostId, offer: OfferId) {
        self.send(host, Message::Decline(offer));
        self.send(host, Message::Have(vec![(self.me, self.position(self.me))]));
    }

    fn accept(&mut self, id: RequestId, host: HostId, offer: OfferId) {
        let request = self.own_request(id).filter(|request| self.view.runs(host).serves(&request.claim.user));
        let command = request.and_then(|request| self.kept_for(request)?.into_command());
        self.send(host, Message::Accept { request: id, offer, command });
    }

    pub(super) fn on_refuse(&mut self, from: HostId, id: RequestId, offer: OfferId, cause: Refusal) {
        if let Some(gathered) = self.keeper.gathered.get_mut(&id) {
            gathered.retain(|(part, _)| (part.host, part.offer) != (from, offer));
        }
        let Some(request) = self.own_request(id).filter(|request| request.is_bound_to(from, offer)) else {
            return;
        };
        if !self.keeper.doubts.contains_key(&id) || self.view.grant(from, offer).is_some() {
            return;
        }
        self.unbind(request.clone());
        if let Refusal::Unfit(obstacle) = cause {
            self.rule_out(id, RuledOut { host: from, obstacle });
        }
    }

    /// Puts a request that has not started back in line.
    pub(super) fn unbind(&mut self, mut request: Request) {
        let Stage::Bound(Binding { parts, .. }) = std::mem::replace(&mut request.stage, Stage::Waiting)
        else {
            return;
        };
        if parts.len() > 1 {
            request.attempt = request.attempt.saturating_add(1);
            parts.iter().for_each(|part| self.send(part.host, Message::Decline(part.offer)));
        }
        self.keeper.forget(request.id);
        self.write(Record::Request(request));
    }

    /// Sends the accepts that are due.
    pub(crate) fn poll_keeper(&mut self) {
        for (id, (since, ask_at)) in self.keeper.doubts.clone() {
            let Some(request) = self.is_due(ask_at).then(|| self.own_request(id).cloned()).flatten() else {
                continue;
            };
            let parts = request.binding().map(|binding| binding.parts.clone()).unwrap_or_default();
            let waited = self.now.uptime - since;
            let is_stuck = waited > limits::GATHER_GRANTS || !parts.iter().all(|part| self.is_up(part.host));
            if (parts.len() > 1 && is_stuck)
                || (Fault::RebindOnTimeout.is_planted() && waited > limits::OFFER)
            {
                self.unbind(request);
                continue;
            }
            for part in parts {
                if self.view.grant(part.host, part.offer).is_none() {
                    self.accept(id, part.host, part.offer);
                }
            }
            let ask_at = self.after((waited / 4).clamp(limits::RESEND, LONGEST_ASK_INTERVAL));
            self.keeper.doubts.insert(id, (since, ask_at));
        }
    }
}
