//! Calls that wait for the engine. Callers take turns, so one user's flood delays another by a single step.

use std::collections::{BTreeMap, VecDeque};

use super::{Incoming, Who};

/// Of one caller's calls, those that one step takes.
const CALLS_PER_TURN: usize = 4;

/// It needs no limit of its own, since a connection has one call at a time.
#[derive(Default)]
pub struct Turns(BTreeMap<Who, VecDeque<Incoming>>);

impl Turns {
    pub fn add(&mut self, call: Incoming) {
        self.0.entry(call.origin.who()).or_default().push_back(call);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn next_round(&mut self) -> Vec<Incoming> {
        let mut round = Vec::new();
        self.0.retain(|_, calls| {
            round.extend(calls.drain(..calls.len().min(CALLS_PER_TURN)));
            !calls.is_empty()
        });
        round
    }
}

#[cfg(test)]
mod tests {
    use gpushare_api::Call;
    use tokio::sync::oneshot;

    use super::*;
    use crate::clients::Origin;

    #[test]
    fn a_call_behind_a_thousand_of_another_users_is_in_the_next_round() {
        let mut turns = Turns::default();
        for uid in [1; 1000].into_iter().chain([2]) {
            let origin = Origin::Local { user: format!("user{uid}"), uid, pid: None };
            turns.add(Incoming { origin, envelope: Call::Status.into(), reply: oneshot::channel().0 });
        }
        let round: Vec<Who> = turns.next_round().iter().map(|call| call.origin.who()).collect();
        assert_eq!(round, [1, 1, 1, 1, 2].map(Who::Account));
        assert_eq!(std::iter::from_fn(|| turns.next_round().pop()).count(), 249);
        assert!(turns.is_empty());
    }
}
