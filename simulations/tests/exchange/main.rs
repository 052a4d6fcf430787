//! Every way that offer, accept and grant can go in a few small labs, on the real core.
//!
//! `docs/model-check.md` says what is checked, within which bounds, and what is abstracted.

mod case;
mod facts;
mod interned;
mod lab;
mod machine;
mod model;
mod packet;
mod properties;
mod story;

use case::{
    Bounds, Case,
    Wish::{Cancel, Reserve, ReserveNow},
};
use gpushare_crdt::planted::Fault;
use model::Exchange;
use properties::*;
use stateright::{Checker, HasDiscoveries, Model, Property};

/// Replaces the bounds of the cases that must hold, as in `2,1,3`.
const BOUNDS_VARIABLE: &str = "GPUSHARE_EXCHANGE_BOUNDS";

const ONE_HOST: Case = Case {
    gpus: &[0, 1],
    wishes: &[Reserve("ann", 0)],
    epoch_changes: u32::MAX,
    bounds: Bounds { time_outs: 1, restarts: 1, bindings: 2 },
    dies_binding: false,
    fault: None,
};
const TWO_HOSTS: Case = Case { gpus: &[0, 1, 1], ..ONE_HOST };
const TWO_KEEPERS: Case = Case {
    gpus: &[0, 0, 1],
    wishes: &[Reserve("ann", 0), Reserve("bob", 1)],
    bounds: Bounds { time_outs: 2, restarts: 0, bindings: 2 },
    ..ONE_HOST
};
const ROTATION: Case = Case { epoch_changes: 1, ..ONE_HOST };
const CANCEL: Case = Case { wishes: &[Reserve("ann", 0), Cancel("ann", 0), Cancel("ann", 1)], ..ONE_HOST };

#[test]
fn one_host() {
    let case = Case { bounds: Bounds { time_outs: 1, restarts: 1, bindings: 3 }, ..ONE_HOST };
    holds(case, &[USER_TOLD, LAPSE_THEN_REBIND, GRANT_AFTER_REPEAT, RESTART_BEFORE_GRANT]);
}

#[test]
fn two_restarts() {
    let case = Case { bounds: Bounds { time_outs: 0, restarts: 2, bindings: 2 }, ..ONE_HOST };
    holds(case, &[USER_TOLD, RESTART_BEFORE_GRANT]);
}

#[test]
fn two_hosts_with_a_restart() {
    holds(TWO_HOSTS, &[RIVAL_HOSTS, RESTART_BEFORE_GRANT]);
}

#[test]
fn two_hosts_with_time_outs() {
    let case = Case { bounds: Bounds { time_outs: 3, restarts: 0, bindings: 3 }, ..TWO_HOSTS };
    holds(case, &[RIVAL_HOSTS, GRANT_AFTER_REPEAT]);
}

#[test]
fn an_accept_without_its_binding() {
    holds(Case { dies_binding: true, ..TWO_HOSTS }, &[ACCEPTED_IN_VAIN]);
}

#[test]
fn two_requests() {
    let bounds = Bounds { time_outs: 2, restarts: 0, bindings: 3 };
    let case = Case { wishes: &[Reserve("ann", 0), Reserve("bob", 0)], bounds, ..ONE_HOST };
    holds(case, &[CARD_CHANGES_HANDS, LAPSE_THEN_REBIND]);
}

#[test]
fn two_keepers() {
    holds(TWO_KEEPERS, &[CARD_CHANGES_HANDS, LAPSE_THEN_REBIND]);
}

#[test]
fn local_rival() {
    let case = Case { wishes: &[Reserve("ann", 0), Reserve("bob", 1)], ..ONE_HOST };
    holds(case, &[CARD_CHANGES_HANDS, LAPSE_THEN_REBIND]);
}

#[test]
fn rotation() {
    holds(ROTATION, &[ROTATION_BEFORE_OUTCOME, REFUSAL_AFTER_GRANT]);
}

#[test]
fn cancel() {
    holds(CANCEL, &[USER_TOLD, CANCEL_WHILE_BOUND]);
}

#[test]
fn now_or_never() {
    holds(Case { wishes: &[ReserveNow("ann", 0)], ..ONE_HOST }, &[USER_TOLD, CANCEL_WHILE_BOUND]);
}

#[test]
fn planted_honouring_of_a_lapsed_offer_shares_a_card() {
    breaks(TWO_KEEPERS, Fault::HonourLapsedOffer, ONE_HOLDER);
}

#[test]
fn planted_rebinding_on_a_time_out_grants_twice() {
    let case = Case { bounds: Bounds { time_outs: 2, restarts: 0, bindings: 2 }, ..TWO_HOSTS };
    breaks(case, Fault::RebindOnTimeout, GRANTED_ONCE);
}

#[test]
fn planted_rebinding_on_a_time_out_misreports_an_end() {
    breaks(CANCEL, Fault::RebindOnTimeout, ENDED_FOR_GOOD);
}

#[test]
fn planted_dropping_of_a_grant_at_a_new_epoch_grants_twice() {
    breaks(ROTATION, Fault::DropGrantAtRotation, GRANTED_ONCE);
}

#[test]
fn planted_accepting_before_the_sync_grants_what_is_not_bound() {
    breaks(ONE_HOST, Fault::AcknowledgeBeforeSync, BOUND_FIRST);
}

/// Searches all of a case's states. Each must keep the promises, and each of `situations` must be among them.
fn holds(case: Case, situations: &[Condition]) {
    let bounds = chosen_bounds().unwrap_or(case.bounds);
    let promises = PROMISES.map(|(name, holds)| Property::always(name, holds));
    let reached = situations.iter().map(|&(name, is_reached)| Property::sometimes(name, is_reached));
    let checker = search(Case { bounds, ..case }, promises.into_iter().chain(reached).collect());
    let mut found = checker.discoveries();
    for (name, _) in PROMISES {
        if let Some(path) = found.remove(name) {
            panic!("broken: {name}\n{}", story::tell(&checker.model().lab, path));
        }
    }
    for (name, _) in situations {
        assert!(found.contains_key(name), "never reached: {name}");
    }
}

fn breaks(case: Case, fault: Fault, (name, holds): Condition) {
    let checker = search(Case { fault: Some(fault), ..case }, vec![Property::always(name, holds)]);
    let path = checker.discovery(name).unwrap_or_else(|| panic!("{fault:?} went unnoticed"));
    println!("{fault:?} breaks: {name}\n{}", story::tell(&checker.model().lab, path));
}

/// Breadth first, until a promise is broken or no state is left.
fn search(case: Case, properties: Vec<Property<Exchange>>) -> impl Checker<Exchange> {
    let bounds = case.bounds;
    let checker = Exchange::new(case, properties).checker().finish_when(HasDiscoveries::AnyFailures);
    let checker = checker.spawn_bfs().join();
    let (states, depth) = (checker.unique_state_count(), checker.max_depth());
    let (host_states, events) = checker.model().work_done();
    println!(
        "{bounds:?}: {states} states, depth {depth}, {host_states} host states, {events} runs of the core"
    );
    checker
}

fn chosen_bounds() -> Option<Bounds> {
    let text = std::env::var(BOUNDS_VARIABLE).ok()?;
    match text.split(',').map(|number| number.trim().parse().ok()).collect::<Vec<_>>()[..] {
        [Some(time_outs), Some(restarts), Some(bindings)] => Some(Bounds { time_outs, restarts, bindings }),
        _ => panic!("{BOUNDS_VARIABLE} is `{text}`; give time-outs, restarts and bindings, as in `2,1,3`"),
    }
}
