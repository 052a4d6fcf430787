//! Hosts that end, lose their disks and start again, and which promises they can then still be held to.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::{Failure, FailureKind};
use gpushare_core::Message;
use gpushare_crdt::{Position, ledger::LedgerId};

use super::{Chore, Stage, faults::Mend};
use crate::{
    checks::{Promise, Verdict},
    script::Host,
    world::Database,
};

/// How long a host with a rolled-back disk must be left in peace, for it to be held to its promises.
const RECLAIM_MS: u64 = 3000;

#[derive(Clone, Debug, Default)]
pub(super) struct Fates {
    /// How long each host with a crash armed will stay down.
    pub downtimes: BTreeMap<usize, f64>,
    pub backups: BTreeMap<usize, Database>,
    /// How far each rolled-back host's ledger went, until it starts again.
    rolled_back: BTreeMap<usize, Position>,
    /// Rolled-back hosts that have started and are taking their ledgers back, until then.
    reclaiming: BTreeMap<usize, u64>,
    /// Hosts whose disk was emptied while another had their ledger, until that has been sent to them.
    owed_a_copy: BTreeSet<usize>,
    /// Hosts whose daemon never starts again.
    pub retired: BTreeSet<usize>,
    pub removed: BTreeSet<usize>,
}

impl Stage<'_> {
    pub(super) fn retire(&mut self, host: usize) {
        self.fates.retired.insert(host);
        self.world.crash(host, true);
    }

    pub(super) fn start(&mut self, host: usize) {
        let is_late = host >= self.script.gpus.len() - self.script.late_hosts;
        let machine = &self.world.hosts[host];
        if machine.daemon.is_some()
            || self.fates.retired.contains(&host)
            || (is_late && machine.invite.is_none())
        {
            return;
        }
        if let Some(position) = self.fates.rolled_back.remove(&host) {
            let founders = &self.world.hosts[..self.script.gpus.len() - self.script.late_hosts];
            let has_copy = |peer: &crate::world::Host| {
                let is_awake =
                    peer.daemon.as_ref().is_some_and(|daemon| daemon.paused_until <= self.world.now);
                is_awake && peer.node().is_some_and(|node| node.position(machine.id) == position)
            };
            let can_reclaim =
                self.world.network.is_calm() && !machine.disk.is_full && founders.iter().any(has_copy);
            self.judge.mishaps[host].is_excused |= !can_reclaim;
            self.fates.reclaiming.insert(host, self.world.now + RECLAIM_MS);
        }
        self.tell(format!("{} starts", Host(host)));
        self.world.start(host);
    }

    pub(super) fn roll_back(&mut self, host: Host, database: Database, label: &'static str, seconds: f64) {
        self.world.crash(host.0, false);
        let machine = &mut self.world.hosts[host.0];
        let last_change = machine
            .disk
            .read()
            .ledger(LedgerId::Host(machine.id))
            .last()
            .and_then(|change| change.header().ok());
        self.fates
            .rolled_back
            .entry(host.0)
            .or_insert(last_change.map(|header| header.position).unwrap_or_default());
        let ledger = LedgerId::Host(machine.id);
        let is_emptied = database.ledger(ledger).is_empty() && machine.disk.has_served;
        machine.disk.overwrite(database);
        // Whoever was owed a copy may have been owed this host's.
        self.fates.owed_a_copy.clear();
        let founders = &self.world.hosts[..self.script.gpus.len() - self.script.late_hosts];
        if is_emptied && founders.iter().any(|other| other.disk.has_durably(ledger)) {
            self.fates.owed_a_copy.insert(host.0);
        }
        self.judge.mishaps[host.0].was_rolled_back = true;
        self.begin(
            &[host],
            None,
            label,
            format!("{host}'s disk is {label}, and it is down"),
            seconds,
            Some(Mend::Start(host.0)),
        );
    }

    pub(super) fn note_copy_sent(&mut self, to: usize, message: &Message) {
        let own = LedgerId::Host(self.world.hosts[to].id);
        if matches!(message, Message::Changes(changes) if changes.iter().any(|change| change.header().is_ok_and(|header| header.ledger == own)))
        {
            self.fates.owed_a_copy.remove(&to);
        }
    }

    /// However bad the network, a host does not serve on an empty disk while a member has its ledger.
    pub(super) fn check_may_serve(&self, host: usize) -> Verdict {
        match self.fates.owed_a_copy.contains(&host) && self.fates.removed.is_empty() {
            true => Err(Promise::Durable
                .broken(format!("{} serves without its ledger, which a member has", Host(host)))),
            false => Ok(()),
        }
    }

    /// A fault now may keep a rolled-back host from hearing of its ledger in time.
    pub(super) fn disturb_reclaims(&mut self) {
        for (host, until) in std::mem::take(&mut self.fates.reclaiming) {
            self.judge.mishaps[host].is_excused |= until >= self.world.now;
        }
    }

    pub(super) fn on_ended(&mut self, host: usize, power_lost: bool) {
        self.disturb_reclaims();
        if let Some(seconds) = self.fates.downtimes.remove(&host) {
            let (label, verb) =
                if power_lost { ("no power", "loses power") } else { ("killed", "is killed") };
            self.begin(
                &[Host(host)],
                None,
                label,
                format!("{} {verb}", Host(host)),
                seconds,
                Some(Mend::Start(host)),
            );
        }
        if power_lost {
            self.judge.mishaps[host].rebooted_at = Some(self.world.now);
            self.judge.lose_jobs_on(host);
            let lost = self.commands.keys().filter(|name| self.judge.claims[*name].order.via.0 == host);
            lost.cloned().collect::<Vec<_>>().iter().for_each(|name| self.exit_command(name));
            (0..self.world.hosts[host].gpus.len()).for_each(|card| self.judge_fitness(host, card));
        }
    }

    pub(super) fn note_removal(&mut self, host: Host) {
        self.judge.mishaps[host.0].was_removed = true;
        // A newcomer that this host admitted goes with it, unless the lab key's holder had heard of that.
        let late = self.script.gpus.len() - self.script.late_hosts..self.script.gpus.len();
        for host in late.chain([host.0]).filter(|&host| host != 0) {
            self.fates.removed.insert(host);
            self.judge.mishaps[host].is_excused = true;
        }
    }

    /// A daemon ends by itself only if it could not join, or has been removed.
    pub(super) fn on_exited(&mut self, host: usize, failure: &Failure) -> Verdict {
        if failure.kind == FailureKind::Unreachable && !self.world.hosts[host].disk.is_admitted {
            self.after(5.0, Chore::Mend(Mend::Start(host)));
        } else if self.fates.removed.contains(&host) {
            self.fates.retired.insert(host);
        } else {
            return Err(Promise::NoHeadNode.broken(format!("{} gave up: {failure}", Host(host))));
        }
        Ok(())
    }

    /// A host says that it has gone with its admitter, and root takes its word.
    pub(super) fn on_left_out(&mut self, host: usize) -> Verdict {
        if !self.may_be_removed(host) {
            return Err(Promise::NoHeadNode.broken(format!("{} takes itself for no member", Host(host))));
        }
        self.retire(host);
        Ok(())
    }

    pub(super) fn may_be_removed(&self, host: usize) -> bool {
        self.fates.removed.contains(&host)
    }
}
