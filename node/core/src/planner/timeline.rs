//! The lab's future, as a plan fills it in: where a request starts now, or when it can.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use gpushare_crdt::{RequestKey, Timestamp, records::Appointment};

use super::{
    Availability, Host, Lab, Placement, Scope, Waiting, cards, obstacle,
    row::{Row, SLACK, Track, is_of, never},
    suits,
};

const KINDS_OF_NEED: usize = 16;

/// A placement, by the places of its rows and their tracks.
#[derive(Clone, Debug)]
pub(super) struct Spot {
    parts: Vec<(usize, Vec<usize>)>,
    /// `None` for now.
    pub starts: Option<Timestamp>,
    displaces: bool,
}

pub(super) struct Timeline<'a> {
    lab: &'a Lab<'a>,
    pub now: Timestamp,
    pub rows: Vec<Row<'a>>,
    /// Goes up with each start and each held start.
    pub changes: usize,
    /// Looks at a card so far, by which a forecast is bounded.
    pub work: usize,
    cards: usize,
    /// For each count of cards from 1, the longest that any host has so many open, as of `gaps_at` changes.
    /// It turns most of a long line away without a look at any host.
    gaps: Vec<u64>,
    gaps_at: Option<usize>,
}

impl<'a> Timeline<'a> {
    pub fn new(lab: &'a Lab<'a>, now: Timestamp) -> Self {
        let rows = lab.hosts.iter().map(|host| Row::new(host, now)).collect();
        let cards = lab.hosts.iter().map(|host| host.slots.len()).sum();
        Self { lab, now, rows, changes: 0, work: 0, cards, gaps: Vec::new(), gaps_at: None }
    }

    pub fn can_reach(&self, waiting: &Waiting, host: &Host) -> bool {
        host.is_up && !self.lab.cut.contains(&(waiting.key.keeper, host.id))
    }

    pub fn has_cuts(&self) -> bool {
        !self.lab.cut.is_empty()
    }

    pub fn has_open_card(&self) -> bool {
        self.rows.iter().any(Row::can_give)
    }

    /// Marks the hosts that nothing in this line asks for, unless the line is too varied to tell cheaply.
    pub fn set_aside_unasked(&mut self, line: &[Waiting]) {
        let mut kinds = Vec::new();
        for needs in line.iter().map(|waiting| &waiting.request.needs) {
            if kinds.contains(&needs) {
                continue;
            }
            let takes_any = needs.hosts.is_empty() && needs.model.is_none() && needs.min_memory_mib.is_none();
            if takes_any || kinds.len() == KINDS_OF_NEED {
                return;
            }
            kinds.push(needs);
        }
        for Row { host, is_asked_for, .. } in &mut self.rows {
            *is_asked_for =
                kinds.iter().any(|needs| host.slots.iter().any(|slot| suits(needs, host.id, slot.card)));
        }
    }

    fn may_use(&self, waiting: &Waiting, row: &Row) -> bool {
        self.can_reach(waiting, row.host)
            && obstacle(waiting.key, waiting.request, row.host.id, row.host.runs).is_none()
            && !(waiting.scope == Scope::Unwanted && row.is_wanted_by_another_than(waiting.user()))
    }

    fn rows_for(&self, waiting: &Waiting) -> impl Iterator<Item = (usize, &Row<'a>)> {
        self.rows.iter().enumerate().filter(move |(_, row)| self.may_use(waiting, row))
    }

    /// The rows that could take the request some day.
    fn rows_that_suit(&self, waiting: &Waiting) -> impl Iterator<Item = (usize, &Row<'a>)> {
        self.rows_for(waiting).filter(|(_, row)| {
            let is_in_service = |track: &Track| {
                track.state != Availability::Unusable && track.unheld_for(self.now, waiting.millis).is_some()
            };
            row.suitable(waiting).filter(|(_, track)| is_in_service(track)).count()
                >= waiting.request.needs.count as usize
        })
    }

    pub fn note_demand(&mut self, waiting: &Waiting<'a>) {
        self.work += self.cards;
        for at in self.rows_that_suit(waiting).map(|(at, _)| at).collect::<Vec<_>>() {
            let users = &mut self.rows[at].wanted_by;
            if users.len() < 2 && !users.contains(&waiting.user()) {
                users.push(waiting.user());
            }
        }
    }

    /// Whether others wait for every host that would do.
    pub fn is_wanted_by_others(&self, waiting: &Waiting) -> bool {
        let mut rows = self.rows_that_suit(waiting).peekable();
        rows.peek().is_some() && rows.all(|(_, row)| row.is_wanted_by_another_than(waiting.user()))
    }

