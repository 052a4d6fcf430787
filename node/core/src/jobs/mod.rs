//! Jobs: what their keeper, their deputy and the hosts that run them decide, beyond what a reservation needs.

mod arrays;
mod commands;
mod deputy;
mod loads;
mod meters;
mod running;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use arrays::task_of;
pub(crate) use commands::Kept;
use gpushare_api::policy;
use gpushare_crdt::{Blob, OfferId, RequestId, RequestKey};
pub(crate) use waiting::is_met;

use crate::{Effect, JobNews, JobOrder, Write, limits, node::Node};

/// Between sweeps of old logs, snapshots and commands.
const TIDY_INTERVAL: u64 = 3_600_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Jobs {
    /// Of the open jobs that this host keeps or is the deputy for, under the key that they were submitted with.
    commands: BTreeMap<RequestKey, commands::Stored>,
    /// For a request's id, this host's requests that wait for it or are to run in it.
    dependents: BTreeMap<RequestId, BTreeSet<RequestId>>,
    /// Jobs with a host whose check did not finish, and when to try that host again.
    recheck_at: BTreeMap<RequestId, u64>,
    /// Jobs whose deputy has said that it has the command.
    deputized: BTreeSet<RequestId>,
    meters: BTreeMap<OfferId, meters::Meter>,
    pub loads: loads::Loads,
    tidy_at: u64,
}

impl Jobs {
    pub fn with_commands(commands: Vec<(RequestKey, Blob)>) -> Self {
        let commands =
            commands.into_iter().filter_map(|(key, bytes)| Some((key, commands::Stored::read(bytes)?)));
        Self { commands: commands.collect(), ..Self::default() }
    }
}

impl Node {
    pub(crate) fn on_job_news(&mut self, news: JobNews) {
        match news {
            JobNews::Answer { query, reply } => {
                self.finish_call(query, reply.map(|answer| gpushare_api::Answer::Job(Box::new(answer))))
            }
            JobNews::Measured(loads) => self.on_loads(loads),
            // A host that does not serve yet follows its jobs again when it does.
            _ if !self.is_serving() => {}
            JobNews::Checked { offer, result } => self.on_job_checked(offer, result),
            JobNews::Ended { offer, exit } => self.on_job_ended_in_turn(offer, exit),
        }
    }

    /// What comes about with time alone.
    pub(crate) fn do_round_for_jobs(&mut self) {
        if self.count_silence() {
            let is_at_stake = |key: &RequestKey| {
                self.view
                    .request(*key)
                    .is_some_and(|request| request.claim.may_requeue() || request.needs.width() > 1)
            };
            let at_stake: Vec<RequestKey> = self.view.bound().filter(is_at_stake).collect();
            self.view.news.requests.extend(at_stake);
        }
        self.do_round_for_waiting_jobs();
        self.do_round_for_deputies();
        self.save_meters();
        self.measure_commands();
        if self.jobs.tidy_at <= self.now.uptime {
            self.jobs.tidy_at = self.now.uptime + TIDY_INTERVAL;
            self.tidy_files();
            self.prune_commands();
        }
    }

    /// Nothing of a job that ended before then is kept.
    fn kept_since(&self) -> gpushare_crdt::Timestamp {
        self.now.wall.plus_millis(-(self.view.policy().number(policy::JOBS_KEEP) as i64 * 1000))
    }

    pub(crate) fn prune_commands(&mut self) {
        let (before, keep) = (self.kept_since(), limits::RETIRED_COMMANDS);
        self.ledgers.commit.writes.push(Write::PruneCommands { before, keep });
    }

    pub(crate) fn tidy_files(&mut self) {
        let before = self.kept_since();
        let granted = self.view.live_grants(self.me).filter_map(running::attempt_of);
        let attempts = granted.chain(self.attempts_on_offer()).collect();
        let snapshots = self.jobs.commands.values().filter_map(|stored| stored.snapshot).collect();
        self.effects.push(Effect::Job(JobOrder::Tidy { before, attempts, snapshots }));
    }
}
