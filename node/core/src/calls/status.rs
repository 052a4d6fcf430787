//! Every host and GPU, as this host sees them.

use std::cmp::Ordering;

use gpushare_api::{
    DeliveryState, GpuState, GpuStatus, Health, Holder, HostState, HostStatus, PeerHealth, Status, words,
};
use gpushare_crdt::{
    HostId, Position,
    records::{Card, CardRule, Profile, Request},
};

use crate::{Sample, node::Node, occupancy::Condition, planner::Rule};

/// A difference between clocks that makes the times shown misleading.
const SKEW_WORTH_A_WARNING: u64 = 60_000;

impl Node {
    pub(super) fn status(&self, user: &str) -> Status {
        let hosts: Vec<HostStatus> =
            self.view.roster().hosts().map(|host| self.host_status(host, user)).collect();
        let waiting = self
            .view
            .line()
            .chain(self.view.inner_line())
            .chain(self.view.bound())
            .filter_map(|key| self.view.entry(key));
        Status {
            warnings: self.warnings(&hosts).into_iter().chain(self.delivery_warning(user)).collect(),
            hosts: hosts.into_iter().chain(self.foreign_hosts()).collect(),
            seen_from: self.view.roster().name(self.me),
            waiting: waiting
                .filter(|entry| {
                    entry.grant.is_none()
                        && entry.request.and_then(Request::booked_for) <= Some(self.now.wall)
                })
                .count() as u32,
            boosts: self.boosts(),
            faults: self.latched_faults(),
            rules: [self.card_rulings(), self.foreign_drains()].concat(),
            unread_messages: self.unread_letters(user) as u32,
            dropped: self.dropped,
        }
    }

    pub(super) fn health(&self) -> Health {
        let peer_health = |host| {
            let (peer, held) = (self.peers.get(&host), self.position(host));
            let heard = peer.filter(|_| self.hears(host));
            let behind = |theirs: Position| match theirs.epoch.cmp(&held.epoch) {
                Ordering::Less => 0,
                Ordering::Equal => theirs.seq.saturating_sub(held.seq),
                Ordering::Greater => theirs.seq,
            };
            PeerHealth {
                host: self.view.roster().name(host),
                is_linked: self.is_linked(host),
                changes_behind: heard.map(|peer| behind(peer.ledger)),
                clock_skew_ms: heard.map(|peer| peer.skew_ms),
                last_news_ms: peer
                    .and_then(|peer| peer.last_news)
                    .map(|at| self.now.uptime.saturating_sub(at)),
            }
        };
        let retrying =
            self.failed_deliveries().filter(|(_, delivery)| delivery.state == DeliveryState::Retrying);
        Health {
            peers: self.others().into_iter().map(peer_health).collect(),
            failing_deliveries: retrying.count() as u32,
        }
    }

    pub(crate) fn host_status(&self, host: HostId, user: &str) -> HostStatus {
        let unknown = Profile::default();
        let profile = self.view.profile(host).unwrap_or(&unknown);
        let (is_up, sample) = (self.is_up(host), self.sample_of(host));
        let last_news = self.peers.get(&host).and_then(|peer| peer.last_news).filter(|_| !is_up);
        self.with_scheduler(HostStatus {
            name: self.view.roster().name(host),
            state: match self.drains_of(host).any(|drain| drain.card.is_none()) {
                _ if !is_up => HostState::Silent,
                false => HostState::Up,
                true if self.view.live_grants(host).next().is_some() => HostState::Draining,
                true => HostState::Drained,
            },
            gpus: profile.cards.iter().map(|card| self.gpu_status(host, card, sample, user)).collect(),
            managed_by: None,
            id: host,
            addresses: self.contact(host).map(|contact| contact.addresses).unwrap_or_default(),
            version: self.view.profile(host).map(|profile| profile.version.clone()),
            simulated: profile.simulated,
            has_lab_key: self.view.roster().holds_lab_key(host),
            web: profile.web.clone(),
            trusted_for: self.view.roster().trusted_for(host).map(Vec::from),
            runs_only_for: profile.runs_only_for.clone(),
            silent_for_s: last_news.map(|at| self.now.uptime.saturating_sub(at) / 1000),
            relayed: is_up && host != self.me && !self.hears(host),
            gpu_problem: sample.and_then(|sample| sample.problem.clone()),
            has_let_go: profile.has_let_go,
            driver: profile.driver.clone(),
            machine: profile.machine.clone(),
            load: sample.map(|sample| sample.load.clone()).unwrap_or_default(),
        })
    }

    pub(crate) fn drains_of(&self, host: HostId) -> impl Iterator<Item = &Rule> {
        self.view
            .rules()
            .on(host)
            .iter()
            .filter(|rule| rule.kind == CardRule::Drain && rule.terms.is_in_force(self.now.wall))
    }

