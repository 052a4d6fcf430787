//! The daemon's hold on the process that forks supervisors. It runs while this host has jobs, and a little longer.

use std::{
    io,
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::Stdio,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use gpushare_runner::{ask_for_supervisor, files::RunFolder};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socketpair};
use tokio::{process::Command, time::sleep};

/// It ends after one whole period of this length without a job.
const PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(super) struct Nursery {
    home: PathBuf,
    current: Arc<Mutex<Weak<Hold>>>,
}

/// The process is ended once no job has one of these.
pub(super) struct Hold {
    socket: OwnedFd,
    was_used: AtomicBool,
}

impl Nursery {
    pub fn new(home: PathBuf) -> Self {
        Self { home, current: Arc::default() }
    }

    /// The line to a new supervisor, and a hold to keep while its job runs, so that the next job starts as fast.
    pub fn supervisor_for(&self, run: &RunFolder) -> io::Result<(UnixStream, Arc<Hold>)> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        let ask = |hold: Arc<Hold>| {
            hold.was_used.store(true, Ordering::Relaxed);
            Ok((ask_for_supervisor(&hold.socket, run)?, hold))
        };
        // One that was killed is replaced.
        current.upgrade().and_then(|hold| ask(hold).ok()).map(Ok).unwrap_or_else(|| {
            let hold = self.start()?;
            *current = Arc::downgrade(&hold);
            ask(hold)
        })
    }

    /// A check went unanswered, perhaps because this process is stuck. The next job gets a new one.
    pub fn abandon(&self) {
        *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Weak::new();
    }

    fn start(&self) -> io::Result<Arc<Hold>> {
        let (socket, theirs) =
            socketpair(AddressFamily::Unix, SockType::SeqPacket, None, SockFlag::SOCK_CLOEXEC)?;
        // This is the running program even after its file has been replaced.
        let mut process = Command::new("/proc/self/exe")
            .arg0("gpushare")
            .arg("supervise")
            .arg(&self.home)
            .stdin(theirs)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let hold = Arc::new(Hold { socket, was_used: false.into() });
        let own = hold.clone();
        tokio::spawn(async move {
            let unused = async move {
                sleep(PERIOD).await;
                while own.was_used.swap(false, Ordering::Relaxed) || Arc::strong_count(&own) > 1 {
                    sleep(PERIOD).await;
                }
            };
            tokio::select! {
                () = unused => process.kill().await.ok(),
                _ = process.wait() => None,
            }
        });
        Ok(hold)
    }
}
