//! Checks on jobs, made on the processes that they become and on what users are told of them.

use std::{collections::BTreeSet, fmt};

use gpushare_api::{GpuStatus, Holder, Reservation};
use gpushare_core::{Go, Launch, Message};
use gpushare_crdt::{
    RequestId,
    records::{Cause, Outcome},
};

use super::{Judge, Promise, Verdict, name_in};
use crate::{
    script::{Host, JobOrder},
    world::{CARD_MIB, CPUS},
};

#[derive(Clone, Debug)]
pub struct Job {
    pub order: JobOrder,
    /// Its id and its keeper, once its owner has been told.
    pub acknowledged: Option<(RequestId, usize)>,
    pub is_cancelled: bool,
    /// Its owner let it go again after a restore.
    pub is_retried: bool,
    /// The host that has said that it has a copy of the command.
    pub deputy: Option<usize>,
}

/// One process of one job.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub id: RequestId,
    pub task: u32,
    pub rank: u32,
    pub host: usize,
    pub cards: Vec<u32>,
    pid: u32,
    /// Where its ranks meet.
    rendezvous: Option<String>,
    pub is_alive: bool,
    /// `None` while it runs, and for good if the power went.
    pub status: Option<i32>,
    /// The power went while or after it ran, perhaps before its end was recorded.
    is_forgettable: bool,
    pub was_stopped: bool,
}

impl Run {
    pub fn new(host: usize, pid: u32, launch: &Launch, go: &Go) -> Self {
        let variable = |wanted| go.variables.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
        let cards = variable("CUDA_VISIBLE_DEVICES").into_iter().flat_map(|cards| cards.split(','));
        Self {
            name: launch.name.clone().unwrap_or_default(),
            id: launch.attempt.id,
            task: launch.task.map_or(0, |task| task.index),
            rank: go.node_rank,
            host,
            cards: cards.filter_map(|card| card.parse().ok()).collect(),
            pid,
            rendezvous: variable("MASTER_ADDR")
                .zip(variable("MASTER_PORT"))
                .map(|(address, port)| format!("{address}:{port}")),
            is_alive: true,
            status: None,
            is_forgettable: false,
            was_stopped: false,
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} (task {}, rank {})", self.name, self.task, self.rank)
    }
}

fn require(holds: bool, promise: Promise, detail: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(promise.broken(detail())) }
}

impl Judge {
    pub fn submitted(&mut self, order: &JobOrder) {
        let job = Job {
            order: order.clone(),
            acknowledged: None,
            is_cancelled: false,
            is_retried: false,
            deputy: None,
        };
        self.jobs.insert(order.name.clone(), job);
    }

    pub fn job_acknowledged(&mut self, name: &str, shown: &Reservation) {
        let keeper = Host::try_from(shown.keeper.clone()).ok().map(|keeper| keeper.0);
        self.jobs.entry(name.into()).and_modify(|job| job.acknowledged = shown.id.zip(keeper));
    }

    fn runs_of(&self, name: &str) -> impl Iterator<Item = &Run> {
        self.runs.iter().filter(move |run| run.name == name)
    }

    /// Whether a host that keeps the job, or has granted it, is excused.
    fn is_job_excused(&self, order: &JobOrder) -> bool {
        let granters = self.leases.iter().filter(|lease| lease.name == order.name).map(|lease| lease.host);
        let keepers = [order.via].into_iter().chain(order.on).map(|host| host.0);
        let outer = order
            .inside
            .iter()
            .flat_map(|outer| self.leases.iter().filter(move |lease| lease.name == *outer));
        (keepers
            .chain(granters)
            .chain(outer.map(|lease| lease.host))
            .chain(self.runs_of(&order.name).map(|run| run.host)))
        .any(|host| self.mishaps[host].is_excused)
    }

    /// `unseen` are the hosts that may have granted something since they were last looked at.
    pub fn job_started(&mut self, run: Run, launch: &Launch, unseen: &[usize]) -> Verdict {
        let is_its_own = |job: &&Job| {
            job.order.user == launch.attempt.owner
                && launch.command.words[0].to_string() == job.order.program()
        };
        let Some(job) = self.jobs.get(&run.name).filter(is_its_own) else {
            return Err(Promise::MembersOnly
                .broken(format!("{run} runs as {}, who never submitted it", launch.attempt.owner)));
        };
        let order = &job.order;
        let is_as_asked = run.cards.len() == order.gpus as usize
            && order.on.is_none_or(|on| on.0 == run.host)
            && !order.missing_on.contains(&Host(run.host))
            && run.task < order.task_count()
            && run.rank < order.width();
        require(is_as_asked, Promise::AsSubmitted, || {
            format!("{run} runs on {}:{:?}", Host(run.host), run.cards)
        })?;
        if !self.mishaps[run.host].is_excused {
            self.check_room(order, &run)?;
            if !self.is_job_excused(order) {
                self.check_once(job, &run)?;
                self.check_all_or_none(order, &run, unseen)?;
                self.check_dependency(order)?;
            }
        }
        self.runs.push(run);
        Ok(())
    }