    fn gpu_status(&self, host: HostId, card: &Card, sample: Option<&Sample>, user: &str) -> GpuStatus {
        let holders: Vec<Holder> = self
            .view
            .grants_on(host, &card.uuid)
            .map(|grant| Holder {
                id: grant.request.id,
                user: grant.claim.user.clone(),
                ends: grant.term.map(|term| term.ends),
                note: grant.claim.note.clone(),
                share_mib: Some(grant.portion.share_mib).filter(|&mib| mib > 0),
                pending: grant.run.pending,
                idle: super::present::idle_of(grant, &card.into()),
                preemptible: grant.claim.preemptible,
            })
            .collect();
        let sample = sample.and_then(|sample| sample.card(&card.uuid));
        let (state, detail) = match sample.map(|sample| &sample.condition) {
            _ if !self.is_up(host) => (GpuState::Unknown, Some("its host is silent".into())),
            Some(Condition::Faulty(why)) => (GpuState::Faulty, Some(why.clone())),
            _ if !holders.is_empty() => (GpuState::Held, None),
            Some(Condition::Idle | Condition::Cooling { .. })
                if let Some(drain) = self.drains_of(host).find(|drain| drain.is(CardRule::Drain, card)) =>
            {
                (GpuState::Drained, drain.terms.reason.clone())
            }
            // Nothing reads the cards of a host that has let go of its driver.
            Some(Condition::Unknown(_)) | None
                if let Some(drain) = self.drains_of(host).find(|drain| drain.card.is_none()) =>
            {
                (GpuState::Drained, drain.terms.reason.clone())
            }
            Some(Condition::Idle) => (GpuState::Free, None),
            Some(Condition::Cooling { .. }) => {
                (GpuState::Busy, Some("kept back for a moment after unreserved use".into()))
            }
            Some(Condition::InUse { users, .. }) => {
                let has_work_listed = sample.is_some_and(|sample| !sample.processes.is_empty());
                (
                    GpuState::Busy,
                    Some(who_uses(
                        users,
                        has_work_listed,
                        self.view.profile(host).is_some_and(|p| p.simulated),
                    )),
                )
            }
            Some(Condition::Unknown(why)) => (GpuState::Unknown, Some(why.clone())),
            None => (GpuState::Unknown, Some("there is no recent reading of it".into())),
        };
        let rules = self.view.rules();
        let bar = rules
            .on(host)
            .iter()
            .find(|rule| rule.is(CardRule::Allow, card) && !rule.names(user, rules.groups_of(user)));
        GpuStatus {
            card: card.clone(),
            only_for: bar.map(|rule| rule.terms.names.clone()).unwrap_or_default(),
            state,
            detail,
            holders,
            processes: sample.map(|sample| sample.processes.clone()).unwrap_or_default(),
            load: sample.map(|sample| sample.load.clone()).unwrap_or_default(),
            mig_instances: sample.map(|sample| sample.mig_instances.clone()).unwrap_or_default(),
        }
    }

    /// What no other host knows of this one's ledger and membership.
    pub(crate) fn ledger_alarms(&self) -> Vec<String> {
        let twin = "another daemon has been writing with this host's key; stop the copy and restart this one";
        let alarms = [
            self.reclaim.gave_up.then_some(crate::protocol::LEDGER_LOST),
            self.reclaim.twin_seen_at.map(|_| twin),
        ];
        alarms.into_iter().flatten().map(String::from).chain(self.membership_alarm()).collect()
    }

    fn warnings(&self, hosts: &[HostStatus]) -> Vec<String> {
        let mut warnings = self.view.roster().conflicts();
        warnings.extend(self.services.problem.clone());
        warnings.extend(self.foreign_warnings());
        warnings.extend(self.key_warnings());
        if !self.is_serving() {
            warnings.push(self.not_serving().to_string());
        }
        warnings.extend(self.ledger_alarms());
        for host in hosts {
            let name = &host.name;
            let skew = self
                .peers
                .get(&host.id)
                .filter(|_| host.state == HostState::Up)
                .map_or(0, |peer| peer.skew_ms);
            if skew.unsigned_abs() > SKEW_WORTH_A_WARNING {
                let gap = words::duration((skew.unsigned_abs() + 30_000) / 60_000 * 60);
                warnings.push(format!("{name}'s clock is {gap} off this host's, so the times that it gives are too; check NTP on both"));
            }
            for gpu in host.gpus.iter().filter(|gpu| gpu.state == GpuState::Faulty) {
                warnings.extend(gpu.holders.iter().map(|Holder { id, user, .. }| {
                    format!("{user}'s {id} holds {name}:{}, which is faulty or gone; release it and reserve another", gpu.card.index)
                }));
            }
        }
        warnings
    }
}

fn who_uses(users: &[String], has_processes: bool, is_simulated: bool) -> String {
    match users {
        [_, ..] => format!("in use by {}", words::list(users)),
        [] if !has_processes => "in use, and no process is listed".into(),
        [] if is_simulated => "in use by an unknown owner".into(),
        [] => "in use by an unknown owner, perhaps in another PID namespace".into(),
    }
}
