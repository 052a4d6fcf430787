//! The daemon's folder: its lock, its keys, and what it must know even when its database is gone.

pub mod launch;
mod machine;

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
        net::UnixListener,
    },
    path::{Path, PathBuf},
};

use gpushare_api::{
    Failure, FailureKind,
    home::{Home, is_on_network_disk},
};
use gpushare_crdt::{LabId, SecretKey, records::Contact};
use nix::{
    sys::{
        stat::{major, minor},
        statvfs::statvfs,
    },
    unistd::geteuid,
};
use serde::{Deserialize, Serialize};

pub const HOST_KEY: &str = "host.key";
pub const LAB_KEY: &str = "lab.key";
pub const MEMBERSHIP: &str = "membership.json";
pub const DATABASE: &str = "state.db";
const LOCK: &str = "lock";
/// There from a first `--join` until it succeeds, so that a plain start does not found a lab by mistake.
pub const JOIN_TRIED: &str = "join-tried";
const MEMBERSHIP_FORMAT: u32 = 1;

/// Which lab this host belongs to. It is kept apart from the database, so that a host whose database is
/// lost can still find its peers and take its ledger back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Membership {
    format: u32,
    pub lab: LabId,
    pub name: String,
    pub listen: SocketAddr,
    pub has_served: bool,
    pub contacts: Vec<Contact>,
}

impl Membership {
    pub fn new(lab: LabId, name: String, listen: SocketAddr, contacts: Vec<Contact>) -> Self {
        Self { format: MEMBERSHIP_FORMAT, lab, name, listen, has_served: false, contacts }
    }
}

/// The daemon that runs in a folder. From the kernel's list, since trying the lock could turn away a daemon that is starting.
pub fn lock_holder(folder: &Path) -> Option<u32> {
    let file = fs::metadata(folder.join(LOCK)).ok()?;
    let file = format!("{:02x}:{:02x}:{}", major(file.dev()), minor(file.dev()), file.ino());
    fs::read_to_string("/proc/locks").ok()?.lines().find_map(|line| {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, "FLOCK", _, _, pid, locked, ..] if locked == file => pid.parse().ok().filter(|&pid| pid > 0),
            _ => None,
        }
    })
}

pub struct Folder {
    home: Home,
    /// With it, this process is the only daemon there.
    lock: Option<File>,
}

impl Folder {
    /// For looking at, beside any daemon that runs there. It need not exist.
    pub fn unlocked(home: Home) -> Self {
        Self { home, lock: None }
    }

    /// If need be, and fails if it is no place for this account's daemon.
    pub fn make(&self) -> Result<(), Failure> {
        let path = &self.home.0;
        if is_on_network_disk(path) {
            let cause =
                format!("{} is on a network file system, and a daemon's state must be local", path.display());
            return Err(
                FailureKind::Failed.because(cause, "choose a folder on this machine's disk with `--home`")
            );
        }
        if !path.is_dir() {
            // Other users reach the socket through it, whatever the umask. Each secret has its own mode.
            DirBuilder::new()
                .recursive(true)
                .mode(0o755)
                .create(path)
                .map_err(|error| unusable(path, &error))?;
            fs::set_permissions(path, PermissionsExt::from_mode(0o755))
                .map_err(|error| unusable(path, &error))?;
        }
        let owner = fs::metadata(path).map_err(|error| unusable(path, &error))?.uid();
        if owner != geteuid().as_raw() && owner != 0 {
            let cause = format!("{} belongs to {}", path.display(), crate::accounts::user_name(owner));
            return Err(FailureKind::Failed
                .because(cause, "run the daemon as that user, or choose another with `--home`"));
        }
        Ok(())
    }

    pub fn open(home: Home) -> Result<Self, Failure> {
        let mut folder = Self::unlocked(home);
        folder.make()?;
        let path = &folder.home.0;
        let lock = private(&path.join(LOCK)).map_err(|error| unusable(path, &error))?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(unusable(path, &error)),
            Err(TryLockError::WouldBlock) => {
                let cause = format!("another daemon is already running in {}", path.display());
                return Err(
                    FailureKind::Failed.because(cause, "stop it first, or give this one its own `--home`")
                );
            }
        }
        folder.lock = Some(lock);
        machine::check(&folder)?;
        if let Some(open) = open_to_others(&folder.home.0).filter(|_| geteuid().is_root()) {
            let open = open.display();
            tracing::warn!(
                "others than root can change {open}, and so what this daemon does; move its folder"
            );
        }
        Ok(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.0.join(name)
    }

