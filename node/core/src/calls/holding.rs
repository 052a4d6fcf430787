//! What people do about held cards: keeping idle ones, giving them away, and nudging their holder.

use gpushare_api::{Answer, Call, Failure, FailureKind, HostCards, Recipient, Sent, policy, words};
use gpushare_crdt::{
    RequestKey,
    records::{CardRef, Claim, Grant, Kept, Record, Request, Topic},
};

use super::{Caller, Handled, Next, invalid};
use crate::{node::Node, notices::Reach, planner::Waiting};

impl Node {
    /// Writes it where it counts: in the grant, or in the request if it waits or has several hosts.
    pub(super) fn set_claim(&mut self, key: RequestKey, claim: Claim) {
        let Some(entry) = self.view.entry(key) else { return };
        match (entry.grant.filter(|_| !entry.has_several_hosts()), entry.request) {
            (Some((_, grant)), _) => {
                let mut grant = grant.clone();
                if grant.claim.user != claim.user {
                    self.charge_for(&mut grant);
                    grant.watch.is_reminded = false;
                }
                self.write(Record::Grant(Grant { claim, ..grant }));
            }
            (None, Some(request)) => self.write(Record::Request(Request { claim, ..request.clone() })),
            (None, None) => {}
        }
    }

    pub(super) fn keep(&mut self, key: RequestKey, seconds: Option<u64>) -> Result<(), Failure> {
        let (entry, settings) = (self.entry_or_gone(key)?, self.view.policy());
        let (longest, most) = (settings.number(policy::IDLE_KEEP_FOR), settings.number(policy::IDLE_KEEPS));
        let (id, times, seconds) =
            (key.id, entry.claim.kept.map_or(0, |kept| kept.times), seconds.unwrap_or(longest));
        if entry.grant.is_none() {
            return Err(FailureKind::Failed.because(
                format!("{id} holds no GPUs of its own now"),
                "only a reservation or a job that is active can be idle",
            ));
        } else if seconds > longest {
            let cause = format!(
                "one keep lasts at most {} in this lab ({})",
                words::duration(longest),
                policy::IDLE_KEEP_FOR
            );
            return invalid(cause, "ask for less");
        } else if u64::from(times) >= most {
            let cause = format!(
                "{id} has been kept {}, which is all that this lab allows ({})",
                words::count(times, "time"),
                policy::IDLE_KEEPS
            );
            return Err(FailureKind::Limit
                .because(cause, "use its GPUs, or give them back and reserve again when you need them"));
        }
        let kept = Some(Kept { times: times + 1, until: self.now.wall.plus_seconds(seconds) });
        self.set_claim(key, Claim { kept, ..entry.claim.clone() });
        self.replan = true;
        self.poll_sharing();
        Ok(())
    }

    pub(super) fn give(&mut self, caller: &Caller, key: RequestKey, user: &str) -> Result<(), Failure> {
        let (entry, id) = (self.entry_or_gone(key)?, key.id);
        let parts = self.view.parts(&entry);
        let has_jobs = parts
            .iter()
            .any(|(host, _)| self.view.live_grants(*host).any(|inner| inner.portion.inside == Some(key)));
        if entry.claim.is_command() || has_jobs {
            return Err(FailureKind::Failed.because(
                format!("{id} has a command, which runs as its owner"),
                "only a reservation with no job in it can be given",
            ));
        } else if entry.claim.user == user {
            return Ok(());
        }
        self.check_can_hold(user)?;
        let given_by = entry.grant.map(|_| entry.claim.first_user().into());
        let claim = Claim { user: user.into(), given_by, ..entry.claim.clone() };
        let mut theirs = Request {
            claim: claim.clone(),
            ..entry.request.cloned().unwrap_or(Request::new(
                id,
                claim.clone(),
                Default::default(),
                gpushare_crdt::records::Length::Open,
            ))
        };
        if entry.grant.is_some() {
            theirs.keeping.appointment = None;
            self.check_may_use(&self.waiting(key, &theirs), &parts)?;
            self.set_claim(key, claim);
        } else {
            // A firm start was earned by its first owner's standing.
            theirs.keeping.appointment.take_if(|appointment| !appointment.is_booking);
            let waiting = self.waiting(key, &theirs);
            self.check_access_of(&waiting)?;
            waiting.booked_for().map(|_| self.check_booked_amount(&waiting)).transpose()?;
            self.write(Record::Request(theirs));
        }
        let text = format!(
            "{} has given you {id}. `gpushare show {id}` says what it has, and `gpushare release {id}` gives it back.",
            caller.actor.user
        );
        self.tell(user, id.as_str(), (id, self.now.wall), text, Reach::Chosen(Topic::Other));
        Ok(())
    }

