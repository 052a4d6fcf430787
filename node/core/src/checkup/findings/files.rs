//! The daemon's folder, the disk under it, and who may open what.

use gpushare_api::{
    checkup::Check::{self, Config, Disk, Permissions},
    words,
};

use super::{Findings, HostFacts, LabFacts, cause_and_step};
use crate::checkup::{FileFacts, MachineFacts, Role};

const SCARCE_MIB: u64 = 1024;
const NEARLY_FULL_MIB: u64 = 100;

pub(super) fn config(lab: &LabFacts, found: &mut Findings) {
    for (host, facts) in lab.examined() {
        match &facts.config_problem {
            Some(problem) => {
                let (cause, step) = cause_and_step(problem, "mend config.toml in the daemon's folder");
                found.problem(Config, host, cause, step);
            }
            None if facts.machine.as_ref().is_some_and(|machine| !machine.has(Role::Config)) => {
                found.ok(Config, [host], "there is no config.toml, and none is needed");
            }
            None if facts.is_config_unread => {
                let mend = format!("run {}", host.command("doctor"));
                found.warning(Config, host, "not checked: config.toml is another account's", mend);
            }
            None => found.ok(Config, [host], "config.toml has no mistake"),
        }
    }
}

pub(super) fn permissions(lab: &LabFacts, found: &mut Findings) {
    for (host, machine) in lab.machines() {
        machine.files.iter().for_each(|file| judge_mode(host, file, found));
        let is_closed = |file: &&FileFacts| file.role == Role::Device && file.mode & 0o006 != 0o006;
        let closed: Vec<&str> =
            machine.files.iter().filter(is_closed).map(|file| file.path.as_str()).collect();
        if !closed.is_empty() && !host.is_simulated {
            found.warning(
                Permissions,
                host,
                format!("not every user may open {}, so their jobs may find no GPU", words::list(&closed)),
                "add them to the devices' group, or `sudo chmod a+rw` the devices and set NVreg_DeviceFileMode=0666 in /etc/modprobe.d",
            );
        }
        found.ok(
            Permissions,
            [host],
            "the daemon's folder, its keys and the GPUs' devices are as they should be",
        );
    }
}

fn judge_mode(host: &HostFacts, FileFacts { role, path, mode }: &FileFacts, found: &mut Findings) {
    let chmod = |mode| host.chmod(mode, path);
    match role {
        Role::Folder if mode & 0o002 != 0 => {
            let text = format!("any user may write in {path}, and so tamper with the daemon's keys");
            found.problem(Permissions, host, text, chmod("755"));
        }
        // A daemon without root is found through a socket that has no file.
        Role::Folder if mode & 0o001 == 0 && host.runs_only_for.is_none() => {
            let text = format!("other users may not enter {path}, and so cannot reach the daemon");
            found.warning(Permissions, host, text, chmod("755"));
        }
        Role::Socket if mode & 0o002 == 0 => {
            found.warning(Permissions, host, format!("other users may not connect to {path}"), chmod("666"));
        }
        Role::Config if mode & 0o002 != 0 => {
            found.problem(Permissions, host, format!("any user may change {path}"), chmod("600"));
        }
        Role::LabKey | Role::Secret if mode & 0o066 != 0 => {
            let text = format!("{path} is a secret, and is open to other users (mode {mode:03o})");
            found.problem(Permissions, host, text, chmod("600"));
        }
        _ => {}
    }
}

/// What can be said only of a daemon that runs.
pub(super) fn daemons_rights(lab: &LabFacts, found: &mut Findings) {
    for (host, machine) in lab.machines().filter(|(_, machine)| !machine.has(Role::Socket)) {
        lost_socket(Permissions, host, machine, found);
    }
    for host in &lab.hosts {
        if let Some(users) = &host.runs_only_for {
            found.warning(
                Permissions,
                host,
                format!("the daemon is not root, so it starts only the jobs of {}", words::list(users)),
                "for everyone's jobs, `gpushare remove` the host and join it again with `sudo gpushare up --join INVITE`",
            );
        }
    }
}

/// `up` alone would restart only a daemon that it had started.
pub(super) fn lost_socket(check: Check, host: &HostFacts, machine: &MachineFacts, found: &mut Findings) {
    let text = format!("the socket in {} has gone, so nobody there can reach the daemon", machine.folder);
    let stop =
        machine.locked_by.map_or("stop its process".into(), |_| format!("run {}", host.command("down")));
    found.problem(check, host, text, format!("{stop} there, and then {}; jobs go on", host.command("up")));
}

pub(super) fn disks(lab: &LabFacts, found: &mut Findings) {
    const MAKE_ROOM: &str = "free some space there; jobs' logs are in its jobs/ folder, and a shorter `jobs.keep` drops them sooner";
    for (host, facts) in lab.examined() {
        let Some(machine) = &facts.machine else {
            let text = "the daemon's folder or the driver's files did not answer in time";
            found.problem(Disk, host, text, "look for disk errors in `dmesg` there");
            continue;
        };
        damaged_databases(host, machine, found);
        let folder = &machine.folder;
        let room = |mib| format!("{folder} has only {} free", words::size(mib));
        match (&machine.write_error, machine.free_mib) {
            _ if machine.is_on_network_disk => found.problem(
                Disk,
                host,
                format!("{folder} is on a network file system, and a daemon's state must be local"),
                "choose a folder on this machine's disk with `--home`",
            ),
            (Some(error), _) => found.problem(
                Disk,
                host,
                format!("nothing can be written in {folder}: {error}"),
                "check its permissions, the space and inodes (`df -h`, `df -i`), the quota, and that the disk is not read-only",
            ),
            (None, Some(mib @ ..NEARLY_FULL_MIB)) => found.problem(Disk, host, room(mib), MAKE_ROOM),
            (None, Some(mib @ ..SCARCE_MIB)) => found.warning(Disk, host, room(mib), MAKE_ROOM),
            (None, Some(_)) => {}
            (None, None) => {
                found.warning(Disk, host, format!("the free space in {folder} is not known"), "look with `df -h`");
            }
        }
    }
    if let Some(least) = lab.machines().filter_map(|(_, machine)| machine.free_mib).min() {
        let text = format!("the daemon's folder has at least {} free", words::size(least));
        found.ok(Disk, lab.machines().map(|(host, _)| host), text);
    }
}

fn damaged_databases(host: &HostFacts, machine: &MachineFacts, found: &mut Findings) {
    for file in machine.files.iter().filter(|file| file.role == Role::SetAside) {
        found.warning(
            Disk,
            host,
            format!("the database was once found damaged, and what was left of it is kept as {}", file.path),
            "look for disk errors in `dmesg` there, and then delete the files with `damaged` in their names",
        );
    }
}
