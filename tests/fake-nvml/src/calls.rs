//! The library's C interface. The layouts are declared here rather than taken from the daemon's bindings,
//! so that the two check each other.
//!
//! Exporting C symbols and filling callers' buffers cannot be done without `unsafe`. Like the real library,
//! this one trusts its caller to pass pointers to enough room.

#![allow(unsafe_code, non_snake_case)]

use std::{
    env, fs,
    io::Write,
    path::Path,
    process,
    sync::{Arc, Mutex, OnceLock},
    thread,
    time::Duration,
};

use crate::{DEVICE, SCENARIO_VARIABLE, scenario::*};

type Status = Result<(), u32>;

const MIB: u64 = 1024 * 1024;
const MEMORY_V2: u32 = 0x0200_0028;
const XID_EVENT: u64 = 8;
const RECOVERY_ACTION: u32 = 230;
const UNCORRECTED: u32 = 1;
const LONGEST_WAIT_MS: u32 = 100;

/// For each event set: its card, and how many of that card's Xids are behind it.
static EVENT_SETS: Mutex<Vec<Option<(Handle, usize)>>> = Mutex::new(Vec::new());

/// A caller's pointer to room for what the call gives back.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T: Copy> Out<T> {
    fn get(&self) -> T {
        // SAFETY: used only for arguments that the caller must set before the call.
        unsafe { self.0.read() }
    }

    fn set(&self, value: T) -> Status {
        self.fill(&[value])
    }

    fn fill(&self, values: &[T]) -> Status {
        if self.0.is_null() {
            return Err(INVALID_ARGUMENT);
        }
        // SAFETY: the caller has room for one value, or for the count that it gave, which has been checked.
        // Long process records overrun that room on purpose.
        unsafe { self.0.copy_from_nonoverlapping(values.as_ptr(), values.len()) };
        Ok(())
    }
}

impl Out<u8> {
    fn text(&self, room: u32, text: &str) -> Status {
        if text.len() >= room as usize {
            return Err(INSUFFICIENT_SIZE);
        }
        self.fill(format!("{text}\0").as_bytes())
    }
}

/// A card's index plus one, and above that the same for a MIG slot.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct Handle(usize);

impl Handle {
    fn card(index: u32) -> Self {
        Self(index as usize + 1)
    }

    fn instance(self, slot: u32) -> Self {
        Self(self.0 | (slot as usize + 1) << 16)
    }

