//! Each card's future, as a plan fills it in.

use std::cmp::Reverse;

use gpushare_crdt::{HostId, Timestamp};

use super::{Availability, Host, Lab, Placement, Slot, Waiting, names_card, suits};

/// A grant whose end has come is planned as ending this soon, until its host says that it has.
const ABOUT_TO_END: i64 = 1000;

#[derive(Clone, Debug)]
pub(super) struct Track<'a> {
    pub slot: &'a Slot<'a>,
    /// As in the slot, until the plan starts something here.
    pub state: Availability<'a>,
    /// When all that is planned on it will have ended, if that can be known.
    clear_at: Option<Timestamp>,
    /// The first held start on it.
    pub hold: Option<(Timestamp, &'a Waiting<'a>)>,
}

impl Track<'_> {
    /// Nothing but a held start could keep this request off the card now.
    pub fn is_free_for(&self, waiting: &Waiting, host: HostId) -> bool {
        match self.state {
            Availability::Free => true,
            Availability::Busy { user, sole: true, .. } => {
                user == Some(waiting.user) && names_card(waiting.needs, host, &self.slot.card.uuid)
            }
            _ => false,
        }
    }
}

pub(super) struct Row<'a> {
    pub host: &'a Host<'a>,
    pub tracks: Vec<Track<'a>>,
    /// Cards that some request could start on now.
    open: usize,
}

impl<'a> Row<'a> {
    pub fn suitable(&self, waiting: &Waiting) -> impl Iterator<Item = (usize, &Track<'a>)> {
        self.tracks
            .iter()
            .enumerate()
            .filter(|(_, track)| suits(waiting.needs, self.host.id, track.slot.card))
    }

    fn placement(&self, mut chosen: Vec<usize>, starts: Option<Timestamp>) -> Placement {
        chosen.sort_unstable();
        Placement {
            host: self.host.id,
            cards: chosen.iter().map(|&at| self.tracks[at].slot.card.into()).collect(),
            starts,
        }
    }
}

pub(super) struct Timeline<'a> {
    lab: &'a Lab<'a>,
    now: Timestamp,
    pub rows: Vec<Row<'a>>,
}

impl<'a> Timeline<'a> {
    pub fn new(lab: &'a Lab<'a>, now: Timestamp) -> Self {
        let track = |slot: &'a Slot<'a>| {
            let clear_at = match slot.state {
                Availability::Free => Some(now),
                Availability::Held { until: Some(until) } | Availability::Promised { until } => {
                    Some(if until > now { until } else { now.plus_millis(ABOUT_TO_END) })
                }
                Availability::Held { until: None } | Availability::Busy { .. } | Availability::Unusable => {
                    None
                }
            };
            Track { slot, state: slot.state, clear_at, hold: None }
        };
        let is_open =
            |slot: &&Slot| matches!(slot.state, Availability::Free | Availability::Busy { sole: true, .. });
        let row = |host: &'a Host<'a>| Row {
            host,
            tracks: host.slots.iter().map(track).collect(),
            open: host.slots.iter().filter(is_open).count(),
        };
        Self { lab, now, rows: lab.hosts.iter().map(row).collect() }
    }

    pub fn has_anything_left_on(&self, host: HostId) -> bool {
        self.rows.iter().any(|row| row.open > 0 && row.host.id == host)
    }

    pub fn can_reach(&self, waiting: &Waiting, host: &Host) -> bool {
        host.is_up && !self.lab.cut.contains(&(waiting.key.keeper, host.id))
    }

    /// Starts the request now, on the fullest host that has room, if that delays no held start.
    pub fn start_now(&mut self, waiting: &Waiting) -> Option<Placement> {
        let count = waiting.needs.count as usize;
        let ends = self.now.plus_millis(waiting.millis as i64);
        let room = |row: &Row<'a>| -> Vec<usize> {
            let is_clear = |track: &Track| track.hold.is_none_or(|(starts, _)| ends <= starts);
            let free = row
                .suitable(waiting)
                .filter(|(_, track)| track.is_free_for(waiting, row.host.id) && is_clear(track));
            free.map(|(at, _)| at).collect()
        };
        let (at, mut chosen) = (self.rows.iter().enumerate())
            .filter(|(_, row)| row.open >= count && self.can_reach(waiting, row.host))
            .map(|(at, row)| (at, room(row)))
            .filter(|(_, room)| room.len() >= count)
            .min_by_key(|(at, _)| {
                let row = &self.rows[*at];
                (waiting.prefer != Some(row.host.id), row.open, row.host.id != waiting.key.keeper)
            })?;
        let row = &mut self.rows[at];
        // Gaps before held starts are used up first, which leaves the open-ended cards to longer work.
        chosen.sort_by_key(|&at| row.tracks[at].hold.map_or((true, self.now), |(starts, _)| (false, starts)));
        chosen.truncate(count);
        for &at in &chosen {
            let track = &mut row.tracks[at];
            track.state = Availability::Promised { until: ends };
            track.clear_at = track.clear_at.max(Some(ends));
        }
        row.open -= count;
        Some(row.placement(chosen, None))
    }

    /// Gives the request the earliest start at which enough cards on one host are clear.
    pub fn hold_start(&mut self, waiting: &'a Waiting<'a>) -> Option<Placement> {
        let count = waiting.needs.count as usize;
        let clear_times = |row: &Row<'a>| -> Vec<(Timestamp, usize)> {
            let mut times: Vec<_> =
                row.suitable(waiting).filter_map(|(at, track)| Some((track.clear_at?, at))).collect();
            times.sort_unstable();
            times
        };
        let (starts, at, mut times) = (self.rows.iter().enumerate())
            .filter(|(_, row)| row.tracks.len() >= count && self.can_reach(waiting, row.host))
            .filter_map(|(at, row)| {
                let times = clear_times(row);
                Some((times.get(count.checked_sub(1)?)?.0, at, times))
            })
            .min_by_key(|(starts, at, _)| (*starts, *at))?;
        // Of the cards that are clear by then, those that clear last, so that the others stay open.
        times.retain(|(clear_at, _)| *clear_at <= starts);
        times.sort_by_key(|&(clear_at, at)| (Reverse(clear_at), at));
        let chosen: Vec<usize> = times.into_iter().take(count).map(|(_, at)| at).collect();
        let row = &mut self.rows[at];
        for &at in &chosen {
            let track = &mut row.tracks[at];
            track.hold.get_or_insert((starts, waiting));
            track.clear_at = Some(starts.plus_millis(waiting.millis as i64));
        }
        Some(row.placement(chosen, Some(starts)))
    }
}
