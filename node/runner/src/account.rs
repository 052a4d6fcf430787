//! Becoming a job's owner: for good in its supervisor, or for one thread's file access in the daemon.

use std::{ffi::CString, fs, io, thread};

use nix::unistd::{Gid, Uid, User, geteuid, getgrouplist, setfsgid, setfsuid, setgid, setgroups, setuid};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use serde::{Deserialize, Serialize};

const USUAL_FIRST_UID: u32 = 1000;
const NOBODY: u32 = 65_534;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Account {
    pub uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl Account {
    /// Through the name service, so it can block for as long as that does.
    pub fn named(name: &str) -> io::Result<Option<Self>> {
        // A directory may answer to other spellings of a name, which the lab would take for other people.
        let Some(user) = User::from_name(name)?.filter(|user| user.name == name) else { return Ok(None) };
        let groups = getgrouplist(&CString::new(name)?, user.gid)?.into_iter().map(Gid::as_raw).collect();
        Ok(Some(Self { uid: user.uid.as_raw(), gid: user.gid.as_raw(), groups }))
    }

    pub fn is_system(&self) -> bool {
        let settings = fs::read_to_string("/etc/login.defs").unwrap_or_default();
        let first =
            settings.lines().find_map(|line| line.trim().strip_prefix("UID_MIN")?.trim().parse().ok());
        self.uid < first.unwrap_or(USUAL_FIRST_UID).max(1) || self.uid == NOBODY
    }

    pub(crate) fn become_for_good(&self) -> io::Result<()> {
        setgroups(&self.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
        setgid(Gid::from_raw(self.gid))?;
        setuid(Uid::from_raw(self.uid))?;
        // It holds descriptors of the daemon's files, which the user must not get at through a debugger.
        Ok(nix::sys::prctl::set_dumpable(false)?)
    }

    /// Does `action` with this account's rights to files, on a thread that ends with it.
    pub fn access<T: Send>(&self, action: impl FnOnce() -> io::Result<T> + Send) -> io::Result<T> {
        if !geteuid().is_root() {
            return action();
        }
        let as_account = || {
            rustix::thread::set_thread_groups(
                &self.groups.iter().map(|&group| rustix::thread::Gid::from_raw(group)).collect::<Vec<_>>(),
            )?;
            let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
            setfsgid(gid);
            setfsuid(uid);
            // These calls report no failure, only the value from before.
            if (setfsgid(gid), setfsuid(uid)) != (gid, uid) {
                return Err(io::ErrorKind::PermissionDenied.into());
            }
            if self.uid != 0 {
                // With root's, a path could lead through `/proc` into any process's folders.
                let none = CapabilitySet::empty();
                set_capabilities(
                    None,
                    CapabilitySets { effective: none, permitted: none, inheritable: none },
                )?;
            }
            action()
        };
        thread::scope(|scope| {
            thread::Builder::new()
                .spawn_scoped(scope, as_account)?
                .join()
                .unwrap_or_else(|_| Err(io::Error::other("the reader failed")))
        })
    }
}
