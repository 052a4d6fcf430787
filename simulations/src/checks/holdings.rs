//! Checks on who holds a host's GPUs, made after each of its writes.

use std::collections::BTreeMap;

use gpushare_api::GpuStatus;
use gpushare_crdt::RequestId;

use super::{Judge, Lease, Promise, Verdict, name_in};
use crate::{script::Host, world::Gpu};

/// After a reboot a length is measured by the wall clock, which a grant follows only to within a few seconds.
const REBOOT_SLACK_MS: u64 = 8000;

impl Judge {
    /// Returns the places in `leases` of those that ended or began. One that loses some cards does both.
    pub fn holdings(
        &mut self,
        now: u64,
        host: usize,
        since: u64,
        shown: &[GpuStatus],
        real: &[Gpu],
    ) -> Result<Vec<usize>, super::Violation> {
        let mut held: BTreeMap<(RequestId, &str, &str), Vec<u32>> = BTreeMap::new();
        for gpu in shown {
            if let [first, second, ..] = &gpu.holders[..]
                && !self.may_share(&gpu.holders)
            {
                let (first, second) = (name_in(first.note.as_deref()), name_in(second.note.as_deref()));
                return Err(Promise::NeverTwice.broken(format!(
                    "{}:{} is held by {first} and {second}",
                    Host(host),
                    gpu.card.index
                )));
            }
            for holder in &gpu.holders {
                held.entry((holder.id, name_in(holder.note.as_deref()), &holder.user))
                    .or_default()
                    .push(gpu.card.index);
            }
        }
        self.check_jobs_are_covered(host, shown)?;

        let mut changed = Vec::new();
        for at in 0..self.leases.len() {
            let lease = &mut self.leases[at];
            if lease.host != host || lease.ended.is_some() {
                continue;
            }
            let key = (lease.id, lease.name.as_str(), lease.user.as_str());
            match held.iter().position(|(shown, cards)| *shown == key && *cards == lease.cards) {
                Some(_) => {
                    let id = lease.id;
                    lease.last_seen = now;
                    held.retain(|(shown, _, _), _| *shown != id);
                }
                None => {
                    let is_rest = |(shown, cards): &(&(RequestId, &str, &str), &Vec<u32>)| {
                        **shown == key && cards.iter().all(|card| lease.cards.contains(card))
                    };
                    let rest = held.iter().find(is_rest).map(|(_, cards)| cards.clone());
                    let rest = rest.filter(|_| self.claims.contains_key(&lease.name));
                    lease.ended = Some(now);
                    changed.push(at);
                    let lease = self.leases[at].clone();
                    let Some(cards) = rest else {
                        self.check_ending(now, &lease, real)?;
                        continue;
                    };
                    let taken: Vec<u32> =
                        lease.cards.iter().copied().filter(|card| !cards.contains(card)).collect();
                    self.check_hand_over(now, &lease, &taken, real)?;
                    held.retain(|(shown, _, _), _| *shown != lease.id);
                    changed.push(self.leases.len());
                    self.leases.push(Lease { cards, first_seen: now, last_seen: now, ended: None, ..lease });
                }
            }
        }
        for ((id, name, user), cards) in held {
            let lease = Lease {
                name: name.into(),
                user: user.into(),
                id,
                host,
                cards,
                since,
                first_seen: now,
                last_seen: now,
                ended: None,
            };
            self.check_beginning(&lease, real)?;
            if self.jobs.get(name).is_none_or(|job| job.order.inside.is_none()) {
                self.check_cards_were_in_service(&lease)?;
            }
            changed.push(self.leases.len());
            self.leases.push(lease);
        }
        Ok(changed)
    }

