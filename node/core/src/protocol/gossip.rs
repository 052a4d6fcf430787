//! Heartbeats and telemetry. Each host sends its own straight to every peer; a host that cannot hear
//! another asks a third to relay that one's signed sample.

use gpushare_crdt::{HostId, Signed, ledger::Rejection};
use rand::seq::IndexedRandom;

use crate::{
    Effect, Heartbeat, Message, RelayedSample, Sample, limits,
    node::{Node, Phase},
    occupancy::Condition,
};

/// A sample in which only the figures changed goes out at most this often for each host in the lab, so
/// that what a host receives stays level as the lab grows.
const SAMPLE_INTERVAL_PER_HOST: u64 = 200;
/// The same for a host whose cards are all idle, where the figures only flicker.
const IDLE_SAMPLE_INTERVAL_PER_HOST: u64 = 600;
const LONGEST_SAMPLE_INTERVAL: u64 = 30_000;
/// Clocks closer than this are taken to agree, since a message's delay looks like a difference too.
const CLOCKS_AGREE: u64 = 2000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Gossip {
    round_at: u64,
    serial: u64,
    published: Option<Box<(Signed<Sample>, Sample)>>,
    published_at: u64,
    /// A member's answer to this host's introduction: the removal of a host through which it joined.
    pub(super) removed_admitter: Option<HostId>,
}

impl Gossip {
    pub fn start_round_now(&mut self) {
        self.round_at = 0;
    }
}

impl Node {
    pub(crate) fn poll_gossip(&mut self) {
        let is_round = self.is_due(self.gossip.round_at);
        if is_round {
            self.gossip.round_at = self.after(self.tuning.heartbeat_ms);
            if matches!(self.phase, Phase::Stalled { .. }) {
                self.effects.push(Effect::ProbeDisk);
            }
        }
        if !self.is_serving() {
            return;
        }
        let is_new = self.publish_sample(is_round);
        if is_new || is_round {
            self.others().into_iter().for_each(|host| self.send_heartbeat(host, is_new));
        }
        if is_round {
            self.repair();
            self.follow_clock();
            self.end_overdue_requests();
            self.do_round_for_jobs();
            self.do_round_for_groups();
            self.do_round_for_alarms();
            self.do_round_for_feed();
            // Silence, overruns and held starts all come about with time alone.
            self.replan = true;
        }
    }

    /// Signs a new sample if one is called for: at once if a card's condition changed.
    fn publish_sample(&mut self, is_round: bool) -> bool {
        if !is_round && !self.replan {
            return false;
        }
        let unread =
            Sample { problem: Some("its GPUs have not been read lately".into()), ..Sample::default() };
        let latest = self.own_sample().unwrap_or(&unread);
        let published = self.gossip.published.as_deref().map(|(_, sample)| sample);
        let is_idle = latest.cards.iter().all(|card| card.condition == Condition::Idle);
        let per_host = if is_idle { IDLE_SAMPLE_INTERVAL_PER_HOST } else { SAMPLE_INTERVAL_PER_HOST };
        let interval = (self.view.roster().len() as u64 * per_host).min(LONGEST_SAMPLE_INTERVAL);
        let is_news = published.is_none_or(|published| !same_conditions(published, latest));
        let is_time = is_round && self.now.uptime >= self.gossip.published_at + interval;
        let is_called_for =
            is_news || published.is_some_and(|published| is_time && !same_figures(published, latest));
        if is_called_for {
            let serial = published.map_or(0, |published| published.serial) + 1;
            let sample = Sample { boot: self.boot, serial, ..latest.clone() };
            self.gossip.published = Some(Box::new((Signed::new(&sample, &self.key, self.lab), sample)));
            self.gossip.published_at = self.now.uptime;
            self.feed.note_change_if(is_news);
        }
        is_called_for
    }

    /// Tells a peer all that it needs at first sight.
    pub(super) fn greet(&mut self, host: HostId) {
        if self.is_serving() {
            self.send_heartbeat(host, true);
        }
    }

