//! Who gets which GPUs, when, and why not sooner: a pure function of the lab's state and the time.
//!
//! One *round* takes the line in order of priority, and starts what it can. A request that cannot start gets a
//! held start, and a later one may pass it only if that delays nobody. A forecast plays further rounds at each
//! moment when something ends, exactly as the hosts will. The plan is advice: safety never rests on it.

mod appointments;
mod cards;
mod explain;
mod lab;
mod round;
mod row;
mod standings;
mod suitability;

mod timeline;

pub use appointments::{Clash, book, booked_starts};
use gpushare_api::{Priority, Reason, Standing};
use gpushare_crdt::{HostId, RequestKey, Timestamp, records::CardRef};
pub use lab::*;
use round::{Round, Step};
use standings::Standings;
pub use standings::decayed;
pub use suitability::{Runs, names_card, obstacle, part_of, suits};
use timeline::Timeline;

/// What a forecast may cost, in looks at a card or a request, and how many of the line it follows.
const BRIEF: (usize, usize) = (150_000, 256);
const THOROUGH: (usize, usize) = (30_000_000, 4096);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// One round, only until this host has nothing left to give.
    StartsOn(HostId),
    /// One whole round.
    Now,
    /// One round with reasons, and a brief forecast.
    Everything,
    /// The same, with a forecast that goes on until this request starts.
    StartOf(RequestKey),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    /// In the order of the line. Without reasons, only those that have a placement.
    pub decisions: Vec<Decision>,
    /// When a booking's start or a drain's end may let something start, though nothing has ended.
    pub changes_at: Option<Timestamp>,
    /// What it took, in looks at a card or a request.
    pub steps: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    pub key: RequestKey,
    pub priority: Priority,
    pub standing: Standing,
    /// `None` if no start can be foreseen. Without a forecast, a later start is the one that is held for it.
    pub placement: Option<Placement>,
    pub reason: Option<Reason>,
    /// It would have room if requests that are about to start elsewhere, or not at all, left it.
    pub is_contested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub parts: Vec<(HostId, Vec<CardRef>)>,
    /// `None` for now.
    pub starts: Option<Timestamp>,
    /// Some of the cards are lent, and must be given back first.
    pub displaces: bool,
}

impl Plan {
    pub fn starts_now(self) -> impl Iterator<Item = (RequestKey, Placement)> {
        let placed =
            self.decisions.into_iter().filter_map(|decision| Some((decision.key, decision.placement?)));
        placed.filter(|(_, placement)| placement.starts.is_none())
    }
}

/// `line` is in order of arrival.
pub fn plan<'a>(lab: &'a Lab<'a>, line: Vec<Waiting<'a>>, now: Timestamp, depth: Depth) -> Plan {
    let mut timeline = Timeline::new(lab, now);
    timeline.set_aside_unasked(&line);
    let mut standings = Standings::new(&lab.people, &line);
    let changes_at = timeline.next_opening(&line);
    let own_row = lab.hosts.iter().position(|host| depth == Depth::StartsOn(host.id));
    let is_explained = matches!(depth, Depth::Everything | Depth::StartOf(_));
    let (mut explainer, mut decisions, mut left) = (explain::Explainer::default(), Vec::new(), Vec::new());

    let mut round = Round::begin(&mut timeline, &mut standings, &line, (0..line.len()).collect());
    while (round.has_early() || own_row.is_none_or(|row| round.timeline.rows[row].can_give()))
        && let Some(Step { at, waiting, priority, standing, started }) = round.next()
    {
        let (reason, is_contested) = match is_explained {
            true => Some(explainer.why(&round, &waiting, started.as_ref())).unzip(),
            false => (None, None),
        };
        if started.is_none() {
            left.push((at, decisions.len()));
        }
        let placement = started.or_else(|| round.hold(at, &waiting));
        if is_explained || placement.is_some() {
            let is_contested = is_contested.unwrap_or_default();
            decisions.push(Decision {
                key: waiting.key,
                priority,
                standing,
                placement,
                reason,
                is_contested,
            });
        }
    }
    let mut steps = timeline.work;
    if is_explained {
        steps += forecast(timeline, standings, &line, left, depth, &mut decisions);
    }
    Plan { decisions, changes_at, steps }
}

/// Gives the decisions the starts that later rounds will. `left` has the place of each in `line` and in `decisions`.
/// Returns what that cost.
fn forecast<'a>(
    mut timeline: Timeline<'a>,
    mut standings: Standings<'a>,
    line: &[Waiting<'a>],
    left: Vec<(usize, usize)>,
    depth: Depth,
    decisions: &mut [Decision],
) -> usize {
    let (budget, most) = if depth == Depth::Everything { BRIEF } else { THOROUGH };
    let is_wanted = |at: usize| depth == Depth::StartOf(line[at].key);
    let (mut open, mut decision_of) = (Vec::new(), vec![0; line.len()]);
    for (place, &(at, decision)) in left.iter().enumerate() {
        decision_of[at] = decision;
        let has_appointment = line[at].appointment.is_some();
        // An appointment that is still to come stands, unless the forecast finds better.
        decisions[decision].placement.take_if(|held| !has_appointment || held.starts <= Some(timeline.now));
        if (place < most || has_appointment) && !line[at].request.now_or_never {
            open.push(at);
        }
    }
    open.sort_unstable();
    // A start changes the standings, so hosts plan again straight after one.
    let mut has_started = left.len() < decisions.len();
    timeline.work = 0;
    while timeline.work < budget && open.iter().any(|&at| depth == Depth::Everything || is_wanted(at)) {
        let is_again = has_started && timeline.has_open_card();
        if !is_again && !timeline.advance(open.iter().map(|&at| &line[at])) {
            break;
        }
        let mut started = Vec::new();
        let mut round = Round::begin(&mut timeline, &mut standings, line, open.clone());
        while (round.has_early() || round.timeline.has_open_card())
            && let Some(step) = round.next()
        {
            match step.started {
                Some(placement) => {
                    let starts = Some(round.timeline.now);
                    decisions[decision_of[step.at]].placement = Some(Placement { starts, ..placement });
                    started.push(step.at);
                }
                None => drop(round.hold(step.at, &step.waiting)),
            }
        }
        has_started = !started.is_empty();
        started.sort_unstable();
        open.retain(|at| started.binary_search(at).is_err());
    }
    timeline.work
}
