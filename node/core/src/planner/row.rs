//! One host's future, card by card, as a plan fills it in.

use gpushare_crdt::{HostId, RequestKey, Timestamp, records::CardRule};

use super::{Availability, Displacement, Host, Load, Scope, Slot, Waiting, names_card, suits};

/// A grant whose end has come is planned as ending this soon, until its host says that it has.
const ABOUT_TO_END: i64 = 1000;
/// Work that ends this little after a held start still fits before it, since each start takes a few milliseconds.
pub(super) const SLACK: u64 = 250;

/// The end of a drain that has none.
pub(super) fn never() -> Timestamp {
    Timestamp::from_millis(i64::MAX)
}

/// A time for which one card is set aside.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hold<'a> {
    pub from: Timestamp,
    pub until: Timestamp,
    /// `None` for a drain.
    pub by: Option<Claimant<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Claimant<'a> {
    pub key: RequestKey,
    pub user: &'a str,
    pub is_booking: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Track<'a> {
    pub slot: &'a Slot<'a>,
    /// As in the slot, until the plan starts or ends something here.
    pub state: Availability<'a>,
    /// When what is on it now will have ended, if that can be known.
    pub ends_at: Option<Timestamp>,
    /// In order of time.
    pub holds: Vec<Hold<'a>>,
}

impl<'a> Track<'a> {
    /// Some request could start on it now.
    pub fn is_open(&self) -> bool {
        matches!(
            self.state,
            Availability::Free
                | Availability::Busy { sole: true, .. }
                | Availability::Shared { free_mib: 1.., .. }
                | Availability::Lent { .. }
                | Availability::Cooling { user: Some(_), .. }
        )
    }

    /// What it takes for this request to have the card from whoever it is lent to.
    pub fn displacement(&self, waiting: &Waiting) -> Option<Displacement> {
        match self.state {
            Availability::Lent { cost, except, .. }
                if !waiting.is_preemptible() && except != Some(waiting.user()) =>
            {
                Some(cost)
            }
            _ => None,
        }
    }

    /// Nothing but a hold could keep this request off the card now.
    pub fn is_free_for(&self, waiting: &Waiting, host: HostId) -> bool {
        let needs = &waiting.request.needs;
        match self.state {
            Availability::Free => true,
            Availability::Shared { free_mib, .. } => (1..=free_mib).contains(&needs.portion.share_mib),
            Availability::Busy { user, sole: true, .. } => {
                user == Some(waiting.user()) && names_card(needs, host, &self.slot.card.uuid)
            }
            Availability::Cooling { user, .. } => user == Some(waiting.user()),
            _ => self.displacement(waiting).is_some(),
        }
    }

    /// The next hold that the request must end before. Preemptible work leaves when it must.
    pub fn next_hold(&self, waiting: &Waiting) -> Option<&Hold<'a>> {
        let passes_requests = waiting.is_preemptible() || waiting.request.claim.adopted;
        self.holds.iter().find(|hold| hold.by.is_none() || !passes_requests)
    }

    /// The first time from `from` at which nothing is held on it for this long.
    pub fn unheld_for(&self, mut from: Timestamp, millis: u64) -> Option<Timestamp> {
        for hold in &self.holds {
            if hold.fits_before(from, millis) {
                break;
            }
            from = from.max(hold.until);
        }
        (from < never()).then_some(from)
    }

    /// The same, once what is on it now has ended or has made way.
    pub fn clear_for(&self, from: Timestamp, waiting: &Waiting) -> Option<Timestamp> {
        let from = if self.displacement(waiting).is_some() { from } else { from.max(self.ends_at?) };
        self.unheld_for(from, waiting.millis)
    }

    pub fn add(&mut self, hold: Hold<'a>) {
        self.holds.insert(self.holds.partition_point(|earlier| earlier.from <= hold.from), hold);
    }
}

impl Hold<'_> {
    pub fn fits_before(&self, starts: Timestamp, millis: u64) -> bool {
        self.from > starts && self.from.millis_since(starts) + SLACK >= millis
    }
}

