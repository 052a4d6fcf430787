//! Torque: `pbsnodes` for the hosts and their cards, and `qstat` for whose they are.

use std::collections::BTreeMap;

use gpushare_api::parse;
use gpushare_core::foreign::{ForeignCard, ForeignHost, ForeignJob, Standing, Usage};
use gpushare_crdt::records::is_same_host;
use gpushare_crdt::{Timestamp, limits::GPUS_PER_HOST};
use roxmltree::Node;

use super::{
    Cluster,
    commands::{Commands, Trouble, optional},
    leading_count, xml,
};

pub(super) struct Torque;

impl Cluster for Torque {
    fn look(&mut self, commands: &Commands) -> Result<Vec<ForeignHost>, Trouble> {
        let nodes = commands.read("pbsnodes", &["-x"], |text| Ok(text.to_owned()))?;
        let jobs = optional(commands.read("qstat", &["-x", "-t"], jobs))?.unwrap_or_default();
        hosts(&nodes, &jobs).map_err(|why| Trouble::unreadable("pbsnodes", &why))
    }

    fn drain(&self, commands: &Commands, hosts: &[String], reason: &str) -> Result<(), Trouble> {
        mark(commands, "-o", reason, hosts)
    }

    fn resume(&self, commands: &Commands, hosts: &[String]) -> Result<(), Trouble> {
        mark(commands, "-c", "", hosts)
    }
}

/// `pbsnodes -o` exits with 0 when the server refuses.
fn mark(commands: &Commands, flag: &str, note: &str, hosts: &[String]) -> Result<(), Trouble> {
    let arguments: Vec<&str> =
        [flag, "-N", note].into_iter().chain(hosts.iter().map(String::as_str)).collect();
    commands.change_quietly("pbsnodes", &arguments)
}

/// By job number, each job with its cards on one host.
pub type Jobs = BTreeMap<String, Vec<(String, ForeignJob)>>;

/// From `qstat -x`, which prints nothing when there are no jobs.
pub fn jobs(text: &str) -> Result<Jobs, String> {
    if text.trim().is_empty() {
        return Ok(Jobs::new());
    }
    let document = xml::document(text, "Data")?;
    let running =
        xml::children(document.root_element(), "Job").filter(|job| xml::text(*job, "job_state") != Some("C"));
    Ok(running.filter_map(job).collect())
}

fn job(job: Node) -> Option<(String, Vec<(String, ForeignJob)>)> {
    let id = number(xml::text(job, "Job_Id")?);
    let owner = xml::text(job, "Job_Owner")?;
    let user = owner.rsplit_once('@').map_or(owner, |(user, _host)| user);
    let ends = || {
        let started =
            Timestamp::from_millis(xml::text(job, "start_time")?.parse::<i64>().ok()?.checked_mul(1000)?);
        let limit = xml::text(xml::children(job, "Resource_List").next()?, "walltime")?;
        Some(started.plus_seconds(parse::length(limit).ok()?))
    };
    // As `node1-gpu/1+node1-gpu/0+node2-gpu/0`.
    let mut cards = BTreeMap::<&str, Vec<u32>>::new();
    for card in xml::text(job, "exec_gpus").into_iter().flat_map(|cards| cards.split('+')) {
        let (host, index) = card.rsplit_once("-gpu/")?;
        cards.entry(host).or_default().push(index.parse().ok()?);
    }
    let part = |(host, cards): (&str, _)| {
        (host.to_owned(), ForeignJob { id: id.into(), user: user.into(), ends: ends(), cards })
    };
    Some((id.into(), cards.into_iter().map(part).collect()))
}

/// Without the server's name.
fn number(id: &str) -> &str {
    id.split_once('.').map_or(id, |(number, _server)| number)
}

/// From `pbsnodes -x`.
pub fn hosts(text: &str, jobs: &Jobs) -> Result<Vec<ForeignHost>, String> {
    let document = xml::document(text, "Data")?;
    xml::children(document.root_element(), "Node").map(|node| host(node, jobs)).collect()
}

fn host(node: Node, known: &Jobs) -> Result<ForeignHost, String> {
    let name = xml::text(node, "name").ok_or("a node has no name")?;
    let state = xml::text(node, "state").ok_or_else(|| format!("{} has no state", parse::quote(name)))?;
    let count = xml::text(node, "gpus").map_or(Ok(0), str::parse::<usize>);
    let count = count.map_err(|_| format!("{} has no number of GPUs", parse::quote(name)))?;

    // As `0-3,6/17.server,4/18.server`: the cores that each job has.
    let slots = xml::text(node, "jobs").unwrap_or_default().split(',');
    let mut running: Vec<&str> =
        slots.filter_map(|slot| Some(number(slot.split_once('/')?.1.trim()))).collect();
    running.sort_unstable();
    running.dedup();
    let parts = running.iter().filter_map(|&id| known.get(id)).flatten();
    let mut jobs: Vec<ForeignJob> =
        parts.filter(|(host, _)| is_same_host(host, name)).map(|(_, job)| job.clone()).collect();

    // A server that was built without NVIDIA's library has no `gpu_status`, and only the jobs tell.
    let are_all_known = running.iter().all(|&id| known.contains_key(id));
    let usage = if are_all_known { Usage::Unused } else { Usage::Unknown };
    let mut cards = vec![ForeignCard { model: None, usage }; count.min(GPUS_PER_HOST)];
    for status in xml::text(node, "gpu_status").unwrap_or_default().split("gpu[").skip(1) {
        let Some(card) = leading_count(status).and_then(|index| cards.get_mut(index)) else { continue };
        let field = |key: &str| status.split([';', ',']).find_map(|field| Some(field.split_once(key)?.1));
        card.model = field("gpu_product_name=").map(String::from);
        card.usage = match field("gpu_state=") {
            Some("Unallocated") => Usage::Unused,
            Some("Shared" | "Exclusive") => Usage::Taken,
            Some(_) => Usage::Unknown,
            None => card.usage,
        };
    }
    jobs.iter_mut().for_each(|job| job.cards.retain(|&index| (index as usize) < cards.len()));
    for &index in jobs.iter().flat_map(|job| &job.cards) {
        cards.get_mut(index as usize).into_iter().for_each(|card| card.usage = Usage::Taken);
    }

    let is = |words: &[&str]| state.split(',').any(|word| words.contains(&word.trim()));
    let standing = match is(&["offline"]) {
        true if running.is_empty() => Standing::Drained,
        true => Standing::Draining,
        false if is(&["down", "unknown", "state-unknown"]) => Standing::Down,
        false if is(&["free", "busy", "job-exclusive", "job-sharing", "time-shared"]) => Standing::Open,
        false => Standing::Closed,
    };
    let reason = xml::text(node, "note").map(String::from);
    Ok(ForeignHost {
        name: name.into(),
        standing,
        state: state.into(),
        reason,
        cards,
        is_counted: false,
        jobs,
    })
}
