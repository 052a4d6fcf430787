//! The daemon as a process: finding the one that runs in a folder, stopping it, and starting one detached.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::{fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use gpushare_api::{Failure, FailureKind, home::Home};
use gpushare_daemon::{
    accounts::user_name,
    folder::{launch::LOG, lock_holder},
    processes::identify,
};
use gpushare_runner::files::append_private;
use nix::{
    sys::{
        signal::{Signal, kill},
        socket::{getsockopt, sockopt::PeerCredentials},
    },
    unistd::Pid,
};

use super::{POLL, place::Place};
use crate::{output, session::HOME_VARIABLE};

/// For a daemon to end after each signal.
const STOP_TIME: Duration = Duration::from_secs(20);
pub const THIS_BINARY: &str = "/proc/self/exe";

#[derive(Clone, Copy)]
pub struct Daemon {
    /// 0 if it is in another PID namespace.
    pub pid: u32,
    uid: u32,
}

impl Daemon {
    /// The kernel says who listens on the folder's socket, so no file can be stale.
    pub fn find(home: &Home) -> Option<Self> {
        let listener = getsockopt(&home.connect().ok()?, PeerCredentials).ok()?;
        // A user's link to another's socket must not have root stop whatever listens there.
        let maker = fs::symlink_metadata(home.socket()).ok()?.uid();
        Some(Self { pid: listener.pid().try_into().ok()?, uid: listener.uid() })
            .filter(|daemon| [0, daemon.uid].contains(&maker))
    }

    /// Also one whose socket was deleted under it, by its lock.
    pub fn find_even_unreachable(home: &Home) -> Option<Self> {
        Self::find(home).or_else(|| {
            let pid = lock_holder(&home.0)?;
            Some(Self { pid, uid: fs::metadata(format!("/proc/{pid}")).ok()?.uid() })
        })
    }

    pub fn runs_this_binary(self) -> bool {
        have_same_contents(Path::new(THIS_BINARY), format!("/proc/{}/exe", self.pid).as_ref())
    }

    /// Killing it loses nothing, since what it has acknowledged is on disk.
    pub fn stop(self) -> Result<(), Failure> {
        let refuse = |why: String, next_step: &str| {
            FailureKind::Failed.because(format!("the daemon cannot be stopped: {why}"), next_step)
        };
        if self.pid == 0 {
            return Err(refuse("it is in another PID namespace".into(), "run this where it was started"));
        }
        let Some(process) = identify(self.pid, self.uid) else { return Ok(()) };
        for signal in [Signal::SIGTERM, Signal::SIGKILL] {
            let pid = Pid::from_raw(self.pid as i32);
            if kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT)) == Err(nix::Error::EPERM) {
                let owner = user_name(self.uid);
                return Err(refuse(format!("it is {owner}'s"), &format!("run this as {owner}")));
            }
            let began = Instant::now();
            while began.elapsed() < STOP_TIME {
                // Its first thread can end before the others have let go of its port and its lock.
                let threads = fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count);
                match identify(self.pid, self.uid) {
                    None if threads <= 1 => return Ok(()),
                    Some(other) if other != process => return Ok(()),
                    _ => sleep(POLL),
                }
            }
            output::tell(format!("The daemon has not ended {} s after {signal}.", STOP_TIME.as_secs()));
        }
        Err(refuse(format!("process {} is stuck in the kernel", self.pid), "check the disk, or reboot"))
    }
}

pub fn log_file(place: &Place) -> PathBuf {
    place.home.0.join(LOG)
}

/// The daemon makes a session of its own.
pub fn start_detached(place: &Place) -> Result<Child, Failure> {
    let start = || {
        let log = append_private(&log_file(place))?;
        Command::new(std::env::current_exe()?)
            .arg0("gpushare")
            .args(place.daemon_arguments())
            .env_remove(HOME_VARIABLE)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    };
    start().map_err(|error| {
        FailureKind::Failed.because(
            format!("the daemon cannot be started ({error})"),
            format!("check the permissions and the free space of {}", place.home.0.display()),
        )
    })
}

/// False if either cannot be read.
pub fn have_same_contents(one: &Path, other: &Path) -> bool {
    let compare = || {
        let (one, other) = (File::open(one)?, File::open(other)?);
        let (first, second) = (one.metadata()?, other.metadata()?);
        if (first.dev(), first.ino()) == (second.dev(), second.ino()) || first.len() != second.len() {
            return io::Result::Ok(first.len() == second.len());
        }
        let [mut one, mut other] = [one, other].map(|file| BufReader::with_capacity(1 << 16, file));
        loop {
            let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
            let length = ours.len().min(theirs.len());
            if length == 0 || ours[..length] != theirs[..length] {
                return Ok(ours.is_empty() && theirs.is_empty());
            }
            one.consume(length);
            other.consume(length);
        }
    };
    compare().unwrap_or(false)
}