pub(super) struct Row<'a> {
    pub host: &'a Host<'a>,
    pub tracks: Vec<Track<'a>>,
    /// Cards that some request could start on now.
    pub open: usize,
    /// False if nothing in line could ever use a card of this host's, so that its free ones prolong no round.
    pub is_asked_for: bool,
    /// Up to two users within their limits who wait for this host.
    pub wanted_by: Vec<&'a str>,
    /// Each with the request whose held start it is part of.
    pub loads: Vec<(Load, Option<RequestKey>)>,
    ram_free_mib: u64,
}

impl<'a> Row<'a> {
    pub fn new(host: &'a Host<'a>, now: Timestamp) -> Self {
        let soon = |until: Timestamp| if until > now { until } else { now.plus_millis(ABOUT_TO_END) };
        let track = |slot: &'a Slot<'a>| {
            let ends_at = match slot.state {
                Availability::Free => Some(now),
                Availability::Held { until }
                | Availability::Shared { until, .. }
                | Availability::Lent { until, .. } => until.map(soon),
                Availability::Promised { until } | Availability::Cooling { until, .. } => Some(soon(until)),
                Availability::Busy { .. } | Availability::Unusable => None,
            };
            let mut track = Track { slot, state: slot.state, ends_at, holds: Vec::new() };
            for drain in host
                .rules
                .iter()
                .filter(|rule| rule.is(CardRule::Drain, slot.card) && !rule.terms.is_over(now))
            {
                track.add(Hold {
                    from: drain.terms.from.unwrap_or(now),
                    until: drain.terms.until.unwrap_or(never()),
                    by: None,
                });
            }
            track
        };
        let loads = host.room.loads.iter().map(|load| (Load { until: load.until.map(soon), ..*load }, None));
        let tracks = host.slots.iter().map(track).collect();
        let mut row = Self {
            host,
            open: 0,
            is_asked_for: true,
            tracks,
            wanted_by: Vec::new(),
            loads: loads.collect(),
            ram_free_mib: host.room.ram_free_mib,
        };
        row.count_open();
        row
    }

    pub fn can_give(&self) -> bool {
        self.open > 0 && self.is_asked_for && self.host.is_up
    }

    fn count_open(&mut self) {
        self.open = self.tracks.iter().filter(|track| track.is_open()).count();
    }

    /// The cards that are of the kind asked for, and that the rules let it have.
    pub fn suitable(&self, waiting: &Waiting) -> impl Iterator<Item = (usize, &Track<'a>)> {
        let (needs, rules) = (&waiting.request.needs, self.host.rules);
        self.tracks.iter().enumerate().filter(move |(_, track)| {
            let card = track.slot.card;
            suits(needs, self.host.id, card)
                && waiting.barred_by(rules, card).is_none()
                && (waiting.scope != Scope::Own || waiting.has_first_claim(rules, card))
        })
    }

    pub fn is_wanted_by_another_than(&self, user: &str) -> bool {
        self.wanted_by.iter().any(|other| *other != user)
    }

    /// The CPUs and RAM that nothing else has declared for any part of the request's time.
    pub fn spare(&self, waiting: &Waiting, from: Timestamp, is_now: bool) -> (u32, u64) {
        let (until, room) = (from.plus_millis(waiting.millis as i64), &self.host.room);
        let (mut cpus, mut ram) = (room.cpus, room.ram_mib);
        let loads = self
            .loads
            .iter()
            .map(|(load, _)| load)
            .filter(|load| !load.is_preemptible || waiting.is_preemptible());
        for load in loads.filter(|load| load.from < until && load.until.is_none_or(|end| end > from)) {
            (cpus, ram) = (cpus.saturating_sub(load.cpus), ram.saturating_sub(load.ram_mib));
        }
        (cpus, if is_now { ram.min(self.ram_free_mib) } else { ram })
    }

    pub fn has_room(&self, waiting: &Waiting, from: Timestamp, is_now: bool) -> bool {
        let portion = waiting.request.needs.portion;
        (portion.cpus, portion.ram_mib) == (0, 0) || {
            let (cpus, ram) = self.spare(waiting, from, is_now);
            cpus >= portion.cpus && ram >= portion.ram_mib
        }
    }

