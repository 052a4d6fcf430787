//! What the fake driver has and how it misbehaves. The file is this, as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const INVALID_ARGUMENT: u32 = 2;
pub const NOT_SUPPORTED: u32 = 3;
pub const NO_PERMISSION: u32 = 4;
pub const NOT_FOUND: u32 = 6;
pub const INSUFFICIENT_SIZE: u32 = 7;
pub const DRIVER_NOT_LOADED: u32 = 9;
pub const TIMEOUT: u32 = 10;
pub const GPU_LOST: u32 = 15;
pub const RESET_REQUIRED: u32 = 16;
pub const VERSION_MISMATCH: u32 = 18;
pub const UNKNOWN: u32 = 999;

/// A fault strikes every call whose C name contains its key, so the empty key strikes all.
pub type Faults = BTreeMap<String, Fault>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Error(u32),
    /// Blocks until the scenario no longer says so.
    Hang,
    Crash,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scenario {
    pub driver_version: String,
    /// 12040 is 12.4.
    pub cuda_version: i32,
    /// The `_v3` process calls write 32-byte records, as three of the 535 drivers do.
    pub long_v3_records: bool,
    /// It is read only once, and a wait for events lasts its whole time. So a benchmark does not measure the fake.
    pub never_changes: bool,
    /// For calls that name no card.
    pub faults: Faults,
    pub cards: Vec<Card>,
}

impl Scenario {
    pub fn idle(cards: u32) -> Self {
        Self {
            driver_version: "550.54.15".into(),
            cuda_version: 12040,
            long_v3_records: false,
            never_changes: false,
            faults: Faults::new(),
            cards: (0..cards).map(Card::idle).collect(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    pub name: String,
    pub uuid: String,
    pub serial: String,
    pub bus_id: String,
    pub minor_number: u32,
    pub total_mib: u64,
    pub reserved_mib: u64,
    /// In use, and by no listed process.
    pub unlisted_mib: u64,
    pub utilization: u32,
    pub memory_utilization: u32,
    pub temperature: u32,
    pub fan: u32,
    pub power_mw: u32,
    pub power_limit_mw: u32,
    pub processes: Vec<Process>,
    /// The bus id at the other end of each NVLink.
    pub nvlinks: Vec<String>,
    /// With any slots, MIG is on. `None` is an empty one.
    pub mig_slots: Vec<Option<Card>>,
    /// Every Xid so far. A listener hears those that are added after it has registered.
    pub xids: Vec<u64>,
    /// Uncorrectable memory errors: since the driver was loaded, and ever.
    pub ecc_errors: [u64; 2],
    pub is_retirement_pending: bool,
    pub has_remap_failed: bool,
    /// What the driver says must be done: 0 for nothing, 1 for a reset.
    pub recovery_action: u32,
    pub faults: Faults,
}

impl Card {
    pub fn idle(number: u32) -> Self {
        Self {
            name: "Fake A100".into(),
            uuid: format!("GPU-fa4e0000-0000-0000-0000-{number:012}"),
            serial: format!("{:013}", 1000 + number),
            bus_id: format!("0000:{:02x}:00.0", 0x2a + number),
            minor_number: 7 - number % 8,
            total_mib: 40_960,
            reserved_mib: 900,
            unlisted_mib: 0,
            utilization: 0,
            memory_utilization: 0,
            temperature: 31,
            fan: 22,
            power_mw: 55_500,
            power_limit_mw: 400_000,
            processes: Vec::new(),
            nvlinks: Vec::new(),
            mig_slots: Vec::new(),
            xids: Vec::new(),
            ecc_errors: [0; 2],
            recovery_action: 0,
            is_retirement_pending: false,
            has_remap_failed: false,
            faults: Faults::new(),
        }
    }

    pub fn used_mib(&self) -> u64 {
        self.unlisted_mib + self.processes.iter().filter_map(|process| process.memory_mib).sum::<u64>()
    }

    pub fn fail(&mut self, calls: &[&str], fault: Fault) {
        self.faults.extend(calls.iter().map(|&call| (call.into(), fault)));
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    pub memory_mib: Option<u64>,
    pub compute: bool,
    pub graphics: bool,
}

impl Process {
    pub fn compute(pid: u32, memory_mib: u64) -> Self {
        Self { pid, memory_mib: Some(memory_mib), compute: true, graphics: false }
    }

    pub fn graphics(pid: u32, memory_mib: u64) -> Self {
        Self { compute: false, graphics: true, ..Self::compute(pid, memory_mib) }
    }
}