    /// The GPU models to try one at a time, or just `None` where any cards may go together.
    fn models(&self, waiting: &Waiting) -> BTreeSet<Option<&'a str>> {
        let needs = &waiting.request.needs;
        if needs.width() == 1 || needs.mixed {
            return BTreeSet::from([None]);
        }
        let mut models = BTreeSet::new();
        for (_, track) in self.rows.iter().flat_map(|row| row.suitable(waiting)) {
            models.insert(Some(track.slot.card.name.as_deref().unwrap_or_default()));
        }
        models
    }

    fn has_gap_for(&mut self, waiting: &Waiting) -> bool {
        if self.gaps_at.replace(self.changes) != Some(self.changes) {
            self.gaps.clear();
            let gap = |track: &Track| {
                track.holds.first().map_or(u64::MAX, |hold| hold.from.millis_since(self.now) + SLACK)
            };
            let mut gaps = Vec::new();
            for row in self.rows.iter().filter(|row| row.can_give()) {
                gaps.clear();
                gaps.extend(row.tracks.iter().filter(|track| track.is_open()).map(gap));
                gaps.sort_unstable_by_key(|&gap| Reverse(gap));
                self.gaps.resize(self.gaps.len().max(gaps.len()), 0);
                self.gaps.iter_mut().zip(&gaps).for_each(|(longest, &gap)| *longest = gap.max(*longest));
            }
        }
        let passes_holds = waiting.is_preemptible() || waiting.gist.is_adopted;
        self.gaps
            .get(waiting.gist.count as usize - 1)
            .is_some_and(|&gap| passes_holds || gap >= waiting.millis)
    }

    /// Starts the request now if it can, giving up the start that `held` has for it under `at`.
    pub fn start_from_hold(
        &mut self,
        waiting: &Waiting<'a>,
        at: usize,
        held: &mut BTreeMap<usize, Spot>,
    ) -> Option<Spot> {
        let own = held.remove(&at).inspect(|spot| self.lift(waiting, spot));
        let started = self.start_now(waiting);
        held.extend(own.filter(|_| started.is_none()).map(|spot| (at, self.hold(waiting, spot))));
        started
    }

    /// Holds the earliest start that there is for the request, unless `held` has one for it that is no later.
    pub fn hold_sooner(&mut self, waiting: &Waiting<'a>, at: usize, held: &mut BTreeMap<usize, Spot>) {
        let own = held.remove(&at).inspect(|spot| self.lift(waiting, spot));
        let soonest =
            own.into_iter().chain(self.find_start(waiting, self.now)).min_by_key(|spot| spot.starts);
        held.extend(soonest.map(|spot| (at, self.hold(waiting, spot))));
    }

    /// On the fullest hosts that have room, if that delays no held start.
    fn start_now(&mut self, waiting: &Waiting) -> Option<Spot> {
        if !self.has_gap_for(waiting) {
            return None;
        }
        self.work += self.rows.len();
        let needs = &waiting.request.needs;
        let count = needs.count as usize;
        // Where it is typed, a command keeps its terminal and needs no shared folder.
        let prefer = waiting.request.claim.tether.map(|_| waiting.key.keeper).or(waiting.prefer);
        let fits = self.models(waiting).into_iter().find_map(|model| {
            let fit = |(at, row): (usize, &Row<'a>)| {
                let is_usable = |track: &Track| {
                    is_of(model, track)
                        && track.is_free_for(waiting, row.host.id)
                        && track
                            .next_hold(waiting)
                            .is_none_or(|hold| hold.fits_before(self.now, waiting.millis))
                };
                let free: Vec<usize> =
                    row.suitable(waiting).filter(|(_, track)| is_usable(track)).map(|(at, _)| at).collect();
                if free.len() < count || !row.has_room(waiting, self.now, true) {
                    return None;
                }
                let booked = waiting.appointment.map_or(Vec::new(), |(_, own)| {
                    let cards = row.tracks.iter().map(|track| track.slot.card);
                    let cards = cards.filter(|card| own.has_card(row.host.id, card.index, &card.uuid));
                    cards.map(|card| card.index).collect()
                });
                let (chosen, links) = cards::choose(row, waiting, free, &booked);
                let displaces = chosen.iter().filter_map(|&at| row.tracks[at].displacement(waiting)).max();
                let opens_a_card =
                    chosen.iter().any(|&at| !matches!(row.tracks[at].state, Availability::Shared { .. }));
                let host = Some(row.host.id);
                let wishes = (prefer != host, waiting.prefer != host, booked.is_empty());
                let packing = (opens_a_card, Reverse(links), row.open, row.host.id != waiting.key.keeper);
                Some((!(waiting.insists && waiting.prefer == host), displaces, wishes, packing, at, chosen))
            };
            let mut fits: Vec<_> = self
                .rows
                .iter()
                .enumerate()
                .filter(|(_, row)| row.open >= count && self.may_use(waiting, row))
                .filter_map(fit)
                .collect();
            fits.sort_unstable();
            fits.truncate(needs.width());
            (fits.len() == needs.width()).then_some(fits)
        })?;
        let displaces = fits.iter().any(|fit| fit.1.is_some());
        let parts: Vec<_> = fits.into_iter().map(|(.., at, chosen)| (at, chosen)).collect();
        parts.iter().for_each(|(at, chosen)| self.rows[*at].start(waiting, chosen, self.now));
        self.changes += 1;
        Some(Spot { parts, starts: None, displaces })
    }

    /// The earliest start from `from` at which enough cards on enough hosts are clear.
    pub fn find_start(&mut self, waiting: &Waiting, from: Timestamp) -> Option<Spot> {
        self.work += self.cards;
        let starts = self
            .models(waiting)
            .into_iter()
            .filter_map(|model| Some((self.earliest(waiting, model, from)?, model)));
        let ((starts, rows), model) = starts.min()?;
        let choose = |at: usize| {
            let is_clear =
                |track: &Track| is_of(model, track) && track.clear_for(starts, waiting) == Some(starts);
            let mut clear: Vec<_> =
                self.rows[at].suitable(waiting).filter(|(_, track)| is_clear(track)).collect();
            // Those that clear last, so that the others stay open.
            clear.sort_by_key(|(_, track)| {
                let before = track.holds.iter().map(|hold| hold.until).filter(|&until| until <= starts);
                let displaces =
                    track.displacement(waiting).filter(|_| track.ends_at.is_none_or(|ends| ends > starts));
                (displaces, Reverse(before.max().max(track.ends_at)))
            });
            (at, clear.iter().take(waiting.request.needs.count as usize).map(|(at, _)| *at).collect())
        };
        Some(Spot { parts: rows.into_iter().map(choose).collect(), starts: Some(starts), displaces: false })
    }

    /// The first time at which enough rows have room together, and those rows.
    fn earliest(
        &self,
        waiting: &Waiting,
        model: Option<&str>,
        from: Timestamp,
    ) -> Option<(Timestamp, Vec<usize>)> {
        let width = waiting.request.needs.width();
        // A booking goes on its keeper's cards if it can, since that host can vouch for them.
        let is_elsewhere = |row: &Row| waiting.booked_for().is_some() && row.host.id != waiting.key.keeper;
        let first = |(at, row): (usize, &Row)| {
            row.earliest(waiting, model, from, self.now)
                .map(|time| (time, is_elsewhere(row), Reverse(time), at))
        };
        let firsts = self.rows_for(waiting).filter_map(first);
        if width == 1 {
            return firsts.min().map(|(time, .., at)| (time, vec![at]));
        }
        let mut times: Vec<_> = firsts.collect();
        loop {
            times.sort_unstable();
            let starts = times.get(width - 1)?.0;
            if times[0].0 == starts {
                return Some((starts, times.iter().take(width).map(|time| time.3).collect()));
            }
            // A row that was clear sooner may not be by then. Of those that are, the last to clear go first.
            times.retain_mut(|(time, .., at)| {
                *time >= starts
                    || self.rows[*at]
                        .earliest(waiting, model, starts, self.now)
                        .map(|later| *time = later)
                        .is_some()
            });
        }
    }

    /// An appointment's cards, if they are all still there and the request may have them.
    pub fn spot_of(&self, waiting: &Waiting, appointment: &Appointment, starts: Timestamp) -> Option<Spot> {
        let part = |(host, cards): &(_, Vec<u32>)| {
            let (at, row) = self
                .rows
                .iter()
                .enumerate()
                .find(|(_, row)| row.host.id == *host)
                .filter(|(_, row)| self.may_use(waiting, row))?;
            let own = row.suitable(waiting).filter(|(_, track)| {
                let card = track.slot.card;
                appointment.has_card(*host, card.index, &card.uuid) && track.state != Availability::Unusable
            });
            Some((at, own.map(|(at, _)| at).collect::<Vec<_>>())).filter(|(_, own)| own.len() == cards.len())
        };
        Some(Spot {
            parts: appointment.parts.iter().map(part).collect::<Option<_>>()?,
            starts: Some(starts),
            displaces: false,
        })
    }

    /// Whether the spot is clear at its time. With `by_claims`, whatever runs past its promised end is taken to end.
    pub fn is_clear(&self, waiting: &Waiting, spot: &Spot, by_claims: bool) -> bool {
        let starts = spot.starts.unwrap_or(self.now);
        let mut tracks =
            spot.parts.iter().flat_map(|(row, chosen)| chosen.iter().map(|&at| &self.rows[*row].tracks[at]));
        tracks.all(|track| {
            let has_ended = match by_claims {
                true => track.slot.claimed_until,
                false if track.displacement(waiting).is_some() => None,
                false => track.ends_at.or(Some(never())),
            }
            .is_none_or(|ends| ends.millis_since(starts) <= SLACK);
            has_ended
                && track
                    .unheld_for(starts.plus_millis(SLACK as i64), waiting.millis.saturating_sub(SLACK))
                    .is_some_and(|from| from.millis_since(starts) <= SLACK)
        })
    }

    /// From here on, a card in service is clear once the time that its holders were promised is up.
    pub fn count_only_claims(&mut self) {
        for track in self
            .rows
            .iter_mut()
            .flat_map(|row| &mut row.tracks)
            .filter(|track| track.state != Availability::Unusable)
        {
            track.ends_at = track.slot.claimed_until.max(Some(self.now));
        }
    }

    /// A request that has cards that would do for some of that time, a booking if there is one.
    pub fn first_in_the_way(&self, waiting: &Waiting, starts: Timestamp) -> Option<RequestKey> {
        let holds = self
            .rows_for(waiting)
            .flat_map(|(_, row)| row.suitable(waiting))
            .flat_map(|(_, track)| &track.holds);
        let overlapping =
            holds.filter(|hold| hold.until > starts && !hold.fits_before(starts, waiting.millis));
        overlapping
            .filter_map(|hold| hold.by.map(|by| (!by.is_booking, hold.from, by.key)))
            .min()
            .map(|(.., key)| key)
    }

    pub fn hold(&mut self, waiting: &Waiting<'a>, spot: Spot) -> Spot {
        spot.parts
            .iter()
            .for_each(|(at, chosen)| self.rows[*at].hold(waiting, chosen, spot.starts.unwrap_or(self.now)));
        self.changes += 1;
        spot
    }

    fn lift(&mut self, waiting: &Waiting, spot: &Spot) {
        spot.parts.iter().for_each(|(at, _)| self.rows[*at].drop_holds(|key| key == waiting.key));
        self.changes += 1;
    }

    pub fn drop_held_starts(&mut self) {
        for row in &mut self.rows {
            row.drop_holds(|_| true);
            row.wanted_by.clear();
        }
        self.changes += 1;
    }

    /// The next time at which something may start though no grant has ended.
    pub fn next_opening<'w>(&self, line: impl IntoIterator<Item = &'w Waiting<'w>>) -> Option<Timestamp> {
        let holds = self.rows.iter().flat_map(|row| &row.tracks).flat_map(|track| &track.holds);
        let drains = holds.filter(|hold| hold.by.is_none()).map(|hold| hold.until);
        line.into_iter()
            .filter_map(Waiting::booked_for)
            .chain(drains)
            .filter(|&time| time > self.now && time < never())
            .min()
    }

    /// Goes on to the next moment at which anything changes, if there is one.
    pub fn advance<'w>(&mut self, line: impl IntoIterator<Item = &'w Waiting<'w>>) -> bool {
        self.work += 2 * self.cards;
        let ends = self.rows.iter().flat_map(|row| {
            let loads = row.loads.iter().filter(|(_, key)| key.is_none()).filter_map(|(load, _)| load.until);
            row.tracks.iter().filter_map(|track| track.ends_at).chain(loads)
        });
        let Some(next) = ends.filter(|&time| time > self.now).chain(self.next_opening(line)).min() else {
            return false;
        };
        self.now = next;
        self.rows.iter_mut().for_each(|row| row.advance(next));
        true
    }

    /// How many GPUs a start counts for in its owner's share.
    pub fn gpus_charged(&self, waiting: &Waiting, spot: &Spot) -> f64 {
        let cards = spot
            .parts
            .iter()
            .flat_map(|(row, chosen)| chosen.iter().map(|&at| self.rows[*row].tracks[at].slot.card));
        cards.map(|card| super::part_of(card, waiting.request.needs.portion.share_mib)).sum()
    }

    pub fn placement(&self, spot: &Spot) -> Placement {
        let part = |(at, chosen): &(usize, Vec<usize>)| {
            let (row, mut chosen) = (&self.rows[*at], chosen.clone());
            chosen.sort_unstable();
            (row.host.id, chosen.iter().map(|&at| row.tracks[at].slot.card.into()).collect())
        };
        Placement {
            parts: spot.parts.iter().map(part).collect(),
            starts: spot.starts,
            displaces: spot.displaces,
        }
    }
}
