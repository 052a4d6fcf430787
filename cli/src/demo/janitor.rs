//! A process that outlives the demo just long enough to clean up, however the demo ended.
//!
//! It makes the folder and leads the process group that the daemons join. When its input closes, which the
//! kernel sees to even after SIGKILL, it removes the one and ends the other.

use std::{
    ffi::OsString,
    fs,
    io::{self, ErrorKind, Read, Write},
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        process::CommandExt,
    },
    path::{Path, PathBuf, absolute},
    process::{Child, Command, Stdio},
    thread,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::{getpgrp, getpid},
};

use super::broke;
use crate::{
    events::{Events, RETRY},
    exit::{Done, Stop},
};

const REMOVAL_TRIES: u32 = 25;

/// Dropping it cleans up, and waits until that is done.
pub struct Janitor {
    process: Child,
    pub folder: PathBuf,
}

impl Janitor {
    pub fn hire(binary: &Path) -> Result<Self, Stop> {
        let mut command = Command::new(binary);
        command.args(["demo", "--janitor"]).process_group(0);
        let process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
        let mut janitor = Self { process: process.map_err(broke)?, folder: PathBuf::new() };
        let output = io::BufReader::new(janitor.process.stdout.take().expect("it is piped"));
        let folder = output.bytes().map_while(Result::ok).take_while(|&byte| byte != 0).collect();
        janitor.folder = OsString::from_vec(folder).into();
        if janitor.folder.is_dir() { Ok(janitor) } else { Err(broke("no temporary folder could be made")) }
    }

    pub fn group(&self) -> i32 {
        self.process.id() as i32
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.process.wait();
    }
}

pub fn serve() -> Done {
    if getpgrp() != getpid() {
        return Err(broke("--janitor is only for the demo's own use"));
    }
    // Caught and never looked at, so that only the end of its input ends it.
    let _signals = Events::catch_signals()?;
    let folder = tempfile::TempDir::with_prefix("gpushare-demo-")
        .and_then(|made| absolute(made.keep()))
        .map_err(broke)?;
    let told = io::stdout().write_all(&[folder.as_os_str().as_bytes(), b"\0"].concat());
    let _ =
        told.and_then(|()| io::stdout().flush()).and_then(|()| io::copy(&mut io::stdin(), &mut io::sink()));

    let _ = killpg(getpid(), Signal::SIGTERM);
    // A daemon that is shutting down may still add a file.
    for _ in 0..REMOVAL_TRIES {
        match fs::remove_dir_all(&folder) {
            Err(error) if error.kind() != ErrorKind::NotFound || folder.exists() => thread::sleep(RETRY),
            _ => break,
        }
    }
    killpg(getpid(), Signal::SIGKILL).map_err(broke)
}
