//! From boot to serving: a bounded moment in which peers can show that this host's disk is behind.

use std::collections::BTreeSet;

use gpushare_api::{Call, Failure, FailureKind};
use gpushare_crdt::{
    HostId, Position,
    planted::Fault,
    records::{Contact, LabRecord, Member},
};
use rand::RngExt;

use crate::{
    Effect, Message, Now,
    calls::{Caller, Handled},
    limits,
    node::{Node, Phase},
};

/// Why a host waits that only root can still help.
pub const NO_COPY_LEFT: &str =
    "this host's database is missing, damaged or old, and no member has a better copy of its ledger";

pub(crate) const STILL_STARTING: (&str, &str) =
    ("this host is still joining or catching up with its lab", "try again in a moment");

#[derive(Clone, Debug)]
pub(crate) struct Recovery {
    check: u64,
    /// Moved on at the first answer, and whenever more members become known, to give the rest their moment.
    since: u64,
    ask_at: u64,
    answered: BTreeSet<HostId>,
    unreachable: BTreeSet<HostId>,
    has_heard_anyone: bool,
    /// Every member has answered, and the ledger is still lost.
    is_hopeless: bool,
    /// What the log last said of the wait.
    explained: Option<Failure>,
    /// Root has said to do without the ledger.
    may_go_on: bool,
}

impl Recovery {
    pub fn new(check: u64, now: Now) -> Self {
        let (answered, unreachable) = Default::default();
        Self {
            check,
            since: now.uptime,
            ask_at: now.uptime,
            answered,
            unreachable,
            has_heard_anyone: false,
            is_hopeless: false,
            explained: None,
            may_go_on: false,
        }
    }

    pub fn on_link(&mut self, host: HostId, up: bool) {
        if up {
            self.unreachable.remove(&host);
            self.ask_at = 0;
        } else if self.unreachable.len() < gpushare_crdt::limits::HOSTS {
            self.unreachable.insert(host);
        }
    }
}

impl Node {
    pub(crate) fn poll_start(&mut self) {
        match &self.phase {
            Phase::Joining(joining) => {
                let mut joining = joining.clone();
                self.poll_joining(&mut joining);
                if let Phase::Joining(current) = &mut self.phase {
                    *current = joining;
                }
            }
            Phase::Recovering(recovery) => {
                let mut recovery = recovery.clone();
                let is_ready = self.poll_recovery(&mut recovery);
                self.phase = Phase::Recovering(recovery);
                if is_ready {
                    self.start_serving();
                }
            }
            Phase::Stalled { .. } | Phase::Serving { .. } | Phase::Stopped => {}
        }
    }

    pub(crate) fn on_disk_works(&mut self) {
        if matches!(self.phase, Phase::Stalled { .. }) {
            self.notice("the disk takes writes again".into());
            self.phase = Phase::Recovering(Recovery::new(self.rng.random(), self.now));
        }
    }

    pub(super) fn extend_recovery(&mut self) {
        if let Phase::Recovering(recovery) = &mut self.phase {
            (recovery.since, recovery.ask_at) = (self.now.uptime, 0);
        }
    }

    pub(super) fn on_checked_while_starting(&mut self, from: HostId, check: u64, own_there: Position) {
        let is_ahead = self.is_foreign(own_there);
        let Phase::Recovering(recovery) = &mut self.phase else { return };
        if recovery.check != check {
            return;
        }
        // A peer that is ahead has not answered until its copy is here.
        if !is_ahead {
            recovery.answered.insert(from);
        }
        if !std::mem::replace(&mut recovery.has_heard_anyone, true) {
            recovery.since = self.now.uptime;
            self.compare_with(from);
        }
    }

    /// Whether the host may start to serve.
    fn poll_recovery(&mut self, recovery: &mut Recovery) -> bool {
        let mut unanswered: BTreeSet<HostId> =
            self.view.roster().hosts().chain(self.contacts.iter().map(|contact| contact.host)).collect();
        unanswered.retain(|&host| self.trusts(host) && !recovery.answered.contains(&host));
        let is_member = self.view.roster().contains(self.me);
        let time_is_up = self.is_due(recovery.since + limits::RECOVERY);
        if self.is_due(recovery.ask_at) {
            recovery.ask_at = self.after(if time_is_up { 4 * limits::RESEND } else { limits::RESEND });
            unanswered.iter().for_each(|&host| self.send(host, Message::Check(recovery.check)));
            if !is_member || self.ledger_is_lost {
                self.ask_anyone_for_ledgers(&recovery.answered);
            }
        }

        let can_found = self.ledgers.lab.is_empty() && self.lab_key.is_some() && unanswered.is_empty();
        let has_a_lab = is_member || (can_found && (time_is_up || recovery.answered.is_empty()));
        let is_sure = (has_a_lab && !self.ledger_is_lost) || recovery.may_go_on;
        recovery.is_hopeless = self.ledger_is_lost && has_a_lab && unanswered.is_empty();
        if !is_sure && time_is_up {
            let why = self.why_recovering(recovery);
            if recovery.explained.as_ref() != Some(&why) {
                self.notice(why.to_string());
                recovery.explained = Some(why);
            }
        }
        let is_reclaiming =
            self.wants.includes(self.me) && !self.is_due(recovery.since + limits::LONGEST_RECOVERY);
        // A host that is off may have left a drain with one that answered, which the comparison then shows.
        let has_compared = unanswered.is_empty()
            || !recovery.has_heard_anyone
            || self.is_due(recovery.since + limits::RESEND);
        let has_heard_all =
            has_compared && unanswered.is_subset(&recovery.unreachable) && self.wants.is_empty();
        let has_waited = time_is_up || (has_heard_all && self.hardware.reading.is_some());
        is_sure && (Fault::SkipReclaim.is_planted() || (has_waited && !is_reclaiming))
    }

