//! Which cards a job got, where `sinfo` and `squeue` leave that open. `scontrol` says it, for one job at a time:
//! a job's name may hold line breaks, so in a list of jobs any user could forge another's lines.

use std::collections::{BTreeMap, BTreeSet};

use gpushare_core::foreign::{ForeignHost, ForeignJob, Usage};

use super::{gres, holders::Running, host_names};
use crate::foreign::commands::{Trouble, optional};

/// The other jobs wait for a later look.
const QUESTIONS_PER_LOOK: usize = 64;
const FAILURES_PER_LOOK: usize = 2;

/// One job's cards, by host.
type Places = BTreeMap<String, Vec<u32>>;

/// A job keeps its cards while it runs, so it is asked about once.
#[derive(Default)]
pub struct Placements(BTreeMap<(String, String), Places>);

impl Placements {
    /// `ask` gives what `scontrol --details show job` prints for an id.
    pub fn settle(
        &mut self,
        hosts: &mut [ForeignHost],
        running: &[Running],
        mut ask: impl FnMut(&str) -> Result<String, Trouble>,
    ) -> Result<(), Trouble> {
        let runs: BTreeSet<_> = running.iter().map(Running::run).collect();
        self.0.retain(|run, _| runs.contains(run));
        let in_doubt = hosts.iter().filter(|host| is_in_doubt(host));
        let mut on_host: BTreeMap<String, Vec<&Running>> =
            in_doubt.map(|host| (host.name.clone(), Vec::new())).collect();
        let mut unasked = Vec::new();
        for job in running {
            job.hosts.iter().for_each(|name| on_host.get_mut(name).into_iter().for_each(|on| on.push(job)));
            if job.hosts.iter().any(|name| on_host.contains_key(name)) && !self.0.contains_key(&job.run()) {
                unasked.push(job);
            }
        }
        // A job that asked for none has GPUs only if it has the whole host.
        unasked.sort_by_key(|job| !job.has_asked);
        let mut failures = 0;
        for job in unasked.into_iter().take(QUESTIONS_PER_LOOK) {
            match optional(ask(&job.job.id))? {
                Some(text) => drop(self.0.insert(job.run(), places(&text, &job.hosts))),
                None if failures + 1 == FAILURES_PER_LOOK => break,
                None => failures += 1,
            }
        }
        for host in hosts {
            let jobs = on_host.remove(&host.name).unwrap_or_default().into_iter().filter_map(|job| {
                let cards = self.0.get(&job.run())?.get(&host.name)?.clone();
                Some(ForeignJob { cards, ..job.job.clone() })
            });
            let placed = jobs.collect();
            place(host, placed);
        }
        Ok(())
    }
}

fn taken(host: &ForeignHost) -> impl Iterator<Item = u32> {
    host.cards.iter().zip(0..).filter(|(card, _)| card.usage == Usage::Taken).map(|(_, index)| index)
}

fn is_in_doubt(host: &ForeignHost) -> bool {
    host.is_counted || taken(host).any(|index| host.jobs.iter().all(|job| !job.cards.contains(&index)))
}

/// From lines like `Nodes=node[1-2] CPU_IDs=0 Mem=0 GRES=gpu:a100:2(IDX:0-1)`. Slurm prints each of the job's
/// hosts once, so anything else has a forged line in it.
fn places(text: &str, hosts: &[String]) -> Places {
    let mut unseen: BTreeSet<&String> = hosts.iter().collect();
    let mut places = Places::new();
    for line in text.lines().filter_map(|line| line.trim_start().strip_prefix("Nodes=")) {
        let mut words = line.split(' ');
        let names = host_names(words.next().unwrap_or_default()).unwrap_or_default();
        if names.is_empty() || !names.iter().all(|name| unseen.remove(name)) {
            return Places::new();
        }
        if let Some(cards) = words.find_map(|word| word.strip_prefix("GRES=")).and_then(gres::numbered) {
            places.extend(names.into_iter().map(|name| (name, cards.clone())));
        }
    }
    places
}

fn place(host: &mut ForeignHost, mut placed: Vec<ForeignJob>) {
    let mut claims = BTreeMap::<u32, usize>::new();
    placed.iter().flat_map(|job| &job.cards).for_each(|&index| *claims.entry(index).or_default() += 1);
    if host.is_counted {
        // The taken ones were put first for want of their numbers.
        let are_alike = host.cards.iter().all(|card| card.model == host.cards[0].model);
        let are_all_known = claims.len() == taken(host).count()
            && claims.keys().all(|&index| (index as usize) < host.cards.len())
            && host.cards.iter().all(|card| card.usage != Usage::Unknown);
        if !are_alike || !are_all_known {
            return;
        }
        for (card, index) in host.cards.iter_mut().zip(0..) {
            card.usage = if claims.contains_key(&index) { Usage::Taken } else { Usage::Unused };
        }
        host.jobs.clear();
        host.is_counted = false;
    }
    host.jobs.retain(|job| placed.iter().all(|known| known.id != job.id));
    host.jobs.iter_mut().for_each(|job| job.cards.retain(|index| !claims.contains_key(index)));
    placed.retain(|job| !job.cards.is_empty());
    // Two jobs have one card under gang scheduling, or when one ended during the look.
    let taken: BTreeSet<u32> = taken(host).collect();
    placed.iter_mut().for_each(|job| job.cards.retain(|index| claims[index] == 1 && taken.contains(index)));
    host.jobs.extend(placed);
}
