//! What must hold in every state, and situations that a search must reach to be worth anything.

use gpushare_crdt::{OfferId, RequestId};

use crate::{
    model::{Exchange, State},
    packet::Gist,
};

pub type Condition = (&'static str, fn(&Exchange, &State) -> bool);

pub const PROMISES: [Condition; 6] = [
    ONE_HOLDER,
    GRANTED_ONCE,
    BOUND_FIRST,
    ("a refused offer is never granted", |_, state| !state.granted_after_refusal),
    ENDED_FOR_GOOD,
    ("a user is told of a GPU only if it was granted", |_, state| {
        let mut told = state.facts().flat_map(|facts| &facts.told_active);
        told.all(|&told| grants(state).any(|(request, _)| request == told))
    }),
];

pub const ONE_HOLDER: Condition = ("no card has two live grants", |_, state| {
    state.facts().all(|facts| !has_repeat(|| facts.held_cards.iter()))
});

pub const GRANTED_ONCE: Condition = ("a request is granted at most once", |_, state| {
    !has_repeat(|| grants(state).map(|(request, _)| request))
});

pub const BOUND_FIRST: Condition = ("only an offer that its keeper durably bound is granted", |_, state| {
    grants(state).all(|grant| bindings(state).any(|binding| binding == grant))
});

pub const ENDED_FOR_GOOD: Condition =
    ("a request recorded as ended without a GPU is never granted", |_, state| {
        grants(state).all(|(request, _)| outcome(state, request) != Some(false))
    });

pub const USER_TOLD: Condition =
    ("a user is told of a grant", |_, state| state.facts().any(|facts| !facts.told_active.is_empty()));

pub const LAPSE_THEN_REBIND: Condition = ("a bound offer is refused, and another is granted", |_, state| {
    grants(state).any(|(request, granted)| {
        bindings(state).any(|(bound, offer)| bound == request && offer != granted && state.was_refused(offer))
    })
});

pub const GRANT_AFTER_REPEAT: Condition =
    ("a repeated offer is bound twice, and another is granted", |_, state| {
        let is_granted = |request| grants(state).any(|(granted, _)| granted == request);
        has_repeat(|| bindings(state).filter(|&(request, _)| is_granted(request)))
    });

pub const RIVAL_HOSTS: Condition = ("a request is bound to one host, and granted by another", |_, state| {
    let host_of = |offer| {
        state.network.iter().find(|packet| packet.gist == Gist::Offer(offer)).map(|packet| packet.from)
    };
    grants(state).any(|(request, granted)| {
        bindings(state).any(|(bound, offer)| bound == request && host_of(offer) != host_of(granted))
    })
});

pub const ACCEPTED_IN_VAIN: Condition =
    ("an accept has no binding, and another offer is granted", |_, state| {
        let is_unbound = |offer| bindings(state).all(|(_, bound)| bound != offer);
        grants(state).next().is_some()
            && state
                .network
                .iter()
                .any(|packet| matches!(packet.gist, Gist::Accept(offer) if is_unbound(offer)))
    });

pub const CARD_CHANGES_HANDS: Condition = ("one card is granted to two requests in turn", |_, state| {
    state.facts().any(|facts| facts.grants.len() == 2 && facts.held_cards.len() == 1)
});

pub const RESTART_BEFORE_GRANT: Condition =
    ("a host restarts between accept and grant, and grants later", |_, state| {
        state
            .machines
            .iter()
            .any(|machine| machine.past.restarted_holding_accept && !machine.facts.grants.is_empty())
    });

pub const ROTATION_BEFORE_OUTCOME: Condition =
    ("an epoch ends with an outcome that the keeper lacks", |_, state| {
        state
            .facts()
            .flat_map(|facts| &facts.carried_outcomes)
            .any(|&request| outcome(state, request).is_none())
    });

pub const REFUSAL_AFTER_GRANT: Condition = ("a late accept finds its grant forgotten", |_, state| {
    grants(state).any(|(_, offer)| state.was_refused(offer))
});

pub const CANCEL_WHILE_BOUND: Condition = ("a request that was bound ends without a grant", |_, state| {
    bindings(state).any(|(request, _)| outcome(state, request) == Some(false))
});

fn grants(state: &State) -> impl Iterator<Item = (RequestId, OfferId)> {
    state.facts().flat_map(|facts| &facts.grants).map(|(&offer, &request)| (request, offer))
}

fn bindings(state: &State) -> impl Iterator<Item = (RequestId, OfferId)> {
    state.facts().flat_map(|facts| &facts.bindings).copied()
}

/// Whether the request held a GPU, once its keeper has recorded its end.
fn outcome(state: &State, request: RequestId) -> Option<bool> {
    state.facts().find_map(|facts| facts.outcomes.get(&request).copied())
}

fn has_repeat<I: Iterator<Item: PartialEq>>(items: impl Fn() -> I) -> bool {
    items().enumerate().any(|(index, item)| items().take(index).any(|earlier| earlier == item))
}
