//! A request as clients see it.

use gpushare_api::{Ask, HeldGpu, HostCards, Kind, Progress, Reason, Reservation, State};
use gpushare_crdt::{
    HostId,
    records::{CardRef, Length, Needs, Stage},
};

use crate::{node::Node, planning::Outlook, view::Entry};

impl Node {
    pub(super) fn progress(&self, entry: &Entry) -> Progress {
        match entry.grant {
            _ if !entry.is_open() => Progress::Ended,
            Some((_, grant)) if grant.stopped_by.is_some() => Progress::Stopping,
            Some(_) => Progress::Active,
            None => Progress::Waiting,
        }
    }

    /// What is active, oldest first; then what is being granted; then the line.
    pub(super) fn queue(&self, user: Option<&str>) -> Vec<Reservation> {
        let outlook = self.outlook();
        let entries = self.view.keys().filter_map(|key| self.view.entry(key));
        let mut open: Vec<Entry> = entries
            .filter(|entry| entry.is_open() && user.is_none_or(|user| entry.claim.user == user))
            .collect();
        open.sort_by_cached_key(|entry| {
            (
                entry.grant.is_none(),
                outlook.get(&entry.key).map(|(place, _)| *place),
                entry.claim.ticket,
                entry.claim.submitted,
            )
        });
        open.iter().map(|entry| self.present(entry, Some(&outlook))).collect()
    }

    /// Without `outlook`, a waiting request has no place or reason.
    pub(crate) fn present(&self, entry: &Entry, outlook: Option<&Outlook>) -> Reservation {
        let (claim, ending) = (entry.claim, entry.ending());
        let planned = outlook
            .and_then(|outlook| outlook.get(&entry.key))
            .filter(|_| entry.grant.is_none() && ending.is_none());
        let (mut duration_s, mut ends) = match entry.request.map(|request| request.length) {
            Some(Length::Seconds(seconds)) => (Some(seconds), None),
            Some(Length::Until(until)) => {
                (Some(until.millis_since(claim.submitted).div_ceil(1000)), Some(until))
            }
            Some(Length::Open) | None => (None, None),
        };
        let (gpus, starts) = match (entry.grant, entry.request.map(|request| &request.stage)) {
            (Some((host, grant)), _) => {
                (duration_s, ends) = (grant.term.map(|term| term.seconds), grant.term.map(|term| term.ends));
                let current =
                    |card| if ending.is_none() { self.renumbered(host, card) } else { CardRef::clone(card) };
                (
                    held_gpus(&self.view.roster().name(host), grant.cards.iter().map(current)),
                    Some(grant.starts),
                )
            }
            (None, Some(Stage::Ended { held: Some(held), .. })) => {
                (held_gpus(&held.host_name, held.cards.iter().cloned()), Some(held.starts))
            }
            (None, _) => (Vec::new(), None),
        };
        Reservation {
            id: Some(entry.key.id),
            user: claim.user.clone(),
            state: match self.progress(entry) {
                Progress::Waiting => State::Queued,
                Progress::Active | Progress::Stopping => State::Active,
                Progress::Ended => State::Ended,
            },
            asked: match entry.request {
                Some(request) => self.asked(&request.needs),
                None => Ask { gpus: Some(gpus.len() as u32), ..Ask::default() },
            },
            gpus,
            duration_s,
            starts,
            ends: ending.map(|ending| ending.at).or(ends),
            note: claim.note.clone(),
            reason: self.reason_apart_from_plan(entry).or_else(|| planned?.1.reason.clone()),
            outcome: ending.map(|ending| ending.outcome),
            exit_code: ending.and_then(|ending| ending.exit_code),
            name: claim.name.clone(),
            kind: if claim.tether.is_some() { Kind::Run } else { Kind::Reservation },
            submitted: claim.submitted,
            keeper: self.view.roster().name(entry.key.keeper),
            place_in_line: planned.map(|(place, _)| *place),
            expected_start: planned
                .and_then(|(_, decision)| Some(decision.placement.as_ref()?.starts.unwrap_or(self.now.wall))),
            ended_by: ending.and_then(|ending| ending.by.clone()),
        }
    }

    fn reason_apart_from_plan(&self, entry: &Entry) -> Option<Reason> {
        let name = |host| self.view.roster().name(host);
        if !entry.is_open() {
            None
        } else if let Some(by) = entry.grant.and_then(|(_, grant)| grant.stopped_by.clone()) {
            Some(Reason::Stopping { by })
        } else if self.view.cancel_of(entry).is_some() {
            Some(Reason::Cancelling { host: name(entry.in_doubt_with().unwrap_or(entry.authority())) })
        } else if let Some((host, grant)) = entry.grant {
            (grant.term.is_some() && self.planned_end(host, grant).is_none()).then_some(Reason::Overrun)
        } else {
            entry.in_doubt_with().map(|host| match self.is_up(entry.key.keeper) {
                true => Reason::InDoubt { host: name(host) },
                false => Reason::KeeperSilent { host: name(entry.key.keeper) },
            })
        }
    }

    fn index_of(&self, host: HostId, uuid: &str) -> Option<u32> {
        self.view.cards(host).iter().find(|card| card.uuid == uuid).map(|card| card.index)
    }

    /// The card under the index that it has today.
    fn renumbered(&self, host: HostId, card: &CardRef) -> CardRef {
        CardRef { index: self.index_of(host, &card.uuid).unwrap_or(card.index), uuid: card.uuid.clone() }
    }

    fn asked(&self, needs: &Needs) -> Ask {
        let hosts = needs.hosts.iter().map(|choice| {
            let mut cards: Vec<u32> =
                choice.cards.iter().filter_map(|uuid| self.index_of(choice.host, uuid)).collect();
            cards.sort_unstable();
            HostCards { host: self.view.roster().name(choice.host), cards }
        });
        Ask {
            gpus: Some(needs.count),
            hosts: hosts.collect(),
            model: needs.model.clone(),
            min_memory_mib: needs.min_memory_mib,
        }
    }
}

fn held_gpus(host: &str, cards: impl Iterator<Item = CardRef>) -> Vec<HeldGpu> {
    cards.map(|CardRef { index, uuid }| HeldGpu { host: host.into(), index, uuid }).collect()
}
