//! From a submission to a job: whose word it rests on, and what it waits for.

use gpushare_api::{
    Failure, FailureKind, Reservation, Reserve, RuledOutHost, Submission, explain_ruled_out, words::quote,
};
use gpushare_crdt::{
    limits as record_limits,
    records::{Array, Dependency, Job, Outcome, Request, TaskSet},
};

use super::{Caller, invalid};
use crate::{jobs::is_met, node::Node, planner::obstacle};

impl Node {
    /// Reserving as a user is one right, and running commands as them another.
    pub(super) fn check_may_execute(&self, caller: &Caller, user: &str) -> Result<(), Failure> {
        if !caller.may_execute {
            let cause =
                format!("this pass, or the host that was asked first, may not run or read {user}'s jobs");
            return Err(FailureKind::Forbidden.because(
                cause,
                "use a host whose daemon is root's or yours, a pass from `gpushare login --jobs`, or a token from `gpushare token --jobs`",
            ));
        }
        let refusing = [caller.via, self.me].into_iter().find(|&host| !self.view.runs(host).serves(user));
        refusing.map_or(Ok(()), |host| {
            let cause =
                format!("the daemon on {} may not run or read {user}'s jobs", self.view.roster().name(host));
            Err(FailureKind::Forbidden.because(
                cause,
                "use a host whose daemon is root's or yours; `run` and `reserve` work here too",
            ))
        })
    }

    /// A `run` that could go anywhere stays here if this host may not send it elsewhere.
    pub(super) fn keep_local_if_need_be(&self, caller: &Caller, reserve: &mut Reserve) {
        if reserve.tethered && self.check_may_execute(caller, &caller.actor.user).is_err() {
            reserve.job = None;
        }
    }

    pub(super) fn understand_job(
        &mut self,
        caller: &Caller,
        request: &mut Request,
        job: &Submission,
    ) -> Result<(), Failure> {
        self.check_may_execute(caller, &caller.actor.user)?;
        let command = &job.command;
        let tasks_per_node = command.tasks_per_node.or((request.needs.width() > 1).then_some(1));
        if command.words.is_empty() || !command.folder.0.starts_with(b"/") {
            return invalid("a job needs a program and an absolute folder", "give both");
        }
        if tasks_per_node.is_some_and(|tasks| !(1..=record_limits::TASKS_PER_NODE).contains(&tasks)) {
            return invalid(
                format!("a job starts 1 to {} processes on each host", record_limits::TASKS_PER_NODE),
                "give `--tasks-per-node` such a number",
            );
        }
        let attached = command.attached.is_some();
        if attached && (job.tasks.is_some() || job.requeue) {
            return invalid(
                "arrays and jobs that may be run again have nobody to take their output",
                "use `gpushare submit`",
            );
        }
        if request.now_or_never && (job.tasks.is_some() || !job.after.is_empty()) {
            return invalid(
                "`--now` does not go with an array or `--after`, which wait by nature",
                "leave it out",
            );
        }
        if job.tasks.as_ref().is_some_and(TaskSet::is_empty) || job.at_once == Some(0) {
            return invalid("that array would run no task", "give one such as `--array 0-99%8`");
        }
        request.claim.job = Some(Job { attached, requeue: job.requeue, task: None, tasks_per_node });
        request.claim.tether = request.claim.tether.filter(|_| tasks_per_node.is_none());
        request.keeping.after = self.dependencies(caller, job)?;
        request.keeping.array = job.tasks.clone().map(|all| Array {
            at_once: job.at_once,
            unfinished: all.clone(),
            all,
            ..Array::default()
        });
        request.keeping.deputy = job.requeue.then(|| self.choose_deputy(&caller.actor.user)).flatten();
        self.check_some_host_runs(request)
    }

    fn check_some_host_runs(&self, request: &Request) -> Result<(), Failure> {
        let key = self.own_key(request.id);
        if self.has_hosts_left(key, request) {
            return Ok(());
        }
        let roster = self.view.roster();
        let ruled_out = roster.hosts().filter(|&host| request.needs.allows_host(host)).filter_map(|host| {
            Some(RuledOutHost {
                host: roster.name(host),
                obstacle: obstacle(key, request, host, self.view.runs(host))?,
            })
        });
        let cause = format!(
            "too few hosts may run {}'s jobs: {}",
            request.claim.user,
            explain_ruled_out(&ruled_out.collect::<Vec<_>>())
        );
        let next_step = match request.claim.user.as_str() {
            "root" => "submit as an ordinary user, or start those daemons with `--allow-system-jobs`",
            _ => "`gpushare hosts --json` says whose jobs each host runs",
        };
        Err(FailureKind::Forbidden.because(cause, next_step))
    }

    /// The first ID after `--after` that no ledger has, and that the archive may.
    pub(super) fn archived_dependency(
        &self,
        caller: &Caller,
        job: &Submission,
    ) -> Result<Option<String>, Failure> {
        if job.after.len() > record_limits::DEPENDENCIES {
            return invalid(
                format!("a job can wait for at most {} others", record_limits::DEPENDENCIES),
                "make those one array, and wait for that",
            );
        }
        for after in &job.after {
            if self.find_request(&caller.actor.user, after.id.trim())?.is_none() {
                return Ok(Some(after.id.clone()));
            }
        }
        Ok(None)
    }

    /// Takes a dependency that has long ended out of the call, or refuses the call.
    pub(super) fn without_dependency(
        mut reserve: Reserve,
        id: &str,
        ended: &Reservation,
    ) -> Result<Reserve, Failure> {
        let is_success = match ended.kind {
            gpushare_api::Kind::Reservation => {
                matches!(ended.outcome, Some(Outcome::Released | Outcome::Expired | Outcome::HandedOver))
            }
            _ => ended.outcome == Some(Outcome::Completed),
        };
        for after in reserve
            .job
            .iter_mut()
            .flat_map(|job| job.after.extract_if(.., |after| after.id == id).collect::<Vec<_>>())
        {
            if is_met(after.when, true, Some(is_success)) == Some(false) {
                return Err(can_never_be_met(id));
            }
        }
        Ok(reserve)
    }

    fn dependencies(&self, caller: &Caller, job: &Submission) -> Result<Vec<Dependency>, Failure> {
        let mut dependencies = Vec::new();
        for after in &job.after {
            let Some(on) = self.find_request(&caller.actor.user, after.id.trim())? else { continue };
            match self.verdict_on(on, after.when) {
                Some(true) => {}
                Some(false) => return Err(can_never_be_met(&after.id)),
                None => dependencies.push(Dependency { on, when: after.when }),
            }
        }
        Ok(dependencies)
    }
}

fn can_never_be_met(id: &str) -> Failure {
    FailureKind::Failed.because(
        format!("{} has ended, and not as this job needs", quote(id)),
        "wait for its retry instead, or write `--after any:ID`",
    )
}
