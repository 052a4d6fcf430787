//! The users: their calls, what they make of the replies, and the commands that they run.

use gpushare_api::{Answer, Ask, Call, HostCards, Recipient, Reply, Reservation, Reserve, State, policy};
use gpushare_core::CallId;
use gpushare_crdt::records::{Actor, Length, Outcome, Setting};

use super::{Chore, Stage};
use crate::{
    checks::{Lease, Promise, Verdict},
    script::{Action, Host, Order},
    world::{invite_in, root, user},
};

/// A call that has not been answered, and why it was made.
#[derive(Clone, Debug)]
pub(super) struct Question {
    pub host: usize,
    pub asked_at: u64,
    pub purpose: Purpose,
}

#[derive(Clone, Debug)]
pub(super) enum Purpose {
    Reserve(String),
    Submit(String),
    End(String),
    Meddle(String),
    Extend(String, u64),
    Keep(String, u64),
    Finish(String),
    Recall(String),
    Letter {
        text: String,
        to: String,
    },
    Invite(usize),
    Administer(&'static str),
    Drain {
        /// It is of the whole host that was asked.
        is_own_host: bool,
    },
    Resume(usize),
    Expect {
        name: String,
        state: State,
        on: Option<Host>,
        outcome: Option<Outcome>,
    },
    Events,
    Other,
    /// The reply is kept in the question, for whoever asked.
    Kept(Option<Box<Reply>>),
}

impl Purpose {
    /// What the answer is about, if it belongs in the story.
    fn subject(&self) -> Option<&str> {
        match self {
            Self::Reserve(name)
            | Self::Submit(name)
            | Self::End(name)
            | Self::Meddle(name)
            | Self::Keep(name, _)
            | Self::Extend(name, _) => Some(name),
            Self::Invite(_) => Some("the invite"),
            Self::Administer(what) => Some(what),
            Self::Drain { .. } => Some("the drain"),
            Self::Resume(_) => Some("the resume"),
            _ => None,
        }
    }
}

impl Stage<'_> {
    pub(super) fn ask(
        &mut self,
        host: usize,
        actor: Actor,
        pid: Option<u32>,
        call: Call,
        purpose: Purpose,
    ) -> CallId {
        let id = self.world.call(host, actor, pid, call);
        self.questions.insert(id, Question { host, asked_at: self.world.now, purpose });
        id
    }

    pub(super) fn act(&mut self, action: Action) {
        match action {
            Action::Reserve(order) => self.reserve(&order),
            Action::Submit(job) => self.submit(&job),
            Action::Release { name, via, by } => self.end(name, via, by, true),
            Action::Cancel { name, via, by } => self.end(name, via, by, false),
            Action::Extend { name, via, seconds } => {
                let Some(claim) = self.judge.claims.get_mut(&name) else { return };
                claim.seconds_maybe_extended += seconds;
                let owner = user(&claim.order.user);
                self.tell(format!("{} extends {name} by {seconds} s through {via}", owner.user));
                self.ask(
                    via.0,
                    owner,
                    None,
                    Call::Extend { id: name.clone(), seconds },
                    Purpose::Extend(name, seconds),
                );
            }
            Action::Keep { name, via, seconds } => {
                let Some(owner) = self.judge.owner_of(&name).map(user) else { return };
                self.tell(format!("{} keeps {name} for {seconds} s through {via}", owner.user));
                let call = Call::Keep { id: name.clone(), seconds: Some(seconds) };
                self.ask(via.0, owner, None, call, Purpose::Keep(name, seconds));
            }
            Action::Note { name, via } => {
                let Some(owner) = self.judge.claims.get(&name).map(|claim| user(&claim.order.user)) else {
                    return;
                };
                self.tell(format!("{} writes a note on {name} through {via}", owner.user));
                let text = format!("{name}: edited at {}", self.world.now);
                self.ask(via.0, owner, None, Call::Note { id: name, text }, Purpose::Other);
            }
            Action::Message { from, to, via } => {
                let text = format!("message {} from {from}", self.story.lines.len());
                self.tell(format!("{from} sends `{text}` to {to} through {via}"));
                let call = Call::Send { to: Recipient::Name(to.clone()), text: text.clone() };
                self.ask(via.0, user(&from), None, call, Purpose::Letter { text, to });
            }
            Action::Look { via } => self.look(via.0),
            Action::SetPolicy { default_seconds } => {
                self.tell("root changes the policy".into());
                let call = Call::SetPolicy {
                    key: policy::RESERVE_DEFAULT.into(),
                    value: Setting::Seconds(default_seconds),
                };
                self.ask(0, root(), None, call, Purpose::Administer("the policy"));
            }
            Action::Join { host } => {
                self.tell(format!("root invites {host}"));
                let call = Call::Invite { name: None, valid_seconds: 7 * 86_400, users: None };
                self.ask(0, root(), None, call, Purpose::Invite(host.0));
            }
            Action::Remove { host } => {
                self.tell(format!("root removes {host}"));
                if self.world.hosts[0].daemon.is_some() {
                    self.note_removal(host);
                }
                self.ask(
                    0,
                    root(),
                    None,
                    Call::Remove { hosts: vec![host.to_string()], lost: true },
                    Purpose::Administer("the removal"),
                );
            }
            Action::Drain { host, card, via, seconds } => self.drain_cards(host, card, via, seconds),
            Action::Expect { name, via, state, on, outcome } => {
                let call = Call::Show { id: name.clone() };
                self.ask(via.0, root(), None, call, Purpose::Expect { name, state, on, outcome });
            }
            fault => self.inflict(fault),
        }
    }