    fn find(self, scenario: &Scenario) -> Option<&Card> {
        let card = scenario.cards.get((self.0 & 0xFFFF).checked_sub(1)?)?;
        (self.0 >> 16).checked_sub(1).map_or(Some(card), |slot| card.mig_slots.get(slot)?.as_ref())
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
struct MemoryV2 {
    version: u32,
    total_reserved_free_used: [u64; 4],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Pci {
    legacy_bus_id: [u8; 16],
    numbers: [u32; 5],
    bus_id: [u8; 32],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Event {
    device: Handle,
    kind: u64,
    data: u64,
    instances: [u32; 2],
}

fn open_device() -> Status {
    let scenario = env::var_os(SCENARIO_VARIABLE).unwrap_or_default();
    // A daemon under another account may not write there, and works all the same.
    if let Ok(mut device) =
        fs::File::options().create(true).append(true).open(Path::new(&scenario).with_file_name(DEVICE))
    {
        device.write_all(b".").or(Err(UNKNOWN))?;
        std::mem::forget(device);
    }
    Ok(())
}

fn next_event(scenario: &Scenario, set: usize) -> Option<Event> {
    let mut sets = EVENT_SETS.lock().ok()?;
    let (device, heard) = sets.get_mut(set)?.as_mut()?;
    let data = *device.find(scenario)?.xids.get(*heard)?;
    *heard += 1;
    Some(Event { device: *device, kind: XID_EVENT, data, instances: [u32::MAX; 2] })
}

fn scenario() -> Result<Arc<Scenario>, u32> {
    static UNCHANGING: OnceLock<Arc<Scenario>> = OnceLock::new();
    if let Some(scenario) = UNCHANGING.get() {
        return Ok(scenario.clone());
    }
    let file = env::var_os(SCENARIO_VARIABLE).and_then(|path| fs::read(path).ok());
    let scenario: Scenario = serde_json::from_slice(&file.ok_or(DRIVER_NOT_LOADED)?).or(Err(UNKNOWN))?;
    Ok(if scenario.never_changes {
        UNCHANGING.get_or_init(|| scenario.into()).clone()
    } else {
        scenario.into()
    })
}

/// Reads the scenario, and suffers whatever fault it has for this call.
fn enter(call: &str, handle: Option<Handle>) -> Result<Arc<Scenario>, u32> {
    loop {
        let scenario = scenario()?;
        let faults = match handle {
            Some(handle) => &handle.find(&scenario).ok_or(INVALID_ARGUMENT)?.faults,
            None => &scenario.faults,
        };
        match faults.iter().find(|(key, _)| call.contains(key.as_str())).map(|(_, fault)| *fault) {
            None => return Ok(scenario),
            Some(Fault::Error(code)) => return Err(code),
            Some(Fault::Hang) => thread::sleep(Duration::from_millis(50)),
            Some(Fault::Crash) => process::abort(),
        }
    }
}

fn system(call: &str, answer: impl FnOnce(&Scenario) -> Status) -> u32 {
    enter(call, None).and_then(|scenario| answer(&scenario)).err().unwrap_or(0)
}

fn device(call: &str, handle: Handle, answer: impl FnOnce(&Card, &Scenario) -> Status) -> u32 {
    let answer = |scenario: Arc<Scenario>| answer(handle.find(&scenario).ok_or(INVALID_ARGUMENT)?, &scenario);
    enter(call, Some(handle)).and_then(answer).err().unwrap_or(0)
}

/// A record is a pid, its memory and two instance ids, in three 64-bit words, or four if `long`.
fn list(card: &Card, wanted: fn(&Process) -> bool, long: bool, count: &Out<u32>, out: &Out<u64>) -> Status {
    let listed: Vec<&Process> = card.processes.iter().filter(|process| wanted(process)).collect();
    let room = count.get() as usize;
    count.set(listed.len() as u32)?;
    if listed.len() > room {
        return Err(INSUFFICIENT_SIZE);
    }
    let record = |process: &&Process| {
        let words = [process.pid.into(), process.memory_mib.map_or(u64::MAX, |mib| mib * MIB), u64::MAX, 0];
        words.into_iter().take(if long { 4 } else { 3 })
    };
    if listed.is_empty() { Ok(()) } else { out.fill(&listed.iter().flat_map(record).collect::<Vec<_>>()) }
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().filter(|_| at + 1 < N).unwrap_or(0))
}

macro_rules! system_calls {
    ($($name:ident($($argument:ident: $type:ty),*) $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> u32 {
            system(stringify!($name), $answer)
        }
    )*};
}

macro_rules! device_calls {
    ($($name:ident($handle:ident $(, $argument:ident: $type:ty)*) $answer:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($handle: Handle $(, $argument: $type)*) -> u32 {
            device(stringify!($name), $handle, $answer)
        }
    )*};
}

system_calls! {
    nvmlInit_v2() |_| open_device();
    nvmlShutdown() |_| Ok(());
    nvmlSystemGetDriverVersion(out: Out<u8>, room: u32) |host| out.text(room, &host.driver_version);
    nvmlSystemGetCudaDriverVersion_v2(out: Out<i32>) |host| out.set(host.cuda_version);
    nvmlDeviceGetCount_v2(out: Out<u32>) |host| out.set(host.cards.len() as u32);

    nvmlEventSetCreate(out: Out<usize>) |_| {
        let mut sets = EVENT_SETS.lock().or(Err(UNKNOWN))?;
        sets.push(None);
        out.set(sets.len() - 1)
    };
    nvmlEventSetFree(_set: usize) |_| Ok(());
    nvmlEventSetWait_v2(set: usize, out: Out<Event>, millis: u32) |host| {
        let Some(event) = next_event(host, set) else {
            let millis = if host.never_changes { millis } else { millis.min(LONGEST_WAIT_MS) };
            thread::sleep(Duration::from_millis(millis.into()));
            return Err(TIMEOUT);
        };
        out.set(event)
    };
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: Out<Handle>) -> u32 {
    device("nvmlDeviceGetHandleByIndex_v2", Handle::card(index), |_, _| out.set(Handle::card(index)))
}

device_calls! {
    nvmlDeviceGetName(d, out: Out<u8>, room: u32) |card, _| out.text(room, &card.name);
    nvmlDeviceGetUUID(d, out: Out<u8>, room: u32) |card, _| out.text(room, &card.uuid);
    nvmlDeviceGetSerial(d, out: Out<u8>, room: u32) |card, _| out.text(room, &card.serial);
    nvmlDeviceGetMinorNumber(d, out: Out<u32>) |card, _| out.set(card.minor_number);
    nvmlDeviceGetPciInfo_v3(d, out: Out<Pci>) |card, _| {
        out.set(Pci { legacy_bus_id: padded(&card.bus_id), numbers: [0; 5], bus_id: padded(&card.bus_id) })
    };

    nvmlDeviceGetNvLinkState(d, link: u32, out: Out<u32>) |card, _| {
        card.nvlinks.get(link as usize).ok_or(NOT_SUPPORTED).and_then(|_| out.set(1))
    };
    nvmlDeviceGetNvLinkRemotePciInfo_v2(d, link: u32, out: Out<Pci>) |card, _| {
        let far_end = card.nvlinks.get(link as usize).ok_or(NOT_SUPPORTED)?;
        out.set(Pci { legacy_bus_id: padded(far_end), numbers: [0; 5], bus_id: padded(far_end) })
    };
    nvmlDeviceGetMemoryInfo(d, out: Out<[u64; 3]>) |card, _| {
        let used = card.used_mib() + card.reserved_mib;
        out.set([card.total_mib, card.total_mib.saturating_sub(used), used].map(|mib| mib * MIB))
    };
    nvmlDeviceGetMemoryInfo_v2(d, out: Out<MemoryV2>) |card, _| {
        if out.get().version != MEMORY_V2 {
            return Err(INVALID_ARGUMENT);
        }
        let free = card.total_mib.saturating_sub(card.used_mib() + card.reserved_mib);
        let figures = [card.total_mib, card.reserved_mib, free, card.used_mib()];
        out.set(MemoryV2 { version: MEMORY_V2, total_reserved_free_used: figures.map(|mib| mib * MIB) })
    };
    nvmlDeviceGetUtilizationRates(d, out: Out<[u32; 2]>) |card, _| {
        out.set([card.utilization, card.memory_utilization])
    };
    nvmlDeviceGetTemperature(d, _sensor: u32, out: Out<u32>) |card, _| out.set(card.temperature);
    nvmlDeviceGetFanSpeed_v2(d, _fan: u32, out: Out<u32>) |card, _| out.set(card.fan);
    nvmlDeviceGetPowerUsage(d, out: Out<u32>) |card, _| out.set(card.power_mw);
    nvmlDeviceGetEnforcedPowerLimit(d, out: Out<u32>) |card, _| out.set(card.power_limit_mw);
    nvmlDeviceGetPowerManagementLimit(d, out: Out<u32>) |card, _| out.set(card.power_limit_mw);

    nvmlDeviceGetComputeRunningProcesses_v2(d, count: Out<u32>, out: Out<u64>) |card, _| {
        list(card, |process| process.compute, false, &count, &out)
    };
    nvmlDeviceGetGraphicsRunningProcesses_v2(d, count: Out<u32>, out: Out<u64>) |card, _| {
        list(card, |process| process.graphics, false, &count, &out)
    };
    nvmlDeviceGetComputeRunningProcesses_v3(d, count: Out<u32>, out: Out<u64>) |card, host| {
        list(card, |process| process.compute, host.long_v3_records, &count, &out)
    };
    nvmlDeviceGetGraphicsRunningProcesses_v3(d, count: Out<u32>, out: Out<u64>) |card, host| {
        list(card, |process| process.graphics, host.long_v3_records, &count, &out)
    };

    nvmlDeviceRegisterEvents(d, kinds: u64, set: usize) |card, _| {
        let mut sets = EVENT_SETS.lock().or(Err(UNKNOWN))?;
        *sets.get_mut(set).ok_or(INVALID_ARGUMENT)? = (kinds & XID_EVENT != 0).then_some((d, card.xids.len()));
        Ok(())
    };
    nvmlDeviceGetTotalEccErrors(d, kind: u32, counter: u32, out: Out<u64>) |card, _| {
        let count = *card.ecc_errors.get(counter as usize).ok_or(INVALID_ARGUMENT)?;
        out.set(if kind == UNCORRECTED { count } else { 0 })
    };
    nvmlDeviceGetRetiredPagesPendingStatus(d, out: Out<u32>) |card, _| out.set(card.is_retirement_pending.into());
    // The field's id, its scope, two times, the value's type, a status, and the value.
    nvmlDeviceGetFieldValues(d, _count: i32, out: Out<[u32; 10]>) |card, _| match out.get()[0] {
        RECOVERY_ACTION => out.set([RECOVERY_ACTION, 0, 0, 0, 0, 0, 1, 0, card.recovery_action, 0]),
        _ => Err(INVALID_ARGUMENT),
    };
    nvmlDeviceGetRemappedRows(d, corrected: Out<u32>, uncorrected: Out<u32>, pending: Out<u32>, failed: Out<u32>) |card, _| {
        [corrected, uncorrected, pending].iter().try_for_each(|out| out.set(0))?;
        failed.set(card.has_remap_failed.into())
    };

    nvmlDeviceGetMigMode(d, current: Out<u32>, pending: Out<u32>) |card, _| {
        let on = u32::from(!card.mig_slots.is_empty());
        current.set(on).and(pending.set(on))
    };
    nvmlDeviceGetMaxMigDeviceCount(d, out: Out<u32>) |card, _| out.set(card.mig_slots.len() as u32);
    nvmlDeviceGetMigDeviceHandleByIndex(d, slot: u32, out: Out<Handle>) |_, host| {
        d.instance(slot).find(host).ok_or(NOT_FOUND).and_then(|_| out.set(d.instance(slot)))
    };
}
