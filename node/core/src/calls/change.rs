//! Calls about one request: showing, ending, extending and annotating it.

use gpushare_api::{Answer, Call, Failure, FailureKind, Reservation};
use gpushare_crdt::{
    RequestKey,
    records::{Cancel, Claim, Length, Outcome, Record, Request, Topic},
};

use super::{Caller, Handled, Next, Wait, asking::note_from, lookup::answer_for_ended};
use crate::{Exit, jobs::task_of, limits, node::Node, notices::Reach, view::Entry};

impl Node {
    pub(super) fn act_on(&mut self, caller: &Caller, key: RequestKey, call: Call) -> Handled {
        let entry = self.entry_or_gone(key)?;
        if !entry.is_open() || matches!(call, Call::Retry { .. }) {
            return self.act_on_past(caller, self.present(&entry, None), call);
        }
        match call {
            Call::Show { .. } => return self.shown(key, &mut None).map(Next::Answer),
            Call::Why { .. } => return Ok(Next::Answer(Answer::Explanation(Box::new(self.explain(&entry))))),
            Call::Await { seen, .. } => {
                // An overrun is no step in progress, but its command wants to hear of it on time.
                let ends = entry.grant.and_then(|(host, grant)| self.planned_end(host, grant));
                let left =
                    ends.map(|ends| ends.millis_since(self.now.wall)).filter(|_| entry.is_running_command());
                return Ok(Next::Wait(
                    Wait::Progress(key, seen),
                    left.unwrap_or(u64::MAX).min(limits::AWAIT),
                ));
            }
            _ => self.check_right(caller, &entry)?,
        }
        let id = key.id.to_string();
        let (authority, is_in_doubt) = (entry.authority(), entry.in_doubt_with().is_some());
        let call = match call {
            Call::Release { .. } => return self.end(caller, key, true),
            Call::Cancel { .. } => return self.end(caller, key, false),
            Call::Finish { exit_code, usage, .. } => {
                return self.finish(caller, key, Exit { status: exit_code, usage, ..Exit::default() });
            }
            // The host that this goes to may read a name or `last` differently.
            Call::Extend { seconds, .. } => Call::Extend { id, seconds },
            Call::Note { text, .. } => Call::Note { id, text },
            Call::Keep { seconds, .. } => Call::Keep { id, seconds },
            Call::Give { user, .. } => Call::Give { id, user },
            other => other,
        };
        if authority != self.me {
            return self.forward(authority, caller, call);
        }
        match call {
            // The grant is made from the request as it was bound, so an edit now could be lost.
            _ if is_in_doubt => return Ok(Next::Wait(Wait::Settled { key, call }, limits::SETTLE)),
            Call::Extend { seconds, .. } => self.extend(key, seconds)?,
            Call::Note { text, .. } => {
                self.set_claim(key, Claim { note: note_from(&text)?, ..entry.claim.clone() })
            }
            Call::Keep { seconds, .. } => self.keep(key, seconds)?,
            Call::Give { user, .. } => self.give(caller, key, user.trim())?,
            _ => {}
        }
        self.shown(key, &mut None).map(Next::Answer)
    }

    /// For a request that has ended, and for a retry.
    pub(super) fn act_on_past(&mut self, caller: &Caller, shown: Reservation, call: Call) -> Handled {
        match call {
            Call::Retry { failed, .. } => self.retry(caller, shown, failed),
            _ => answer_for_ended(&call, shown).map(Next::Answer),
        }
    }

