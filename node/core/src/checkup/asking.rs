//! The asked host's side: it puts the question to every member until they have answered, or time is up.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use gpushare_api::{
    Answer, Failure, FailureKind, GpuState, GpuStatus,
    checkup::{Check, CheckupAnswer, CheckupCall, Folder},
};
use gpushare_crdt::{HostId, Timestamp, encoding, ledger::Rejection, records::is_user_name};

use super::{CheckupMessage, Facts, Heard, HostFacts, LabFacts, Question, Ticket, diagnose, limits};
use crate::{
    calls::{Caller, Handled, invalid},
    node::Node,
};

const MINUTE: u64 = 60_000;

#[derive(Clone, Debug)]
pub(super) struct Round {
    question: Question,
    /// All that the caller named, also those that are in no question.
    folders: Vec<Folder>,
    /// Those that were up at the start, and have not answered.
    awaited: BTreeSet<HostId>,
    answers: BTreeMap<HostId, Option<Box<Facts>>>,
    /// Each host that was asked through another, with that other.
    relays: BTreeSet<(HostId, HostId)>,
    sendings: usize,
    resend_at: u64,
    deadline: u64,
}

impl Node {
    pub(crate) fn on_checkup_call(&mut self, caller: &Caller, call: CheckupCall) -> Handled {
        let CheckupCall::Examine { folders } = call;
        let user = &caller.actor.user;
        let mut question = Question { users: self.users_to_compare(user), folders: folders.clone() };
        if !question.is_sound() {
            let cause = format!(
                "a checkup takes up to {} folders, as absolute paths of up to {} bytes",
                limits::FOLDERS,
                limits::PATH_BYTES
            );
            return invalid(cause, "run it from another folder");
        }
        self.count_checkup(user)?;
        let may_look = caller.may_execute && self.view.runs(self.me).serves(user);
        question.folders.retain(|folder| may_look && folder.mark.is_some());

        // A host that does not serve takes no answers.
        let is_asked = |&host: &HostId| host == self.me || (self.is_serving() && self.is_up(host));
        let round = Round {
            question: question.clone(),
            folders,
            awaited: self.view.roster().hosts().filter(is_asked).collect(),
            answers: BTreeMap::new(),
            relays: BTreeSet::new(),
            sendings: 0,
            resend_at: 0,
            deadline: self.after(limits::WAIT),
        };
        let ticket = Ticket { asker: self.me, serial: self.call_serial() };
        self.checkup.led.insert(ticket.serial, round);
        self.take_question(self.me, ticket, question, caller.is_local);
        self.wake_by(self.now.uptime);
        let otherwise = FailureKind::Failed.because("the checkup was not finished in time", "try again");
        self.answer_later(limits::WAIT + limits::RESEND, otherwise)
    }

    fn count_checkup(&mut self, user: &str) -> Result<(), Failure> {
        let (checkup, now) = (&mut self.checkup, self.now.uptime);
        checkup.started.retain(|(at, _)| at + MINUTE > now);
        let own: Vec<u64> = checkup.started.iter().filter(|(_, by)| by == user).map(|(at, _)| *at).collect();
        if own.len() >= limits::PER_MINUTE {
            return Err(FailureKind::Limit.because(
                format!("you have run {} checkups in a minute, which is the limit", own.len()),
                format!("try again in {} s", (own[0] + MINUTE - now).div_ceil(1000)),
            ));
        }
        if checkup.led.len() >= limits::LED_AT_ONCE {
            let cause = format!("{} checkups are already under way on this host", checkup.led.len());
            return Err(FailureKind::Limit.because(cause, "try again in a moment"));
        }
        checkup.started.push_back((now, user.into()));
        Ok(())
    }

    fn users_to_compare(&self, caller: &str) -> Vec<String> {
        let mut last_seen = BTreeMap::<&str, Timestamp>::new();
        for (_, ledger) in self.view.hosts() {
            let charged = ledger.spent.values().map(|spent| (&spent.user, spent.at));
            let asked =
                ledger.requests.values().map(|request| (&request.claim.user, request.claim.submitted));
            for (user, at) in charged.chain(asked) {
                last_seen.entry(user).and_modify(|last| *last = at.max(*last)).or_insert(at);
            }
        }
        let mut recent: Vec<(&str, Timestamp)> = last_seen.into_iter().collect();
        recent.retain(|&(user, at)| {
            user != caller && is_user_name(user) && self.now.wall.millis_since(at) < limits::RECENT_USE
        });
        recent.sort_by_key(|&(_, at)| Reverse(at));
        let recent = recent.into_iter().map(|(user, _)| user);
        [caller].into_iter().chain(recent).take(limits::USERS).map(String::from).collect()
    }

