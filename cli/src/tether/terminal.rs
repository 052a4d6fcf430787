//! The controlling terminal, which an interactive shell takes for a process group of its own.

use std::fs::File;

use nix::{
    errno::Errno,
    sys::signal::{SigSet, Signal, killpg},
    unistd::{getpgrp, tcgetpgrp, tcsetpgrp},
};

use super::tree::Tree;

/// Takes the terminal back from a shell that ended without returning it, so that Ctrl-C still arrives here.
pub fn reclaim(tree: &Tree) {
    let Ok(terminal) = File::open("/dev/tty") else { return };
    let Ok(foreground) = tcgetpgrp(&terminal) else { return };
    let abandoned = foreground.as_raw() > 0 && killpg(foreground, None) == Err(Errno::ESRCH);
    if foreground != getpgrp()
        && (abandoned || tree.members().iter().any(|member| member.group == foreground))
    {
        // Unblocked, this signal would stop a process that changes the terminal from the background.
        let _ = SigSet::from(Signal::SIGTTOU).thread_block().and_then(|()| tcsetpgrp(&terminal, getpgrp()));
    }
}