    pub(super) fn look(&mut self, host: usize) {
        for call in [Call::Status, Call::Queue { user: None }] {
            self.ask(host, root(), None, call, Purpose::Other);
        }
    }

    fn reserve(&mut self, order: &Order) {
        let Order { name, user: owner, via, gpus, seconds, on, now, command_seconds, starts_in, .. } = order;
        let (verb, place) =
            (if command_seconds.is_some() { "runs" } else { "reserves" }, on.map(|on| format!(" on {on}")));
        let when = match starts_in {
            Some(seconds) => format!(", booked for {seconds} s later"),
            None => if *now { ", now or never" } else { "" }.into(),
        };
        self.tell(format!(
            "{owner} {verb} {name} through {via}: {} for {seconds} s{}{when}",
            gpushare_api::words::count(*gpus, "GPU"),
            place.unwrap_or_default()
        ));
        self.judge.ordered(self.world.now, order);
        let pid = command_seconds.map(|_| self.world.start_process(via.0));
        self.commands.extend(pid.map(|pid| (name.clone(), pid)));
        let hosts = on.iter().map(|on| HostCards { host: on.to_string(), cards: Vec::new() }).collect();
        let reserve = Reserve {
            ask: Ask { gpus: Some(*gpus), hosts, ..Ask::default() },
            length: Some(Length::Seconds(*seconds)),
            name: Some(name.clone()),
            note: Some(name.clone()),
            now: *now,
            tethered: pid.is_some(),
            at: starts_in
                .map(|seconds| self.world.hosts[via.0].clock.now(self.world.now).wall.plus_seconds(seconds)),
            ..Reserve::default()
        };
        self.ask(via.0, user(owner), pid, Call::Reserve(reserve), Purpose::Reserve(name.clone()));
    }

    fn end(&mut self, name: String, via: Host, by: Option<String>, release: bool) {
        let Some(owner) = self.judge.owner_of(&name) else { return };
        let by = by.unwrap_or(owner.into());
        let is_owner = by == owner;
        if is_owner {
            self.judge.owner_ends(&name, release);
        }
        self.tell(format!("{by} {} {name} through {via}", if release { "releases" } else { "cancels" }));
        let call =
            if release { Call::Release { id: name.clone() } } else { Call::Cancel { id: name.clone() } };
        self.ask(
            via.0,
            user(&by),
            None,
            call,
            if is_owner { Purpose::End(name) } else { Purpose::Meddle(name) },
        );
    }

    pub(super) fn ask_after_requests_kept_by(&mut self, host: usize) {
        let kept = self.judge.claims.values().filter(|claim| claim.keeper == Some(host));
        let jobs = self.judge.jobs.values().filter_map(|job| {
            Some((job.order.name.clone(), job.acknowledged.filter(|(_, keeper)| *keeper == host)?.0))
        });
        for (name, id) in kept
            .filter_map(|claim| Some((claim.order.name.clone(), claim.id?)))
            .chain(jobs)
            .collect::<Vec<_>>()
        {
            self.ask(host, root(), None, Call::Show { id: id.to_string() }, Purpose::Recall(name));
        }
    }