    fn send_heartbeat(&mut self, to: HostId, with_sample: bool) {
        self.gossip.serial += 1;
        let published = self.gossip.published.as_deref();
        let heartbeat = Heartbeat {
            boot: self.boot,
            serial: self.gossip.serial,
            wall: self.now.wall,
            uptime: self.now.uptime,
            hears: self.hears(to).then(|| self.peers[&to].boot),
            mine: self.position(self.me),
            yours: self.position_for_author(to),
            lab: self.ledgers.lab.digest(),
            sampled: published.map_or(0, |(_, sample)| sample.serial),
            sample: published.filter(|_| with_sample).map(|(signed, _)| signed.clone()),
            wants_loads: self.wants_loads(),
        };
        self.send(to, Message::Heartbeat(Box::new(heartbeat)));
    }

    pub(super) fn on_heartbeat(&mut self, from: HostId, heartbeat: Heartbeat) {
        let (was_heard, was_linked) = (self.hears(from), self.is_linked(from));
        let peer = self.peers.entry(from).or_default();
        // After a silence any other boot will do: a host restored from a backup counts from an older one.
        if (was_heard || heartbeat.boot == peer.boot)
            && (heartbeat.boot, heartbeat.serial) <= (peer.boot, peer.serial)
        {
            return;
        }
        let is_first_sight = !was_heard || heartbeat.boot != peer.boot;
        // A heartbeat that was held up looks like a clock that is behind, so that takes two to show.
        let seems_ahead = heartbeat.wall.millis() - self.now.wall.millis();
        let before = peer.seemed_ahead_ms.replace(seems_ahead).filter(|_| heartbeat.boot == peer.boot);
        let skew = before.map_or(seems_ahead, |before| before.max(seems_ahead));
        (peer.boot, peer.serial) = (heartbeat.boot, heartbeat.serial);
        (peer.uptime, peer.hears) = (heartbeat.uptime, heartbeat.hears);
        (peer.heard_at, peer.last_news, peer.relayed) = (Some(self.now.uptime), Some(self.now.uptime), None);
        peer.skew_ms = if skew.unsigned_abs() < CLOCKS_AGREE { 0 } else { skew };
        peer.sample.take_if(|held| held.1.boot != heartbeat.boot);
        peer.ledger = heartbeat.mine;
        if heartbeat.wants_loads {
            self.jobs.loads.asked_at = Some(self.now.uptime);
        }

        if let Some(signed) = heartbeat.sample {
            // The link is authenticated, so the signature is only for those that this host relays it to.
            let sample = signed.unverified();
            self.take_sample(from, signed, sample);
        }
        if self.peers[&from].sample.as_ref().map_or(0, |held| held.1.serial) < heartbeat.sampled {
            self.send(from, Message::WantSamples(vec![from]));
        }
        self.on_positions(from, heartbeat.mine, heartbeat.yours, heartbeat.lab);
        if is_first_sight {
            self.greet(from);
            self.granter.forgive(from);
        }
        self.replan |= is_first_sight || was_linked != self.is_linked(from);
    }

    fn take_sample(&mut self, host: HostId, signed: Signed<Sample>, sample: Option<Sample>) {
        if signed.encoded_len() > limits::SAMPLE_BYTES {
            return self.count_dropped(Rejection::Oversized);
        }
        let Some(sample) = sample else { return self.count_dropped(Rejection::Malformed) };
        let peer = self.peers.entry(host).or_default();
        let held = peer.sample.as_deref().map(|(_, held)| held);
        if held.is_none_or(|held| (sample.boot, sample.serial) > (held.boot, held.serial)) {
            let is_news = held.is_none_or(|held| !same_conditions(held, &sample));
            self.replan |= is_news;
            self.feed.note_change_if(is_news);
            peer.sample = Some(Box::new((signed, sample)));
        }
    }

