//! Messages between users. They travel in the sender's host's ledger, and are shown only to their recipients.

use std::collections::BTreeSet;

use gpushare_api::{Failure, FailureKind, HostCards, Mail, Recipient, Sent, words::quote};
use gpushare_crdt::{
    HostId, limits as record_limits,
    records::{Channel, InboxMark, Letter, Record, is_user_name},
};
use rand::RngExt;

use super::{Caller, check_length, invalid};
use crate::{limits, node::Node, notices::Reach, occupancy::Condition};

impl Node {
    pub(super) fn send_letter(
        &mut self,
        caller: &Caller,
        to: Recipient,
        text: String,
        reach: Reach,
    ) -> Result<Sent, Failure> {
        if text.trim().is_empty() {
            return invalid("the message is empty", "give its text after the recipient");
        }
        check_length("the message", &text, record_limits::MESSAGE_BYTES)?;
        let (to, about, recipient_known) = match to {
            Recipient::Everyone => (Vec::new(), None, true),
            Recipient::Cards(cards) => (self.users_of(&cards)?, Some(label(&cards)), true),
            Recipient::Name(name) if !is_user_name(&name) => {
                let cause = format!("{} is not a user name", quote(&name));
                return invalid(cause, "send to a user, a card such as gpu03:1, or @all");
            }
            Recipient::Name(name) if name == caller.actor.user || self.knows_user(&name) => {
                (vec![name], None, true)
            }
            Recipient::Name(name) if ["all", "everyone"].contains(&name.to_ascii_lowercase().as_str()) => {
                return invalid(format!("there is no user {name}"), "to write to everyone, use @all");
            }
            Recipient::Name(name) if self.find_host(&name).is_ok() => {
                (self.users_of(&[HostCards { host: name.clone(), cards: vec![] }])?, Some(name), true)
            }
            Recipient::Name(name) => {
                match name.parse().ok().and_then(|id| self.view.entry(self.view.keys_with_id(id).next()?)) {
                    Some(entry) => (vec![entry.claim.user.clone()], Some(name), true),
                    None => (vec![name], None, false),
                }
            }
        };
        let from = caller.actor.user.clone();
        self.count_letter_from(&from)?;
        let letter = Letter { id: self.rng.random(), from, to: to.clone(), about, text, ..Letter::default() };
        self.post(letter, reach);
        Ok(Sent { to, recipient_known })
    }

    pub(super) fn count_letter_from(&mut self, user: &str) -> Result<(), Failure> {
        let (uptime, sent) = (self.now.uptime, &mut self.calls.letters_sent);
        sent.retain(|(at, _)| at + 60_000 > uptime);
        if sent.iter().filter(|(_, sender)| sender == user).count() >= limits::LETTERS_PER_MINUTE {
            let cause = format!(
                "you have sent {} messages in a minute, which is the limit",
                limits::LETTERS_PER_MINUTE
            );
            return Err(FailureKind::Limit.because(cause, "wait a moment"));
        }
        sent.push_back((uptime, user.into()));
        Ok(())
    }

    pub(super) fn knows_user(&self, user: &str) -> bool {
        self.view.hosts().any(|(_, ledger)| {
            ledger.inbox_marks.contains_key(user)
                || ledger.preferences.contains_key(user)
                || ledger.listings.contains_key(user)
                || ledger.requests.values().any(|request| request.claim.user == user)
                || ledger.letters.values().any(|letter| letter.from == user)
        })
    }

    /// Those who hold a card or, if nobody does, those who have work on it.
    pub(crate) fn users_on(&self, host: HostId, uuid: &str) -> Vec<String> {
        let holders: Vec<String> =
            self.view.grants_on(host, uuid).map(|grant| grant.claim.user.clone()).collect();
        match self.sample_of(host).and_then(|sample| Some(&sample.card(uuid)?.condition)) {
            Some(Condition::InUse { users, .. }) if holders.is_empty() => {
                users.iter().filter(|user| is_user_name(user)).cloned().collect()
            }
            _ => holders,
        }
    }

