//! Whose a taken card is. `squeue` says how many GPUs a job asked for and never which it got, so a card has a
//! holder only if no other job could have it.

use std::collections::BTreeMap;

use gpushare_core::foreign::{ForeignHost, ForeignJob, Standing, Usage};
use gpushare_crdt::Timestamp;

use super::{base_state, gres, host_names, table};

/// Requests whose share on one host depends on how Slurm laid the job out.
const UNEVEN_COLUMNS: [&str; 3] = ["TRES_PER_JOB", "TRES_PER_TASK", "TRES_PER_SOCKET"];

/// GPUs of one model that a job has on each of its hosts. The count is `None` where that is uneven.
type Share<'a> = (Option<&'a str>, Option<usize>);

/// A job that has hosts, with GPUs or without.
#[derive(Debug)]
pub struct Running {
    pub(super) job: ForeignJob,
    pub(super) hosts: Vec<String>,
    pub(super) has_asked: bool,
    started: String,
}

impl Running {
    /// A job that is requeued keeps its id.
    pub(super) fn run(&self) -> (String, String) {
        (self.job.id.clone(), self.started.clone())
    }
}

/// From what `squeue` prints under a heading.
pub fn add_jobs(hosts: &mut [ForeignHost], text: &str) -> Result<Vec<Running>, String> {
    let mut running = Vec::new();
    let mut by_host: BTreeMap<String, Vec<(ForeignJob, Vec<Share>)>> =
        hosts.iter().map(|host| (host.name.clone(), Vec::new())).collect();
    for row in table::rows(text, &["JOBID", "USER", "TRES_PER_NODE", "NODELIST"])? {
        let even = gres::asked(row.get("TRES_PER_NODE")).map(|(model, count)| (model, Some(count)));
        let uneven = UNEVEN_COLUMNS.iter().flat_map(|column| gres::asked(row.get(column)));
        let mut shares: Vec<Share> = even.collect();
        if shares.is_empty() {
            shares.extend(uneven.filter(|(_, count)| *count > 0).map(|(model, _)| (model, None)));
        }
        shares.retain(|(_, count)| *count != Some(0));
        if row.get("NODELIST").is_empty() {
            continue;
        }
        let ends = row.get("END_TIME").parse::<i64>().ok().filter(|_| row.get("TIME_LIMIT") != "UNLIMITED");
        let job = ForeignJob {
            id: row.get("JOBID").into(),
            user: row.get("USER").into(),
            ends: ends.map(|seconds| Timestamp::from_millis(seconds.saturating_mul(1000))),
            cards: Vec::new(),
        };
        let (names, has_asked) = (host_names(row.get("NODELIST"))?, !shares.is_empty());
        for name in names.iter().filter(|_| has_asked) {
            by_host.get_mut(name).into_iter().for_each(|jobs| jobs.push((job.clone(), shares.clone())));
        }
        running.push(Running { job, hosts: names, has_asked, started: row.get("START_TIME").into() });
    }
    hosts.iter_mut().for_each(|host| assign(host, by_host.remove(&host.name).unwrap_or_default()));
    // Slurm may write these two while jobs still run there.
    for host in hosts.iter_mut().filter(|host| matches!(base_state(&host.state), "fail" | "inval")) {
        if running.iter().any(|job| job.hosts.contains(&host.name)) {
            host.standing = Standing::Draining;
        }
    }
    Ok(running)
}

fn assign(host: &mut ForeignHost, mut jobs: Vec<(ForeignJob, Vec<Share>)>) {
    for (card, index) in host.cards.iter().zip(0..).filter(|(card, _)| card.usage == Usage::Taken) {
        let may_have = |shares: &[Share]| {
            shares.iter().any(|(model, _)| gres::may_be_same(*model, card.model.as_deref()))
        };
        let mut candidates = jobs.iter_mut().filter(|(_, shares)| may_have(shares));
        if let (Some((job, _)), None) = (candidates.next(), candidates.next()) {
            job.cards.push(index);
        }
    }
    for (job, shares) in &mut jobs {
        // Then some are a job's that `squeue` hides, or that came or went after `sinfo` ran.
        if shares
            .iter()
            .map(|(_, count)| *count)
            .sum::<Option<usize>>()
            .is_some_and(|asked| asked != job.cards.len())
        {
            job.cards.clear();
        }
    }
    host.jobs = jobs.into_iter().map(|(job, _)| job).collect();
}
