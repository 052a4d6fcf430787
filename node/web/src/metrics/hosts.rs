//! A host's state, CPU and RAM.

use std::collections::BTreeSet;

use gpushare_api::{HostState, HostStatus, words::json_name};

use super::text::{Exposition, MIB, Metric};

const INFO: Metric = ("gpushare_host_info", "Always 1, with the host's versions as labels.");
const STATE: Metric = ("gpushare_host_state", "1 for the state that the host is in, and 0 for the others.");
const SILENT: Metric = ("gpushare_host_silent_seconds", "How long a silent host has been so.");
const CPUS: Metric = ("gpushare_host_cpus", "The host's logical processors.");
const CPU_BUSY: Metric = ("gpushare_host_cpu_busy_ratio", "How busy they are together, from 0 to 1.");
const LOAD: Metric = ("gpushare_host_load_average", "The load average over a minute.");
const RAM: Metric = ("gpushare_host_memory_bytes", "The host's RAM.");
const RAM_USED: Metric = ("gpushare_host_memory_used_bytes", "The host's RAM that is in use.");

/// With the value of the label `hostname`. Both sides of a partition may have given out one name.
pub fn labelled(hosts: &[HostStatus]) -> Vec<(String, &HostStatus)> {
    let mut taken = BTreeSet::new();
    let label = |host: &HostStatus| match taken.insert(host.name.clone()) {
        true => host.name.clone(),
        false => format!("{}#{}", host.name, host.id.short()),
    };
    hosts.iter().map(label).zip(hosts).collect()
}

pub fn write(out: &mut Exposition, hostname: &str, host: &HostStatus) {
    let name = ("hostname", hostname);
    let info = [
        name,
        ("version", host.version.as_deref().unwrap_or_default()),
        ("driver_version", host.driver.driver_version.as_deref().unwrap_or_default()),
        ("cuda_version", host.driver.cuda_version.as_deref().unwrap_or_default()),
        ("simulated", if host.simulated { "true" } else { "false" }),
    ];
    out.add(INFO, &info, 1);
    for state in [HostState::Up, HostState::Silent, HostState::Draining, HostState::Drained] {
        out.add(STATE, &[name, ("state", &json_name(&state))], host.state == state);
    }
    out.set(SILENT, &[name], host.silent_for_s.map(|seconds| seconds as f64));
    out.set(CPUS, &[name], host.machine.cpu_count);
    out.set(CPU_BUSY, &[name], host.load.cpu_percent.map(|percent| percent / 100.0));
    out.set(LOAD, &[name], host.load.load_average);
    out.set(RAM, &[name], host.machine.ram_total_mib.map(|mib| mib as f64 * MIB));
    out.set(RAM_USED, &[name], host.load.ram_used_mib.map(|mib| mib as f64 * MIB));
}