    fn users_of(&self, cards: &[HostCards]) -> Result<Vec<String>, Failure> {
        let mut users = BTreeSet::new();
        for choice in self.find_cards(cards)? {
            let all = self.view.cards(choice.host).iter().map(|card| &card.uuid);
            for uuid in all.filter(|uuid| choice.cards.is_empty() || choice.cards.contains(uuid)) {
                users.extend(self.users_on(choice.host, uuid));
            }
        }
        match users.len() {
            0 => Err(FailureKind::NotFound.because(
                format!("nobody is known to hold or use {}", label(cards)),
                "`gpushare status` shows who has what",
            )),
            count if count > record_limits::MESSAGE_RECIPIENTS => {
                Err(FailureKind::Limit.because(format!("{count} people use those cards"), "send it to @all"))
            }
            _ => Ok(users.into_iter().collect()),
        }
    }

    /// A user's newest letters, oldest first, each with whether it is unread.
    fn inbox(&self, user: &str) -> Vec<(&Letter, bool)> {
        let chosen = self.view.preferences_of(user);
        let is_wanted = |letter: &Letter| {
            let channels = chosen.and_then(|chosen| chosen.topics.get(&letter.topic));
            user != super::VISITOR && channels.is_none_or(|channels| channels.contains(&Channel::Inbox))
        };
        let mut letters = Vec::new();
        let mut read: BTreeSet<u64> = BTreeSet::new();
        for (host, ledger) in self.view.hosts() {
            read.extend(ledger.inbox_marks.get(user).into_iter().flat_map(|mark| &mark.read));
            let own = ledger.letters.values().filter(|letter| {
                letter.is_for(user) && is_wanted(letter) && self.view.may_have_sent(host, letter)
            });
            letters.extend(own.map(|letter| (self.local_time(host, letter.sent), letter)));
        }
        letters.sort_by_key(|(sent, _)| *sent);
        let newest = &letters[letters.len().saturating_sub(limits::INBOX)..];
        let is_own_broadcast = |letter: &Letter| letter.to.is_empty() && letter.from == user;
        newest
            .iter()
            .map(|&(_, letter)| (letter, !read.contains(&letter.id) && !is_own_broadcast(letter)))
            .collect()
    }

    pub(super) fn unread_letters(&self, user: &str) -> usize {
        self.inbox(user).iter().filter(|(_, unread)| *unread).count()
    }

    pub(super) fn read_inbox(&mut self, user: &str, limit: u32, peek: bool) -> Vec<Mail> {
        let inbox = self.inbox(user);
        let (older, shown) = inbox.split_at(inbox.len().saturating_sub(limit as usize));
        let mail: Vec<Mail> = shown.iter().map(|&(letter, unread)| mail_of(letter, unread)).collect();
        if !peek && self.is_serving() && mail.iter().any(|mail| mail.unread) {
            let read = older
                .iter()
                .filter(|(_, unread)| !unread)
                .chain(shown)
                .map(|(letter, _)| letter.id)
                .collect();
            self.write(Record::InboxMark(InboxMark { user: user.into(), read }));
        }
        mail
    }
}

pub(crate) fn mail_of(letter: &Letter, unread: bool) -> Mail {
    let Letter { from, text, sent, about, topic, to, .. } = letter.clone();
    Mail { from, text, sent, about, to_everyone: to.is_empty(), unread, topic }
}

/// `gpu03:0,1`, or the start of a longer list.
pub(super) fn label(cards: &[HostCards]) -> String {
    let item = |HostCards { host, cards }: &HostCards| match cards[..] {
        [] => host.clone(),
        _ => format!("{host}:{}", cards.iter().map(u32::to_string).collect::<Vec<_>>().join(",")),
    };
    let mut label = gpushare_api::words::list(&cards.iter().map(item).collect::<Vec<_>>());
    label.truncate(label.floor_char_boundary(record_limits::NOTE_BYTES));
    label
}
