//! Starting the daemon, and waiting until it serves.

use std::{
    process::Child,
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_api::{Call, Failure, FailureKind, GpuState, HostStatus, Status};
use gpushare_daemon::NO_COPY_LEFT;

use super::{
    POLL,
    manager::Manager,
    place::Place,
    process::{self, Daemon},
    unit::Unit,
};
use crate::output;

const START_TIME: Duration = Duration::from_secs(120);
/// From serving until the configuration and the cards have been read and the other hosts heard.
const SETTLE_TIME: Duration = Duration::from_secs(5);
const BETWEEN_REMARKS: Duration = Duration::from_secs(5);
const BETWEEN_LOOKS_AT_A_UNIT: Duration = Duration::from_secs(1);

/// A daemon that is not yet known to serve.
pub enum Starting<'a> {
    Service(&'a Unit),
    Detached(Child),
    /// It was there before.
    Found,
}

pub enum Setback {
    Ended(Failure),
    /// It still runs, and may yet serve.
    Slow(Failure),
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        Self::Ended(failure)
    }
}

pub fn start(place: &Place, manager: &Manager) -> Result<Status, Setback> {
    place.folder().forget_last_run();
    let starting = match &manager.service {
        Some((unit, text)) => {
            unit.install(text).and_then(|_| unit.start()).map(|()| Starting::Service(unit))?
        }
        None => Starting::Detached(process::start_detached(place)?),
    };
    starting.wait(place, &log_of(place, manager))
}

/// A file, or a command.
pub fn log_of(place: &Place, manager: &Manager) -> String {
    match &manager.service {
        Some((unit, _)) => unit.journal(),
        None => process::log_file(place).display().to_string(),
    }
}

pub fn own_host(status: &Status) -> Option<&HostStatus> {
    status.hosts.iter().find(|host| host.name == status.seen_from)
}

impl Starting<'_> {
    pub fn wait(mut self, place: &Place, log: &str) -> Result<Status, Setback> {
        let began = Instant::now();
        let (mut remark_at, mut look_at, mut serves_since) = (BETWEEN_REMARKS, Duration::ZERO, None);
        loop {
            let waited = began.elapsed();
            let running = Daemon::find(&place.home).and_then(|daemon| place.folder().running(daemon.pid));
            if let Some(running) = running.filter(|running| running.is_serving)
                && let Ok(status) = place.client().ask::<Status>(Call::Status)
            {
                let served = serves_since.get_or_insert_with(Instant::now).elapsed();
                let is_ready = matches!(self, Self::Found) || is_settled(&status);
                if (is_ready && running.has_read_config(&place.folder())) || served > SETTLE_TIME {
                    return Ok(status);
                }
            } else if self.has_ended(place, waited, &mut look_at) {
                let wordless =
                    || FailureKind::Failed.because("the daemon ended as it started", format!("see `{log}`"));
                return Err(place.home.last_failure().unwrap_or_else(wordless).into());
            } else if waited > START_TIME || (waited > remark_at && obstacle(place).starts_with(NO_COPY_LEFT))
            {
                let cause = format!("the daemon runs, and does not serve yet: {}", obstacle(place));
                return Err(Setback::Slow(FailureKind::Unreachable.because(cause, format!("see `{log}`"))));
            } else if waited > remark_at {
                remark_at += BETWEEN_REMARKS;
                output::tell(format!("Still waiting after {} s: {}.", waited.as_secs(), obstacle(place)));
            }
            sleep(POLL);
        }
    }

    fn has_ended(&mut self, place: &Place, waited: Duration, look_at: &mut Duration) -> bool {
        match self {
            Self::Detached(child) => !matches!(child.try_wait(), Ok(None)),
            Self::Found => Daemon::find(&place.home).is_none(),
            Self::Service(_) if place.home.last_failure().is_some() => true,
            Self::Service(_) if waited < *look_at => false,
            Self::Service(unit) => {
                *look_at = waited + BETWEEN_LOOKS_AT_A_UNIT;
                unit.state().is_ok_and(|state| state.main_pid == 0)
            }
        }
    }
}

/// The cards have been read, and a lab of several hosts is more than this one.
fn is_settled(status: &Status) -> bool {
    let Some(own) = own_host(status) else { return false };
    let has_reading = own.load.ram_used_mib.is_some()
        || own.gpu_problem.is_some()
        || own.gpus.iter().any(|gpu| gpu.state != GpuState::Unknown);
    let heard = status.hosts.iter().filter(|host| host.load.ram_used_mib.is_some()).count();
    has_reading && heard >= status.hosts.len().min(2)
}

fn obstacle(place: &Place) -> String {
    match place.client().ask::<Status>(Call::Status) {
        Ok(status) => status.warnings.into_iter().next().unwrap_or("it is catching up".into()),
        Err(_) if Daemon::find(&place.home).is_none() => "the daemon is starting".into(),
        Err(failure) => failure.to_string(),
    }
}
