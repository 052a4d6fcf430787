//! Draining and resuming another scheduler's hosts, through a watcher, and refusing all else that is asked of them.

use gpushare_api::{
    Call, Failure, FailureKind, HostCards, Scheduler,
    foreign::ForeignCall,
    words::{self, quote},
};
use gpushare_crdt::{
    HostId,
    limits::NOTE_BYTES,
    records::{CardRule, Terms},
};

use super::{ForeignOrder, limits, listings::Listing};
use crate::{
    Effect,
    calls::{Caller, Handled, check_length, invalid},
    node::Node,
};

impl Node {
    /// For a name that is no member's.
    pub(crate) fn foreign_refusal(&self, name: &str) -> Option<Failure> {
        self.listing_of(name).map(|listing| only_watched(&listing.host.name, listing.scheduler()))
    }

    pub(crate) fn check_not_managed(&self, host: HostId) -> Result<(), Failure> {
        let refuse = |scheduler| Err(only_watched(&self.view.roster().name(host), scheduler));
        self.manager_of(host).map_or(Ok(()), refuse)
    }

    /// `None` if the call names no foreign host.
    pub(crate) fn rule_on_foreign(&mut self, caller: &Caller, call: &Call) -> Option<Handled> {
        let Call::Rule { cards, rule, terms } = call else { return None };
        let (listed, mut members): (Vec<HostCards>, Vec<HostCards>) =
            cards.iter().cloned().partition(|place| self.listing_of(&place.host).is_some());
        let is_member = |place: &&HostCards| !self.members_called(&place.host).is_empty();
        let stranger = listed.iter().find(|place| !is_member(place));
        if *rule != CardRule::Drain || listed.is_empty() {
            return stranger.and_then(|place| self.foreign_refusal(&place.host)).map(Err);
        }
        // A listed member is drained here too, so that it lets go of its driver.
        members.extend(listed.iter().filter(is_member).cloned());
        Some(self.drain_both(caller, &listed, &members, terms))
    }

    fn drain_both(
        &mut self,
        caller: &Caller,
        listed: &[HostCards],
        members: &[HostCards],
        terms: &Option<Terms>,
    ) -> Handled {
        listed.iter().try_for_each(|place| self.check_drainable(place, terms.as_ref()))?;
        let hosts: Vec<String> = listed.iter().map(|place| place.host.clone()).collect();
        let watcher = self.watcher_of(&hosts)?;
        let call = match terms {
            Some(Terms { reason, .. }) => {
                let given = reason.clone().filter(|reason| !reason.trim().is_empty());
                let reason =
                    given.unwrap_or_else(|| format!("drained by {} with gpushare", caller.actor.user));
                ForeignCall::Drain { hosts, reason }
            }
            None => ForeignCall::Resume { hosts },
        };
        // All that can be refused here is refused before anything is done.
        let call = self.checked(caller, watcher, call)?;
        if !members.is_empty() {
            self.rule_on_cards(caller, members, CardRule::Drain, terms.clone())?;
        }
        match watcher == self.me {
            true => self.on_foreign_call(caller, call),
            false => self.forward(watcher, caller, Call::Foreign(call)),
        }
    }

    fn check_drainable(&self, place: &HostCards, terms: Option<&Terms>) -> Result<(), Failure> {
        let Some(listing) = self.listing_of(&place.host) else { return Ok(()) };
        let (name, scheduler) = (&listing.host.name, listing.scheduler());
        let (problem, next_step) = match terms {
            _ if !place.cards.is_empty() => ("drains only whole hosts", "leave out the colon and numbers"),
            Some(terms) if terms.from > Some(self.now.wall) => ("drains only from now", "leave out `--at`"),
            Some(terms) if terms.until.is_some() => {
                ("drains only until a resume", "leave out `--for` and `--until`")
            }
            _ => {
                let is_another = |&member: &HostId| self.manager_of(member).is_none();
                let Some(member) = self.members_called(&place.host).into_iter().find(is_another) else {
                    return Ok(());
                };
                return Err(ambiguous(&place.host, &[name, &self.view.roster().name(member)]));
            }
        };
        invalid(format!("{name} is managed by {scheduler}, which {problem}"), next_step)
    }

