//! Slurm: `sinfo` for the hosts and their cards, `squeue` for whose they are, and `scontrol` for the rest.

pub mod gres;
mod holders;
mod placements;
mod table;

use std::collections::BTreeMap;

use gpushare_api::parse;
use gpushare_core::foreign::{ForeignHost, Standing};
pub use holders::add_jobs;
pub use placements::Placements;

use super::{
    Cluster,
    commands::{Commands, Trouble},
};

/// A width would cut values off, and a separator in its place does not. The reason is last since it may hold one.
const NODE_COLUMNS: &str = "NodeList:|,Gres:|,GresUsed:|,StateLong:|,Reason:|";
/// No job's name is asked for: with a line break in it, any user could forge a row.
const JOB_COLUMNS: &str = "JobArrayID:|,UserName:|,StartTime:|,EndTime:|,TimeLimit:|,tres-per-node:|,tres-per-job:|,tres-per-task:|,tres-per-socket:|,NodeList:|";
const JOB_STATES: &str = "running,suspended,stopped,configuring,completing";
/// Hosts in one `scontrol`, so that no argument passes the kernel's limit.
const HOSTS_PER_UPDATE: usize = 256;

#[derive(Default)]
pub(super) struct Slurm {
    placements: Placements,
}

impl Cluster for Slurm {
    fn look(&mut self, commands: &Commands) -> Result<Vec<ForeignHost>, Trouble> {
        let mut hosts = sinfo(commands)?;
        let arguments = ["--all", "--states", JOB_STATES, "--Format", JOB_COLUMNS];
        let running = commands.read("squeue", &arguments, |text| add_jobs(&mut hosts, text))?;
        self.placements.settle(&mut hosts, &running, |id| {
            commands.read("scontrol", &["--details", "show", "job", id], |text| Ok(text.to_owned()))
        })?;
        Ok(hosts)
    }

    fn drain(&self, commands: &Commands, hosts: &[String], reason: &str) -> Result<(), Trouble> {
        // `scontrol` takes one quote off each end, which would otherwise be the reason's own.
        update(commands, hosts, &["State=DRAIN", &format!("Reason=\"{reason}\"")])
    }

    /// Slurm refuses to resume a host that is in service, and then skips the rest of the list.
    fn resume(&self, commands: &Commands, hosts: &[String]) -> Result<(), Trouble> {
        let is_out = |host: &ForeignHost| {
            matches!(host.standing, Standing::Draining | Standing::Drained)
                || matches!(base_state(&host.state), "down" | "inval")
        };
        let out = sinfo(commands)?.into_iter().filter(|host| is_out(host) && hosts.contains(&host.name));
        update(commands, &out.map(|host| host.name).collect::<Vec<_>>(), &["State=RESUME"])
    }
}

fn sinfo(commands: &Commands) -> Result<Vec<ForeignHost>, Trouble> {
    commands.read("sinfo", &["--all", "--Node", "--Format", NODE_COLUMNS], hosts)
}

fn update(commands: &Commands, hosts: &[String], settings: &[&str]) -> Result<(), Trouble> {
    hosts.chunks(HOSTS_PER_UPDATE).try_for_each(|hosts| {
        let names = format!("NodeName={}", hosts.join(","));
        commands.change("scontrol", &[&["update", &names], settings].concat())
    })
}

/// From what `sinfo` prints under a heading. A host is listed once, however many partitions it is in.
pub fn hosts(text: &str) -> Result<Vec<ForeignHost>, String> {
    let mut hosts = BTreeMap::new();
    for row in table::rows(text, &["NODELIST", "GRES", "GRES_USED", "STATE"])? {
        let state = row.get("STATE").to_lowercase();
        let (cards, is_counted) = gres::cards(row.get("GRES"), row.get("GRES_USED"))?;
        let reason = Some(row.get("REASON")).filter(|reason| !matches!(*reason, "" | "none" | "(null)"));
        let host = ForeignHost {
            standing: standing(&state),
            state,
            reason: reason.map(String::from),
            cards,
            is_counted,
            ..ForeignHost::default()
        };
        for name in host_names(row.get("NODELIST"))? {
            hosts.entry(name.clone()).or_insert_with(|| ForeignHost { name, ..host.clone() });
        }
        if hosts.len() > table::ROWS {
            return Err(format!("it lists more than {} hosts", table::ROWS));
        }
    }
    Ok(hosts.into_values().collect())
}

fn host_names(list: &str) -> Result<Vec<String>, String> {
    parse::host_names(list).map_err(|failure| failure.cause)
}

/// Without the flags, which are one sign each.
fn base_state(state: &str) -> &str {
    state.trim_end_matches(|c: char| !c.is_ascii_alphabetic())
}

/// From the long or the short word.
fn standing(state: &str) -> Standing {
    let base = base_state(state);
    let flags = &state[base.len()..];
    match base {
        "drained" | "drain" | "fail" | "inval" => Standing::Drained,
        "draining" | "drng" | "failing" | "failg" => Standing::Draining,
        "down" | "unknown" | "unk" => Standing::Down,
        _ if flags.contains('*') => Standing::Down,
        // It is in maintenance, or a reboot is on its way.
        _ if flags.contains(['$', '@', '^']) => Standing::Closed,
        "idle" | "mixed" | "mix" | "allocated" | "alloc" | "completing" | "comp" | "planned" | "plnd" => {
            Standing::Open
        }
        _ => Standing::Closed,
    }
}
