//! What must come about once the faults have stopped, among the hosts that are left.

use std::collections::BTreeSet;

use gpushare_api::{GpuState, HostState, HostStatus, Mail, Reason, Reservation, State, Status};
use gpushare_core::Tuning;
use gpushare_crdt::{
    HostId, LabId, RequestId,
    ledger::{Replica, SignedChange},
    records::{Record, Request},
};

use super::{Judge, Promise, ROGUE_USER, Verdict, name_in};
use crate::script::Host;

/// What one host shows.
#[derive(Clone, Debug)]
pub struct Picture {
    pub host: usize,
    pub status: Status,
    pub queue: Vec<Reservation>,
    /// Jobs whose deputy serves and has their command.
    pub deputized: BTreeSet<String>,
    /// Jobs that may have a part, an attempt or a copy on several hosts.
    pub spread: BTreeSet<RequestId>,
    pub has_had_wrong_clock: bool,
}

impl Picture {
    fn up(&self) -> impl Iterator<Item = &HostStatus> {
        self.status.hosts.iter().filter(|host| host.state == HostState::Up)
    }

    fn is_up(&self, name: &str) -> bool {
        self.up().any(|host| host.name == name)
    }

    /// Whether the host has enough cards in working order, and the request may go there.
    fn could_hold(host: &HostStatus, request: &Reservation) -> bool {
        let working =
            host.gpus.iter().filter(|gpu| matches!(gpu.state, GpuState::Free | GpuState::Held)).count();
        let asked = &request.asked;
        // A deputy's copy of an array may wait as a task does that its old keeper still has.
        let by_task =
            if let Some(Reason::RuledOut { hosts, .. }) = &request.reason { &hosts[..] } else { &[] };
        let mut ruled_out = request.job.iter().flat_map(|job| &job.ruled_out).chain(by_task);
        let is_ruled_out = ruled_out.any(|out| out.host == host.name);
        !is_ruled_out
            && asked.gpus <= Some(working as u32)
            && (asked.hosts.is_empty() || asked.hosts.iter().any(|named| named.host == host.name))
    }

    /// Whether the hosts that are left can still see it through to its end.
    fn can_finish(&self, request: &Reservation) -> bool {
        let has_hosts = self.up().filter(|host| Self::could_hold(host, request)).count() as u32
            >= request.asked.nodes.unwrap_or(1);
        // A removal voids the request that a deputy would copy.
        let has_deputy = self.deputized.contains(name_in(request.note.as_deref()))
            && self.status.hosts.iter().any(|host| host.name == request.keeper);
        let has_keeper = self.is_up(&request.keeper) || has_deputy;
        let runs_on_survivors = request.gpus.iter().all(|gpu| self.is_up(&gpu.host));
        let is_single = request.array.is_none() && request.asked.nodes.is_none();
        let may_move = is_single
            && request.asked.inside.is_none()
            && request.job.as_ref().is_some_and(|job| job.requeue);
        // Without the grant of a removed host, only its keeper can say how it ended.
        let hosts: BTreeSet<&str> = request.gpus.iter().map(|gpu| gpu.host.as_str()).collect();
        let has_all_parts = hosts.len() as u32 >= request.asked.nodes.unwrap_or(1);
        match &request.reason {
            _ if request.user == ROGUE_USER => false,
            // A clock that was set back puts a booking off by as much.
            Some(Reason::Booked) if self.has_had_wrong_clock => false,
            _ if request.array.is_none() && has_all_parts && runs_on_survivors => true,
            // Only that host knows whether it granted the request, so nobody else may serve it.
            Some(Reason::Cancelling { host }) if !self.is_up(host) => false,
            Some(Reason::InDoubt { host }) if !self.is_up(host) && !may_move => false,
            Some(Reason::Stopping { .. }) => false,
            Some(Reason::After { ids }) => {
                let is_open = |id| self.queue.iter().any(|other| other.id == Some(id));
                self.up().count() == self.status.hosts.len() && !ids.iter().copied().any(is_open)
            }
            _ => (runs_on_survivors || may_move) && has_keeper && has_hosts,
        }
    }

    pub fn unfinished(&self) -> Vec<String> {
        let open = self.queue.iter().filter(|request| self.can_finish(request));
        open.map(|request| {
            format!("{} ({:?}, {:?})", name_in(request.note.as_deref()), request.state, request.reason)
        })
        .collect()
    }