    /// For a task that has no request yet.
    pub(super) fn act_on_future_task(
        &mut self,
        caller: &Caller,
        array: RequestKey,
        index: u32,
        call: Call,
    ) -> Handled {
        let Some(mut parent) = self.view.request(array).cloned() else {
            return self.act_on(caller, array, call);
        };
        let task = task_of(&parent, index);
        let key = RequestKey { id: task.id, ..array };
        let entry = Entry::of(key, &task);
        match call {
            Call::Show { .. } => {
                let reason = self
                    .shown_as(array, &mut None)?
                    .reason
                    .or(Some(gpushare_api::Reason::After { ids: vec![array.id] }));
                Ok(Next::shown(Reservation { reason, ..self.present(&entry, None) }))
            }
            Call::Why { .. } => self.act_on(caller, array, call),
            Call::Await { .. } => {
                Ok(Next::Wait(Wait::Issued { key, id: format!("{}_{index}", array.id) }, limits::AWAIT))
            }
            Call::Cancel { .. } | Call::Release { .. } => {
                self.check_right(caller, &entry)?;
                if array.keeper != self.me {
                    return self.forward(
                        array.keeper,
                        caller,
                        Call::Cancel { id: format!("{}_{index}", array.id) },
                    );
                }
                parent.keeping.array.iter_mut().for_each(|array| {
                    array.unfinished.remove(index);
                    array.failed.insert(index);
                    array.cancelled += 1;
                });
                self.tell_of_ending(
                    caller,
                    &parent.claim.user,
                    &format!("{}_{index}", array.id),
                    "cancelled your task",
                );
                self.write(Record::Request(parent));
                self.write(Record::Request(task));
                self.end_request(key.id, Outcome::Cancelled, Some(caller.actor.user.clone()));
                self.shown(key, &mut None).map(Next::Answer)
            }
            _ => Err(FailureKind::Failed.because(
                format!("task {index} of {} is not in line yet", array.id),
                "do that to the whole array, or wait for its turn",
            )),
        }
    }

    fn check_right(&self, caller: &Caller, entry: &Entry) -> Result<(), Failure> {
        if self.view.may_change(entry, &caller.actor, caller.via) {
            return Ok(());
        }
        let owner = &entry.claim.user;
        Err(FailureKind::Forbidden.because(
            format!("{} is {owner}'s, and only its owner or an admin can change it", entry.key.id),
            match caller.actor.host_admin {
                true => format!(
                    "root can on {}, or on a host with the lab key",
                    self.view.roster().name(entry.authority())
                ),
                false => format!("ask them with `gpushare msg {owner}`"),
            },
        ))
    }

    /// Ends a request here if this host can. Otherwise it records the wish, which reaches the host that can
    /// however long that one is away.
    fn end(&mut self, caller: &Caller, key: RequestKey, release: bool) -> Handled {
        let entry = self.entry_or_gone(key)?;
        if release && entry.is_running_command() && !entry.claim.adopted {
            return Err(FailureKind::Failed.because(
                format!("{} is running a command, and its GPUs come back when that ends", key.id),
                format!("stop it with `gpushare cancel {}`", key.id),
            ));
        }
        let deciding_host = entry.in_doubt_with().unwrap_or(entry.authority());
        let by = caller.actor.user.clone();
        // Other hosts, or other attempts, must hear of it too.
        let is_one_hosts = !(entry.has_several_hosts() || entry.is_array() || entry.claim.has_attempts());
        let is_release_of_jobs = release
            && entry.is_array()
            && self
                .view
                .open_tasks(key)
                .any(|task| self.view.entry(task).is_some_and(|task| task.grant.is_some()));
        if is_release_of_jobs {
            return Err(FailureKind::Failed.because(
                format!("{} has tasks that run", key.id),
                format!("stop them with `gpushare cancel {}`", key.id),
            ));
        }
        let (owner, is_news) = (entry.claim.user.clone(), self.view.cancel_of(&entry).is_none());
        let what = match entry.request.and_then(Request::booked_for) {
            _ if entry.claim.is_command() => "command",
            _ if entry.grant.is_some() => "reservation",
            Some(_) => "booking",
            None => "request",
        };
        let verb = if release && entry.grant.is_some() { "released" } else { "cancelled" };
        match entry.grant {
            Some((host, grant)) if host == self.me && is_one_hosts => {
                self.cancel_grant(grant.clone(), by, release)
            }
            None if deciding_host == self.me && key.keeper == self.me && is_one_hosts => {
                self.end_request(key.id, Outcome::Cancelled, Some(by))
            }
            _ if self.view.cancel_of(&entry).is_some() => {}
            _ => {
                let by = caller.vouched_for_by(self.me);
                if !self.view.may_change(&entry, &by, self.me) {
                    return Err(FailureKind::Forbidden
                        .because("this host cannot vouch for root on another", "leave out `--peer`"));
                }
                self.write(Record::Cancel(Cancel { request: key, by, release }));
            }
        }
        if is_news {
            self.tell_of_ending(caller, &owner, key.id.as_str(), &format!("{verb} your {what}"));
        }
        Ok(Next::Wait(Wait::Cancelled(key), if self.is_up(deciding_host) { limits::SETTLE } else { 0 }))
    }

