//! Reads one card, whichever calls its driver has and whichever figures the card supports.

use gpushare_api::telemetry::{CardReading, GpuLoad, GpuProcess, MigInstance, ProcessKind};
use gpushare_crdt::records::{Card, MemoryErrors};
use nvml_wrapper::{
    Device, Nvml,
    enum_wrappers::device::{EccCounter, MemoryError, TemperatureSensor},
    enums::device::{SampleValue, UsedGpuMemory},
    error::NvmlError,
    struct_wrappers::device::ProcessInfo,
    structs::device::FieldId,
    sys_exports::field_id::NVML_FI_DEV_GET_GPU_RECOVERY_ACTION,
};

use super::raw;
use crate::sensors::tidy::{self, MIB};

/// A list of processes can outgrow its buffer between the call that counts and the call that fills.
const LIST_ATTEMPTS: usize = 3;
/// The most links that a card has.
const NVLINKS: u32 = 18;

/// `known` is the card last seen at this index, which is all there is to say of one that has been lost.
pub fn read(nvml: &Nvml, known: &Card) -> CardReading {
    let opened = nvml.device_by_index(known.index).and_then(|device| Ok((device.uuid()?, device)));
    let (uuid, device) = match opened {
        Ok(opened) => opened,
        Err(error) => {
            let other = || format!("the driver cannot open it ({error}); look for Xid lines in `dmesg`");
            return faulty(known, &fault(&error).or(refusal(&error)).map_or_else(other, String::from));
        }
    };
    let mut probe = Probe::default();
    let mut card = Card { index: known.index, uuid: tidy::line(&uuid), ..Card::default() };
    if card.uuid == known.uuid {
        card = known.clone();
    }
    // What never changes is asked only once, since the serial number is slow to read.
    if card.name.is_none() {
        card.name = probe.text(device.name());
        card.serial = probe.text(device.serial());
        card.bus_id = probe.value(device.pci_info()).and_then(|pci| tidy::bus_id(&pci.bus_id));
        card.minor_number = probe.value(device.minor_number());
        card.nvlinks = nvlinks(&device);
    }
    card.mig = probe.value(device.mig_mode()).map_or(card.mig, |mode| mode.current == 1);

    let memory = probe.memory(&device);
    card.memory_total_mib = memory.total.or(card.memory_total_mib);
    let load = probe.load(&device, &memory);
    let (mig_instances, their_processes) =
        if card.mig { probe.instances(&device) } else { (Vec::new(), None) };
    // Under MIG only root may list the whole card's processes.
    let processes = probe.processes(&device).or(their_processes).map(tidy::processes);
    let memory_errors = probe.memory_errors(&device);
    probe.recovery(&device);
    match probe.fault {
        Some(fault) => faulty(&card, fault),
        None => CardReading { card, fault: None, load, processes, mig_instances, memory_errors },
    }
}

/// A card without NVLink answers each of these with an error.
fn nvlinks(device: &Device) -> Vec<String> {
    let far_end = |link| {
        let link = device.link_wrapper_for(link);
        link.is_active().ok().filter(|&is_active| is_active)?;
        // Newer drivers give a switch no address, and all cards on switches reach each other.
        Some(
            link.remote_pci_info()
                .ok()
                .and_then(|pci| tidy::bus_id(&pci.bus_id))
                .unwrap_or_else(|| "switch".into()),
        )
    };
    (0..NVLINKS).filter_map(far_end).collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub fn faulty(card: &Card, why: &str) -> CardReading {
    CardReading { card: card.clone(), fault: Some(tidy::line(why)), ..CardReading::default() }
}

/// Errors that condemn the card, whichever call gives them.
fn fault(error: &NvmlError) -> Option<&'static str> {
    match error {
        NvmlError::GpuLost => Some(tidy::LOST),
        NvmlError::ResetRequired => Some(tidy::NEEDS_RESET),
        NvmlError::InsufficientPower => Some("it lacks power; check its power cables"),
        NvmlError::IrqIssue => Some("the kernel has trouble with its interrupts; see `dmesg`"),
        _ => None,
    }
}

fn refusal(error: &NvmlError) -> Option<&'static str> {
    matches!(error, NvmlError::NoPermission | NvmlError::OperatingSystem).then_some(
        "the daemon may not open it; check the permissions of /dev/nvidia* and the daemon's cgroup",
    )
}

#[derive(Default)]
struct Memory {
    total: Option<u64>,
    used: Option<u64>,
    reserved: Option<u64>,
}

/// Turns a failed call into an unknown figure, and keeps the first error that condemns the card.
#[derive(Default)]
struct Probe {
    fault: Option<&'static str>,
}

impl Probe {
    fn value<T>(&mut self, result: Result<T, NvmlError>) -> Option<T> {
        result.inspect_err(|error| self.fault = self.fault.or(fault(error))).ok()
    }