    /// Waiting requests that fit on idle GPUs and would delay nobody ahead of them, each with the host.
    /// `wall_ms` gives a host's clock, by its name.
    pub fn needlessly_waiting(&self, wall_ms: impl Fn(&str) -> i64) -> BTreeSet<(String, String)> {
        let line: Vec<&Reservation> = self
            .queue
            .iter()
            .filter(|request| {
                (request.state == State::Queued || request.array.is_some()) && self.can_finish(request)
            })
            .collect();
        let mut found = BTreeSet::new();
        for host in self.up() {
            // For each working card, the least time in which it could be free.
            let mut free_in: Vec<i64> = (host.gpus.iter())
                .filter_map(|gpu| match (gpu.state, gpu.holders.first()) {
                    (GpuState::Free, _) => Some(0),
                    (GpuState::Held, Some(holder)) => {
                        Some(holder.ends.map_or(1, |ends| (ends.millis() - wall_ms(&host.name)).max(1)))
                    }
                    _ => None,
                })
                .collect();
            free_in.sort_unstable();
            let could_start_in =
                |request: &Reservation| free_in[request.asked.gpus.unwrap_or(1) as usize - 1];
            // A booking or a firm start is ahead of all, wherever it stands in line.
            let appointed = self
                .queue
                .iter()
                .filter(|request| request.gpus.is_empty() && Self::could_hold(host, request));
            let appointed =
                appointed.filter(|request| request.state == State::Booked || request.latest_start.is_some());
            // One that is booked on this host's cards needs them at its time, by its keeper's clock.
            let booked_here = self.queue.iter().filter(|request| {
                request.state == State::Booked && request.gpus.iter().any(|gpu| gpu.host == host.name)
            });
            let booked_in =
                booked_here.filter_map(|request| Some(request.starts?.millis() - wall_ms(&request.keeper)));
            let mut soonest_ahead = appointed.map(could_start_in).chain(booked_in).min().unwrap_or(i64::MAX);
            for request in line.iter().filter(|request| Self::could_hold(host, request)) {
                let could_start_in = could_start_in(request);
                // The margin covers a drifting clock.
                let length = request.duration_s.map_or(i64::MAX, |seconds| seconds as i64 * 1000 + 8000);
                if could_start_in == 0 && length <= soonest_ahead && needs_only_cards(request) {
                    found.insert((name_in(request.note.as_deref()).into(), host.name.clone()));
                }
                soonest_ahead = soonest_ahead.min(could_start_in);
            }
        }
        found
    }

    /// All that two hosts with the same ledgers must show alike.
    fn gist(&self, with_order: bool) -> Vec<String> {
        let gpus = self.status.hosts.iter().flat_map(|host| {
            host.gpus
                .iter()
                .map(|gpu| format!("{}:{} {:?} {:?}", host.name, gpu.card.index, host.state, gpu.holders))
        });
        let queue = self.queue.iter().map(|item| {
            // A booking's time is on its keeper's clock, which nobody can read once that host is dead.
            let is_unknowable =
                self.has_had_wrong_clock && item.booked_for.is_some() && !self.is_up(&item.keeper);
            let terms = (item.state == State::Active || !is_unknowable).then_some((item.state, &item.gpus));
            format!("{:?} {} {terms:?} {:?}", item.id, item.user, item.note)
        });
        let mut queue: Vec<String> = queue.collect();
        if !with_order {
            queue.sort();
        }
        gpus.chain(queue).collect()
    }

    /// Whether the ledgers alone fix the order of its line. A host puts first what it has made an offer for, and
    /// can only estimate the times of one whose clock is wrong or that lies.
    fn has_common_order(&self) -> bool {
        let is_seen_apart = |request: &Reservation| {
            matches!(request.reason, Some(Reason::Starting { .. })) || request.user == ROGUE_USER
        };
        !self.has_had_wrong_clock && !self.queue.iter().any(is_seen_apart)
    }
}

fn needs_only_cards(request: &Reservation) -> bool {
    let asked = &request.asked;
    let is_held_back = matches!(
        request.reason,
        Some(
            Reason::After { .. }
                | Reason::ArrayCap { .. }
                | Reason::OnHold
                | Reason::KeeperSilent { .. }
                | Reason::InDoubt { .. }
        )
    );
    asked.nodes.or(asked.cpus).is_none()
        && asked.inside.is_none()
        && request.state == State::Queued
        && !is_held_back
}

