//! Submitting a job again, from the command that its keeper has stored.

use gpushare_api::{Call, Failure, FailureKind, Reservation, State};
use gpushare_crdt::{
    Blob, RequestId, encoding,
    records::{Outcome, Record, Request, TaskSet},
};

use super::{Caller, Handled, Next, Wait, invalid};
use crate::{Effect, jobs::Kept, limits, node::Node};

impl Node {
    /// `shown` is the job as it stands, from the ledgers or the archive.
    pub(super) fn retry(&mut self, caller: &Caller, shown: Reservation, failed: bool) -> Handled {
        let Some((id, job)) = shown.id.zip(shown.job.as_ref()) else {
            return invalid(
                "only a job that a daemon started can be submitted again",
                "`gpushare history` lists yours",
            );
        };
        if shown.user != caller.actor.user {
            return Err(FailureKind::Forbidden.because(
                format!("{id} is {}'s, and would run as them", shown.user),
                "ask them to retry it",
            ));
        }
        self.check_may_execute(caller, &shown.user)?;
        let keeper = self.find_host(&shown.keeper)?;
        if keeper != self.me {
            return self.forward(keeper, caller, Call::Retry { id: id.to_string(), failed });
        }
        if self.lift_hold(id) {
            return self.shown(self.own_key(id), &mut None).map(Next::Answer);
        }
        let tasks = match (&shown.array, job.task) {
            (Some(array), _) if failed => Some(array.failed_tasks.clone()),
            (_, task) => task.map(|task| TaskSet::from_iter([task.index])),
        };
        if shown.state != State::Ended && !(failed && shown.array.is_some()) {
            return Err(FailureKind::Failed.because(
                format!("{id} has not ended"),
                format!("wait for it, or `gpushare cancel {id}` first"),
            ));
        }
        if failed
            && (shown.outcome == Some(Outcome::Completed) || tasks.as_ref().is_some_and(TaskSet::is_empty))
        {
            return Err(FailureKind::Failed.because(
                format!("nothing of {id} has failed"),
                "leave out `--failed` to run it again anyway",
            ));
        }
        Ok(self.read_commands(job.task.map_or(id, |task| task.array), Wait::Retry(tasks)))
    }

    /// Whether anything was on hold.
    fn lift_hold(&mut self, id: RequestId) -> bool {
        let key = self.own_key(id);
        let keys = self.view.open_tasks(key).chain([key]);
        let held: Vec<Request> = keys
            .filter_map(|key| self.view.request(key))
            .filter(|request| request.keeping.on_hold && !request.has_ended())
            .cloned()
            .collect();
        for mut request in held.clone() {
            request.keeping.on_hold = false;
            self.write(Record::Request(request));
        }
        !held.is_empty()
    }

    pub(super) fn read_commands(&mut self, id: RequestId, wait: Wait) -> Next {
        self.effects.push(Effect::ReadCommands { query: self.calls.serial, id });
        Next::Wait(wait, limits::FORWARD)
    }

    /// The owner's among the commands that the store found.
    pub(super) fn pick_command(&self, found: &[Blob], owner: &str) -> Result<Kept, Failure> {
        found
            .iter()
            .filter_map(|bytes| encoding::decode::<Kept>(bytes).ok())
            .find(|kept| kept.user == owner)
            .ok_or_else(|| {
                let cause = format!("{} no longer has that job's command", self.view.roster().name(self.me));
                FailureKind::NotFound.because(
                    cause,
                    "submit it afresh; commands are kept for `jobs.keep`, in that host's database",
                )
            })
    }

    pub(super) fn submit_again(&mut self, caller: &Caller, kept: Kept, tasks: Option<TaskSet>) -> Handled {
        let Kept { mut reserve, typed_here, .. } = kept;
        if let Some(job) = &mut reserve.job {
            (job.keep_here, job.after, job.command.attached) = (true, Vec::new(), None);
            job.tasks = tasks.or(job.tasks.take());
        }
        (reserve.now, reserve.tethered, reserve.at) = (false, false, None);
        // A command that came on another host's word does not become this host's by being retried.
        self.reserve(&Caller { is_local: caller.is_local && typed_here, ..caller.clone() }, reserve)
    }
}
