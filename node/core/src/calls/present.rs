//! A request as clients see it.

use gpushare_api::{
    ArrayState, Ask, HeldGpu, HostCards, Idle, JobState, Kind, Progress, Reason, Reservation, RuledOutHost,
    State, UsageSummary,
};
use gpushare_crdt::{
    HostId, Timestamp,
    records::{Appointment, Array, CardRef, Grant, Length, Needs, Stage, Usage},
};

use crate::{node::Node, planning::Outlook, view::Entry};

impl Node {
    /// An array's tasks that have a request and have not ended.
    pub(super) fn tasks_of(&self, entry: &Entry) -> Vec<Entry<'_>> {
        if !entry.is_array() {
            return Vec::new();
        }
        let mut keys: Vec<_> =
            self.view.keys_with_id(entry.key.id).flat_map(|copy| self.view.open_tasks(copy)).collect();
        keys.retain(|&key| self.view.current(key).is_some_and(|task| task.key == key && task.is_open()));
        keys.into_iter().filter_map(|key| self.view.entry(key)).collect()
    }
    pub(super) fn progress(&self, entry: &Entry) -> Progress {
        match entry.grant {
            _ if !entry.is_open() => Progress::Ended,
            Some((_, grant)) if grant.stopping.is_some() => Progress::Stopping,
            Some(_) => Progress::Active,
            None if self.tasks_of(entry).iter().any(|task| task.grant.is_some()) => Progress::Active,
            None => Progress::Waiting,
        }
    }

    /// What is active, oldest first; then what is being granted; then the line.
    pub(crate) fn queue(&self, user: Option<&str>) -> Vec<Reservation> {
        let outlook = self.outlook();
        let entries =
            self.view.keys().filter_map(|key| self.view.current(key).filter(|entry| entry.key == key));
        let mut open: Vec<Entry> = entries
            .filter(|entry| {
                entry.is_open()
                    && entry.claim.task().is_none()
                    && user.is_none_or(|user| entry.claim.user == user)
            })
            .collect();
        open.sort_by_cached_key(|entry| {
            let first_task = self.view.open_tasks(entry.key).find_map(|task| outlook.get(&task));
            let is_waiting = self.progress(entry) == Progress::Waiting;
            let place =
                outlook.get(&entry.key).or(first_task).map(|(place, _)| *place).filter(|_| is_waiting);
            (
                is_waiting,
                is_waiting && place.is_none() && entry.in_doubt_with().is_none(),
                place,
                entry.claim.ticket,
                entry.claim.submitted,
            )
        });
        open.iter().map(|entry| self.present(entry, Some(&outlook))).collect()
    }

    /// Without `outlook`, a waiting request has no place or reason.
    pub(crate) fn present(&self, entry: &Entry, outlook: Option<&Outlook>) -> Reservation {
        let (claim, ending) = (entry.claim, entry.ending());
        let tasks = self.tasks_of(entry);
        // An array waits as its next task does.
        let next = tasks.iter().find(|task| task.grant.is_none()).unwrap_or(entry);
        let array = entry.request.and_then(|request| request.keeping.array.as_ref());
        let planned = outlook
            .and_then(|outlook| outlook.get(&next.key))
            .filter(|_| entry.grant.is_none() && ending.is_none());
        let (mut duration_s, mut ends) = match entry.request.map(|request| request.length) {
            Some(Length::Seconds(seconds)) => (Some(seconds), None),
            Some(Length::Until(until)) => {
                (Some(until.millis_since(claim.submitted).div_ceil(1000)), Some(until))
            }
            Some(Length::Open) | None => (None, None),
        };
        let booking = entry
            .request
            .filter(|_| entry.grant.is_none() && ending.is_none())
            .and_then(|request| request.keeping.appointment.as_ref());
        let (latest_start, booking) = (
            booking.filter(|own| !own.is_booking).map(|firm| firm.starts),
            booking.filter(|own| own.is_booking),
        );
        let is_booked =
            booking.is_some_and(|booking| self.local_time(entry.key.keeper, booking.starts) > self.now.wall);
        let placement = planned.and_then(|(_, decision)| decision.placement.as_ref());
        let expected = placement.into_iter().flat_map(|placement| &placement.parts);
        let expected_gpus: Vec<HeldGpu> = expected
            .flat_map(|(host, cards)| held_gpus(&self.view.roster().name(*host), cards.iter().cloned()))
            .collect();
        let (gpus, starts) = match (entry.grant, entry.request.map(|request| &request.stage)) {
            (Some((_, grant)), _) => {
                (duration_s, ends) = (grant.term.map(|term| term.seconds), grant.term.map(|term| term.ends));
                (self.gpus_of(entry), Some(grant.starts))
            }
            (None, _) if let Some(booking) = booking.filter(|_| is_booked) => {
                ends = duration_s.map(|seconds| booking.starts.plus_seconds(seconds));
                let is_on_time = placement.is_some_and(|placement| {
                    placement.starts == Some(self.local_time(entry.key.keeper, booking.starts))
                });
                (
                    if is_on_time { expected_gpus.clone() } else { self.booked_gpus(booking) },
                    Some(booking.starts),
                )
            }
            (None, _) if let Some(array) = array => {
                (tasks.iter().flat_map(|task| self.gpus_of(task)).collect(), array.first_start)
            }
            (None, Some(Stage::Ended { held, .. })) => (
                held.iter().flat_map(|held| held_gpus(&held.host_name, held.cards.iter().cloned())).collect(),
                held.first().map(|held| held.starts),
            ),
            (None, _) => (Vec::new(), None),
        };
        let booked = entry.request.filter(|_| is_booked).map(|request| self.waiting(entry.key, request));
        let is_late = booked.zip(planned).is_some_and(|(booked, (_, decision))| {
            decision.reason == Some(Reason::Booked)
                && placement.is_none_or(|placement| placement.starts > booked.booked_for())
        });
        let in_the_way = booked.map(|booked| self.risks_to(&booked, &gpus)).unwrap_or_default();
        let usage = starts
            .filter(|_| claim.is_command() && array.is_none() && !is_booked)
            .map(|starts| self.usage_of(entry, starts, gpus.len()));
        Reservation {
            id: Some(entry.key.id),
            user: claim.user.clone(),
            state: match self.progress(entry) {
                Progress::Waiting if is_booked => State::Booked,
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
            reason: (self.reason_apart_from_plan(entry).or_else(|| self.reason_apart_from_plan(next)))
                .or_else(|| planned?.1.reason.clone())
                .or_else(|| self.reason_for_array(entry, array?, &tasks)),
            outcome: ending.map(|ending| ending.outcome),
            exit_code: ending.and_then(|ending| ending.exit_code),
            name: claim.name.clone(),
            kind: match &claim.job {
                _ if array.is_some() => Kind::Array,
                Some(job) if !job.attached => Kind::Job,
                _ if claim.is_command() => Kind::Run,
                _ => Kind::Reservation,
            },
            submitted: claim.submitted,
            keeper: self.view.roster().name(entry.key.keeper),
            place_in_line: planned.map(|(place, _)| *place).filter(|_| !is_booked),
            expected_gpus,
            booked_for: entry.request.and_then(|request| request.booked_for()),
            is_late,
            in_the_way,
            latest_start,
            priority: planned.map(|(_, decision)| decision.priority),
            preemptible: claim.preemptible,
            idle: self
                .view
                .parts(entry)
                .into_iter()
                .flat_map(|(_, grant)| grant.cards.iter().filter_map(|card| idle_of(grant, card)))
                .collect(),
            kept_until: claim
                .kept
                .map(|kept| kept.until)
                .filter(|&until| until > self.now.wall && ending.is_none()),
            given_by: claim.given_by.clone(),
            expected_start: planned
                .and_then(|(_, decision)| Some(decision.placement.as_ref()?.starts.unwrap_or(self.now.wall))),
            ended_by: ending.and_then(|ending| ending.by.clone()),
            cause: ending.and_then(|ending| ending.cause.clone()),
            job: self.job_state(entry),
            array: array.map(|array| array_state(array, &tasks)),
            usage,
        }
    }

    fn booked_gpus(&self, booking: &Appointment) -> Vec<HeldGpu> {
        let part = |(host, _): &(HostId, Vec<u32>)| {
            let cards =
                self.view.cards(*host).iter().filter(|card| booking.has_card(*host, card.index, &card.uuid));
            held_gpus(&self.view.roster().name(*host), cards.map(CardRef::from))
        };
        booking.parts.iter().flat_map(part).collect()
    }

    fn gpus_of(&self, entry: &Entry) -> Vec<HeldGpu> {
        let part = |(host, grant): (HostId, &Grant)| {
            let current =
                |card| if entry.is_open() { self.renumbered(host, card) } else { CardRef::clone(card) };
            held_gpus(&self.view.roster().name(host), grant.cards.iter().map(current))
        };
        self.view.parts(entry).into_iter().flat_map(part).collect()
    }

    fn job_state(&self, entry: &Entry) -> Option<JobState> {
        let (job, roster) = (entry.claim.job.as_ref()?, self.view.roster());
        let keeping = entry.request.map(|request| &request.keeping);
        let ruled_out = keeping.into_iter().flat_map(|keeping| &keeping.ruled_out);
        Some(JobState {
            task: job.task,
            tasks_per_node: job.tasks_per_node,
            requeue: job.requeue,
            requeues: keeping.map_or(0, |keeping| keeping.requeues),
            preemptions: keeping.map_or(0, |keeping| keeping.preemptions),
            deputy: keeping.and_then(|keeping| keeping.deputy).map(|deputy| roster.name(deputy)),
            ruled_out: ruled_out
                .map(|out| RuledOutHost { host: roster.name(out.host), obstacle: out.obstacle })
                .collect(),
        })
    }

    fn usage_of(&self, entry: &Entry, starts: Timestamp, gpus: usize) -> UsageSummary {
        let parts = self.view.parts(entry).into_iter().map(|(host, grant)| self.usage_so_far(host, grant));
        let usage =
            parts.reduce(Usage::plus).or(entry.ending().map(|ending| ending.usage)).unwrap_or_default();
        let started_here = entry.grant.map_or(starts, |(host, _)| self.local_time(host, starts));
        let millis = entry
            .ending()
            .map_or(self.now.wall.millis_since(started_here), |ending| ending.at.millis_since(starts));
        UsageSummary {
            gpu_time_s: millis as f64 * gpus as f64 / 1000.0,
            mean_utilization_percent: (usage.measured_ms > 0)
                .then(|| (1000.0 * usage.busy_ms as f64 / usage.measured_ms as f64).round() / 10.0),
            peak_gpu_memory_mib: usage.peak_gpu_memory_mib,
            energy_wh: usage.energy_mj.map(|millijoules| (millijoules as f64 / 3600.0).round() / 1000.0),
            cpu_time_s: usage.cpu_ms.map(|millis| millis as f64 / 1000.0),
            peak_ram_mib: usage.peak_ram_mib,
        }
    }

    /// For an array with tasks to come and none in line.
    fn reason_for_array(&self, entry: &Entry, array: &Array, tasks: &[Entry]) -> Option<Reason> {
        let keeper = self.view.roster().name(entry.key.keeper);
        if !entry.is_open() || (!tasks.is_empty() && array.unfinished.first_from(array.next).is_none()) {
            None
        } else if !self.is_up(entry.key.keeper) {
            Some(Reason::KeeperSilent { host: keeper })
        } else {
            Some(
                array
                    .at_once
                    .filter(|_| !tasks.is_empty())
                    .map_or(Reason::Starting { host: keeper }, |at_once| Reason::ArrayCap { at_once }),
            )
        }
    }

    fn cancel_waits_for(&self, entry: &Entry) -> HostId {
        let host_of = |task: &Entry| task.in_doubt_with().or(task.grant.map(|(host, _)| host));
        let silent_with_a_task =
            || self.tasks_of(entry).iter().filter_map(host_of).find(|&host| !self.is_up(host));
        // Only the keeper can end what is in doubt, or an array, so while it is away the wait is for it.
        let other =
            entry.in_doubt_with().or_else(silent_with_a_task).filter(|_| self.is_up(entry.key.keeper));
        other.unwrap_or(entry.authority())
    }

    fn reason_apart_from_plan(&self, entry: &Entry) -> Option<Reason> {
        let name = |host| self.view.roster().name(host);
        if !entry.is_open() {
            None
        } else if let Some((_, grant @ Grant { stopping: Some(ending), .. })) = entry.grant {
            Some(Reason::Stopping {
                by: ending.by.clone().unwrap_or_else(|| super::SENDER.into()),
                grace_s: self.grace_seconds(grant),
            })
        } else if self.view.cancel_of(entry).is_some() {
            Some(Reason::Cancelling { host: name(self.cancel_waits_for(entry)) })
        } else if let Some((host, grant)) = entry.grant {
            (grant.term.is_some() && self.planned_end(host, grant).is_none()).then_some(Reason::Overrun)
        } else {
            let request = entry.request?;
            let reason = match entry.in_doubt_with() {
                Some(host) => Reason::InDoubt { host: name(host) },
                None if request.keeping.on_hold => Reason::OnHold,
                None if !request.keeping.after.is_empty() => {
                    Reason::After { ids: request.keeping.after.iter().map(|after| after.on.id).collect() }
                }
                None => Reason::Inside { id: request.needs.portion.inside.filter(|_| !entry.is_array())?.id },
            };
            Some(if self.is_up(entry.key.keeper) {
                reason
            } else {
                Reason::KeeperSilent { host: name(entry.key.keeper) }
            })
        }
    }

    fn index_of(&self, host: HostId, uuid: &str) -> Option<u32> {
        self.view.cards(host).iter().find(|card| card.uuid == uuid).map(|card| card.index)
    }

    /// The card under the index that it has today.
    pub(crate) fn renumbered(&self, host: HostId, card: &CardRef) -> CardRef {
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
            nodes: needs.nodes,
            mixed: needs.mixed,
            share_mib: Some(needs.portion.share_mib).filter(|&mib| mib > 0),
            cpus: Some(needs.portion.cpus).filter(|&cpus| cpus > 0),
            mem_mib: Some(needs.portion.ram_mib).filter(|&mib| mib > 0),
            inside: needs.portion.inside.map(|outer| outer.id.to_string()),
        }
    }
}

fn array_state(array: &Array, tasks: &[Entry]) -> ArrayState {
    let (all, unfinished, failed) = (array.all.len(), array.unfinished.len(), array.failed.len());
    let running = tasks.iter().filter(|task| task.grant.is_some()).count() as u32;
    ArrayState {
        tasks: all,
        at_once: array.at_once,
        waiting: unfinished.saturating_sub(running),
        running,
        completed: all.saturating_sub(unfinished + failed),
        failed: failed.saturating_sub(array.cancelled),
        cancelled: array.cancelled,
        next_task: array.next,
        all_tasks: array.all.clone(),
        failed_tasks: array.failed.clone(),
    }
}

pub(super) fn idle_of(grant: &Grant, card: &CardRef) -> Option<Idle> {
    grant.idle_card(&card.uuid).map(|idle| Idle {
        index: card.index,
        since: idle.since,
        grace_ends: idle.grace_ends,
    })
}

fn held_gpus(host: &str, cards: impl Iterator<Item = CardRef>) -> Vec<HeldGpu> {
    cards.map(|CardRef { index, uuid }| HeldGpu { host: host.into(), index, uuid }).collect()
}
