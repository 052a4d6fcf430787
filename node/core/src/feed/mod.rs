//! What clients follow: a version that changes with the lab's state, and a log of events. Both are kept only while
//! someone asks, and a reader pulls from the log, so a slow one holds nothing up.

mod changes;
mod reading;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use gpushare_api::{Event, Happening};
use gpushare_crdt::{Epoch, HostId, RequestKey, encoding::digest};

use crate::{limits, node::Node, view::News};

/// How long the version is kept up after the last call for it.
const WATCHED: u64 = 30_000;

#[derive(Clone, Debug, Default)]
pub(crate) struct Feed {
    watch: Option<Watch>,
    log: Option<Log>,
}

#[derive(Clone, Debug)]
struct Watch {
    asked_at: u64,
    version: u64,
    has_changed: bool,
    up: Vec<(HostId, Epoch)>,
}

#[derive(Clone, Debug, Default)]
struct Log {
    /// Tells this log from any other.
    id: u64,
    asked_at: u64,
    samples_asked_at: Option<u64>,
    /// The number of events that have left `events`.
    dropped: u64,
    /// When the next booking's time comes.
    booking_at: Option<u64>,
    events: VecDeque<Logged>,
    // How things stood at the last event about them.
    hosts: BTreeMap<HostId, changes::SeenHost>,
    /// Under the key that each was submitted with.
    requests: BTreeMap<RequestKey, changes::SeenRequest>,
    letters: BTreeSet<(HostId, u64)>,
}

#[derive(Clone, Debug)]
struct Logged {
    at: u64,
    event: Event,
    /// For a message: its recipients.
    only_for: Vec<String>,
}

impl Log {
    fn end(&self) -> u64 {
        self.dropped + self.events.len() as u64
    }

    fn trim(&mut self, uptime: u64) {
        while self.events.len() > limits::EVENTS_KEPT
            || self.events.front().is_some_and(|oldest| oldest.at + limits::EVENT_KEPT < uptime)
        {
            self.events.pop_front();
            self.dropped += 1;
        }
    }
}

impl Feed {
    pub fn note_change_if(&mut self, has_changed: bool) {
        if let Some(watch) = &mut self.watch {
            watch.has_changed |= has_changed;
        }
    }

    /// Calls that wait for a change have not seen it.
    pub fn has_untold_change(&self) -> bool {
        self.watch.as_ref().is_some_and(|watch| watch.has_changed)
    }
}

impl Node {
    /// The lab's version, which is kept up from now on.
    pub(crate) fn watch(&mut self) -> u64 {
        // It starts anywhere, so that a version from before a restart or a lapse is not taken for the current one.
        let fresh = || {
            let version = digest(&(self.me, self.boot, self.now.uptime)) >> 16;
            Watch { asked_at: 0, version, has_changed: false, up: self.hosts_up() }
        };
        let watch = Watch { asked_at: self.now.uptime, ..self.feed.watch.clone().unwrap_or_else(fresh) };
        self.feed.watch.insert(watch).version
    }

    pub(crate) fn version(&self) -> u64 {
        self.feed.watch.as_ref().map_or(0, |watch| watch.version)
    }

    fn hosts_up(&self) -> Vec<(HostId, Epoch)> {
        self.peers
            .iter()
            .filter(|(host, _)| self.is_up(**host))
            .map(|(host, peer)| (*host, peer.boot))
            .collect()
    }

    pub(crate) fn feed_news(&mut self, news: &News) {
        self.feed.note_change_if(news.records || news.members);
        if self.feed.log.is_some() {
            for &key in &news.requests {
                self.log_request(key);
                // While an array's keeper is away, only its tasks' grants show how it is getting on.
                let task = self.view.request(key).and_then(|request| request.claim.task());
                if let Some(task) = task {
                    self.log_request(RequestKey { id: task.array, ..key });
                }
            }
            news.letters.iter().for_each(|&(author, id)| self.log_letter(author, id));
        }
    }

    pub(crate) fn poll_feed(&mut self) {
        let uptime = self.now.uptime;
        if self.feed.log.as_mut().and_then(|log| log.booking_at.take_if(|at| *at <= uptime)).is_some() {
            self.log_bookings();
        }
        if let Some(at) = self.feed.log.as_ref().and_then(|log| log.booking_at) {
            self.wake_by(at);
        }
        let Some(mut watch) = self.feed.watch.take() else { return };
        let up = self.hosts_up();
        if watch.has_changed || watch.up != up {
            watch = Watch { version: watch.version + 1, has_changed: false, up, ..watch };
            self.log_hosts();
        }
        self.feed.watch = Some(watch);
    }

    /// Drains begin with time alone, and a clock may have moved a booking.
    pub(crate) fn do_round_for_feed(&mut self) {
        let uptime = self.now.uptime;
        self.feed.log.take_if(|log| log.asked_at + limits::EVENT_KEPT < uptime);
        self.feed.watch.take_if(|watch| self.feed.log.is_none() && watch.asked_at + WATCHED < uptime);
        self.log_bookings();
        self.log_hosts();
        if let Some(log) = &mut self.feed.log {
            log.trim(uptime);
            log.letters.retain(|&(author, id)| self.view.letter(author, id).is_some());
        }
    }

    pub(crate) fn wants_loads(&self) -> bool {
        let asked_at = self.feed.log.as_ref().and_then(|log| log.samples_asked_at);
        asked_at.is_some_and(|at| at + WATCHED > self.now.uptime)
    }

    fn log(&mut self, happening: Happening, only_for: Vec<String>) {
        if let Some(log) = &mut self.feed.log {
            let event = Event { time: self.now.wall, happening };
            log.events.push_back(Logged { at: self.now.uptime, event, only_for });
            log.trim(self.now.uptime);
        }
    }
}