    /// The first time from `from` at which this host could take the request, on cards of `model` if given.
    pub fn earliest(
        &self,
        waiting: &Waiting,
        model: Option<&str>,
        mut from: Timestamp,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let mut times = [now; gpushare_crdt::limits::GPUS_PER_HOST];
        let last = waiting.request.needs.count as usize - 1;
        loop {
            let cards = self.suitable(waiting).filter(|(_, track)| is_of(model, track));
            let clear = cards.filter_map(|(_, track)| track.clear_for(from, waiting));
            let found = times.iter_mut().zip(clear).map(|(slot, time)| *slot = time).count();
            if found <= last {
                return None;
            }
            let enough = *times[..found].select_nth_unstable(last).1;
            from = match enough > from {
                true => enough,
                false if self.has_room(waiting, from, from == now) => return Some(from),
                false => {
                    self.loads.iter().filter_map(|(load, _)| load.until).filter(|&end| end > from).min()?
                }
            };
        }
    }

    pub fn start(&mut self, waiting: &Waiting, chosen: &[usize], now: Timestamp) {
        let (ends, portion) = (now.plus_millis(waiting.millis as i64), waiting.request.needs.portion);
        for &at in chosen {
            let track = &mut self.tracks[at];
            let (free_mib, ends_at) = match track.state {
                Availability::Shared { free_mib, .. } => {
                    (free_mib, track.ends_at.map(|others| others.max(ends)))
                }
                Availability::Busy { free_mib, .. } => (free_mib.unwrap_or(0), Some(ends)),
                _ => (track.slot.card.memory_total_mib.unwrap_or(0), Some(ends)),
            };
            let is_promised =
                matches!(track.state, Availability::Free | Availability::Shared { is_promised: true, .. });
            track.ends_at = ends_at;
            track.state = match portion.share_mib {
                0 if waiting.is_preemptible() => {
                    Availability::Lent { cost: Displacement::Preemptible, except: None, until: ends_at }
                }
                0 => Availability::Promised { until: ends },
                share => Availability::Shared {
                    free_mib: free_mib.saturating_sub(share),
                    is_promised,
                    until: ends_at,
                },
            };
        }
        self.count_open();
        self.ram_free_mib = self.ram_free_mib.saturating_sub(portion.ram_mib);
        self.add_load(waiting, now, None);
    }

    pub fn hold(&mut self, waiting: &Waiting<'a>, chosen: &[usize], from: Timestamp) {
        let by = Some(Claimant {
            key: waiting.key,
            user: waiting.user(),
            is_booking: waiting.booked_for().is_some(),
        });
        let hold = Hold { from, until: from.plus_millis(waiting.millis as i64), by };
        chosen.iter().for_each(|&at| self.tracks[at].add(hold));
        self.add_load(waiting, from, Some(waiting.key));
    }

    pub fn drop_holds(&mut self, is_dropped: impl Fn(RequestKey) -> bool) {
        self.tracks
            .iter_mut()
            .for_each(|track| track.holds.retain(|hold| !hold.by.is_some_and(|by| is_dropped(by.key))));
        self.loads.retain(|(_, key)| !key.is_some_and(&is_dropped));
    }

    fn add_load(&mut self, waiting: &Waiting, from: Timestamp, held_for: Option<RequestKey>) {
        let portion = waiting.request.needs.portion;
        if (portion.cpus, portion.ram_mib) != (0, 0) {
            let until = Some(from.plus_millis(waiting.millis as i64));
            let (cpus, ram_mib, is_preemptible) = (portion.cpus, portion.ram_mib, waiting.is_preemptible());
            self.loads.push((Load { from, until, cpus, ram_mib, is_preemptible }, held_for));
        }
    }

    /// Ends all that will have ended by `now`.
    pub fn advance(&mut self, now: Timestamp) {
        for track in &mut self.tracks {
            track.holds.retain(|hold| hold.until > now);
            if track.ends_at.is_some_and(|ends| ends <= now) {
                track.state = Availability::Free;
            }
        }
        let ended = self
            .loads
            .extract_if(.., |(load, key)| key.is_none() && load.until.is_some_and(|end| end <= now));
        self.ram_free_mib =
            ended.fold(self.ram_free_mib, |free, (load, _)| free.saturating_add(load.ram_mib));
        self.count_open();
    }
}

pub(super) fn is_of(model: Option<&str>, track: &Track) -> bool {
    model.is_none_or(|model| track.slot.card.name.as_deref().unwrap_or_default() == model)
}
