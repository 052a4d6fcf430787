//! The order of the line: whose turn it is, and which of their requests goes first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
    f64::consts::LN_2,
};

use gpushare_api::{Priority, Standing};
use gpushare_crdt::Timestamp;

use super::{Account, Limit, People, Tenancy, Waiting};

const HOUR_MS: f64 = 3_600_000.0;

/// What GPU time from `then` counts for `now`.
pub fn decayed(gpu_ms: f64, then: Timestamp, now: Timestamp, half_life_ms: u64) -> f64 {
    // Not the C library's, whose last digit may differ between hosts that must reach the same plan.
    gpu_ms * libm::exp2(-(now.millis_since(then) as f64) / half_life_ms.max(1) as f64)
}

impl Tenancy<'_> {
    /// Its past, decayed, and the time that it still has to come.
    pub fn cost_ms(&self, now: Timestamp, half_life_ms: u64) -> f64 {
        let past_until = self.until.map_or(now, |until| until.min(now)).max(self.from);
        let mean_life = half_life_ms.max(1) as f64 / LN_2;
        let past = mean_life * -libm::expm1(-(past_until.millis_since(self.from) as f64) / mean_life);
        let to_come = self.until.map_or(0, |until| until.millis_since(past_until));
        self.gpus * (decayed(past, past_until, now, half_life_ms) + to_come as f64)
    }
}

struct Person<'a> {
    account: Account<'a>,
    used_ms: f64,
    held: f64,
    last_held: Timestamp,
    /// One of their requests that waited long is running. Only one at a time goes ahead for its age.
    runs_aged: bool,
    /// One of their requests has had its turn in this round.
    has_had_turn: bool,
    waits_since: Timestamp,
    /// Their requests that have not, the next last.
    queue: Vec<(Urgency, usize)>,
}

/// A person's next request: its priority, their weighted use, its urgency, its place in the line, and theirs.
type Turn = (Priority, u64, Reverse<Urgency>, usize, usize);

/// Among one user's requests the greatest goes first: by age after a long wait, and otherwise by the highest
/// (wait + length) / length, which favours short work and grows with the wait.
type Urgency = (Option<Reverse<Timestamp>>, u64);

pub(super) struct Standings<'a> {
    people: &'a People<'a>,
    persons: Vec<Person<'a>>,
    /// For each request of the line, its place in `persons`.
    owners: Vec<usize>,
    tenancies: Vec<(Option<usize>, Tenancy<'a>)>,
    held_by_group: BTreeMap<&'a str, f64>,
    /// When anything last arrived, started or ended. The order is as it was then, so that it never changes with
    /// time alone, and a forecast can know it.
    as_of: Timestamp,
    now: Timestamp,
    turns: BinaryHeap<Reverse<Turn>>,
    /// Requests that go after all others.
    over_limit: VecDeque<usize>,
    preemptible: VecDeque<usize>,
}

