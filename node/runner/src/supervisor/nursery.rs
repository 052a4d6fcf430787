//! The process that supervisors are forked from. Starting the program and loading the name service for each job
//! would cost more than all else that a host does for it.
//!
//! It has one thread, and never sees a job's command. Forking, and taking a descriptor from a message, need `unsafe`.
#![allow(unsafe_code)]

use std::{
    ffi::OsStr,
    io::{self, IoSlice, IoSliceMut},
    os::{
        fd::{AsRawFd, FromRawFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixStream},
    },
    path::Path,
};

use nix::{
    errno::Errno,
    sys::{
        prctl,
        signal::{SigHandler, Signal, signal},
        socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg},
    },
    unistd::{ForkResult, dup2_stdin, fork, geteuid, setsid},
};

use super::spawn;
use crate::{account::Account, files::RunFolder, folder::boot_id};

/// Has the nursery at the other end of a packet socket fork a supervisor, and gives the line to that.
pub fn ask_for_supervisor(nursery: &OwnedFd, run: &RunFolder) -> io::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (folder, line) = ([IoSlice::new(run.0.as_os_str().as_bytes())], [theirs.as_raw_fd()]);
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_NOSIGNAL;
    sendmsg::<()>(nursery.as_raw_fd(), &folder, &[ControlMessage::ScmRights(&line)], flags, None)?;
    Ok(ours)
}

/// The body of the hidden `gpushare supervise` command, whose standard input is that socket. The nursery ends when
/// the daemon closes it, and each supervisor with its job.
pub fn supervise(home: &Path) -> io::Result<()> {
    spawn::close_inherited();
    spawn::stop_ignoring_signals();
    prctl::set_name(c"gpushare-fork").ok();
    setsid().ok();
    // Once here, and not in each supervisor.
    boot_id();
    if geteuid().is_root() {
        Account::named("root").ok();
    }
    on_child_exit(SigHandler::SigIgn)?;
    while let Some((run, line)) = next_order()? {
        // SAFETY: this process has one thread, so the child may do all that it could.
        match unsafe { fork() } {
            Ok(ForkResult::Child) => {
                on_child_exit(SigHandler::SigDfl)?;
                dup2_stdin(&line)?;
                return super::watch_over(home, &run, &line.into());
            }
            Ok(ForkResult::Parent { .. }) => {}
            Err(errno) => super::complain(
                &line.into(),
                &io::Error::other(format!("no process can be started: {errno}")),
            )?,
        }
    }
    Ok(())
}

/// Ignoring it has the kernel reap the supervisors.
fn on_child_exit(disposition: SigHandler) -> io::Result<()> {
    // SAFETY: neither disposition that is given here runs any code.
    Ok(unsafe { signal(Signal::SIGCHLD, disposition) }.map(drop)?)
}

fn next_order() -> io::Result<Option<(RunFolder, OwnedFd)>> {
    let (mut folder, mut rights) = ([0; libc::PATH_MAX as usize], nix::cmsg_space!(i32));
    let mut buffers = [IoSliceMut::new(&mut folder)];
    let (length, sent) = loop {
        match recvmsg::<()>(libc::STDIN_FILENO, &mut buffers, Some(&mut rights), MsgFlags::MSG_CMSG_CLOEXEC) {
            Err(Errno::EINTR) => {}
            message => break message.and_then(|message| Ok((message.bytes, message.cmsgs()?.next())))?,
        }
    };
    let Some(ControlMessageOwned::ScmRights(descriptors)) = sent else { return Ok(None) };
    // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
    let line = descriptors.first().map(|&descriptor| unsafe { OwnedFd::from_raw_fd(descriptor) });
    Ok(line.map(|line| (RunFolder(OsStr::from_bytes(&folder[..length]).into()), line)))
}
