//! A shell in which `gpushare` means the demo's lab.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGTERM};

use super::{Lab, broke, gpus::HOSTS};
use crate::{
    events::Event,
    exit::{Done, Stop, status_of_signal},
    output::{self, Line, style},
    session::HOME_VARIABLE,
};

const SUGGESTIONS: &str = "  gpushare
  gpushare run -- printenv CUDA_VISIBLE_DEVICES
  gpushare reserve -g 2 --for 1h --as dave
  gpushare status --long --peer gpu03
  gpushare --help";

pub fn open(lab: &mut Lab) -> Done {
    let (host, programs) = (HOSTS[0].name, lab.folder().join("bin"));
    fs::create_dir(&programs)
        .and_then(|()| symlink(&lab.binary, programs.join("gpushare")))
        .map_err(broke)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([programs].into_iter().chain(env::split_paths(&path))).map_err(broke)?;

    let title = format!("# Your turn: this shell is on {host}, and `exit` ends the demo. Try:");
    let suggestions = SUGGESTIONS.lines().map(Line::from);
    output::print([Line::default(), Line::styled(title, style::STRONG)].into_iter().chain(suggestions))?;

    // Without the user's start-up files, which could point GPUSHARE_HOME at a real lab.
    let start = |shell: &str, flags: &[&str]| {
        let mut command = Command::new(shell);
        command.args(flags).env(HOME_VARIABLE, lab.folder().join(host)).env("PATH", &path);
        command
            .env("PS1", format!("demo@{host}$ "))
            .env("HISTFILE", "")
            .env_remove("PROMPT_COMMAND")
            .env_remove("ENV")
            .spawn()
    };
    lab.events.also_catch(SIGCHLD)?;
    let mut shell = start("bash", &["--norc"]).or_else(|_| start("/bin/sh", &[])).map_err(broke)?;
    while shell.try_wait().map_err(broke)?.is_none() {
        if let Some(Event::Signal(origin)) = lab.events.next(None)
            && matches!(origin.signal, SIGHUP | SIGTERM)
        {
            let _ = kill(Pid::from_raw(shell.id() as i32), Signal::SIGHUP);
            return Err(Stop::Quietly(status_of_signal(origin.signal)));
        }
    }
    Ok(())
}