impl<'a> Standings<'a> {
    pub fn new(people: &'a People<'a>, line: &[Waiting<'a>]) -> Self {
        let (mut places, mut persons) = (BTreeMap::new(), Vec::new());
        let owners = line.iter().map(|waiting| {
            *places.entry(waiting.user()).or_insert_with(|| {
                persons.push(Person {
                    account: people.accounts.get(waiting.user()).cloned().unwrap_or_default(),
                    used_ms: 0.0,
                    held: 0.0,
                    last_held: Timestamp::default(),
                    runs_aged: false,
                    has_had_turn: false,
                    waits_since: waiting.since,
                    queue: Vec::new(),
                });
                persons.len() - 1
            })
        });
        let owners = owners.collect();
        Self {
            people,
            persons,
            owners,
            tenancies: people
                .tenancies
                .iter()
                .map(|tenancy| (places.get(tenancy.user).copied(), *tenancy))
                .collect(),
            held_by_group: BTreeMap::new(),
            as_of: line.iter().map(|waiting| waiting.since).fold(people.last_ending, Ord::max),
            now: Timestamp::default(),
            turns: BinaryHeap::new(),
            over_limit: VecDeque::new(),
            preemptible: VecDeque::new(),
        }
    }

    /// Lines up these requests for a round. Returns what that cost.
    pub fn begin(&mut self, line: &[Waiting<'a>], open: &[usize], now: Timestamp) -> usize {
        let moments =
            self.tenancies.iter().flat_map(|(_, tenancy)| [Some(tenancy.from), tenancy.until]).flatten();
        self.as_of = moments.filter(|&moment| moment <= now).fold(self.as_of.min(now), Ord::max);
        self.now = now;
        for person in &mut self.persons {
            let account = &person.account;
            // An empty sum is -0.0, whose bits would sort last.
            person.used_ms =
                decayed(account.spent_ms.abs(), account.last_held, self.as_of, self.people.half_life_ms);
            (person.held, person.last_held, person.waits_since) = (0.0, account.last_held, now);
            (person.runs_aged, person.has_had_turn) = (false, false);
            person.queue.clear();
        }
        self.held_by_group.clear();
        (0..self.tenancies.len()).for_each(|at| self.count(at));
        for &at in open.iter().rev() {
            let (waiting, person) = (&line[at], &mut self.persons[self.owners[at]]);
            let waited = self.as_of.millis_since(waiting.since);
            let age = (waited >= self.people.long_wait_ms).then_some(Reverse(waiting.since));
            // Positive numbers order as their bits do.
            let ratio = ((waited + 1) as f64 / waiting.millis.max(1) as f64).to_bits();
            person.queue.push(((age, ratio), at));
            person.waits_since = person.waits_since.min(waiting.since);
        }
        self.turns.clear();
        self.over_limit.clear();
        self.preemptible.clear();
        for person in 0..self.persons.len() {
            self.persons[person].queue.sort_unstable_by_key(|&(urgency, at)| (urgency, Reverse(at)));
            self.line_up(person);
        }
        self.tenancies.len() + 4 * open.len()
    }

    fn count(&mut self, tenancy: usize) {
        let (owner, tenancy) = self.tenancies[tenancy];
        let is_held = tenancy.until.is_none_or(|until| until > self.now) && !tenancy.is_preemptible;
        for group in tenancy.groups.iter().filter(|_| is_held) {
            *self.held_by_group.entry(group).or_default() += tenancy.gpus;
        }
        let Some(person) = owner.map(|owner| &mut self.persons[owner]) else { return };
        person.used_ms += tenancy.cost_ms(self.as_of, self.people.half_life_ms);
        if is_held {
            person.held += tenancy.gpus;
            person.runs_aged |= tenancy.waited_ms >= self.people.long_wait_ms;
        } else if let Some(until) = tenancy.until.filter(|&until| until <= self.now) {
            person.last_held = person.last_held.max(until);
        }
    }

    fn line_up(&mut self, owner: usize) {
        let person = &self.persons[owner];
        let Some(&(urgency, at)) = person.queue.last() else { return };
        let (is_aged, is_empty_handed) = (urgency.0.is_some(), person.held == 0.0);
        let priority = if person.account.boosted_until.is_some_and(|until| until > self.now) {
            Priority::Boosted
        } else if person.has_had_turn {
            Priority::FairShare
        } else if is_aged
            && is_empty_handed
            && self.as_of.millis_since(person.last_held) >= self.people.long_wait_ms
        {
            Priority::Starved
        } else if is_empty_handed && person.last_held <= person.waits_since {
            Priority::FirstTurn
        } else if is_aged && !person.runs_aged {
            Priority::Aged
        } else if is_empty_handed {
            Priority::HoldsNothing
        } else {
            Priority::FairShare
        };
        let used = match priority {
            Priority::Starved | Priority::Aged => 0.0,
            _ => person.used_ms / person.account.weight.unwrap_or(1.0),
        };
        self.turns.push(Reverse((priority, used.to_bits(), Reverse(urgency), at, owner)));
    }

    /// The limit that the request would take its owner past.
    pub fn limit_on(&self, at: usize, waiting: &Waiting) -> Option<Limit<'a>> {
        let person = &self.persons[self.owners[at]];
        if person.account.limits.is_empty() {
            return None;
        }
        // A share is small, and only the ones that are held count.
        let asked =
            if waiting.request.needs.portion.share_mib > 0 { 0.01 } else { f64::from(waiting.gpus()) };
        let held = |limit: &Limit| {
            limit.group.map_or(person.held, |group| self.held_by_group.get(group).copied().unwrap_or(0.0))
        };
        person.account.limits.iter().copied().find(|limit| held(limit) + asked > f64::from(limit.gpus))
    }

    /// The request whose turn it is. [`Self::end_turn`] must follow.
    pub fn next(&mut self, line: &[Waiting<'a>]) -> Option<(usize, Priority)> {
        while let Some(Reverse((priority, _, _, at, owner))) = self.turns.pop() {
            let waiting = &line[at];
            let is_exempt =
                priority <= Priority::Starved || waiting.appointment.is_some() || waiting.gist.is_adopted;
            self.persons[owner].queue.pop();
            if waiting.is_preemptible() {
                self.preemptible.push_back(at);
            } else if !is_exempt && self.limit_on(at, waiting).is_some() {
                self.over_limit.push_back(at);
            } else {
                return Some((at, priority));
            }
            self.line_up(owner);
        }
        let over_limit = self.over_limit.pop_front().map(|at| (at, Priority::OverLimit));
        over_limit.or_else(|| self.preemptible.pop_front().map(|at| (at, Priority::Preemptible)))
    }

    pub fn end_turn(&mut self, at: usize) {
        self.persons[self.owners[at]].has_had_turn = true;
        self.line_up(self.owners[at]);
    }

    pub fn charge(&mut self, at: usize, waiting: &Waiting<'a>, gpus: f64, now: Timestamp) {
        let tenancy = Tenancy {
            user: waiting.user(),
            groups: waiting.groups,
            gpus,
            from: now,
            until: Some(now.plus_millis(waiting.millis as i64)),
            waited_ms: now.millis_since(waiting.since),
            is_preemptible: waiting.is_preemptible(),
        };
        self.tenancies.push((Some(self.owners[at]), tenancy));
        self.count(self.tenancies.len() - 1);
    }

    pub fn of(&self, at: usize) -> Standing {
        let person = &self.persons[self.owners[at]];
        let hundredths = |value: f64| (value * 100.0).round() / 100.0;
        Standing {
            gpu_hours: hundredths(person.used_ms / HOUR_MS),
            weight: person.account.weight.unwrap_or(1.0),
            gpus_held: hundredths(person.held),
        }
    }
}
