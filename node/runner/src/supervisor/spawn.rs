//! Starting a process with nothing of the daemon's.
//!
//! A session and a controlling terminal can only be set up between `fork` and `exec`, and inherited descriptors and
//! signals are known only by number. Neither can be done without `unsafe`.
#![allow(unsafe_code)]

use std::{fs, io, os::unix::process::CommandExt, process::Command};

use nix::unistd::Pid;

/// Closes whatever this process was started with and did not close. To be called before anything is opened.
pub fn close_inherited() {
    let listed = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for descriptor in open.into_iter().filter(|&descriptor| descriptor > libc::STDERR_FILENO) {
        // SAFETY: nothing in this process owns a descriptor yet.
        unsafe { libc::close(descriptor) };
    }
}

/// A signal that is ignored would stay so in every job. The standard library sees to SIGPIPE.
pub(super) fn stop_ignoring_signals() {
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| signal != libc::SIGPIPE) {
        // SAFETY: the default disposition runs no code of ours.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Starts it in a process group of its own, or with `has_terminal` in a session whose terminal is its standard
/// input. The caller reaps it.
pub(super) fn apart(command: &mut Command, has_terminal: bool) -> io::Result<Pid> {
    if !has_terminal {
        // With nothing to do before `exec`, this process need not be copied. But only after a fork is a script
        // with no `#!` line handed to the shell.
        match command.process_group(0).spawn() {
            Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) => {}
            started => return started.map(|child| Pid::from_raw(child.id() as i32)),
        }
    }
    // SAFETY: the closure makes only system calls that are safe after a fork, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            if has_terminal && (libc::setsid() < 0 || libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) < 0)
            {
                return Err(io::Error::last_os_error());
            }
            Ok(())
        });
    }
    command.spawn().map(|child| Pid::from_raw(child.id() as i32))
}