    fn check_room(&self, order: &JobOrder, run: &Run) -> Verdict {
        let beside = || self.runs.iter().filter(|other| other.is_alive && other.host == run.host);
        let with_it = |others: Vec<&Run>, size: &dyn Fn(&JobOrder) -> u64| {
            size(order) + others.iter().map(|other| size(&self.jobs[&other.name].order)).sum::<u64>()
        };
        for card in &run.cards {
            let on_it = beside().filter(|other| other.cards.contains(card)).collect();
            let mib = with_it(on_it, &|order| order.share_mib.unwrap_or(CARD_MIB));
            require(mib <= CARD_MIB, Promise::NeverTwice, || {
                format!("{run} starts on {}:{card}, which other jobs fill", Host(run.host))
            })?;
        }
        let cpus = with_it(beside().collect(), &|order| order.cpus.unwrap_or(0).into());
        require(cpus <= CPUS.into(), Promise::AsSubmitted, || {
            format!("with {run}, jobs on {} need {cpus} CPUs", Host(run.host))
        })
    }

    fn check_once(&self, job: &Job, run: &Run) -> Verdict {
        if job.order.requeue || job.is_retried {
            return Ok(());
        }
        let mut earlier =
            self.runs_of(&run.name).filter(|other| (other.task, other.rank) == (run.task, run.rank));
        if job.order.preemptible && self.runs_of(&run.name).any(|other| other.was_stopped) {
            let still_runs = job.order.width() == 1 && earlier.any(|other| other.is_alive);
            return require(!still_runs, Promise::AtMostOnce, || {
                format!("{run} starts again before it has left")
            });
        }
        let earlier = earlier.next();
        require(earlier.is_none(), Promise::AtMostOnce, || {
            format!("{run} starts a second time, on {}", Host(run.host))
        })?;
        let is_apart =
            self.runs_of(&run.name).any(|other| other.task == run.task && other.rendezvous != run.rendezvous);
        require(!is_apart, Promise::AsSubmitted, || {
            format!("{run} is told another address than the other ranks")
        })?;
        // A part whose host is silent may live on after its task has been given up.
        let running = self
            .runs_of(&run.name)
            .filter(|other| other.is_alive && other.rank == 0 && other.task != run.task);
        let is_capped =
            job.order.at_once.is_none_or(|most| job.order.width() > 1 || running.count() < most as usize);
        require(is_capped, Promise::AsSubmitted, || format!("{run} is one more than its array allows"))
    }

    fn check_all_or_none(&self, order: &JobOrder, run: &Run, unseen: &[usize]) -> Verdict {
        let seen = self.leases.iter().filter(|lease| lease.id == run.id).map(|lease| lease.host);
        // A part that took no time may have ended before its grant was seen.
        let ran = self
            .runs
            .iter()
            .filter(|other| other.id == run.id && other.rank != run.rank)
            .map(|other| other.host);
        let hosts: BTreeSet<usize> =
            seen.chain(ran).chain(unseen.iter().copied()).chain([run.host]).collect();
        require(hosts.len() >= order.width() as usize, Promise::AsSubmitted, || {
            format!("{run} starts, though not all of its hosts have granted it")
        })
    }

    fn has_succeeded(&self, order: &JobOrder) -> bool {
        let succeeded = self.runs_of(&order.name).filter(|run| run.status == Some(0));
        succeeded.map(|run| (run.task, run.rank)).collect::<BTreeSet<_>>().len() as u32
            == order.task_count() * order.width()
    }

    fn check_dependency(&self, order: &JobOrder) -> Verdict {
        let Some(first) = order.after.as_ref().and_then(|name| self.jobs.get(name)) else { return Ok(()) };
        require(self.has_succeeded(&first.order), Promise::AsSubmitted, || {
            format!("{} starts, and {} has not succeeded", order.name, first.order.name)
        })
    }

    /// `after_faults` says whether anything has gone wrong in the lab so far.
    pub fn job_stopped(&mut self, now: u64, pid: u32, after_faults: bool) -> Verdict {
        self.runs.iter_mut().for_each(|run| run.was_stopped |= run.pid == pid);
        let Some(run) = self.runs.iter().find(|run| run.pid == pid) else { return Ok(()) };
        let job = &self.jobs[&run.name];
        let has_failed_part = self
            .runs_of(&run.name)
            .any(|other| other.task == run.task && other.status.is_some_and(|status| status != 0));
        let may_stop = job.is_cancelled
            || (job.order.width() > 1 && (has_failed_part || after_faults))
            || (job.order.preemptible && self.may_be_wanted(now, None))
            || (job.order.requeue && after_faults);
        require(may_stop, Promise::NothingKilled, || {
            format!("{run} was stopped, and its owner never cancelled it")
        })
    }

    /// The run, unless it had ended already.
    pub fn job_ended(&mut self, pid: u32, status: i32) -> Option<Run> {
        let run = self.runs.iter_mut().find(|run| run.pid == pid && run.is_alive)?;
        (run.is_alive, run.status) = (false, Some(status));
        Some(run.clone())
    }