    /// Anyone on the host may connect: the kernel says who they are.
    pub fn listen(&self) -> Result<UnixListener, Failure> {
        let socket = self.home.socket();
        fs::remove_file(&socket).ok();
        let listener = self.home.bind().map_err(|error| unusable(&socket, &error))?;
        fs::set_permissions(&socket, PermissionsExt::from_mode(0o666))
            .map_err(|error| unusable(&socket, &error))?;
        Ok(listener)
    }

    pub fn key(&self, name: &str) -> Result<Option<SecretKey>, Failure> {
        let Some(text) = self.read(name)? else { return Ok(None) };
        SecretKey::from_hex(&text).map(Some).ok_or_else(|| self.damaged(name, "it is not a key"))
    }

    pub fn save_key(&self, name: &str, key: &SecretKey) -> Result<(), Failure> {
        self.write(name, &(key.to_hex() + "\n"))
    }

    pub fn membership(&self) -> Result<Option<Membership>, Failure> {
        let Some(text) = self.read(MEMBERSHIP)? else { return Ok(None) };
        let damaged = |error: serde_json::Error| self.damaged(MEMBERSHIP, &error.to_string());
        let value: serde_json::Value = serde_json::from_str(&text).map_err(damaged)?;
        if value["format"].as_u64().is_some_and(|format| format > MEMBERSHIP_FORMAT.into()) {
            return Err(written_by_newer(&self.path(MEMBERSHIP)));
        }
        serde_json::from_value(value).map_err(damaged)
    }

    pub fn save_membership(&self, membership: &Membership) -> Result<(), Failure> {
        self.write(MEMBERSHIP, &serde_json::to_string_pretty(membership).expect("it is plain data"))?;
        fs::remove_file(self.path(JOIN_TRIED)).ok();
        Ok(())
    }

    pub fn note_join_attempt(&self) -> Result<(), Failure> {
        self.write(JOIN_TRIED, "")
    }

    pub(crate) fn read(&self, name: &str) -> Result<Option<String>, Failure> {
        match fs::read_to_string(self.path(name)) {
            // An editor may have added a byte-order mark.
            Ok(text) => Ok(Some(text.trim_start_matches('\u{feff}').into())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                Err(self.damaged(name, "it is not text"))
            }
            Err(error) => Err(unusable(&self.path(name), &error)),
        }
    }

    /// Replaces a file whole or not at all, and durably.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<(), Failure> {
        let (path, draft) = (self.path(name), self.path(&format!("{name}.new")));
        let write = || {
            let mut file = private(&draft)?;
            file.set_len(0)?;
            file.write_all(text.as_bytes())?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            File::open(&self.home.0)?.sync_all()
        };
        write().map_err(|error| unusable(&path, &error))
    }

    pub fn damaged(&self, name: &str, why: &str) -> Failure {
        FailureKind::Failed.because(
            format!("{} cannot be used: {why}", self.path(name).display()),
            "restore it from a backup; or `gpushare remove` this host, delete the folder and join again",
        )
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if self.lock.is_some() {
            fs::remove_file(self.home.socket()).ok();
        }
    }
}

/// The folder, or one above it, through which another account than root could replace what is in it.
fn open_to_others(folder: &Path) -> Option<PathBuf> {
    let real = folder.canonicalize().ok()?;
    let is_open = |above: &&Path| {
        fs::metadata(above).is_ok_and(|found| {
            let is_sticky = found.mode() & 0o1000 != 0 && *above != real;
            found.uid() != 0 || (found.mode() & 0o002 != 0 && !is_sticky)
        })
    };
    real.ancestors().find(is_open).map(Path::to_owned)
}

/// Opens a file for writing that only this account can read, making it if need be.
pub(crate) fn private(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW)
        .open(path)
}

pub(crate) fn unusable(path: &Path, error: &dyn std::fmt::Display) -> Failure {
    let disk = path.ancestors().find_map(|folder| statvfs(folder).ok());
    if disk.is_some_and(|disk| disk.blocks() > 0 && disk.blocks_available() == 0) {
        let cause = format!("the daemon cannot use {} ({error}), and that disk is full", path.display());
        return FailureKind::Failed.because(cause, "free some space there; a service then starts by itself");
    }
    FailureKind::Failed.because(
        format!("the daemon cannot use {} ({error})", path.display()),
        "check its permissions and the free space, or choose another folder with `--home`",
    )
}

/// `Forbidden`, so that a service manager does not try again.
pub(crate) fn written_by_newer(path: &Path) -> Failure {
    FailureKind::Forbidden.because(
        format!("{} was written by a newer gpushare", path.display()),
        "run that version or a later one",
    )
}
