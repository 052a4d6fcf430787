//! What a job waits for besides GPUs, and when its keeper gives up on it.

use gpushare_crdt::{
    HostId, RequestId, RequestKey,
    planted::Fault,
    records::{Cause, Obstacle, Outcome, Record, Request, RuledOut, When},
};

use crate::{
    limits,
    node::{Node, Phase},
    planner::{obstacle, suits},
    view::is_success,
};

/// How long after its start a host trusts that it has heard what its peers have.
const CAUGHT_UP: u64 = 10_000;

/// Whether a job that waits for another may go on. `None` while that cannot be said.
pub(crate) fn is_met(when: When, has_started: bool, has_succeeded: Option<bool>) -> Option<bool> {
    match when {
        When::Succeeded => has_succeeded,
        When::Failed => has_succeeded.map(|success| !success),
        When::Ended => has_succeeded.map(|_| true),
        When::Started => (has_started || has_succeeded.is_some()).then_some(true),
    }
}

impl Node {
    pub(crate) fn wake_dependents(&mut self, key: RequestKey) {
        let dependents = self.jobs.dependents.remove(&key.id).into_iter().flatten();
        self.view.news.requests.extend(dependents.map(|id| RequestKey { id, keeper: self.me }));
    }

    /// One of this host's requests has ended, or has left its ledger.
    pub(crate) fn on_job_over(&mut self, key: RequestKey) {
        self.jobs.recheck_at.remove(&key.id);
        let Some(request) = self
            .view
            .request(key)
            .filter(|request| request.claim.job.is_some() || request.claim.tether.is_some())
        else {
            return;
        };
        let (command, task) = (self.command_key(request), request.claim.task());
        self.retire_if_unused(command);
        let array = task
            .map(|task| self.own_key(task.array))
            .filter(|&array| self.view.request(array).is_some_and(|array| !array.has_ended()));
        self.view.news.requests.extend(array);
    }

    pub(crate) fn reconsider_waiting_job(&mut self, key: RequestKey, request: &Request) {
        match self.end_in_sight(key, request) {
            Some((outcome, cause)) => self.end_request_for(key.id, outcome, cause),
            None => drop(self.drop_met_dependencies(request)),
        }
    }

    /// How a job or an array ends that can never start.
    pub(super) fn end_in_sight(&mut self, key: RequestKey, request: &Request) -> Option<(Outcome, Cause)> {
        let awaited =
            request.keeping.after.iter().map(|dependency| dependency.on).chain(request.needs.portion.inside);
        for on in awaited {
            self.jobs.dependents.entry(on.id).or_default().insert(key.id);
        }
        if request.keeping.ruled_out.iter().any(|out| out.obstacle == Obstacle::Unchecked) {
            self.jobs.recheck_at.entry(key.id).or_insert(self.now.uptime + limits::UNCHECKED);
        }
        let has_ended = |outer| {
            // Once its keeper has forgotten it, any member could show another's grant under its id.
            let entry = self
                .view
                .entry(outer)
                .filter(|entry| entry.request.is_some() || entry.claim.user == request.claim.user);
            entry.map_or(self.is_current_on(outer.keeper), |entry| !entry.is_open())
        };
        if self.stored_for(request).is_none() {
            Some((Outcome::Lost, Cause::CommandLost))
        } else if let Some(failed) = request
            .keeping
            .after
            .iter()
            .find(|dependency| self.verdict_on(dependency.on, dependency.when) == Some(false))
        {
            Some((Outcome::Cancelled, Cause::Dependency { id: failed.on.id }))
        } else if request.needs.portion.inside.is_some_and(has_ended) {
            Some((Outcome::Cancelled, Cause::ReservationEnded))
        } else {
            (!request.keeping.ruled_out.is_empty() && !self.has_hosts_left(key, request))
                .then_some((Outcome::Failed, Cause::NoHost))
        }
    }

    /// Whether there were any.
    pub(super) fn drop_met_dependencies(&mut self, request: &Request) -> bool {
        let mut after = request.keeping.after.clone();
        after.retain(|dependency| self.verdict_on(dependency.on, dependency.when).is_none());
        let has_changed = after.len() < request.keeping.after.len();
        if has_changed {
            let mut request = request.clone();
            request.keeping.after = after;
            self.write(Record::Request(request));
        }
        has_changed
    }