    pub fn lose_jobs_on(&mut self, host: usize) {
        for run in self.runs.iter_mut().filter(|run| run.host == host) {
            (run.is_alive, run.is_forgettable) = (false, true);
        }
    }

    /// Sharers whose memory fits, or jobs that have outlived the reservation that they were inside.
    pub(super) fn may_share(&self, holders: &[Holder]) -> bool {
        let declared = |holder: &Holder| self.jobs.get(name_in(holder.note.as_deref()))?.order.share_mib;
        holders.iter().map(declared).sum::<Option<u64>>().is_some_and(|mib| mib <= CARD_MIB)
    }

    /// While a job's processes live, its cards are held by it or by the reservation that it is in.
    pub(super) fn check_jobs_are_covered(&self, host: usize, shown: &[GpuStatus]) -> Verdict {
        let mut alive =
            self.runs.iter().filter(|run| run.is_alive && run.host == host && !self.mishaps[host].is_excused);
        alive.try_for_each(|run| {
            let outer = self.jobs[&run.name].order.inside.as_deref();
            let is_its =
                |holder: &Holder| holder.id == run.id || Some(name_in(holder.note.as_deref())) == outer;
            let is_covered = run.cards.iter().all(|&card| shown[card as usize].holders.iter().any(is_its));
            require(is_covered, Promise::NeverTwice, || {
                format!("{run} runs on cards of {} that it does not hold", Host(host))
            })
        })
    }

    pub(super) fn job_shown(&self, job: &Job, shown: &Reservation) -> Verdict {
        let (order, name) = (&job.order, &job.order.name);
        let outer = self.leases.iter().filter(|lease| order.inside.as_ref() == Some(&lease.name));
        let mut needed = order.on.into_iter().chain(outer.map(|lease| Host(lease.host)));
        if needed.any(|host| self.is_ended_by_removal(Some(host), shown)) {
            return Ok(());
        }
        require(shown.ended_by.as_ref().is_none_or(|by| *by == order.user), Promise::MembersOnly, || {
            format!("{name} was ended by someone with no right to")
        })?;
        let Some(outcome) = shown.outcome.filter(|_| !self.is_job_excused(order)) else { return Ok(()) };
        let runs: Vec<&Run> = self.runs_of(name).collect();
        let has_been_rolled_back =
            self.mishaps.iter().any(|mishaps| mishaps.was_rolled_back || mishaps.is_excused);
        let has_lost_power = self.mishaps.iter().any(|mishaps| mishaps.rebooted_at.is_some());
        let is_true = match (outcome, &shown.cause) {
            (Outcome::Completed, _) => self.has_succeeded(order) && shown.exit_code == Some(0),
            (Outcome::Failed, Some(Cause::NoHost)) => !order.missing_on.is_empty(),
            (Outcome::Failed, Some(Cause::TasksFailed { .. })) => {
                order.requeue
                    || has_lost_power
                    || has_been_rolled_back
                    || order.width() > 1
                    || !self.has_succeeded(order)
            }
            (Outcome::Failed, _) => runs
                .iter()
                .any(|run| run.status.is_some_and(|status| status != 0) && run.status == shown.exit_code),
            (Outcome::Cancelled, Some(Cause::Dependency { .. })) => order.after.is_some(),
            (Outcome::Cancelled, Some(Cause::ReservationEnded)) => order.inside.is_some(),
            (Outcome::Cancelled, Some(Cause::Duplicate)) => order.requeue,
            (Outcome::Cancelled, _) => job.is_cancelled,
            // It was cancelled while it was making way, and so does not queue again.
            (Outcome::Preempted, _) => order.preemptible && job.is_cancelled,
            // The end of a job on one host is lost only with the power.
            (Outcome::Lost, _) => {
                has_been_rolled_back
                    || order.width() > 1
                    || (has_lost_power
                        && runs
                            .iter()
                            .all(|run| run.is_forgettable || (order.preemptible && run.was_stopped)))
            }
            _ => false,
        };
        require(is_true, Promise::AsSubmitted, || {
            format!(
                "{name} is shown as {outcome:?} ({:?}, exit {:?}), which is not how it went",
                shown.cause, shown.exit_code
            )
        })
    }

    /// A command goes only to a host that is to run or keep it.
    pub fn sent_about_jobs(&mut self, from: usize, message: &Message) -> Verdict {
        match message {
            Message::Deputized(id) => {
                let job = self
                    .jobs
                    .values_mut()
                    .find(|job| job.acknowledged.is_some_and(|(known, _)| known == *id));
                job.into_iter().for_each(|job| job.deputy = Some(from));
                Ok(())
            }
            Message::Accept { .. } | Message::Deputize { .. } | Message::Call(_) | Message::Heartbeat(_) => {
                Ok(())
            }
            _ if self.jobs.is_empty() => Ok(()),
            _ => {
                let secret = JobOrder::SECRET.as_bytes();
                let is_told = message.encode().windows(secret.len()).any(|bytes| bytes == secret);
                require(!is_told, Promise::MembersOnly, || {
                    format!("{} passes on a job's command in {message:?}", Host(from))
                })
            }
        }
    }
}