    fn check_may_use(
        &self,
        waiting: &Waiting,
        parts: &[(gpushare_crdt::HostId, &Grant)],
    ) -> Result<(), Failure> {
        let bar = parts.iter().find_map(|&(host, grant)| {
            let mut cards = self.view.cards(host).iter().filter(|card| grant.has_card(&card.uuid));
            cards
                .find_map(|card| waiting.barred_by(self.view.rules().on(host), card))
                .map(|rule| self.as_shown(host, rule))
        });
        bar.map_or(Ok(()), |rule| {
            Err(FailureKind::Forbidden.because(
                format!("{} may not use those GPUs: {}", waiting.user(), rule.words()),
                "give them back instead",
            ))
        })
    }

    /// It goes through the cards' own host, where their user may be logged in.
    pub(super) fn nudge(&mut self, caller: &Caller, cards: HostCards, text: Option<String>) -> Handled {
        let host = self.find_host(&cards.host)?;
        if !(self.view.is_lab_admin(&caller.actor, caller.via)
            || (caller.actor.host_admin && caller.via == host))
        {
            return Err(FailureKind::Forbidden.because(
                format!("a nudge needs an admin, or root on {}", cards.host),
                "write to them with `gpushare msg`",
            ));
        } else if host != self.me {
            return self.forward(host, caller, Call::Nudge { cards, text });
        }
        self.find_cards(std::slice::from_ref(&cards))?;
        let mut wasted = std::collections::BTreeMap::<(String, bool), Vec<CardRef>>::new();
        for card in self
            .view
            .cards(host)
            .iter()
            .filter(|card| cards.cards.is_empty() || cards.cards.contains(&card.index))
        {
            let is_held = self.is_granted(&card.uuid);
            for user in self
                .users_on(host, &card.uuid)
                .into_iter()
                .filter(|_| !is_held || self.idleness(&card.uuid).is_some())
            {
                wasted.entry((user, is_held)).or_default().push(card.into());
            }
        }
        if wasted.is_empty() {
            let cause = "nobody who can be named holds those GPUs idle, or uses them without a reservation";
            return Err(FailureKind::NotFound.because(cause, "write to whoever has them with `gpushare msg`"));
        }
        let mut to = Vec::new();
        for ((user, is_held), cards) in wasted {
            let (label, more) =
                (self.label(&cards), text.as_ref().map(|text| format!("\n{text}")).unwrap_or_default());
            let (is, it) = if cards.len() == 1 { ("it is", "it") } else { ("they are", "them") };
            let text = match is_held {
                true => format!(
                    "You hold {label}, and {is} idle. If you are done, please give {it} back; `gpushare queue` lists what you hold.{more}"
                ),
                false => format!(
                    "You are using {label} without a reservation. Please reserve {it} with `gpushare adopt`, or move your work.{more}"
                ),
            };
            self.send_letter(caller, Recipient::Name(user.clone()), text, Reach::Everywhere(Topic::Message))?;
            to.push(user);
        }
        to.dedup();
        Ok(Next::Answer(Answer::Sent(Sent { to, recipient_known: true })))
    }
}