    /// One that lists all of them and can be reached, and at best one that can see them.
    fn watcher_of(&self, hosts: &[String]) -> Result<HostId, Failure> {
        let mut watchers: Vec<Listing> =
            hosts.iter().take(1).flat_map(|name| self.listings_of(name)).collect();
        for name in hosts {
            watchers.retain(|known| self.listings_of(name).any(|listing| listing.watcher == known.watcher));
        }
        let best = watchers.into_iter().max_by_key(|listing| {
            (self.is_linked(listing.watcher), self.is_current(listing.held), listing.watcher == self.me)
        });
        match best {
            Some(listing) if self.is_linked(listing.watcher) => Ok(listing.watcher),
            Some(listing) => {
                let (watcher, scheduler) = (self.view.roster().name(listing.watcher), listing.scheduler());
                Err(FailureKind::Unreachable.because(
                    format!("{watcher}, which watches {scheduler}, cannot be reached"),
                    format!("try again when it is up, or use {scheduler}'s own commands"),
                ))
            }
            None => invalid("those hosts belong to different clusters", "name one cluster's hosts at a time"),
        }
    }

    /// The call with its hosts as that watcher's scheduler names them, if the caller may make it.
    fn checked(
        &self,
        caller: &Caller,
        watcher: HostId,
        mut call: ForeignCall,
    ) -> Result<ForeignCall, Failure> {
        if !self.view.is_lab_admin(&caller.actor, caller.via) {
            return Err(FailureKind::Forbidden.because(
                "that needs an admin of the lab",
                "ask a user that `gpushare policy get admins` lists, or use sudo on a host with the lab key",
            ));
        }
        if let ForeignCall::Drain { reason, .. } = &call {
            check_length("the reason", reason, NOTE_BYTES)?;
        }
        let (ForeignCall::Drain { hosts, .. } | ForeignCall::Resume { hosts }) = &mut call;
        let held = self.foreign.reports.get(&watcher);
        for name in hosts.iter_mut() {
            *name = match held.map(|held| held.called(name)).unwrap_or_default()[..] {
                [host] => host.name.clone(),
                [] => {
                    let watcher = self.view.roster().name(watcher);
                    let problem = held.and_then(|held| held.report.problem.as_ref());
                    let why = problem.map(|problem| format!(" ({problem})")).unwrap_or_default();
                    let cause = format!("{watcher} does not see {} at the moment{why}", quote(name));
                    return Err(
                        FailureKind::Failed.because(cause, "try again when `gpushare status` shows it")
                    );
                }
                ref several => {
                    return Err(ambiguous(name, &several.iter().map(|host| &host.name).collect::<Vec<_>>()));
                }
            };
        }
        hosts.sort();
        hosts.dedup();
        // Some schedulers take no host to mean all of them.
        match hosts.is_empty() {
            true => invalid("that names no host", "name one"),
            false => Ok(call),
        }
    }

    pub(crate) fn on_foreign_call(&mut self, caller: &Caller, call: ForeignCall) -> Handled {
        let call = self.checked(caller, self.me, call)?;
        self.notice(match &call {
            ForeignCall::Drain { hosts, .. } => {
                format!("{} drains {}", caller.actor.user, words::list(hosts))
            }
            ForeignCall::Resume { hosts } => format!("{} resumes {}", caller.actor.user, words::list(hosts)),
        });
        self.effects.push(Effect::Foreign(ForeignOrder { serial: self.call_serial(), call }));
        let otherwise = FailureKind::InDoubt.because(
            "the scheduler did not answer, so this may or may not have been done",
            "look at `gpushare status` before you try again",
        );
        self.answer_later(limits::ORDER_OVERDUE, otherwise)
    }
}

fn only_watched(name: &str, scheduler: Scheduler) -> Failure {
    FailureKind::Invalid.because(
        format!("{name} is managed by {scheduler}, and gpushare only watches it"),
        format!(
            "use `{}` and {scheduler}'s other commands there, or name another host",
            scheduler.submit_command()
        ),
    )
}

fn ambiguous(name: &str, hosts: &[&String]) -> Failure {
    FailureKind::Invalid
        .because(format!("{} could be {}", quote(name), words::choice(hosts)), "give the full name")
}