/// The pictures were taken while every one of these hosts had the same ledgers.
pub fn alike(pictures: &[Picture]) -> Verdict {
    let Some((first, others)) = pictures.split_first() else { return Ok(()) };
    let up: BTreeSet<String> = first.up().map(|host| host.name.clone()).collect();
    if up != pictures.iter().map(|picture| Host(picture.host).to_string()).collect() {
        return Err(Promise::NoHeadNode
            .broken(format!("{} shows {up:?} as up, which are not the hosts that serve", Host(first.host))));
    }
    let with_order = pictures.iter().all(Picture::has_common_order);
    let gist = first.gist(with_order);
    match others.iter().find(|other| other.gist(with_order) != gist) {
        Some(other) => Err(Promise::NoHeadNode.broken(format!(
            "{} and {} have the same ledgers and show different labs:\n{gist:#?}\n{:#?}",
            Host(first.host),
            Host(other.host),
            other.gist(with_order)
        ))),
        None => Ok(()),
    }
}

impl Judge {
    /// Each acknowledged message whose host is still there has reached its recipient, once, and nobody else.
    pub fn inbox(&self, host: usize, user: &str, inbox: &[Mail], survivors: &[usize]) -> Verdict {
        for (text, to, via) in &self.letters {
            let copies = inbox.iter().filter(|mail| mail.text == *text).count();
            let is_due = to == user && survivors.contains(via) && !self.mishaps[*via].is_excused;
            if copies > usize::from(to == user) || (is_due && copies == 0) {
                let promise = if copies == 0 { Promise::Durable } else { Promise::MembersOnly };
                return Err(promise.broken(format!(
                    "{user}'s inbox on {} has {copies} copies of `{text}`, sent to {to}",
                    Host(host)
                )));
            }
        }
        Ok(())
    }
}

/// No log on a disk goes far past the length at which its author should have started a new epoch.
pub fn log_is_short(host: usize, log: &[SignedChange], tuning: &Tuning) -> Verdict {
    let base = log.first().and_then(|change| change.header().ok()).map_or(0, |header| header.base);
    match log.len() as u32 {
        length if length <= base + tuning.epoch_changes + 1 => Ok(()),
        length => {
            Err(Promise::Bounded.broken(format!("{} stores {length} changes of one epoch", Host(host))))
        }
    }
}

/// A ledger that was begun after all work had ended holds only what is still open, and a bounded history.
pub fn ledger_is_lean(
    picture: &Picture,
    lab: LabId,
    log: &[SignedChange],
    kept: usize,
    survivors: &[HostId],
) -> Verdict {
    let host = Host(picture.host);
    let mut replica = Replica::default();
    let read = log.iter().try_for_each(|change| replica.append(&change.clone().verify(lab)?).map(drop));
    let records = read
        .and_then(|()| replica.records())
        .map_err(|why| Promise::Durable.broken(format!("{host} stored a change that {why}")))?;
    let is_open = |id| picture.queue.iter().any(|open| open.id == Some(id));
    // A job's end is kept for whoever waits for it, which a dead host may do for ever.
    let is_awaited = |request: &Request| {
        let awaits_it = |open: &Reservation| matches!(&open.reason, Some(Reason::After { ids }) if ids.contains(&request.id));
        // So is the end of a deputy's copy, for the host that still has the job.
        let is_open_elsewhere = request.claim.may_requeue()
            && is_open(request.claim.task().map_or(request.id, |task| task.array));
        request.claim.job.is_some()
            && (survivors.len() < picture.status.hosts.len()
                || picture.queue.iter().any(awaits_it)
                || is_open_elsewhere)
    };
    let ended = records
.iter()
.filter(|record| matches!(record, Record::Request(request) if request.has_ended() && !is_awaited(request)))
        .count();
    let left_over = records.iter().find(|record| match record {
        Record::Grant(grant) => {
            let whole = grant.claim.task().map_or(grant.request.id, |task| task.array);
            !is_open(whole) && !is_open(grant.request.id) && survivors.contains(&grant.request.keeper)
        }
        Record::Cancel(cancel) => {
            let may_live_on_the_dead =
                survivors.len() < picture.status.hosts.len() && picture.spread.contains(&cancel.request.id);
            !is_open(cancel.request.id) && survivors.contains(&cancel.request.keeper) && !may_live_on_the_dead
        }
        _ => false,
    });
    match left_over {
        Some(record) => Err(Promise::Bounded.broken(format!("{host} still carries {record:?}"))),
        None if ended > kept => {
            Err(Promise::Bounded.broken(format!("{host} carries {ended} ended requests")))
        }
        None => Ok(()),
    }
}
