//! The host's CPU and RAM.

use std::time::{Duration, Instant};

use gpushare_api::telemetry::{MachineLoad, TopProcess};
use gpushare_crdt::records::Machine;
use sysinfo::{CpuRefreshKind, MemoryRefreshKind, System};

use super::{
    names::Names,
    tidy::{self, MIB},
};
use crate::procfs;

/// The least time between scans for the process that uses most RAM.
const SCAN_PERIOD: Duration = Duration::from_secs(30);
/// A scan is followed by a rest this many times as long, so that scans cost at most 0.1% of a core...
const SCAN_REST: u32 = 1000;
/// ...up to this, since a scan can also be slow because the host is overloaded.
const LONGEST_SCAN_PERIOD: Duration = Duration::from_secs(300);

pub struct Gauges {
    system: Option<System>,
    machine: Machine,
    load: MachineLoad,
    /// CPU use is the difference between two looks.
    looked_before: bool,
    next_scan: Instant,
    ram_at_scan_mib: u64,
}

impl Gauges {
    pub fn new() -> Self {
        let mut system = System::new().ok();
        let mut machine = Machine::default();
        if let Some(system) = &mut system {
            system.refresh_cpu_list(CpuRefreshKind::nothing());
            machine.cpu_model = system.cpus().first().and_then(|cpu| tidy::text(cpu.brand()));
            machine.cpu_count = u32::try_from(system.cpus().len()).ok().filter(|&count| count > 0);
        }
        Self {
            system,
            machine,
            load: MachineLoad::default(),
            looked_before: false,
            next_scan: Instant::now(),
            ram_at_scan_mib: 0,
        }
    }

    pub fn figures(&self) -> (Machine, MachineLoad) {
        (self.machine.clone(), self.load.clone())
    }

    pub fn refresh(&mut self, names: &mut Names) {
        if let Some(system) = &mut self.system {
            system.refresh_cpu_usage();
            system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
            let cpu = system.global_cpu_usage();
            self.load.cpu_percent =
                (self.looked_before && cpu.is_finite()).then(|| cpu.clamp(0.0, 100.0).round());
            self.machine.ram_total_mib = Some(system.total_memory() / MIB).filter(|&total| total > 0);
            self.load.ram_used_mib = self.machine.ram_total_mib.map(|_| system.used_memory() / MIB);
            self.looked_before = true;
        }
        self.load.load_average = System::load_average().ok().map(|average| average.one as f32);

        let began = Instant::now();
        // Whatever has just taken much RAM is the process that an alarm must name.
        let (used, total) = self.load.ram_used_mib.zip(self.machine.ram_total_mib).unwrap_or_default();
        if began >= self.next_scan || used > self.ram_at_scan_mib + total / 20 {
            self.ram_at_scan_mib = used;
            let largest = largest_process();
            self.next_scan = began + (began.elapsed() * SCAN_REST).clamp(SCAN_PERIOD, LONGEST_SCAN_PERIOD);
            self.load.top_process = largest.map(|(pid, pages)| TopProcess {
                pid,
                user: procfs::owner(pid).map(|owner| names.of(owner.real)),
                name: tidy::line(&procfs::program(pid).unwrap_or_default()),
                ram_mib: pages.saturating_mul(procfs::page_bytes()) / MIB,
            });
        }
    }
}

/// One short file per process and nothing kept, where sysinfo would hold a record of each.
fn largest_process() -> Option<(u32, u64)> {
    procfs::pids().filter_map(|pid| Some((pid, procfs::resident_pages(pid)?))).max_by_key(|&(_, pages)| pages)
}
