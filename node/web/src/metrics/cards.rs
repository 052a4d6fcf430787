//! Each card's state, and who holds or uses it. Ids, notes and pids make no labels, since they never recur.

use gpushare_api::{
    GpuState::{Busy, Drained, Faulty, Free, Held, Unknown},
    GpuStatus, HostStatus,
    words::json_name,
};
use gpushare_crdt::Timestamp;

use super::text::{Exposition, MIB, Metric, seconds};

const COUNT: Metric = ("gpushare_gpus", "The host's cards that are in this state.");
const STATE: Metric = ("gpushare_gpu_state", "Always 1, with the card's state as a label.");
const HELD: Metric = ("gpushare_gpu_held_ratio", "How much of the card the user holds: 1, or a share.");
const ENDS: Metric = ("gpushare_gpu_hold_end_timestamp_seconds", "When the user's time on the card is up.");
const IDLE: Metric =
    ("gpushare_gpu_idle_seconds", "How long a held card that is marked as idle has been so.");
const PROCESSES: Metric =
    ("gpushare_gpu_process_memory_bytes", "What the user's processes have of the card.");
const MIG: Metric = ("gpushare_mig_memory_bytes", "A MIG instance's memory.");
const MIG_USED: Metric = ("gpushare_mig_memory_used_bytes", "A MIG instance's memory that is in use.");

pub fn write(out: &mut Exposition, hostname: &str, host: &HostStatus, now: Timestamp) {
    for state in [Free, Held, Busy, Unknown, Faulty, Drained] {
        let count = host.gpus.iter().filter(|gpu| gpu.state == state).count();
        out.add(COUNT, &[("hostname", hostname), ("state", &json_name(&state))], count as f64);
    }
    for gpu in &host.gpus {
        write_card(out, hostname, gpu, now);
    }
}

fn write_card(out: &mut Exposition, hostname: &str, gpu: &GpuStatus, now: Timestamp) {
    let index = gpu.card.index.to_string();
    let (host, card) = (("hostname", hostname), ("gpu", index.as_str()));
    out.set(STATE, &[host, card, ("state", &json_name(&gpu.state))], Some(1));
    for holder in &gpu.holders {
        let labels = [host, card, ("user", &holder.user)];
        let share = holder.share_mib.zip(gpu.card.memory_total_mib);
        out.add(HELD, &labels, share.map_or(1.0, |(mib, total)| (mib as f64 / total as f64).min(1.0)));
        if let Some(ends) = holder.ends {
            out.raise(ENDS, &labels, (ends.millis() / 1000) as f64);
        }
        if let Some(idle) = &holder.idle {
            out.raise(IDLE, &labels, seconds(now.millis_since(idle.since)));
        }
    }
    for process in &gpu.processes {
        if let Some(mib) = process.memory_mib {
            let user = ("user", process.user.as_deref().unwrap_or_default());
            out.add(PROCESSES, &[host, card, user], mib as f64 * MIB);
        }
    }
    for instance in &gpu.mig_instances {
        let number = instance.index.to_string();
        let labels = [host, card, ("mig", &number)];
        out.set(MIG, &labels, instance.memory_total_mib.map(|mib| mib as f64 * MIB));
        out.set(MIG_USED, &labels, instance.memory_used_mib.map(|mib| mib as f64 * MIB));
    }
}
