//! All that a plan depends on. Times are on the clock of the host that plans.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_crdt::{
    HostId, RequestKey, Timestamp,
    records::{Appointment, Card, CardRule, Request, Terms},
};

use super::Runs;

#[derive(Clone, Debug, Default)]
pub struct Lab<'a> {
    /// In the same order on every host, since ties go to the first.
    pub hosts: Vec<Host<'a>>,
    /// Keepers and hosts that are both up but cannot reach each other.
    pub cut: BTreeSet<(HostId, HostId)>,
    pub people: People<'a>,
}

#[derive(Clone, Debug)]
pub struct Host<'a> {
    pub id: HostId,
    pub name: &'a str,
    pub is_up: bool,
    /// Its cards are then unusable.
    pub managed_by: Option<gpushare_api::Scheduler>,
    pub runs: Runs<'a>,
    pub slots: Vec<Slot<'a>>,
    pub room: Room,
    pub rules: &'a [Rule],
}

/// A drain of a host's cards, or a rule on who may use them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// `None` for all of them. It is the card's index only if there is no `uuid`.
    pub card: Option<u32>,
    pub uuid: Option<String>,
    /// For one that names its card only by index: the digest under which its host notes the card's UUID.
    pub pin: Option<u64>,
    pub kind: CardRule,
    pub terms: Terms,
    /// `None` for the lab's policy.
    pub by: Option<String>,
    /// Its key in the policy.
    pub setting: Option<String>,
}

impl Rule {
    pub fn is(&self, kind: CardRule, card: &Card) -> bool {
        self.kind == kind && self.covers(card)
    }

    pub fn covers(&self, card: &Card) -> bool {
        self.card
            .is_none_or(|index| self.uuid.as_ref().map_or(index == card.index, |uuid| *uuid == card.uuid))
    }

    /// `groups` are in lower case, since directory services differ on it.
    pub fn names(&self, user: &str, groups: &[String]) -> bool {
        self.terms.names.iter().any(|name| match name.strip_prefix('@') {
            Some(group) => groups.contains(&group.to_lowercase()),
            None => name == user,
        })
    }
}

/// A host's CPUs and RAM. What is not known counts as none, for a request that asks for any.
#[derive(Clone, Debug, Default)]
pub struct Room {
    pub cpus: u32,
    pub ram_mib: u64,
    /// As measured, whoever uses the rest.
    pub ram_free_mib: u64,
    pub loads: Vec<Load>,
}

/// CPUs and RAM that one claim has declared.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    pub cpus: u32,
    pub ram_mib: u64,
    /// It keeps only other preemptible work out.
    pub is_preemptible: bool,
}

#[derive(Clone, Debug)]
pub struct Slot<'a> {
    pub card: &'a Card,
    pub state: Availability<'a>,
    /// The latest end that its holders were promised. No booking may start before that.
    pub claimed_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Availability<'a> {
    Free,
    /// `None` for an overrun, whose end nobody knows.
    Held {
        until: Option<Timestamp>,
    },
    /// Held by sharers, who leave this much. With `is_promised`, none of them has been granted it yet.
    Shared {
        free_mib: u64,
        is_promised: bool,
        until: Option<Timestamp>,
    },
    /// Offered, and not yet granted.
    Promised {
        until: Timestamp,
    },
    /// Held by work that gives way to any request but a preemptible one, or one of `except`'s.
    Lent {
        cost: Displacement,
        except: Option<&'a str>,
        until: Option<Timestamp>,
    },
    /// In use without a reservation. With `sole`, all of that use is `user`'s.
    Busy {
        user: Option<&'a str>,
        sole: bool,
        free_mib: Option<u64>,
    },
    /// Kept back after such use, from all but its user.
    Cooling {
        user: Option<&'a str>,
        until: Timestamp,
    },
    Unusable,
}

/// What it takes to get a lent card, least first. Work that has been asked already comes before its like, so
/// that one request never disturbs two.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Displacement {
    Leaving,
    Preemptible,
    IdleAndWarned,
    Idle,
    Overrun,
    OccupiedAndWarned,
    Occupied,
}

