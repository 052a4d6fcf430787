//! Reads the GPUs and the machine, on a thread of its own. Whether a card is free is the core's to judge.

mod capture;
mod machine;
mod names;
mod nvml;
mod tidy;

use std::{
    cmp::Reverse,
    collections::BTreeSet,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use gpushare_api::telemetry::{GpuReport, Reading, Seat, Xid};
use gpushare_crdt::Timestamp;

use self::{capture::Capture, machine::Gauges, names::Names, nvml::Supervisor};
pub use self::{
    capture::{check_file, read_capture},
    nvml::nvml_reader,
};
use crate::delivery::terminals;

/// Between readings that nobody asked for.
const PERIOD: Duration = Duration::from_secs(2);
/// Between checks of whether a file has changed.
const FILE_CHECK: Duration = Duration::from_millis(500);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Nvml,
    /// A saved `nvidia-smi -q -x`.
    File(PathBuf),
}

/// Dropping it ends the thread and the NVML reader, without waiting for either.
pub struct Sensors {
    orders: Sender<Order>,
}

enum Order {
    Read(u64),
    LetGo(bool),
}

/// What the orders so far come to.
#[derive(Default)]
struct Wanted {
    serial: u64,
    is_let_go: bool,
}

impl Wanted {
    /// Takes this order, and any that have piled up behind it.
    fn take(&mut self, first: Order, orders: &Receiver<Order>) {
        for order in [first].into_iter().chain(orders.try_iter()) {
            match order {
                Order::Read(serial) => self.serial = self.serial.max(serial),
                Order::LetGo(is_let_go) => self.is_let_go = is_let_go,
            }
        }
    }
}

impl Sensors {
    /// Touches no driver until the first [`Self::let_go`] or [`Self::ask`]. Then it delivers a reading at once
    /// and every two seconds, also while the driver hangs. With each comes the highest serial that was asked
    /// before that reading began, or 0.
    pub fn start(source: Source, on_reading: impl Fn(u64, Reading) + Send + 'static) -> Self {
        let (orders, ordered) = mpsc::channel();
        let started =
            thread::Builder::new().name("sensors".into()).spawn(move || watch(source, &ordered, on_reading));
        if let Err(error) = started {
            tracing::error!("the GPUs will not be read, since no thread can be started: {error}");
        }
        Self { orders }
    }

    /// Closes the driver and keeps it closed, or opens it afresh.
    pub fn let_go(&self, is_let_go: bool) {
        self.orders.send(Order::LetGo(is_let_go)).ok();
    }

    /// Asks for a reading as soon as possible. Asks that pile up share one.
    pub fn ask(&self, serial: u64) {
        self.orders.send(Order::Read(serial)).ok();
    }
}

enum Gpus {
    Nvml(Supervisor),
    File(Capture),
}

impl Gpus {
    /// The newest report and its serial, which is lower than `serial` while the driver is slow to answer.
    fn read(&mut self, serial: u64, names: &mut Names) -> (u64, GpuReport) {
        match self {
            Self::Nvml(supervisor) => supervisor.read(serial, names),
            Self::File(capture) => {
                capture.refresh();
                (serial, capture.report().clone())
            }
        }
    }

    fn let_go(&mut self, names: &mut Names) -> GpuReport {
        match self {
            Self::Nvml(supervisor) => supervisor.let_go(names),
            Self::File(capture) => {
                capture.refresh();
                GpuReport::LetGo(tidy::processes_in(capture.report()))
            }
        }
    }

    fn take_xids(&mut self) -> Vec<Xid> {
        match self {
            Self::Nvml(supervisor) => supervisor.take_xids(),
            Self::File(_) => Vec::new(),
        }
    }

    /// Whether there is a reason to read before the period is over.
    fn has_news(&mut self) -> bool {
        match self {
            Self::Nvml(supervisor) => supervisor.is_waiting(),
            Self::File(capture) => capture.refresh(),
        }
    }
}