    /// A holder keeps the cards until their time is up or they give them back.
    fn check_ending(&self, now: u64, lease: &Lease, real: &[Gpu]) -> Verdict {
        // A job is judged by its processes.
        let (Some(claim), mishaps) = (self.claims.get(&lease.name), &self.mishaps[lease.host]) else {
            return Ok(());
        };
        let has_rebooted = mishaps.rebooted_at.is_some_and(|at| at >= lease.since);
        let promised_until = lease.since + (claim.order.seconds + claim.seconds_extended) * 1000;
        let time_is_up = match has_rebooted {
            true => mishaps.clock_was_wrong || now + REBOOT_SLACK_MS >= promised_until,
            false => now >= promised_until,
        };
        let (name, host) = (&lease.name, Host(lease.host));
        match claim.order.command_seconds {
            _ if claim.may_end || self.is_excused(claim) => Ok(()),
            Some(_) => {
                Err(Promise::NeverTwice
                    .broken(format!("{name} lost its cards on {host} while its command ran")))
            }
            None if time_is_up => Ok(()),
            None if self.idle_seconds.is_some() => self.check_hand_over(now, lease, &lease.cards, real),
            None => {
                let early = (promised_until - now) as f64 / 1000.0;
                Err(Promise::Durable.broken(format!(
                    "{name} lost its cards on {host} {early:.1} s early, and nobody released them"
                )))
            }
        }
    }

    fn check_beginning(&self, lease: &Lease, real: &[Gpu]) -> Verdict {
        let (name, host) = (&lease.name, Host(lease.host));
        if let Some(job) = self.jobs.get(name).filter(|job| job.order.user == lease.user) {
            let is_on_held_cards = job.order.inside.is_some() || job.order.share_mib.is_some();
            return if is_on_held_cards || self.mishaps[lease.host].is_excused {
                Ok(())
            } else {
                self.check_cards_were_fit(lease, real)
            };
        }
        let Some(claim) = self.claims.get(name).filter(|claim| claim.order.user == lease.user) else {
            return Err(Promise::MembersOnly
                .broken(format!("{host} granted `{name}` to {}, who never asked for it", lease.user)));
        };
        let order = &claim.order;
        let place = if order.command_seconds.is_some() { Some(order.via) } else { order.on };
        // What was left after a hand-over comes back like that with a ledger that was lost.
        let is_back = self.mishaps[lease.host].was_rolled_back
            && self.leases.iter().any(|earlier| {
                (earlier.id, earlier.host, &earlier.cards) == (lease.id, lease.host, &lease.cards)
            });
        if (lease.cards.len() != order.gpus as usize && !is_back) || place.is_some_and(|place| place != host)
        {
            return Err(Promise::NeverTwice.broken(format!(
                "{name} was granted {host}:{:?}, which is not what it asked for",
                lease.cards
            )));
        }
        if self.is_excused(claim) || self.mishaps[lease.host].is_excused {
            return Ok(());
        }
        if let Some(first) = self.leases.iter().find(|earlier| earlier.name == *name) {
            return Err(Promise::AtMostOnce
                .broken(format!("{name} was granted on {}, and now again on {host}", Host(first.host))));
        }
        if self.told_ended.contains(name) {
            return Err(Promise::Durable
                .broken(format!("{name} was granted on {host} after its owner was told that it had ended")));
        }
        self.check_booked_start(claim, lease)?;
        self.check_cards_were_fit(lease, real)
    }

    fn check_cards_were_fit(&self, lease: &Lease, real: &[Gpu]) -> Verdict {
        let (name, host) = (&lease.name, Host(lease.host));
        for &card in &lease.cards {
            let gpu = &real[card as usize];
            let before = self
                .leases
                .iter()
                .rev()
                .find(|other| other.host == lease.host && other.cards.contains(&card));
            // A card that changes hands is read again first, so a process from its last holder's time is seen.
            let was_left_unfit =
                gpu.unfit_since.zip(before).is_some_and(|(unfit, before)| unfit < before.last_seen);
            if was_left_unfit || gpu.known_unfit_since.is_some_and(|known| known < lease.since) {
                return Err(Promise::UnknownIsNotFree
                    .broken(format!("{name} was granted {host}:{card}, which was busy or faulty")));
            }
        }
        Ok(())
    }

    /// A daemon has signalled a command's processes.
    pub fn stopped(&self, name: &str) -> Verdict {
        match self.claims[name].may_stop {
            true => Ok(()),
            false => Err(Promise::NothingKilled
                .broken(format!("{name}'s command was stopped, and its owner never cancelled it"))),
        }
    }
}
