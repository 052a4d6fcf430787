//! The faults stop, some hosts stay dead for good, and the rest must get all that they can done.

use std::collections::BTreeSet;

use gpushare_api::{Answer, Call, Reason};
use gpushare_core::limits::PENDING_GRANT;
use gpushare_crdt::{HostId, ledger::LedgerId};

use super::{Mark, Stage, people::Purpose};
use crate::{
    checks::{
        Promise, Verdict, Violation, name_in,
        progress::{self, Picture},
    },
    script::Host,
    world::{root, user},
};

/// Long enough for silence to be noticed, a failed join to be tried again, and a back-off to run out.
pub(super) const RECOVER_MS: u64 = 20_000;
const AGREE_MS: u64 = 10_000;
const LOOK_EVERY_MS: u64 = 5000;

impl Stage<'_> {
    pub(super) fn demand_progress(&mut self) -> Verdict {
        let names: Vec<String> =
            self.script.dead.iter().map(|host| format!("; {host} is dead for good")).collect();
        self.tell(format!("the faults stop{}", names.concat()));
        for &Host(host) in &self.script.dead {
            self.retire(host);
            self.story.marks.push(Mark {
                hosts: vec![host],
                card: None,
                label: "dead",
                from: self.world.now,
                until: u64::MAX,
            });
        }
        self.stop_faults();
        self.run_until(self.settled_at() + RECOVER_MS)?;

        let survivors = self.survivors()?;
        let Some(&witness) = survivors.first() else { return Ok(()) };
        self.put_all_back_in_service(&survivors)?;
        let last_picture = self.drain(&survivors)?;
        if let Some(question) =
            self.questions.values().find(|question| question.asked_at + RECOVER_MS < self.world.now)
        {
            return Err(Promise::Bounded.broken(format!(
                "{} never answered {:?}",
                Host(question.host),
                question.purpose
            )));
        }
        survivors.iter().for_each(|&host| self.ask_after_requests_kept_by(host));
        for recipient in self.judge.letters.iter().map(|(_, to, _)| to.clone()).collect::<BTreeSet<_>>() {
            if let Answer::Inbox(inbox) =
                self.answer(witness, &recipient, Call::Inbox { limit: 1000, peek: false })?
            {
                self.judge.inbox(witness, &recipient, &inbox, &survivors)?;
            }
        }
        self.check_notices(&survivors)?;
        self.check_state_is_bounded(&survivors, &last_picture)?;
        self.check_books(&survivors)
    }

    /// The hosts that serve, provided that every other has a good reason not to.
    fn survivors(&mut self) -> Result<Vec<usize>, Violation> {
        let running: Vec<usize> =
            (0..self.world.hosts.len()).filter(|&host| self.world.hosts[host].daemon.is_some()).collect();
        let (mut serving, stuck): (Vec<usize>, Vec<usize>) =
            running.into_iter().partition(|&host| self.world.hosts[host].is_serving());
        for host in stuck {
            let machine = &self.world.hosts[host];
            let has_copy = |&other: &usize| {
                self.world.hosts[other].node().is_some_and(|node| node.position(machine.id).seq > 0)
            };
            // It rightly waits if its ledger, or the members that its invite names, died with other hosts.
            let is_rightly_waiting = !machine.disk.has_served
                || (self.judge.mishaps[host].was_rolled_back && !serving.iter().any(has_copy));
            if !is_rightly_waiting && !self.may_be_removed(host) {
                return Err(Promise::NoHeadNode.broken(format!("{} does not serve", Host(host))));
            }
            self.tell(format!(
                "{} cannot start without hosts that are dead, and is switched off",
                Host(host)
            ));
            self.retire(host);
        }
        serving.retain(|host| !self.fates.retired.contains(host));
        self.fates.retired.extend((0..self.world.hosts.len()).filter(|host| !serving.contains(host)));
        Ok(serving)
    }

    /// Waits until all work that can be done is, and watches that no GPU idles needlessly meanwhile.
    fn drain(&mut self, survivors: &[usize]) -> Result<Picture, Violation> {
        let work = self.judge.claims.values().map(|claim| {
            claim.order.seconds
                + claim.seconds_maybe_extended
                + claim.order.command_seconds.max(claim.order.starts_in).unwrap_or(0)
        });
        let work = work.chain(
            self.judge.jobs.values().map(|job| (job.order.seconds + 2) * u64::from(job.order.task_count())),
        );
        let silence = self.script.lost_after_seconds.map_or(0, |seconds| 2000 * seconds + PENDING_GRANT);
        // A clock that was set back may have doubled a length across a reboot.
        let deadline = self.world.now + RECOVER_MS + silence + 2000 * work.sum::<u64>();
        let mut idle_before = BTreeSet::new();
        loop {
            let picture = self.agreed_picture(survivors)?;
            self.retry_jobs_on_hold(&picture);
            let wall_ms = |name: &str| {
                let host = self.world.hosts.iter().find(|host| host.name == name);
                host.map_or(0, |host| host.clock.now(self.world.now).wall.millis())
            };
            // An array that has started a task since the last look is in another wait.
            let starts = |name: &str| self.judge.runs.iter().filter(|run| run.name == name).count();
            let idle = picture
                .needlessly_waiting(wall_ms)
                .into_iter()
                .map(|(name, host)| (starts(&name), name, host));
            let idle: BTreeSet<_> = idle.collect();
            if let Some((_, name, host)) = idle.intersection(&idle_before).next() {
                let line = picture.queue.iter().map(|row| {
                    format!("{} of {} ({:?})", name_in(row.note.as_deref()), row.user, row.reason)
                });
                let line = line.collect::<Vec<_>>().join(", ");
                return Err(Promise::NoHeadNode.broken(format!(
                    "{name} waits, though it fits on {host} and would delay nobody; the line is {line}"
                )));
            }
            idle_before = idle;
            match picture.unfinished() {
                unfinished if unfinished.is_empty() => return Ok(picture),
                unfinished if self.world.now > deadline => {
                    return Err(Promise::NoHeadNode
                        .broken(format!("these could be served and never end: {}", unfinished.join(", "))));
                }
                _ => self.run_until(self.world.now + LOOK_EVERY_MS)?,
            }
        }
    }

    fn retry_jobs_on_hold(&mut self, picture: &Picture) {
        for held in picture.queue.iter().filter(|request| request.reason == Some(Reason::OnHold)) {
            let name = name_in(held.note.as_deref());
            self.tell(format!("{} retries {name}, which is on hold", held.user));
            self.judge.jobs.entry(name.into()).and_modify(|job| job.is_retried = true);
            let call = Call::Retry { id: name.into(), failed: false };
            self.ask(picture.host, user(&held.user), None, call, Purpose::Other);
        }
    }

    /// What all the survivors show at a moment when they have the same ledgers.
    fn agreed_picture(&mut self, survivors: &[usize]) -> Result<Picture, Violation> {
        let deadline = self.world.now + AGREE_MS;
        let mut last_verdict =
            Err(Promise::NoHeadNode.broken("the hosts that are left never have the same ledgers".into()));
        while self.world.now < deadline {
            if self.world.agrees(survivors.iter().copied()) {
                let mut pictures: Vec<Picture> =
                    survivors.iter().map(|&host| self.picture(host)).collect::<Result<_, _>>()?;
                last_verdict = progress::alike(&pictures).map(|()| pictures.swap_remove(0));
                if last_verdict.is_ok() {
                    break;
                }
            }
            self.run_until(self.world.now + 97)?;
        }
        last_verdict
    }

    fn picture(&mut self, host: usize) -> Result<Picture, Violation> {
        match (
            self.answer(host, "root", Call::Status)?,
            self.answer(host, "root", Call::Queue { user: None })?,
        ) {
            (Answer::Status(status), Answer::Reservations(queue)) => {
                let has_command = |deputy: usize| {
                    self.world.hosts[deputy].is_serving() && !self.judge.mishaps[deputy].was_rolled_back
                };
                let deputized = self.judge.jobs.iter().filter(|(_, job)| job.deputy.is_some_and(has_command));
                let spread =
                    self.judge.jobs.values().filter(|job| job.order.requeue || job.order.width() > 1);
                Ok(Picture {
                    spread: spread.filter_map(|job| Some(job.acknowledged?.0)).collect(),
                    host,
                    status: *status,
                    has_had_wrong_clock: self.judge.mishaps.iter().any(|mishaps| mishaps.clock_was_wrong),
                    queue,
                    deputized: deputized.map(|(name, _)| name.clone()).collect(),
                })
            }
            other => Err(Promise::NoHeadNode.broken(format!("{} answered {other:?}", Host(host)))),
        }
    }

    /// Asks a question that a host in a calm lab answers at once.
    pub(super) fn answer(&mut self, host: usize, name: &str, call: Call) -> Result<Answer, Violation> {
        let actor = if name == "root" { root() } else { user(name) };
        let id = self.ask(host, actor, None, call.clone(), Purpose::Kept(None));
        self.run_until(self.world.now)?;
        match self.questions.remove(&id).map(|question| question.purpose) {
            Some(Purpose::Kept(Some(reply))) => {
                reply.map_err(|failure| Promise::NoHeadNode.broken(format!("{}: {failure}", Host(host))))
            }
            _ => Err(Promise::NoHeadNode.broken(format!("{} does not answer {call:?}", Host(host)))),
        }
    }

    fn check_state_is_bounded(&mut self, survivors: &[usize], picture: &Picture) -> Verdict {
        let ids: Vec<HostId> = survivors.iter().map(|&host| self.world.hosts[host].id).collect();
        for &host in survivors {
            let database = self.world.hosts[host].disk.read();
            ids.iter().try_for_each(|&id| {
                progress::log_is_short(host, database.ledger(LedgerId::Host(id)), &self.world.tuning)
            })?;
        }
        // A restart begins a new epoch, which shows what the host thinks it must still carry.
        let host = survivors[self.script.seed as usize % survivors.len()];
        self.tell(format!("{} is restarted, to see what its next epoch carries", Host(host)));
        self.world.crash(host, false);
        self.start(host);
        self.run_until(self.world.now + 3000)?;
        let users: BTreeSet<&str> = self.script.users().collect();
        let database = self.world.hosts[host].disk.read();
        let log = database.ledger(LedgerId::Host(self.world.hosts[host].id));
        let picture = Picture { host, ..picture.clone() };
        progress::ledger_is_lean(
            &picture,
            self.world.lab,
            log,
            self.world.tuning.ended_kept + users.len(),
            &ids,
        )
    }
}
