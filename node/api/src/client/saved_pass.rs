//! The pass that `gpushare login` leaves on a machine with no daemon.

use std::{
    fs::{self, DirBuilder, File},
    io::{self, Read, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use gpushare_crdt::{
    limits,
    records::Contact,
    token::{Pass, Token},
};

use crate::{
    Failure, FailureKind, HostState, Status,
    home::{Home, user_folder},
};

const LOG_IN_AGAIN: &str = "run `gpushare login` on a lab host and paste its line here";

#[derive(Clone, Debug)]
pub struct PassFile(PathBuf);

impl PassFile {
    /// In `home` if there is one, and otherwise in the user's configuration folder.
    pub fn of(home: Option<&Home>) -> Result<Self, Failure> {
        let folder = match home {
            Some(home) => Some(home.0.clone()),
            None => user_folder("XDG_CONFIG_HOME", ".config").map(|config| config.join("gpushare")),
        };
        folder.map(|folder| Self(folder.join("pass"))).ok_or_else(|| {
            FailureKind::Failed.because("there is no folder to keep a pass in", "set HOME or GPUSHARE_HOME")
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn exists(&self) -> bool {
        self.0.is_file()
    }

    pub fn load(&self) -> Result<Pass, Failure> {
        let unusable = |why: String| {
            FailureKind::Failed.because(format!("cannot use {}: {why}", self.0.display()), LOG_IN_AGAIN)
        };
        let mut line = String::new();
        File::open(&self.0)
            .and_then(|file| file.take(limits::TOKEN_CHARS as u64 + 1).read_to_string(&mut line))
            .map_err(|error| unusable(error.to_string()))?;
        Pass::from_line(line.trim()).map_err(|error| unusable(error.to_string()))
    }

    /// Replaces the file in one step, readable by its owner alone.
    pub fn save(&self, pass: &Pass) -> Result<(), Failure> {
        let write = || -> io::Result<()> {
            let folder = self.0.parent().unwrap_or(Path::new("."));
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(folder)?;
            writeln!(draft, "{}", pass.to_line())?;
            draft.as_file().sync_all()?;
            fs::rename(draft.path(), &self.0)
        };
        write().map_err(|error| {
            FailureKind::Failed.because(
                format!("cannot save the pass as {}: {error}", self.0.display()),
                "make that folder writable, or name another with --home",
            )
        })
    }

    /// Keeps the pass usable after the hosts that it first named have gone or moved.
    pub fn refresh_contacts(&self, status: &Status) {
        let Ok(mut pass) = self.load() else { return };
        let mut hosts: Vec<_> = status.hosts.iter().filter(|host| !host.addresses.is_empty()).collect();
        // A job goes to whichever contact answers first.
        let lets =
            |users: &Option<Vec<String>>| users.as_ref().is_none_or(|users| users.contains(&pass.user));
        let runs_jobs = |host: &&crate::HostStatus| lets(&host.trusted_for) && lets(&host.runs_only_for);
        if hosts.iter().any(runs_jobs) {
            hosts.retain(runs_jobs);
        }
        hosts.sort_by_key(|host| host.state == HostState::Silent);
        let contacts: Vec<Contact> = hosts
            .into_iter()
            .map(|host| Contact { host: host.id, name: host.name.clone(), addresses: host.addresses.clone() })
            .collect();
        let known = std::mem::replace(&mut pass.contacts, contacts);
        while pass.to_line().len() >= limits::TOKEN_CHARS {
            pass.contacts.truncate(pass.contacts.len() * 3 / 4);
        }
        if !pass.contacts.is_empty() && pass.contacts != known {
            // The old contacts have just worked, so a read-only folder is no reason to fail the command.
            let _ = self.save(&pass);
        }
    }
}
