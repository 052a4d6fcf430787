//! Judges a history. It blames the product only for what no timing and no call in doubt could explain.
//!
//! Reservations are taken to outlast the test, so that only a release ends one.

mod tests;

use std::collections::{BTreeMap, BTreeSet};

use crate::history::{Action, Answer, Call, Card, History, Phase, Record, State, Time, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    BrokenCall,
    HeldTwice,
    GrantedTwice,
    Lost,
    NotEnded,
    NeverAskedFor,
    GrantedAcrossACut,
    NoProgress,
    Disagreement,
}

#[derive(Debug)]
pub struct Violation {
    pub fault: Fault,
    pub detail: String,
}

/// All that the history says of one request.
struct Request<'a> {
    name: &'a str,
    reserve: &'a Call,
    releases: Vec<&'a Call>,
    /// Each answer that had it.
    sightings: Vec<(&'a Call, &'a Record)>,
    /// Its records in the last views, open or ended.
    at_last: Vec<&'a Record>,
}

/// Each side of each phase must have granted at least `quota` requests.
pub fn check(history: &History, quota: usize) -> Vec<Violation> {
    let mut verdict = Verdict::default();
    let requests = requests(history, &mut verdict);
    for call in &history.calls {
        verdict.blame_if(matches!(call.answer, Answer::Broken(_)), Fault::BrokenCall, || format!("{call:?}"));
    }
    verdict.no_card_is_held_twice(&requests);
    for request in requests.values() {
        verdict.granted_once(request);
        verdict.not_lost(request, &history.calls);
        verdict.stays_ended(request);
    }
    for phase in &history.phases {
        verdict.each_side_grants_its_own(phase, &history.calls, quota);
    }
    verdict.all_agree(&history.last_views);
    verdict.0
}

/// The host that granted each request that was both made and seen granted through `side` during the phase.
pub fn granters<'a>(calls: &'a [Call], phase: &Phase, side: &[String]) -> BTreeMap<&'a String, &'a String> {
    let within = || {
        calls
            .iter()
            .filter(|call| side.contains(&call.via) && phase.start <= call.start && call.end <= phase.end)
    };
    let made: BTreeSet<_> = within()
        .filter_map(|call| match &call.action {
            Action::Reserve(name) => Some(name),
            _ => None,
        })
        .collect();
    let seen = within().flat_map(Call::records).filter(|record| made.contains(&record.name));
    seen.filter_map(|record| Some((&record.name, record.granter()?))).collect()
}

fn requests<'a>(history: &'a History, verdict: &mut Verdict) -> BTreeMap<&'a str, Request<'a>> {
    let mut requests = BTreeMap::new();
    for reserve in &history.calls {
        if let Action::Reserve(name) = &reserve.action {
            let (releases, sightings, at_last) = Default::default();
            requests.insert(name.as_str(), Request { name, reserve, releases, sightings, at_last });
        }
    }
    let seen =
        history.calls.iter().flat_map(|call| call.records().iter().map(move |record| (Some(call), record)));
    let at_last = history.last_views.iter().flat_map(|view| view.queue.iter().chain(&view.ended));
    for (call, record) in seen.chain(at_last.map(|record| (None, record))) {
        match (requests.get_mut(record.name.as_str()), call) {
            (Some(request), Some(call)) => request.sightings.push((call, record)),
            (Some(request), None) => request.at_last.push(record),
            (None, _) => verdict.blame_if(true, Fault::NeverAskedFor, || format!("{record:?}")),
        }
    }
    for call in &history.calls {
        if let Action::Release(name) = &call.action {
            requests.get_mut(name.as_str()).expect("only what was asked for is released").releases.push(call);
        }
    }
    requests
}

impl Request<'_> {
    /// Until when its owner may count on it: the first release may have worked at once, whatever it answered.
    /// Nobody counts on a request that was not acknowledged, which the product is free to withdraw.
    fn relied_on_until(&self) -> Time {
        match self.reserve.is_acknowledged() {
            true => self.releases.iter().map(|release| release.start).min().unwrap_or(Time::MAX),
            false => Time::ZERO,
        }
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.sightings.iter().map(|(_, record)| *record).chain(self.at_last.iter().copied())
    }

    fn is_open_at_last(&self) -> bool {
        self.at_last.iter().any(|record| record.is_open())
    }

    /// Its calls, for a person to read.
    fn story(&self) -> String {
        let calls = [self.reserve].into_iter().chain(self.releases.iter().copied());
        let lines: Vec<_> = calls.map(|call| format!("{call:?}")).collect();
        format!("\n  {}\n  at last: {:?}", lines.join("\n  "), self.at_last.first())
    }
}

#[derive(Default)]
struct Verdict(Vec<Violation>);

impl Verdict {
    fn blame_if(&mut self, guilty: bool, fault: Fault, detail: impl FnOnce() -> String) {
        if guilty {
            self.0.push(Violation { fault, detail: detail() });
        }
    }

