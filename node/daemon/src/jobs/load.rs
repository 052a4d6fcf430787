//! What a command's processes use of the CPUs and the RAM right now.

use std::{
    collections::{BTreeMap, HashMap},
    thread,
    time::{Duration, Instant},
};

use gpushare_api::JobLoad;
use gpushare_crdt::records::Process;
use gpushare_runner::{
    procfs,
    tree::{Member, descendants_of_each, resident_mib},
};
use nix::unistd::{Pid, SysconfVar, sysconf};

/// Between the two looks. The kernel counts CPU time in hundredths of a second.
const INTERVAL: Duration = Duration::from_millis(400);

/// Of all that descends from each root. A thread's time goes to the core that it last ran on.
pub(super) fn measure(roots: &[Process]) -> Vec<JobLoad> {
    let trees =
        descendants_of_each(&roots.iter().map(|root| Pid::from_raw(root.pid as i32)).collect::<Vec<_>>());
    let before: Vec<_> = trees.iter().map(|members| (threads(members), Instant::now())).collect();
    thread::sleep(INTERVAL);
    trees.iter().zip(before).map(|(members, (before, began))| load_since(members, &before, began)).collect()
}

fn load_since(members: &[Member], before: &HashMap<u32, (u64, u32)>, began: Instant) -> JobLoad {
    let mut ticks: BTreeMap<u32, u64> = BTreeMap::new();
    for (thread, (used, core)) in threads(members) {
        *ticks.entry(core).or_default() +=
            used.saturating_sub(before.get(&thread).map_or(0, |(used, _)| *used));
    }
    let per_second = sysconf(SysconfVar::CLK_TCK).ok().flatten().unwrap_or(100) as f64;
    let percent = |ticks: u64| {
        (100.0 * ticks as f64 / per_second / began.elapsed().as_secs_f64()).min(100.0).round() as u32
    };
    JobLoad {
        processes: members.len() as u32,
        cpu_percent_by_core: ticks.into_iter().map(|(core, ticks)| (core, percent(ticks))).collect(),
        ram_mib: resident_mib(members),
    }
}

/// Each thread's CPU time and core.
fn threads(members: &[Member]) -> HashMap<u32, (u64, u32)> {
    let all = members.iter().flat_map(|member| procfs::threads(member.pid.as_raw() as u32));
    all.filter_map(|(thread, stat)| Some((thread, (stat.cpu_ticks, stat.core?)))).collect()
}