    /// Its own ledger, or those that make it a member.
    fn has_lost_ledgers(&self) -> bool {
        self.ledger_is_lost || (self.position(self.me).seq > 0 && !self.view.roster().contains(self.me))
    }

    pub(crate) fn why_recovering(&self, recovery: &Recovery) -> Failure {
        let (cause, next_step) = if recovery.is_hopeless {
            (NO_COPY_LEFT, "run `sudo gpushare go-on`; to restore a backup first, stop the daemon")
        } else if self.has_lost_ledgers() {
            (
                "this host's database is missing, damaged or old, and no peer has given its ledger back yet",
                "start the daemon on another member, or run `sudo gpushare go-on` to do without it",
            )
        } else {
            STILL_STARTING
        };
        FailureKind::Unreachable.because(cause, next_step)
    }

    /// Answered like `Identify`, once the host serves.
    pub(crate) fn go_on(&mut self, caller: &Caller) -> Handled {
        if !(caller.actor.host_admin && caller.is_local) {
            let cause = "only root and the daemon's own account, on the host itself, can tell it to go on";
            return Err(FailureKind::Forbidden.because(cause, "run it there with sudo"));
        }
        let has_lost_ledgers = self.has_lost_ledgers();
        match &mut self.phase {
            Phase::Recovering(recovery) if has_lost_ledgers => recovery.may_go_on = true,
            Phase::Serving { .. } => {
                return Err(FailureKind::Failed
                    .because("this host serves, and waits for no ledger", "there is nothing to do"));
            }
            _ => return Err(self.not_serving()),
        }
        Ok(self.once_started(None, Call::Identify))
    }

    /// Goes on asking a host that has answered, in case what it sent was lost.
    fn ask_anyone_for_ledgers(&mut self, answered: &BTreeSet<HostId>) {
        if let Some(&host) = answered.iter().nth(self.rng.random_range(0..answered.len().max(1))) {
            self.pull_lab(host);
            self.compare_with(host);
        }
    }

    /// Founds the lab. A host that was told to go on may instead have lost it, and takes only its own word for it.
    fn become_member(&mut self) {
        let contact = Contact { host: self.me, name: self.name.clone(), addresses: self.addresses.clone() };
        let own = Member {
            contact,
            invite: None,
            admitted_by: None,
            joined: self.now.wall,
            users: None,
            seats: None,
        };
        let is_cut_off = matches!(&self.phase, Phase::Recovering(recovery)
            if self.contacts.iter().any(|other| self.trusts(other.host) && !recovery.answered.contains(&other.host)));
        if self.ledgers.lab.is_empty() && self.lab_key.is_some() && !is_cut_off {
            self.write_lab(vec![LabRecord::Member(own), LabRecord::KeyHolder(self.me)]);
            self.contacts.clear();
        } else {
            self.view.assume_member(own);
        }
        self.take_news();
    }

    fn start_serving(&mut self) {
        match self.view.roster().contains(self.me) {
            true => self.contacts.clear(),
            false => self.become_member(),
        }
        // A new epoch at each start, so that a disk that was rolled back can never fork an old one.
        self.rotate();
        self.boot = self.position(self.me).epoch;
        self.phase = Phase::Serving { since: self.now.uptime };
        self.recall_own_listing();
        if std::mem::take(&mut self.ledger_is_lost) {
            self.reclaim.gave_up = true;
            self.notice(super::LEDGER_LOST.into());
        }
        self.contacts_changed = true;
        if self.key_change.next_key().is_none() {
            self.effects.push(Effect::FollowsLabKey(self.view.lab_key()));
        }
        if !self.ledgers.lab.is_empty() {
            self.claim_lab_key();
        }
        self.keep_own_admission();
        self.resume_own_work();
        self.retire_unused_commands();
        self.take_stock();
        self.gossip.start_round_now();
        self.effects.push(Effect::Serving);
    }
}