    pub(super) fn on_reply(&mut self, id: CallId, reply: Option<Box<Reply>>) -> Verdict {
        let Some(Question { host, asked_at, purpose }) = self.questions.remove(&id) else { return Ok(()) };
        self.on_upkeep_reply(host, &purpose, reply.as_deref());
        if let Purpose::Events = purpose {
            self.on_events(reply.as_deref());
        }
        if let Purpose::Reserve(name) = &purpose
            && reply.as_deref().is_none_or(Result::is_err)
        {
            self.on_not_reserved(name, asked_at, reply.as_deref());
        }
        let Some(reply) = reply else {
            if let Some(subject) = purpose.subject() {
                self.tell(format!("  {} is down, and says nothing about {subject}", Host(host)));
            }
            return match purpose {
                Purpose::Finish(name) => {
                    self.exit_command(&name);
                    Ok(())
                }
                Purpose::Expect { name, .. } => {
                    Err(Promise::Story.broken(format!("{} did not answer about {name}", Host(host))))
                }
                _ => Ok(()),
            };
        };
        self.judge.reply(host, &reply)?;
        self.check_answered_in_time(host, asked_at)?;
        if let Some(name) = purpose.subject() {
            self.tell(format!("  {} answers about {name}: {}", Host(host), describe(&reply)));
        }
        let shown = match &*reply {
            Ok(Answer::Reservation(shown)) => Some(&**shown),
            Ok(Answer::Status(status)) => {
                self.judge.status(host, status, &self.long_dead()).map(|()| None)?
            }
            _ => None,
        };
        match (purpose, shown) {
            (Purpose::Reserve(name), Some(shown)) => {
                let keeper = Host::try_from(shown.keeper.clone()).ok().map(|keeper| keeper.0);
                self.judge.claims.entry(name).and_modify(|claim| claim.keeper = keeper);
            }
            (Purpose::Submit(name), Some(shown)) => self.judge.job_acknowledged(&name, shown),
            (Purpose::Finish(name), _) => self.exit_command(&name),
            (Purpose::End(name), Some(shown)) => self.judge.owner_told(&name, shown),
            (Purpose::Meddle(name), _) => self.judge.meddled(&name, &reply)?,
            (Purpose::Extend(name, seconds), Some(_)) => {
                self.judge.claims.entry(name).and_modify(|claim| claim.seconds_extended += seconds);
            }
            (Purpose::Keep(name, seconds), Some(_)) => {
                self.judge
                    .claims
                    .entry(name)
                    .and_modify(|claim| claim.kept_until = asked_at + seconds * 1000);
            }
            (Purpose::Recall(name), _) => self.judge.recalled(&name, host, &reply)?,
            (Purpose::Letter { text, to }, _) if reply.is_ok() => self.judge.letters.push((text, to, host)),
            (Purpose::Invite(newcomer), _)
                if reply.is_ok() && self.world.hosts[newcomer].invite.is_none() =>
            {
                self.world.hosts[newcomer].invite = invite_in(&reply);
                self.start(newcomer);
            }
            (Purpose::Expect { name, state, on, outcome }, shown) => {
                let is_on = |shown: &Reservation, on: Host| {
                    shown.gpus.first().is_some_and(|gpu| gpu.host == on.to_string())
                };
                let is_as_expected = shown.is_some_and(|shown| {
                    shown.state == state
                        && on.is_none_or(|on| is_on(shown, on))
                        && outcome.is_none_or(|_| shown.outcome == outcome)
                });
                let seen = format!("{} shows {name}: {}", Host(host), describe(&reply));
                let expected = || {
                    let (on, outcome) =
                        (on.map(|on| format!(" on {on}")), outcome.map(|outcome| format!(", {outcome:?}")));
                    let at = (asked_at - self.story.began) as f64 / 1000.0;
                    format!(
                        "{seen}; the `expect` at {at} wants {state:?}{}{}",
                        on.unwrap_or_default(),
                        outcome.unwrap_or_default()
                    )
                };
                if !is_as_expected {
                    return Err(Promise::Story.broken(expected()));
                }
                self.tell(seen);
            }
            (Purpose::Kept(_), _) => drop(
                self.questions.insert(id, Question { host, asked_at, purpose: Purpose::Kept(Some(reply)) }),
            ),
            _ => {}
        }
        Ok(())
    }

