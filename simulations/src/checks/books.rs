//! The reports at the end of a run, against the holdings that were seen during it.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_api::books::{HOUR_MS, Report};

use super::{Judge, Lease, Promise, Verdict};
use crate::{script::Host, world::CARD_MIB};

/// Shares are rounded to the millisecond, each by itself.
const ROUNDING_MS: f64 = 10.0;

/// A time in which a host's daemon could not be asked who holds its cards.
#[derive(Clone, Copy, Debug)]
pub struct Blackout {
    pub from: u64,
    pub until: u64,
    pub is_power_loss: bool,
    /// Then it lasts until the next daemon serves.
    pub is_restart: bool,
}

impl Judge {
    /// `report` is by user, for this host's `gpus` cards, and was made between those two times.
    pub fn books(
        &self,
        (host, gpus): (usize, usize),
        report: &Report,
        (asked_at, answered_at): (u64, u64),
        blackouts: &[Blackout],
    ) -> Verdict {
        let mishaps = &self.mishaps[host];
        // Across a reboot, only the wall clock tells how long the host was away.
        if mishaps.was_rolled_back || (mishaps.clock_was_wrong && mishaps.rebooted_at.is_some()) {
            return Ok(());
        }
        let mut bounds = BTreeMap::<&str, (f64, f64)>::new();
        for lease in self.leases.iter().filter(|lease| lease.host == host) {
            let (least, most) = bounds.entry(&lease.user).or_default();
            let (surely, perhaps) = self.gpus_counted(lease);
            let rounding = perhaps.fract().ceil();
            *least += surely * surely_held_ms(lease, asked_at, blackouts) as f64 - rounding;
            *most += perhaps * (lease.ended.unwrap_or(answered_at) - lease.since) as f64 + rounding;
        }
        // What was granted just before a crash may have run out before anyone saw it.
        let seen_again = |out: &Blackout| {
            mishaps
                .served_at
                .iter()
                .copied()
                .find(|&at| out.is_restart && at >= out.until)
                .unwrap_or(out.until)
        };
        let unseen_ms = gpus as u64
            * blackouts.iter().map(|out| seen_again(out).min(answered_at) - out.from).sum::<u64>();
        let counted = held_ms(report);
        for user in bounds.keys().chain(counted.keys()).collect::<BTreeSet<_>>() {
            let ((least, most), counted) =
                (bounds.get(user).copied().unwrap_or_default(), counted.get(user).copied().unwrap_or(0.0));
            if !(least - ROUNDING_MS..=most + unseen_ms as f64 + ROUNDING_MS).contains(&counted) {
                return Err(Promise::TrueBooks.broken(format!(
                    "the books of {} have {counted:.0} ms for {user}, who held from {least:.0} to {most:.0}",
                    Host(host)
                )));
            }
        }
        Ok(())
    }

    /// The least and the most. A part of a job on several hosts shows before it starts, and a job in a reservation
    /// counts only if it outlives that.
    fn gpus_counted(&self, lease: &Lease) -> (f64, f64) {
        let order = self.jobs.get(&lease.name).map(|job| &job.order);
        let part = order.and_then(|order| order.share_mib).map_or(1.0, |mib| mib as f64 / CARD_MIB as f64);
        let gpus = lease.cards.len() as f64 * part;
        (
            if order.is_some_and(|order| order.nodes.is_some() || order.inside.is_some()) {
                0.0
            } else {
                gpus
            },
            gpus,
        )
    }
}

fn surely_held_ms(lease: &Lease, now: u64, blackouts: &[Blackout]) -> u64 {
    let seen_to_end = lease.ended.unwrap_or(now);
    let mut during = blackouts.iter().filter(|out| (lease.since..=seen_to_end).contains(&out.from));
    match during.clone().map(|out| out.from).min() {
        // A command that goes with its machine counts up to the last draft.
        _ if during.any(|out| out.is_power_loss) => 0,
        Some(from) => from.max(lease.last_seen).saturating_sub(lease.first_seen),
        None => seen_to_end.saturating_sub(lease.first_seen),
    }
}

fn held_ms(report: &Report) -> BTreeMap<&str, f64> {
    let named = report.rows.iter().filter_map(|row| Some((row.name.as_deref()?, row)));
    named.map(|(name, row)| (name, row.held_hours * HOUR_MS as f64)).collect()
}

/// Each is with the host that gave it. What is still held may have added `slack_ms` between the first and the last.
pub fn alike(reports: &[(usize, Report)], slack_ms: u64) -> Verdict {
    let Some(((first_host, first), others)) = reports.split_first() else { return Ok(()) };
    let is_like_first = |other: &Report| {
        let (own, others) = (held_ms(first), held_ms(other));
        let of = |held: &BTreeMap<&str, f64>, user| held.get(user).copied().unwrap_or(0.0);
        let is_close = |user| (of(&own, user) - of(&others, user)).abs() <= slack_ms as f64;
        own.keys().chain(others.keys()).copied().all(is_close)
            && (first.total.jobs, first.total.waited_hours) == (other.total.jobs, other.total.waited_hours)
    };
    match others.iter().find(|(_, other)| !is_like_first(other)) {
        Some((host, other)) => Err(Promise::TrueBooks.broken(format!(
            "{} and {} give different reports:\n{first:?}\n{other:?}",
            Host(*first_host),
            Host(*host)
        ))),
        None => Ok(()),
    }
}
