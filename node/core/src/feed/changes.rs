//! Turning changes in the view into events, by comparing with how things stood at the last one.

use gpushare_api::{GpuState, GpuStatus, Happening, HostState, HostStatus, Reservation, State};
use gpushare_crdt::{HostId, PublicKey, RequestKey, Timestamp, encoding::digest, records::Outcome};

use crate::{calls::VISITOR, node::Node};

#[derive(Clone, Debug)]
pub(super) struct SeenHost {
    name: String,
    /// Of its profile, its boot and what another scheduler does with it.
    description: u64,
    state: HostState,
    gpus: Vec<(String, GpuState)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct SeenRequest {
    key: RequestKey,
    state: State,
    submitted: Timestamp,
    terms: u64,
    /// It is `booked` or `queued` by the clocks alone.
    is_waiting_booking: bool,
}

/// All that is worth an event when it changes.
fn terms(record: &Reservation) -> u64 {
    let grant = (&record.user, &record.gpus, record.ends, &record.idle, record.kept_until);
    digest(&(record.state, record.progress(), grant, &record.note, &record.job, &record.array))
}

impl Node {
    pub(super) fn log_request(&mut self, key: RequestKey) {
        let Some(entry) = self.view.current(key) else { return self.forget_request(key) };
        let keeper = entry.request.and_then(|request| request.keeping.taken_from).unwrap_or(entry.key.keeper);
        let record = self.present(&entry, None);
        let seen = SeenRequest {
            key: entry.key,
            state: record.state,
            submitted: record.submitted,
            terms: terms(&record),
            is_waiting_booking: record.booked_for.is_some()
                && matches!(record.state, State::Booked | State::Queued),
        };
        let booked_for = record.starts.filter(|_| record.state == State::Booked);
        let booking_at = booked_for.map(|starts| {
            self.now.uptime + self.local_time(entry.key.keeper, starts).millis_since(self.now.wall)
        });
        let last = self.feed.log.as_mut().and_then(|log| {
            log.booking_at = log.booking_at.into_iter().chain(booking_at).min();
            // A grant to a deputy's copy may have been seen before the copy, which says whose it is.
            let stray = (keeper != key.keeper).then(|| log.requests.remove(&key)).flatten();
            let filed = log.requests.insert(RequestKey { keeper, ..key }, seen);
            stray.filter(|stray| stray.state != State::Ended).or(filed)
        });
        if let Some(log) = &mut self.feed.log {
            // With its keeper's record gone, another request has taken its key.
            log.id += u64::from(
                last.is_some_and(|last| last.state != State::Ended && last.submitted != seen.submitted),
            );
        }
        // Its keeper repeats what its host said of the end. A refused `--now` that nobody saw wait is no event.
        let is_news = match last {
            Some(last) => {
                last.terms != seen.terms && (last.state, seen.state) != (State::Ended, State::Ended)
            }
            None => record.outcome != Some(Outcome::Refused),
        };
        if is_news {
            let was = last.map(|last| last.state);
            self.log(Happening::Reservation { reservation: Box::new(record), was }, Vec::new());
        }
    }

    fn forget_request(&mut self, key: RequestKey) {
        let Some(log) = &mut self.feed.log else { return };
        let with_id = RequestKey { keeper: PublicKey([0; 32]), ..key }..=RequestKey {
            keeper: PublicKey([255; 32]),
            ..key
        };
        let gone = log.requests.extract_if(with_id, |_, seen| seen.key == key);
        // Its keeper was removed, or forgot it while this host was away. Readers must start afresh.
        log.id += gone.filter(|(_, seen)| seen.state != State::Ended).count() as u64;
    }

    pub(super) fn log_bookings(&mut self) {
        let seen = self.feed.log.iter().flat_map(|log| log.requests.values());
        let booked: Vec<RequestKey> =
            seen.filter(|seen| seen.is_waiting_booking).map(|seen| seen.key).collect();
        booked.into_iter().for_each(|key| self.log_request(key));
    }

    pub(super) fn log_letter(&mut self, author: HostId, id: u64) {
        if self.feed.log.as_mut().is_some_and(|log| log.letters.insert((author, id)))
            && let Some(letter) = self.view.letter(author, id)
        {
            self.log(Happening::Message { message: crate::calls::mail_of(letter, true) }, letter.to.clone());
        }
    }

    pub(super) fn hosts_for_events(&self) -> impl Iterator<Item = HostStatus> {
        self.view.roster().hosts().map(|id| self.host_status(id, VISITOR)).chain(self.foreign_hosts())
    }

    pub(super) fn log_hosts(&mut self) {
        let Some(mut before) = self.feed.log.as_mut().map(|log| std::mem::take(&mut log.hosts)) else {
            return;
        };
        let (mut happenings, mut now) = (Vec::new(), std::collections::BTreeMap::new());
        for host in self.hosts_for_events() {
            let id = host.id;
            // A watched card never becomes free for this lab, so its changes come as new descriptions of its host.
            let (watched, granted) = host.gpus.split_at(host.managed_by.map_or(0, |_| host.gpus.len()));
            let holders = |gpu: &GpuStatus| gpu.holders.iter().map(|holder| holder.id).collect::<Vec<_>>();
            let watched: Vec<_> = watched.iter().map(|gpu| (gpu.state, holders(gpu))).collect();
            let boot = self.peers.get(&id).map(|peer| peer.boot);
            let seen = SeenHost {
                name: host.name.clone(),
                description: digest(&(self.view.profile(id), boot, host.managed_by, watched)),
                state: host.state,
                gpus: granted.iter().map(|gpu| (gpu.card.uuid.clone(), gpu.state)).collect(),
            };
            let last = before.remove(&id);
            if last.as_ref().is_none_or(|last| last.description != seen.description) {
                happenings.push(Happening::Host { host: Box::new(host.clone()) });
            }
            if let Some(last) = last {
                if last.state != host.state {
                    happenings.push(Happening::HostState {
                        host: host.name.clone(),
                        state: host.state,
                        was: last.state,
                    });
                }
                for gpu in host.gpus.into_iter().filter(|_| host.managed_by.is_none()) {
                    let (index, uuid, state, detail) = (gpu.card.index, gpu.card.uuid, gpu.state, gpu.detail);
                    if let Some(&(_, was)) =
                        last.gpus.iter().find(|(known, was)| *known == uuid && *was != state)
                    {
                        happenings.push(Happening::GpuState {
                            host: host.name.clone(),
                            index,
                            uuid,
                            state,
                            was,
                            detail,
                        });
                    }
                }
            }
            now.insert(id, seen);
        }
        happenings.extend(before.into_values().map(|gone| Happening::HostRemoved { host: gone.name }));
        happenings.into_iter().for_each(|happening| self.log(happening, Vec::new()));
        if let Some(log) = &mut self.feed.log {
            log.hosts = now;
        }
    }
}