    fn on_not_reserved(&mut self, name: &str, asked_at: u64, reply: Option<&Reply>) {
        self.exit_command(name);
        // A refusal of `--now` takes back a grant that was made and not heard of in time.
        self.judge.claims.entry(name.into()).and_modify(|claim| {
            claim.may_end |= claim.order.now;
            claim.may_leave_line |= claim.order.starts_in.is_some();
        });
        if let (Some(Err(failure)), Some(gpus)) = (reply, self.gpus_if_calm_since(asked_at)) {
            let (name, failure) = (name.into(), Box::new(failure.clone()));
            self.after(0.0, Chore::JudgeRefusal { name, asked_at, failure, gpus });
        }
    }

    pub(super) fn on_lease(&mut self, lease: Lease) {
        let Lease { name, host, cards, .. } = &lease;
        let list: Vec<String> = cards.iter().map(u32::to_string).collect();
        let verb = if lease.ended.is_some() { "no longer holds" } else { "holds" };
        self.tell(format!("  {name} {verb} {}:{}", Host(*host), list.join(",")));
        self.follow_with_work(&lease);
        if let (Some(&pid), Some(seconds), None) = (
            self.commands.get(name),
            self.judge.claims.get(name).and_then(|claim| claim.order.command_seconds),
            lease.ended,
        ) {
            self.judge.claims.entry(name.clone()).and_modify(|claim| claim.id = Some(lease.id));
            for &card in cards {
                self.world.hosts[*host].gpus[card as usize].processes.insert(pid, lease.user.clone());
            }
            self.after(seconds as f64, Chore::EndCommand(name.clone()));
        }
    }

    /// A holder starts their work when they get cards, and ends it when the last are gone.
    fn follow_with_work(&mut self, lease: &Lease) {
        let key = (lease.name.clone(), lease.host);
        let holds = |other: &Lease| (&other.name, other.host, other.ended) == (&lease.name, lease.host, None);
        if !self.judge.leases.iter().any(holds) {
            self.work.remove(&key).into_iter().for_each(|pid| self.world.end_process(lease.host, pid));
        } else if let Some(claim) = self.judge.claims.get(&lease.name)
            && claim.order.uses > 0
            && !self.work.contains_key(&key)
        {
            let pid = *self.work.entry(key).or_insert(self.world.start_process(lease.host));
            for &card in lease.cards.iter().take(claim.order.uses) {
                self.world.hosts[lease.host].gpus[card as usize].processes.insert(pid, lease.user.clone());
            }
        }
    }

    pub(super) fn on_stop(&mut self, pid: u32) -> Verdict {
        let Some(name) =
            self.commands.iter().find(|(_, running)| **running == pid).map(|(name, _)| name.clone())
        else {
            return Ok(());
        };
        self.judge.stopped(&name)?;
        self.after(0.5, Chore::EndCommand(name));
        Ok(())
    }

    /// The command leaves its GPUs, and its `run` tells the daemon.
    pub(super) fn end_command(&mut self, name: &str) {
        let (Some(&pid), Some(claim)) = (self.commands.get(name), self.judge.claims.get_mut(name)) else {
            return;
        };
        claim.may_end = true;
        let (host, owner) = (claim.order.via.0, user(&claim.order.user));
        self.world.hosts[host].gpus.iter_mut().for_each(|gpu| drop(gpu.processes.remove(&pid)));
        self.tell(format!("{name}'s command ends"));
        self.ask(
            host,
            owner,
            Some(pid),
            Call::Finish { id: name.into(), exit_code: Some(0), usage: Default::default() },
            Purpose::Finish(name.into()),
        );
    }

    /// Its `run` exits.
    pub(super) fn exit_command(&mut self, name: &str) {
        if let (Some(pid), Some(claim)) = (self.commands.remove(name), self.judge.claims.get_mut(name)) {
            claim.may_end = true;
            self.world.end_process(claim.order.via.0, pid);
        }
    }
}

fn describe(reply: &Reply) -> String {
    let Ok(Answer::Reservation(shown)) = reply else {
        return reply.as_ref().err().map(|failure| failure.cause.clone()).unwrap_or_else(|| "done".into());
    };
    let mut text = format!("{:?}", shown.state).to_lowercase();
    text.extend(shown.gpus.first().map(|gpu| format!(" on {}", gpu.host)));
    text.extend(shown.outcome.map(|outcome| format!(", {outcome:?}").to_lowercase()));
    text.extend(shown.reason.as_ref().map(|reason| format!(", {reason}")));
    text
}
