//! What this host has heard from the others. Silence is judged by this host's own monotonic clock.

use std::collections::BTreeMap;

use gpushare_api::policy;
use gpushare_crdt::{Epoch, HostId, Position, Signed, Timestamp};

use crate::{Sample, node::Node};

#[derive(Clone, Debug, Default)]
pub(crate) struct Peer {
    /// From its latest heartbeat.
    pub boot: Epoch,
    pub serial: u64,
    pub uptime: u64,
    /// How far it had written its ledger then.
    pub ledger: Position,
    /// When that heartbeat came, unless the link has broken since.
    pub heard_at: Option<u64>,
    /// When a relay last heard it, and which relay.
    pub relayed: Option<(u64, HostId)>,
    /// The latest of those ever, for saying how long it has been silent.
    pub last_news: Option<u64>,
    /// How long it has been silent, counted in this host's rounds, so that a pause here adds nothing.
    pub silent_ms: u64,
    /// The boot of this host that it hears.
    pub hears: Option<Epoch>,
    /// How far its wall clock is ahead of this host's.
    pub skew_ms: i64,
    /// The same by its latest heartbeat alone.
    pub seemed_ahead_ms: Option<i64>,
    pub sample: Option<Box<(Signed<Sample>, Sample)>>,
}

pub(crate) type Peers = BTreeMap<HostId, Peer>;

impl Node {
    pub(crate) fn is_recent(&self, at: u64) -> bool {
        self.now.uptime.saturating_sub(at) <= self.tuning.silence_ms
    }

    /// Its heartbeats arrive here directly.
    pub(crate) fn hears(&self, host: HostId) -> bool {
        self.peers.get(&host).and_then(|peer| peer.heard_at).is_some_and(|at| self.is_recent(at))
    }

    /// It is alive, on its own word or a relay's.
    pub(crate) fn is_up(&self, host: HostId) -> bool {
        let relayed =
            || self.peers.get(&host).and_then(|peer| peer.relayed).is_some_and(|(at, _)| self.is_recent(at));
        host == self.me || self.hears(host) || relayed()
    }

    /// It has been silent for so long that jobs stop counting on it.
    pub(crate) fn is_lost(&self, host: HostId) -> bool {
        let silent_ms = self.peers.get(&host).map_or(0, |peer| peer.silent_ms);
        !self.is_up(host) && silent_ms >= self.view.policy().number(policy::JOBS_LOST_AFTER) * 1000
    }

    /// Once a round. Returns whether any host is silent.
    pub(crate) fn count_silence(&mut self) -> bool {
        let mut is_any_silent = false;
        for host in self.others() {
            let (is_up, round) = (self.is_up(host), self.tuning.heartbeat_ms);
            let peer = self.peers.entry(host).or_default();
            peer.silent_ms = if is_up { 0 } else { peer.silent_ms.saturating_add(round) };
            is_any_silent |= !is_up;
        }
        is_any_silent
    }

    /// Messages get through in both directions.
    pub(crate) fn is_linked(&self, host: HostId) -> bool {
        host == self.me || (self.hears(host) && self.peers[&host].hears == Some(self.boot))
    }

    /// Every other member.
    pub(crate) fn others(&self) -> Vec<HostId> {
        self.view.roster().hosts().filter(|&host| host != self.me).collect()
    }

    /// A host's telemetry, if it is up and has sent any.
    pub(crate) fn sample_of(&self, host: HostId) -> Option<&Sample> {
        if host == self.me {
            return self.own_sample();
        }
        self.peers.get(&host).filter(|_| self.is_up(host))?.sample.as_deref().map(|(_, sample)| sample)
    }

    /// What this host's clock shows when `host`'s shows `time`.
    pub(crate) fn local_time(&self, host: HostId, time: Timestamp) -> Timestamp {
        time.plus_millis(self.peers.get(&host).map_or(0, |peer| peer.skew_ms.saturating_neg()))
    }
}