fn watch(source: Source, orders: &Receiver<Order>, on_reading: impl Fn(u64, Reading)) {
    let (mut gpus, simulated, check) = match source {
        Source::Nvml => (Gpus::Nvml(Supervisor::new()), false, PERIOD),
        Source::File(path) => (Gpus::File(Capture::new(path)), true, FILE_CHECK),
    };
    let mut names = Names::new();
    let mut gauges = Gauges::new();
    let mut terminals = Vec::new();
    let mut wanted = Wanted::default();
    let Ok(first) = orders.recv() else { return };
    wanted.take(first, orders);
    let mut due = Instant::now();
    loop {
        if Instant::now() >= due {
            due = Instant::now() + PERIOD;
            gauges.refresh(&mut names);
            terminals = seats(&mut names);
        }
        let (answered, report) = match wanted.is_let_go {
            true => (wanted.serial, gpus.let_go(&mut names)),
            false => gpus.read(wanted.serial, &mut names),
        };
        let (machine, load) = gauges.figures();
        on_reading(
            answered,
            Reading {
                simulated,
                machine,
                load,
                gpus: report,
                terminals: terminals.clone(),
                xids: gpus.take_xids(),
            },
        );

        loop {
            let urgent = answered < wanted.serial || gpus.has_news();
            let wait = if urgent {
                Duration::ZERO
            } else {
                check.min(due.saturating_duration_since(Instant::now()))
            };
            match orders.recv_timeout(wait) {
                Ok(order) => break wanted.take(order, orders),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) if urgent || Instant::now() >= due => break,
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}

/// The kernel moves a terminal's access time when someone types.
fn seats(names: &mut Names) -> Vec<Seat> {
    let mut terminals: Vec<_> =
        terminals::open().map(|(_, found)| (Reverse(found.atime() / 60), found.uid())).collect();
    terminals.sort_unstable();
    let mut seen = BTreeSet::new();
    let seat = |(Reverse(minute), uid): (Reverse<i64>, u32)| Seat {
        user: names.of(uid),
        typed: Timestamp::from_millis(minute.saturating_mul(60_000)),
    };
    terminals.into_iter().filter(|(_, uid)| seen.insert(*uid)).map(seat).collect()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(120);

    fn capture(uuid: &str) -> String {
        format!("<nvidia_smi_log><gpu><uuid>{uuid}</uuid></gpu></nvidia_smi_log>")
    }

    fn first_uuid(reading: &Reading) -> Option<&str> {
        match &reading.gpus {
            GpuReport::Cards { cards, .. } => Some(&cards[0].card.uuid),
            _ => None,
        }
    }

    #[test]
    fn an_asked_reading_shows_the_file_as_it_was_at_the_ask_or_later() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, capture("GPU-0")).unwrap();
        let (sender, readings) = mpsc::channel();
        let sensors = Sensors::start(Source::File(file.path().into()), move |serial, reading| {
            sender.send((serial, reading)).ok();
        });
        sensors.let_go(false);
        let next = || readings.recv_timeout(PATIENCE).unwrap();

        let (serial, first) = next();
        assert_eq!((serial, first_uuid(&first), first.simulated), (0, Some("GPU-0"), true));
        assert!(first.machine.cpu_count.is_some() && first.load.ram_used_mib.is_some());
        assert!(first.load.top_process.is_some());

        // Rewrites of one length, faster than file times tick.
        for serial in 1..=9 {
            let uuid = format!("GPU-{serial}");
            fs::write(&file, capture(&uuid)).unwrap();
            sensors.ask(serial);
            let (_, reading) = std::iter::repeat_with(next).find(|(seen, _)| *seen == serial).unwrap();
            assert_eq!(first_uuid(&reading), Some(uuid.as_str()));
        }

        drop(sensors);
        let end = std::iter::repeat_with(|| readings.recv_timeout(PATIENCE)).take(100).find_map(Result::err);
        assert_eq!(end, Some(RecvTimeoutError::Disconnected));
    }
}
