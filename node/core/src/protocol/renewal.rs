//! Offers that wait for a request's other hosts. A host that holds some plans differently from one that does not,
//! so it lays them all down together and plans afresh. Otherwise hosts could hold parts of different requests for good.

use std::collections::BTreeMap;

use gpushare_crdt::{OfferId, RequestKey, records::CardRef};
use rand::RngExt;

use super::granter::Offer;
use crate::{Message, Refusal, limits, node::Node};

/// They set nothing aside. Each is renewed or withdrawn within the step.
pub(super) type LaidDown = BTreeMap<OfferId, Offer>;

impl Node {
    pub(super) fn awaits_other_hosts(&self, id: OfferId, offer: &Offer) -> bool {
        offer.noted && !offer.accepted && !self.is_bound_to(id, offer.request)
    }

    /// All that await other hosts, once the time of one is up.
    pub(super) fn lay_down_offers(&mut self) -> LaidDown {
        let awaiting = self.granter.offers.iter().filter(|(id, offer)| self.awaits_other_hosts(**id, offer));
        let laid_down: LaidDown = awaiting.map(|(id, offer)| (*id, offer.clone())).collect();
        if laid_down.values().all(|offer| offer.lapses_at > self.now.uptime) {
            return LaidDown::new();
        }
        for (id, offer) in &laid_down {
            self.granter.offers.remove(id);
            // The hosts' plans disagree, or one cannot reach the keeper. By chance, so that two do not just swap.
            if offer.renewals >= limits::OFFER_RENEWALS && self.rng.random_bool(0.5) {
                let until = self.after(limits::OFFER);
                self.granter.declined.insert(offer.request, until);
            }
        }
        laid_down
    }

    /// Under its old id, since the keeper may be binding that at this moment. False if there is no such offer.
    pub(super) fn renew(&mut self, laid_down: &mut LaidDown, request: RequestKey, cards: &[CardRef]) -> bool {
        let is_same = |_: &OfferId, offer: &mut Offer| offer.request == request && offer.cards == cards;
        let Some((id, offer)) = laid_down.extract_if(.., is_same).next() else { return false };
        let (lapses_at, resend_at) = (self.after(limits::OFFER), self.after(limits::RESEND));
        let renewals = offer.renewals.saturating_add(1);
        self.send(request.keeper, Message::Offer { request: request.id, offer: id, cards: cards.to_vec() });
        self.granter.offers.insert(id, Offer { lapses_at, resend_at, renewals, noted: false, ..offer });
        true
    }

    /// Their keepers are told, so that they bind none of them.
    pub(super) fn withdraw_unrenewed(&mut self, laid_down: LaidDown) {
        for (offer, Offer { request, .. }) in laid_down {
            self.send(request.keeper, Message::Refuse { request: request.id, offer, cause: Refusal::Lapsed });
        }
    }
}