#[derive(Clone, Debug, Default)]
pub struct People<'a> {
    /// Of those who wait. One that is missing has used nothing and has no limit.
    pub accounts: BTreeMap<&'a str, Account<'a>>,
    pub tenancies: Vec<Tenancy<'a>>,
    /// When the last grant ended.
    pub last_ending: Timestamp,
    pub half_life_ms: u64,
    pub long_wait_ms: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Account<'a> {
    /// GPU time that has ended, as it had decayed by `last_held`.
    pub spent_ms: f64,
    pub last_held: Timestamp,
    /// Left out: 1.
    pub weight: Option<f64>,
    pub boosted_until: Option<Timestamp>,
    pub limits: Vec<Limit<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit<'a> {
    /// `None` for the user's own.
    pub group: Option<&'a str>,
    pub gpus: u32,
}

/// GPUs that someone holds or uses.
#[derive(Clone, Copy, Debug)]
pub struct Tenancy<'a> {
    pub user: &'a str,
    pub groups: &'a [String],
    /// A share counts as its part of a card.
    pub gpus: f64,
    pub from: Timestamp,
    pub until: Option<Timestamp>,
    pub waited_ms: u64,
    pub is_preemptible: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Waiting<'a> {
    pub key: RequestKey,
    pub request: &'a Request,
    pub groups: &'a [String],
    pub since: Timestamp,
    /// How long it is expected to hold its GPUs.
    pub millis: u64,
    /// With its start on this clock.
    pub appointment: Option<(Timestamp, &'a Appointment)>,
    /// A host to take, if it has room, over the best fit. With `insists`, even if that displaces more.
    pub prefer: Option<HostId>,
    pub insists: bool,
    pub scope: Scope,
    pub gist: Gist,
}

/// Copied from the request: all that a round reads of one that cannot start. Fetching each request of a long line
/// from memory would take most of the round.
#[derive(Clone, Copy, Debug)]
pub struct Gist {
    pub(super) count: u32,
    pub(super) is_adopted: bool,
    is_preemptible: bool,
}

/// Which of the cards that suit a request it may have, at its turn in a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    All,
    /// Those that its owner has first claim on.
    Own,
    /// Those on hosts that nobody else waits for.
    Unwanted,
}

impl<'a> Waiting<'a> {
    /// One with no appointment, whose owner is in no group.
    pub fn new(key: RequestKey, request: &'a Request, millis: u64) -> Self {
        let since = request.claim.submitted;
        Self {
            key,
            request,
            groups: &[],
            since,
            millis,
            appointment: None,
            prefer: None,
            insists: false,
            scope: Scope::All,
            gist: Gist {
                count: request.needs.count,
                is_adopted: request.claim.adopted,
                is_preemptible: request.claim.preemptible,
            },
        }
    }

    pub fn user(&self) -> &'a str {
        &self.request.claim.user
    }

    pub fn is_preemptible(&self) -> bool {
        self.gist.is_preemptible
    }

    pub fn booked_for(&self) -> Option<Timestamp> {
        self.appointment.filter(|(_, appointment)| appointment.is_booking).map(|(starts, _)| starts)
    }

    pub fn gpus(&self) -> u32 {
        self.request.needs.count * self.request.needs.width() as u32
    }

    /// The rule that keeps it off this card. Nobody books ahead of another's first claim.
    pub fn barred_by<'r>(&self, rules: &'r [Rule], card: &Card) -> Option<&'r Rule> {
        let applies = |rule: &Rule| {
            rule.is(CardRule::Allow, card)
                || (rule.is(CardRule::First, card)
                    && self.booked_for().is_some()
                    && !self.has_first_claim(rules, card))
        };
        rules.iter().find(|rule| applies(rule) && !rule.names(self.user(), self.groups))
    }

    pub fn has_first_claim(&self, rules: &[Rule], card: &Card) -> bool {
        rules.iter().any(|rule| rule.is(CardRule::First, card) && rule.names(self.user(), self.groups))
    }
}