    /// The driver's own verdict, which also covers an Xid that nobody heard.
    fn recovery(&mut self, device: &Device) {
        let asked = device.field_values_for(&[FieldId(NVML_FI_DEV_GET_GPU_RECOVERY_ACTION)]);
        let action = self.value(asked).and_then(|mut all| all.pop()?.ok()?.value.ok());
        // Reset, reboot, or drain and reset.
        if matches!(action, Some(SampleValue::U32(1 | 2 | 4))) {
            self.fault = self.fault.or(Some(tidy::NEEDS_RESET));
        }
    }

    fn text(&mut self, result: Result<String, NvmlError>) -> Option<String> {
        tidy::text(&self.value(result)?)
    }

    fn memory(&mut self, device: &Device) -> Memory {
        let mib = |bytes: u64| Some(bytes / MIB);
        if let Some(memory) = self.value(device.memory_info()) {
            return Memory {
                total: mib(memory.total),
                used: mib(memory.used),
                reserved: mib(memory.reserved),
            };
        }
        // Not only for a missing symbol: under WSL the newer call is there and fails.
        self.value(raw::memory_v1(device))
            .map(|memory| Memory { total: mib(memory.total), used: mib(memory.used), reserved: None })
            .unwrap_or_default()
    }

    fn load(&mut self, device: &Device, memory: &Memory) -> GpuLoad {
        let utilization = self.value(device.utilization_rates());
        let power_limit = device.enforced_power_limit().or_else(|_| device.power_management_limit());
        let watts = |milliwatts: u32| (milliwatts / 10) as f32 / 100.0;
        GpuLoad {
            memory_used_mib: memory.used,
            memory_reserved_mib: memory.reserved,
            utilization_percent: utilization.as_ref().map(|rates| rates.gpu),
            memory_utilization_percent: utilization.as_ref().map(|rates| rates.memory),
            temperature_c: self
                .value(device.temperature(TemperatureSensor::Gpu))
                .and_then(|c| c.try_into().ok()),
            // The first fan, without asking how many there are: drivers before 510 cannot say.
            fan_percent: self.value(device.fan_speed(0)),
            power_w: self.value(device.power_usage()).map(watts),
            power_limit_w: self.value(power_limit).map(watts),
        }
    }

    fn memory_errors(&mut self, device: &Device) -> MemoryErrors {
        let count = |counter| device.total_ecc_errors(MemoryError::Uncorrected, counter);
        MemoryErrors {
            recent: self.value(count(EccCounter::Volatile)),
            lifetime: self.value(count(EccCounter::Aggregate)),
            is_retirement_pending: self.value(device.are_pages_pending_retired()) == Some(true),
            has_remap_failed: self.value(raw::has_remap_failed(device)) == Some(true),
        }
    }

    /// `None` without the compute list. The graphics list only explains memory, so it may be missing.
    fn processes(&mut self, device: &Device) -> Option<Vec<GpuProcess>> {
        let compute = list(|| device.running_compute_processes_v2(), || device.running_compute_processes());
        let graphics =
            list(|| device.running_graphics_processes_v2(), || device.running_graphics_processes());
        let compute = self.value(compute)?.into_iter().map(|info| process(&info, ProcessKind::Compute));
        let graphics =
            self.value(graphics).into_iter().flatten().map(|info| process(&info, ProcessKind::Graphics));
        Some(compute.chain(graphics).collect())
    }

    /// A card's MIG instances, and their processes if every one of them can list its own.
    fn instances(&mut self, device: &Device) -> (Vec<MigInstance>, Option<Vec<GpuProcess>>) {
        let (mut instances, mut lists) = (Vec::new(), Vec::new());
        let slots = self.value(device.mig_device_count()).unwrap_or(0);
        for index in (0..slots).take(tidy::MIG_INSTANCES) {
            // Empty slots answer with an error.
            let Some(instance) = self.value(device.mig_device_by_index(index)) else { continue };
            let memory = self.memory(&instance);
            instances.push(MigInstance {
                index,
                uuid: self.text(instance.uuid()),
                name: self.text(instance.name()),
                memory_total_mib: memory.total,
                memory_used_mib: memory.used,
            });
            lists.push(self.processes(&instance));
        }
        (instances, lists.into_iter().collect::<Option<Vec<_>>>().map(|lists| lists.concat()))
    }
}

type Listed = Result<Vec<ProcessInfo>, NvmlError>;

/// The older call goes first: some 535 drivers answer `_v3` with longer records, and overrun the buffer.
fn list(v2: impl Fn() -> Listed, v3: impl Fn() -> Listed) -> Listed {
    let attempt = || match v2() {
        Err(NvmlError::FailedToLoadSymbol(_)) => v3(),
        listed => listed,
    };
    std::iter::repeat_with(attempt)
        .take(LIST_ATTEMPTS)
        .find(|listed| !matches!(listed, Err(NvmlError::InsufficientSize(_))))
        .unwrap_or(Err(NvmlError::InsufficientSize(None)))
}

/// The daemon adds the user and the name.
fn process(info: &ProcessInfo, kind: ProcessKind) -> GpuProcess {
    let memory_mib = match info.used_gpu_memory {
        UsedGpuMemory::Used(bytes) => Some(bytes / MIB),
        UsedGpuMemory::Unavailable => None,
    };
    GpuProcess { pid: info.pid, user: None, memory_mib, name: None, kind }
}