    pub(super) fn take_facts(&mut self, via: HostId, ticket: Ticket, by: HostId, facts: Option<Box<Facts>>) {
        if encoding::encode(&facts).len() > limits::FACTS_BYTES {
            return self.count_dropped(Rejection::Oversized);
        }
        if let Some(round) = self.checkup.led.get_mut(&ticket.serial)
            && (via == by || round.relays.contains(&(by, via)))
            && round.awaited.remove(&by)
        {
            round.answers.insert(by, facts);
        }
    }

    /// At each step.
    pub(crate) fn poll_checkup(&mut self) {
        self.forget_old_questions();
        for (serial, mut round) in std::mem::take(&mut self.checkup.led) {
            if round.awaited.is_empty() || self.is_due(round.deadline) {
                let diagnosis = diagnose(&self.lab_facts(round));
                self.finish_call(serial, Ok(Answer::Checkup(Box::new(CheckupAnswer::Diagnosis(diagnosis)))));
                continue;
            }
            if self.is_due(round.resend_at) {
                round.resend_at = self.after(limits::RESEND);
                self.put_checkup_question(Ticket { asker: self.me, serial }, &mut round);
            }
            self.checkup.led.insert(serial, round);
        }
    }

    fn put_checkup_question(&mut self, ticket: Ticket, round: &mut Round) {
        let linked: Vec<HostId> = self.others().into_iter().filter(|&host| self.is_linked(host)).collect();
        for &to in round.awaited.iter().filter(|&&host| host != ticket.asker) {
            let via = self.way_to(to, &linked, round.sendings);
            let mut question = round.question.clone();
            // Like a job's command, its owner's paths go only to hosts that may run their jobs.
            if ![via, to].iter().all(|&host| self.view.runs(host).serves(&question.users[0])) {
                question.folders.clear();
            }
            round.relays.extend((via != to).then_some((to, via)));
            self.send_checkup(via, CheckupMessage::Ask { ticket, to, question });
        }
        round.sendings += 1;
    }

    /// The host itself if there is a link. Otherwise the relay of its samples, in turns with each other member.
    fn way_to(&self, host: HostId, linked: &[HostId], sendings: usize) -> HostId {
        let relay = self.peers.get(&host).and_then(|peer| peer.relayed).map(|(_, relay)| relay);
        match relay.filter(|&relay| self.is_linked(relay)) {
            _ if self.is_linked(host) || linked.is_empty() => host,
            Some(relay) if sendings.is_multiple_of(2) => relay,
            _ => linked[sendings / 2 % linked.len()],
        }
    }

    fn lab_facts(&self, mut round: Round) -> LabFacts {
        let roster = self.view.roster();
        let users = std::mem::take(&mut round.question.users);
        let warnings = [
            (Check::Daemon, roster.conflicts()),
            (Check::LabKey, self.key_disagreements()),
            (Check::Scheduler, self.foreign_warnings()),
        ];
        LabFacts {
            hosts: roster.hosts().map(|host| self.host_facts(host, &users, &mut round)).collect(),
            seen_from: roster.name(self.me),
            not_serving: (!self.is_serving()).then(|| self.not_serving()),
            warnings: warnings
                .into_iter()
                .flat_map(|(check, all)| all.into_iter().map(move |one| (check, one)))
                .collect(),
            users,
            folders: round.folders,
            backup_age_s: self.lab_key_backup().map(|at| self.now.wall.millis_since(at) / 1000),
        }
    }

    fn host_facts(&self, host: HostId, users: &[String], round: &mut Round) -> HostFacts {
        let status = self.host_status(host, &users[0]);
        let faulty = status.gpus.into_iter().filter(|gpu| gpu.state == GpuState::Faulty);
        let trouble = |gpu: GpuStatus| match self.lasting_fault(host, &gpu.card) {
            Some((cause, remedy)) => (gpu.card.index, format!("{cause}; {remedy}")),
            None => (gpu.card.index, gpu.detail.unwrap_or_default()),
        };
        HostFacts {
            heard: match round.answers.remove(&host) {
                Some(Some(facts)) => Heard::Facts(facts),
                Some(None) => Heard::Busy,
                None if host != self.me && !self.is_serving() => Heard::NotAsked,
                None if !self.is_up(host) => Heard::Silent { for_s: status.silent_for_s },
                None => Heard::Late,
            },
            id: host,
            name: status.name,
            addresses: status.addresses,
            version: status.version,
            driver_version: status.driver.driver_version,
            is_simulated: status.simulated,
            faulty: faulty.map(trouble).collect(),
            skew_ms: self.is_up(host).then(|| self.peers.get(&host).map_or(0, |peer| peer.skew_ms)),
            holds_lab_key: self.view.roster().holds_lab_key(host),
            runs_only_for: status.runs_only_for,
            trusted_for: status.trusted_for,
        }
    }
}
