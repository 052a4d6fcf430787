//! Starting a process with nothing of the daemon's.
//!
//! A session and a controlling terminal can only be set up between `fork` and `exec`, and inherited descriptors and
//! signals are known only by number. Neither can be done without `unsafe`.
#![allow(unsafe_code)]

use std::{
    collections::BTreeMap,
    ffi::{CString, OsStr, OsString},
    fs, io,
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, process::CommandExt},
    },
    path::Path,
    process::Command,
};

use nix::{
    spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawn},
    sys::signal::{SigSet, Signal},
    unistd::Pid,
};

use super::streams::Streams;

/// Closes whatever this process was started with and did not close. To be called before anything is opened.
pub fn close_inherited() {
    let listed = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

/// The daemon's session keyring would be shared by every user's jobs.
pub(super) fn take_own_keyring() {
    // SAFETY: with no name, the kernel reads no memory.
    unsafe {
        libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, std::ptr::null::<libc::c_char>())
    };
}

/// A signal that is ignored or blocked would stay so in every job. SIGPIPE is reset as each job starts.
pub(super) fn stop_ignoring_signals() {
    SigSet::empty().thread_set_mask().ok();
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub(super) struct Start<'a> {
    pub program: &'a Path,
    /// Its name, and then its arguments.
    pub words: &'a [OsString],
    pub environment: BTreeMap<OsString, OsString>,
    pub streams: Streams,
}

impl Start<'_> {
    /// As the leader of a session, whose terminal is its standard input if `has_terminal`. The caller reaps it.
    pub fn in_own_session(self, has_terminal: bool) -> io::Result<Pid> {
        match (!has_terminal).then(|| self.without_forking()) {
            // Only the other way hands a script with no `#!` line to the shell, or works with an old C library.
            Some(Err(error)) if matches!(error.raw_os_error(), Some(libc::ENOEXEC | libc::EINVAL)) => {}
            Some(started) => return started,
            None => {}
        }
        let (mut command, [input, output, errors]) = (Command::new(self.program), self.streams);
        command.arg0(&self.words[0]).args(&self.words[1..]).env_clear().envs(self.environment);
        command.stdin(input).stdout(output).stderr(errors);
        // SAFETY: the closure makes only system calls that are safe after a fork, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                if libc::setsid() < 0
                    || (has_terminal && libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) < 0)
                {
                    return Err(io::Error::last_os_error());
                }
                Ok(())
            });
        }
        command.spawn().map(|child| Pid::from_raw(child.id() as i32))
    }

    /// This process is not copied first.
    fn without_forking(&self) -> io::Result<Pid> {
        let text = |parts: &[&OsStr]| CString::new(parts.join(OsStr::new("=")).as_bytes());
        let words = self.words.iter().map(|word| text(&[word])).collect::<Result<Vec<_>, _>>()?;
        let environment = self.environment.iter().map(|(name, value)| text(&[name, value]));
        let environment = environment.collect::<Result<Vec<_>, _>>()?;
        let (mut actions, mut attributes) = (PosixSpawnFileActions::init()?, PosixSpawnAttr::init()?);
        for (number, stream) in (0..).zip(&self.streams) {
            actions.add_dup2(stream.as_raw_fd(), number)?;
        }
        attributes.set_sigdefault(&Signal::SIGPIPE.into())?;
        let own_session = PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into());
        attributes.set_flags(PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF | own_session)?;
        Ok(posix_spawn(self.program, &actions, &attributes, &words, &environment)?)
    }
}
