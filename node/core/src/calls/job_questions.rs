//! Who may ask what of a job's host. The answers come from files and processes, and so from the driver.

use gpushare_api::{
    AboutJob, Call, Description, FailureKind, JobAnswer, PIECE_BYTES, Question, policy, words,
};
use gpushare_crdt::records::Task;

use super::{Caller, Handled, Next, Wait};
use crate::{Effect, JobOrder, jobs::Kept, limits, node::Node};

impl Node {
    pub(super) fn ask_about_job(&mut self, caller: &Caller, about: AboutJob) -> Handled {
        let AboutJob { host, id, owner, question } = about;
        let is_owner = caller.actor.user == owner;
        // An admin may read, but not type into a job or replace its code.
        let is_reading =
            matches!(question, Question::Describe { .. } | Question::Log { .. } | Question::Load);
        let host = host.map_or(Ok(self.me), |host| self.find_host(&host))?;
        let is_admin = self.view.is_lab_admin(&caller.actor, caller.via)
            || (caller.actor.host_admin && caller.via == host);
        if !(is_owner || (is_admin && is_reading)) {
            let cause =
                format!("{id} is {owner}'s, and only its owner or an admin can see its command and output");
            return Err(
                FailureKind::Forbidden.because(cause, format!("ask them with `gpushare msg {owner}`"))
            );
        }
        self.check_may_execute(caller, &owner)?;
        if host != self.me {
            return self.forward(host, caller, Call::Job(AboutJob { host: None, id, owner, question }));
        }
        match &question {
            &Question::Describe { task } => {
                return Ok(
                    self.read_commands(task.map_or(id, |task| task.array), Wait::Describe { owner, task })
                );
            }
            // It may be root's, which runs on no other host's word.
            Question::Tell(_) if !caller.is_local && self.was_typed_here(id) => {
                let cause = format!("{id} takes input only on the host where it was typed");
                return Err(FailureKind::Forbidden.because(cause, "log in there"));
            }
            Question::Load
                if !self
                    .view
                    .live_grants(self.me)
                    .any(|grant| grant.request.id == id && grant.claim.user == owner) =>
            {
                return Err(FailureKind::NotFound.because(
                    format!("{id} does not run on that host"),
                    format!("`gpushare show {id}` says how it stands"),
                ));
            }
            Question::PutSnapshot { offset, bytes, .. } => {
                let most = self.view.policy().number(policy::JOBS_SNAPSHOT_MAX);
                if bytes.len() > PIECE_BYTES
                    || offset.saturating_add(bytes.len() as u64) > most.saturating_mul(1 << 20)
                {
                    let cause = format!(
                        "the snapshot is larger than this lab's {} (jobs.snapshot_max)",
                        words::size(most)
                    );
                    return Err(FailureKind::Limit.because(cause, "have git ignore data and checkpoints"));
                }
                if *offset == 0 {
                    self.tidy_files();
                }
            }
            _ => {}
        }
        self.effects.push(Effect::Job(JobOrder::Ask { query: self.calls.serial, id, owner, question }));
        Ok(Next::Wait(Wait::Job, limits::FORWARD - 1000))
    }
}

pub(super) fn describe(kept: Kept, task: Option<Task>) -> JobAnswer {
    let command = kept.into_command().unwrap_or_default();
    let point = task.map(|task| command.point(task.index)).unwrap_or_default();
    JobAnswer::Described(Description {
        command: command.words.iter().map(ToString::to_string).collect(),
        interpreter: command.script.as_ref().and_then(|script| {
            Some(script.to_string().strip_prefix("#!")?.split_whitespace().next()?.into())
        }),
        folder: command.folder.to_string(),
        is_snapshot: command.snapshot.is_some(),
        sweep: point.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
    })
}