    /// Once a round: compare ledgers with one peer, and ask after the hosts that are not heard.
    fn repair(&mut self) {
        let (heard, unheard): (Vec<HostId>, Vec<HostId>) =
            self.others().into_iter().partition(|&host| self.hears(host));
        if let Some(&host) = unheard.choose(&mut self.rng) {
            self.introduce_self(host);
        }
        let linked: Vec<HostId> = heard.into_iter().filter(|&host| self.is_linked(host)).collect();
        let Some(&partner) = linked.choose(&mut self.rng) else { return };
        self.compare_with(partner);

        // A relay that has worked is asked again. Of the rest, a few are tried on the peer chosen by chance.
        let relay_of = |host: &HostId| {
            self.peers
                .get(host)?
                .relayed
                .map(|(_, relay)| relay)
                .filter(|&relay| self.is_up(*host) && self.is_linked(relay))
        };
        let mut questions = std::collections::BTreeMap::<HostId, Vec<HostId>>::new();
        let mut unknown = Vec::new();
        for host in unheard {
            match relay_of(&host) {
                Some(relay) => questions.entry(relay).or_default().push(host),
                None => unknown.push(host),
            }
        }
        questions.entry(partner).or_default().extend(unknown.sample(&mut self.rng, limits::RELAYED_SAMPLES));
        for (relay, hosts) in questions {
            hosts
                .chunks(limits::RELAYED_SAMPLES)
                .for_each(|hosts| self.send(relay, Message::WantSamples(hosts.to_vec())));
        }
    }

    pub(super) fn on_want_samples(&mut self, from: HostId, hosts: &[HostId]) {
        if hosts.contains(&self.me) {
            self.greet(from);
        }
        let relayed =
            hosts.iter().take(limits::RELAYED_SAMPLES).filter(|&&host| self.hears(host)).filter_map(
                |&host| {
                    let peer = &self.peers[&host];
                    Some(RelayedSample {
                        host,
                        sample: peer.sample.as_ref()?.0.clone(),
                        age_ms: self.now.uptime.saturating_sub(peer.heard_at?),
                        skew_ms: peer.skew_ms,
                        ledger: self.position(host),
                    })
                },
            );
        let relayed: Vec<RelayedSample> = relayed.collect();
        if !relayed.is_empty() {
            self.send(from, Message::Samples(relayed));
        }
    }

    pub(super) fn on_samples(&mut self, from: HostId, samples: Vec<RelayedSample>) {
        let relays_skew = self.peers.get(&from).map_or(0, |relay| relay.skew_ms);
        for relayed in samples.into_iter().take(limits::RELAYED_SAMPLES) {
            let host = relayed.host;
            if host == self.me || !self.view.roster().contains(host) || self.hears(host) {
                continue;
            }
            let was_up = self.is_up(host);
            let peer = self.peers.entry(host).or_default();
            if peer.sample.as_ref().is_none_or(|held| held.0 != relayed.sample) {
                let Some(sample) = relayed.sample.verify(host, self.lab) else {
                    self.count_dropped(Rejection::Forged);
                    continue;
                };
                peer.sample.take_if(|_| !was_up);
                self.take_sample(host, relayed.sample, Some(sample));
            }
            let heard_at = self.now.uptime.saturating_sub(relayed.age_ms);
            let peer = self.peers.entry(host).or_default();
            // Only news from after the host was last heard here shows that it outlived the link.
            if peer.last_news.is_none_or(|last| heard_at > last + limits::RESEND) {
                (peer.relayed, peer.last_news) = (Some((heard_at, from)), Some(heard_at));
                peer.skew_ms = relayed.skew_ms.saturating_add(relays_skew);
            }
            self.want(host, relayed.ledger, from);
            self.replan |= !was_up;
        }
    }
}

fn same_figures(a: &Sample, b: &Sample) -> bool {
    (&a.load, &a.cards, &a.terminals, &a.commands) == (&b.load, &b.cards, &b.terminals, &b.commands)
}

fn same_conditions(a: &Sample, b: &Sample) -> bool {
    a.problem == b.problem
        && a.cards
            .iter()
            .map(|card| (&card.uuid, &card.condition))
            .eq(b.cards.iter().map(|card| (&card.uuid, &card.condition)))
}
