//! Calls about one request: showing, ending, extending and annotating it.

use gpushare_api::{Answer, Call, Failure, FailureKind};
use gpushare_crdt::{
    RequestKey,
    records::{Cancel, Claim, Grant, Length, Outcome, Record, Request},
};

use super::{Caller, Handled, Next, Wait, asking::note_from, lookup::answer_for_ended};
use crate::{limits, node::Node, view::Entry};

impl Node {
    pub(super) fn act_on(&mut self, caller: &Caller, key: RequestKey, call: Call) -> Handled {
        let entry = self.entry_or_gone(key)?;
        if !entry.is_open() {
            return answer_for_ended(&call, self.present(&entry, None)).map(Next::Answer);
        }
        match call {
            Call::Show { .. } => return self.shown(key, &mut None).map(Next::Answer),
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
            Call::Finish { exit_code, .. } => return self.finish(caller, key, exit_code),
            // The host that this goes to may read a name or `last` differently.
            Call::Extend { seconds, .. } => Call::Extend { id, seconds },
            Call::Note { text, .. } => Call::Note { id, text },
            other => other,
        };
        if authority != self.me {
            return self.forward(authority, caller, call);
        }
        match call {
            // The grant is made from the request as it was bound, so an edit now could be lost.
            _ if is_in_doubt => return Ok(Next::Wait(Wait::Settled { key, call }, limits::SETTLE)),
            Call::Extend { seconds, .. } => self.extend(key, seconds)?,
            Call::Note { text, .. } => self.set_note(key, note_from(&text)?)?,
            _ => {}
        }
        self.shown(key, &mut None).map(Next::Answer)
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
        if release && entry.is_running_command() {
            return Err(FailureKind::Failed.because(
                format!("{} is running a command, and its GPUs come back when that ends", key.id),
                format!("stop it with `gpushare cancel {}`", key.id),
            ));
        }
        let deciding_host = entry.in_doubt_with().unwrap_or(entry.authority());
        let by = caller.actor.user.clone();
        match entry.grant {
            Some((host, grant)) if host == self.me => self.cancel_grant(grant.clone(), by, release),
            None if deciding_host == self.me => self.end_request(key.id, Outcome::Cancelled, Some(by)),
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
        Ok(Next::Wait(Wait::Cancelled(key), if self.is_up(deciding_host) { limits::SETTLE } else { 0 }))
    }

    fn finish(&mut self, caller: &Caller, key: RequestKey, exit_code: Option<i32>) -> Handled {
        let tether = self.entry_or_gone(key)?.claim.tether.filter(|_| key.keeper == self.me);
        if tether.is_none() || tether != caller.process {
            let cause = format!("only the process that runs {} can say that it has finished", key.id);
            return Err(FailureKind::Forbidden.because(cause, "use `gpushare cancel`"));
        }
        self.end_command(key.id, exit_code, Outcome::Cancelled);
        self.shown(key, &mut None).map(Next::Answer)
    }

    fn extend(&mut self, key: RequestKey, seconds: u64) -> Result<(), Failure> {
        self.check_time_left(seconds)?;
        let entry = self.entry_or_gone(key)?;
        let has_no_limit = || {
            FailureKind::Invalid
                .because(format!("{} has no time limit", key.id), "there is nothing to extend")
        };
        match (entry.grant, entry.request) {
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

    fn set_note(&mut self, key: RequestKey, note: Option<String>) -> Result<(), Failure> {
        let entry = self.entry_or_gone(key)?;
        let claim = Claim { note, ..entry.claim.clone() };
        match (entry.grant, entry.request) {
            (Some((_, grant)), _) => self.write(Record::Grant(Grant { claim, ..grant.clone() })),
            (None, Some(request)) => self.write(Record::Request(Request { claim, ..request.clone() })),
            (None, None) => {}
        }
        Ok(())
    }

    fn entry_or_gone(&self, key: RequestKey) -> Result<Entry<'_>, Failure> {
        self.view.entry(key).ok_or_else(|| {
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
        let entry = self.entry_or_gone(key)?;
        if entry.is_open() && entry.grant.is_none() && entry.in_doubt_with().is_none() && outlook.is_none() {
            *outlook = Some(self.outlook());
        }
        Ok(Answer::Reservation(Box::new(self.present(&entry, outlook.as_ref()))))
    }
}