    pub(crate) fn verdict_on(&self, key: RequestKey, when: When) -> Option<bool> {
        if Fault::IgnoreDependencies.is_planted() {
            return Some(true);
        }
        // A deputy's copy outlives the original in the ledgers.
        let copy = || {
            self.view.keys_with_id(key.id).find(|&copy| {
                self.view.request(copy).is_some_and(|copy| copy.keeping.taken_from == Some(key.keeper))
            })
        };
        let Some(entry) = self.view.current(key).or_else(|| self.view.current(copy()?)) else {
            return self.is_current_on(key.keeper).then_some(matches!(when, When::Ended | When::Started));
        };
        let array = entry.request.and_then(|request| request.keeping.array.as_ref());
        let has_started = entry.grant.is_some() || array.is_some_and(|array| array.first_start.is_some());
        let ending = entry.ending().filter(|ending| !crate::view::is_duplicate(ending));
        is_met(
            when,
            has_started,
            ending.map(|ending| {
                is_success(ending) && (ending.outcome == Outcome::Completed || !entry.claim.is_command())
            }),
        )
    }

    /// Whether a request that this host's copy of a ledger lacks is really gone from it.
    pub(super) fn is_current_on(&self, host: HostId) -> bool {
        let is_settled =
            matches!(self.phase, Phase::Serving { since } if since + CAUGHT_UP < self.now.uptime);
        host == self.me
            || self.view.roster().removal(host).is_some()
            || (is_settled && self.is_linked(host) && self.wants.is_empty())
    }

    /// Whether enough hosts have the cards and have not been ruled out for good, silent or not.
    pub(crate) fn has_hosts_left(&self, key: RequestKey, request: &Request) -> bool {
        let could_run = |&host: &HostId| {
            let cards = self.view.cards(host).iter().filter(|card| suits(&request.needs, host, card));
            cards.count() >= request.needs.count as usize
                && obstacle(key, request, host, self.view.runs(host))
                    .is_none_or(|obstacle| obstacle == Obstacle::Unchecked)
        };
        self.view.roster().hosts().filter(could_run).count() >= request.needs.width()
    }

    /// What holds for a task holds for its array's later tasks, unless it is the task's own program or file.
    pub(crate) fn rule_out(&mut self, id: RequestId, out: RuledOut) {
        let is_general =
            !matches!(out.obstacle, Obstacle::Unchecked | Obstacle::NoOutput | Obstacle::NoProgram);
        let is_alike = |request: &&Request| {
            is_general
                || (out.obstacle == Obstacle::NoProgram
                    && self
                        .kept_for(request)
                        .and_then(super::Kept::into_command)
                        .is_some_and(|command| command.sweep.is_empty()))
        };
        let array = self
            .own_request(id)
            .filter(is_alike)
            .and_then(|request| request.claim.task())
            .map(|task| self.own_key(task.array));
        let tasks = array.into_iter().flat_map(|array| self.view.open_tasks(array).chain([array]));
        for key in tasks.chain([self.own_key(id)]).collect::<Vec<_>>() {
            let is_news = |request: &&Request| {
                request.stage == gpushare_crdt::records::Stage::Waiting
                    && request.keeping.ruled_out.iter().all(|known| known.host != out.host)
            };
            if let Some(mut request) = self.view.request(key).filter(is_news).cloned() {
                request.keeping.ruled_out.push(out);
                // The oldest make room, and are simply checked again.
                request
                    .keeping
                    .ruled_out
                    .drain(..request.keeping.ruled_out.len().saturating_sub(limits::RULED_OUT));
                self.write(Record::Request(request));
            }
        }
    }

    pub(super) fn do_round_for_waiting_jobs(&mut self) {
        let uptime = self.now.uptime;
        for (id, _) in self.jobs.recheck_at.extract_if(.., |_, at| *at <= uptime).collect::<Vec<_>>() {
            if let Some(mut request) =
                self.own_request(id).filter(|request| request.binding().is_none()).cloned()
            {
                request.keeping.ruled_out.retain(|out| out.obstacle != Obstacle::Unchecked);
                self.write(Record::Request(request));
            }
        }
        let is_missing = |id: &&RequestId| self.view.keys_with_id(**id).next().is_none();
        for id in self.jobs.dependents.keys().filter(is_missing).copied().collect::<Vec<_>>() {
            self.wake_dependents(self.own_key(id));
        }
    }
}
