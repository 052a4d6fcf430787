//! The child process that loads the library. Each card has a thread, so one that hangs holds up no other.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Instant,
};

use gpushare_api::telemetry::{CardReading, GpuReport};
use gpushare_crdt::{
    limits::GPUS_PER_HOST,
    records::{Card, Driver},
};
use nvml_wrapper::{Nvml, cuda_driver_version_major, cuda_driver_version_minor, error::NvmlError};
use serde::Serialize;
use signal_hook::low_level::exit;

use super::{CARD_DEADLINE, REPORT_PREFIX, card, events::Listener};
use crate::sensors::tidy;

/// The body of the hidden `gpushare nvml-reader` command.
pub fn nvml_reader() -> ExitCode {
    // Started as /proc/self/exe, it would show in `top` as "exe".
    nix::sys::prctl::set_name(c"gpushare-nvml").ok();
    // A driver that crashes at every start must not fill the disk with core dumps.
    nix::sys::resource::setrlimit(nix::sys::resource::Resource::RLIMIT_CORE, 0, 0).ok();

    let (request, requests) = mpsc::channel();
    // This thread never calls the library, so it sees the daemon go even while a call hangs. It skips the
    // exit handlers, which could hang too.
    thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).try_for_each(|_| request.send(())).ok();
        exit(0)
    });

    let mut session = Session::open();
    for (number, ()) in requests.into_iter().enumerate() {
        let report = match &mut session {
            Ok(session) => session.report(),
            Err(error) => explain(error),
        };
        if say(REPORT_PREFIX, &report).is_err() {
            break;
        }
        if number == 0 {
            gpushare_runner::memory::let_go_of_code();
        }
    }
    exit(1)
}

/// One line to the daemon, which no other thread's can break into.
pub(super) fn say(prefix: &str, what: &impl Serialize) -> io::Result<()> {
    io::stdout().write_all(format!("\n{prefix}{}\n", serde_json::to_string(what)?).as_bytes())
}

fn explain(error: &NvmlError) -> GpuReport {
    let failed = |why: &str| GpuReport::Failed(tidy::line(why));
    match error {
        NvmlError::LibloadingError(_) | NvmlError::LibraryNotFound => GpuReport::NoDriver(
            "libnvidia-ml.so.1 cannot be loaded; if this host has GPUs, install the NVIDIA driver".into(),
        ),
        NvmlError::DriverNotLoaded => GpuReport::NoDriver(
            "the NVIDIA driver is not loaded; if this host has GPUs, run `nvidia-smi` as root or reboot"
                .into(),
        ),
        NvmlError::LibRmVersionMismatch => failed(
            "the NVIDIA driver and its library differ in version, as after an upgrade; reboot the host",
        ),
        NvmlError::NoPermission | NvmlError::OperatingSystem => {
            failed("the daemon may not use the NVIDIA driver; check the permissions of /dev/nvidia*")
        }
        NvmlError::FailedToLoadSymbol(_) | NvmlError::FunctionNotFound => {
            failed("the NVIDIA library lacks a basic call; install driver 450 or later")
        }
        _ => failed(&format!("the NVIDIA driver failed ({error}); check that `nvidia-smi` works")),
    }
}

struct Session {
    /// Never shut down, since a thread may be stuck inside it.
    nvml: &'static Nvml,
    driver: Driver,
    workers: Vec<Worker>,
}

impl Session {
    fn open() -> Result<Self, NvmlError> {
        let nvml: &Nvml = Box::leak(Box::new(Nvml::init()?));
        let cuda = nvml.sys_cuda_driver_version().ok().filter(|&version| version > 0);
        let driver = Driver {
            driver_version: nvml.sys_driver_version().ok().and_then(|version| tidy::version(&version)),
            cuda_version: cuda.map(|version| {
                format!("{}.{}", cuda_driver_version_major(version), cuda_driver_version_minor(version))
            }),
        };
        Ok(Self { nvml, driver, workers: Vec::new() })
    }

    fn report(&mut self) -> GpuReport {
        let count = match self.nvml.device_count() {
            Ok(count) if count as usize <= GPUS_PER_HOST => count,
            Ok(count) => {
                return GpuReport::Failed(format!(
                    "the driver counts {count} GPUs; a host can have at most {GPUS_PER_HOST}"
                ));
            }
            Err(error) => return explain(&error),
        };
        // Workers are never dropped, so that a card that comes and goes cannot pile up stuck threads.
        let nvml = self.nvml;
        self.workers.extend((self.workers.len() as u32..count).map(|index| Worker::start(nvml, index)));
        let workers = &mut self.workers[..count as usize];

        let deadline = Instant::now() + CARD_DEADLINE;
        workers.iter_mut().for_each(Worker::begin);
        let cards = workers.iter_mut().map(|worker| worker.finish(deadline)).collect();
        GpuReport::Cards { driver: self.driver.clone(), cards }
    }
}

struct Worker {
    card: Card,
    requests: Sender<Card>,
    readings: Receiver<CardReading>,
    /// It missed a deadline and has not come back. It is not asked again, nor waited for.
    stuck: bool,
}

impl Worker {
    fn start(nvml: &'static Nvml, index: u32) -> Self {
        let (requests, asked) = mpsc::channel();
        let (answer, readings) = mpsc::channel();
        thread::spawn(move || {
            let mut listener = Listener::default();
            asked.iter().all(|known| {
                let reading = card::read(nvml, &known);
                // Before the card is reported, so that it is never in use and not listened to.
                if reading.fault.is_none() {
                    listener.follow(nvml, &reading.card);
                }
                answer.send(reading).is_ok()
            })
        });
        Self { card: Card { index, ..Card::default() }, requests, readings, stuck: false }
    }

    fn begin(&mut self) {
        // A late reading is too old to report, but it shows that the card answers again.
        if let Ok(late) = self.readings.try_recv() {
            (self.card, self.stuck) = (late.card, false);
        }
        if !self.stuck {
            self.requests.send(self.card.clone()).ok();
        }
    }

    fn finish(&mut self, deadline: Instant) -> CardReading {
        if !self.stuck {
            match self.readings.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(reading) => {
                    self.card = reading.card.clone();
                    return reading;
                }
                Err(RecvTimeoutError::Timeout) => self.stuck = true,
                // Its thread panicked. The daemon starts a new reader.
                Err(RecvTimeoutError::Disconnected) => exit(1),
            }
        }
        card::faulty(&self.card, "it does not answer; if that lasts, see `dmesg` and reboot the host")
    }
}