    /// A card is surely held from the first answer that showed the grant until the first release was sent.
    fn no_card_is_held_twice(&mut self, requests: &BTreeMap<&str, Request>) {
        let mut holds: BTreeMap<&Card, BTreeSet<(Time, Time, &str)>> = BTreeMap::new();
        for request in requests.values() {
            let until = request.relied_on_until();
            let grants = request.sightings.iter().filter(|(_, record)| record.state == State::Active);
            let first = grants.min_by_key(|(call, _)| call.end).filter(|(call, _)| call.end < until);
            let told = first.map(|(call, record)| (*record, call.end, until));
            let active_at_last = request.at_last.iter().find(|record| record.state == State::Active);
            let kept = active_at_last.map(|record| (*record, Time::MAX - Time::from_nanos(1), Time::MAX));
            for (record, from, until) in told.into_iter().chain(kept) {
                for card in &record.cards {
                    holds.entry(card).or_default().insert((from, until, request.name));
                }
            }
        }
        for (card, holds) in holds {
            for (index, &(_, until, first)) in holds.iter().enumerate() {
                for &(from, _, second) in holds.iter().skip(index + 1).take_while(|later| later.0 < until) {
                    self.blame_if(first != second, Fault::HeldTwice, || {
                        format!("{card:?} at {from:?}{}{}", requests[first].story(), requests[second].story())
                    });
                }
            }
        }
    }

    /// One call makes at most one id, which gets at most one set of cards.
    fn granted_once(&mut self, request: &Request) {
        let ids: BTreeSet<_> = request.records().map(|record| &record.id).collect();
        let cards: BTreeSet<_> =
            request.records().map(|record| &record.cards).filter(|cards| !cards.is_empty()).collect();
        self.blame_if(ids.len() > 1 || cards.len() > 1, Fault::GrantedTwice, || {
            format!("{ids:?} on {cards:?}{}", request.story())
        });
    }

    fn not_lost(&mut self, request: &Request, calls: &[Call]) {
        let Some(acknowledged) = request.reserve.records().first() else { return };
        let until = request.relied_on_until();
        let mut lost_if =
            |guilty, how: &str| self.blame_if(guilty, Fault::Lost, || how.to_owned() + &request.story());

        lost_if(request.at_last.is_empty(), "no host has a record of it");
        lost_if(until == Time::MAX && !request.is_open_at_last(), "it has gone without a release");
        let ended_early =
            request.sightings.iter().any(|(call, record)| call.end < until && !record.is_open());
        lost_if(ended_early, "it ended before its release");
        let by_itself = |record: &Record| matches!(&record.state, State::Ended(outcome) if outcome != "released" && outcome != "cancelled");
        lost_if(request.records().any(by_itself), "it was not its owner who ended it");
        let grants = request.sightings.iter().filter(|(_, record)| record.state == State::Active);
        let granted = grants.min_by_key(|(call, _)| call.end);
        let waits_again = request.at_last.iter().any(|record| record.state == State::Queued);
        lost_if(granted.is_some() && waits_again, "it was granted, and waits again");

        // Other hosts may lag, but its keeper and its granter wrote it down before anyone was told.
        let listing = Action::List(acknowledged.user.clone());
        for list in
            calls.iter().filter(|call| call.action == listing && call.is_acknowledged() && call.end < until)
        {
            let listed = list.records().iter().find(|record| record.name == request.name);
            if list.via == acknowledged.keeper && request.reserve.end < list.start {
                lost_if(listed.is_none(), &format!("its keeper did not list it at {:?}", list.start));
            }
            if granted
                .is_some_and(|(told, grant)| grant.granter() == Some(&list.via) && told.end < list.start)
            {
                let is_active = listed.is_some_and(|record| record.state == State::Active);
                lost_if(!is_active, &format!("its granter did not list the grant at {:?}", list.start));
            }
        }
    }

    fn stays_ended(&mut self, request: &Request) {
        let is_over = request.reserve.answer == Answer::Refused
            || request.releases.iter().any(|release| release.is_acknowledged())
            || request.records().any(|record| !record.is_open());
        self.blame_if(is_over && request.is_open_at_last(), Fault::NotEnded, || request.story());

        // Other hosts may lag, but a grant that is said to have ended has ended on its own host.
        let ends = request.sightings.iter().filter(|(_, record)| !record.is_open());
        let Some(ended) = ends.map(|(call, _)| call.end).min() else { return };
        for (call, record) in request.sightings.iter().filter(|(call, _)| ended < call.start) {
            self.blame_if(record.is_open() && record.granter() == Some(&call.via), Fault::NotEnded, || {
                format!("its granter had it again at {:?}{}", call.start, request.story())
            });
        }
    }

    fn each_side_grants_its_own(&mut self, phase: &Phase, calls: &[Call], quota: usize) {
        for side in &phase.sides {
            let granters = granters(calls, phase, side);
            self.blame_if(granters.len() < quota, Fault::NoProgress, || {
                format!("{side:?} granted {} requests during {}", granters.len(), phase.name)
            });
            for (request, granter) in granters {
                self.blame_if(!side.contains(granter), Fault::GrantedAcrossACut, || {
                    format!("{granter} granted {request} to {side:?} during {}", phase.name)
                });
            }
        }
    }

    fn all_agree(&mut self, views: &[View]) {
        for view in views {
            let cards_of = |record: &Record| {
                record.cards.iter().map(|card| (card.clone(), record.id.clone())).collect::<Vec<_>>()
            };
            let granted: BTreeSet<_> = view.queue.iter().flat_map(cards_of).collect();
            self.blame_if(view.queue != views[0].queue, Fault::Disagreement, || {
                format!("{} has {:?}, and {} {:?}", view.host, view.queue, views[0].host, views[0].queue)
            });
            self.blame_if(view.holders != granted, Fault::Disagreement, || {
                format!("on {}, status has {:?}, and queue {granted:?}", view.host, view.holders)
            });
        }
    }
}