    fn tell_of_ending(&mut self, caller: &Caller, owner: &str, id: &str, act: &str) {
        let by = &caller.actor.user;
        if by != owner {
            let text = format!("{by} has {act} {id}. `gpushare msg {by}` reaches them.");
            self.tell(owner, id, (id, "ended"), text, Reach::Everywhere(Topic::Other));
        }
    }

    fn finish(&mut self, caller: &Caller, key: RequestKey, exit: Exit) -> Handled {
        let tether = self.entry_or_gone(key)?.claim.tether.filter(|_| key.keeper == self.me);
        if tether.is_none() || tether != caller.process {
            let cause = format!("only the process that runs {} can say that it has finished", key.id);
            return Err(FailureKind::Forbidden.because(cause, "use `gpushare cancel`"));
        }
        self.end_tether(key.id, exit, Outcome::Cancelled);
        self.shown(key, &mut None).map(Next::Answer)
    }

    fn extend(&mut self, key: RequestKey, seconds: u64) -> Result<(), Failure> {
        self.check_time_left(seconds)?;
        self.check_delays_no_booking(key, seconds)?;
        self.check_delays_no_first_claim(key)?;
        let entry = self.entry_or_gone(key)?;
        let has_no_limit = || {
            FailureKind::Invalid
                .because(format!("{} has no time limit", key.id), "there is nothing to extend")
        };
        match (entry.grant, entry.request) {
            (Some((host, grant)), Some(request)) if entry.has_several_hosts() => {
                let term = grant.term.ok_or_else(has_no_limit)?;
                self.check_time_left(
                    self.local_time(host, term.ends).millis_since(self.now.wall) / 1000 + seconds,
                )?;
                let asked = if let Length::Seconds(asked) = request.length { asked } else { term.seconds };
                self.write(Record::Request(Request {
                    length: Length::Seconds((asked + seconds).min(gpushare_crdt::limits::SECONDS)),
                    ..request.clone()
                }));
            }
            (Some((_, grant)), _) => {
                let term = grant.term.ok_or_else(has_no_limit)?;
                self.check_time_left(self.millis_left(&term) / 1000 + seconds)?;
                self.extend_grant(grant.clone(), term, seconds);
            }
            (None, Some(request)) => {
                let (length, left) = match request.length {
                    Length::Seconds(asked) => (Length::Seconds(asked + seconds), asked),
                    Length::Until(until) => {
                        (Length::Until(until.plus_seconds(seconds)), until.millis_since(self.now.wall) / 1000)
                    }
                    Length::Open => return Err(has_no_limit()),
                };
                self.check_time_left(left + seconds)?;
                self.write(Record::Request(Request { length, ..request.clone() }));
            }
            (None, None) => {}
        }
        Ok(())
    }

    pub(super) fn entry_or_gone(&self, key: RequestKey) -> Result<Entry<'_>, Failure> {
        self.view.current(key).ok_or_else(|| {
            FailureKind::NotFound
                .because(format!("{} has ended", key.id), format!("`gpushare show {}` says how", key.id))
        })
    }

    /// The request as it stands. `outlook` is worked out if it is needed and not there yet.
    pub(super) fn shown(
        &self,
        key: RequestKey,
        outlook: &mut Option<crate::planning::Outlook>,
    ) -> gpushare_api::Reply {
        Ok(Answer::Reservation(Box::new(self.shown_as(key, outlook)?)))
    }

    pub(super) fn shown_as(
        &self,
        key: RequestKey,
        outlook: &mut Option<crate::planning::Outlook>,
    ) -> Result<Reservation, Failure> {
        let entry = self.entry_or_gone(key)?;
        if entry.is_open() && entry.grant.is_none() && entry.in_doubt_with().is_none() && outlook.is_none() {
            *outlook = Some(self.outlook());
        }
        Ok(self.present(&entry, outlook.as_ref()))
    }
}
