//! A control group for each job, where one can be had. It finds a job's processes if its supervisor is killed,
//! keeps them out of the daemon's systemd service, and carries the fence.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use nix::unistd::Pid;

use crate::{fence, files::read_kernel_text};

/// The controller that version 2's one hierarchy is listed under.
const UNIFIED: &str = "";

/// This process's group in the hierarchy that has `controller`.
fn own_group(controller: &str, groups: &str, mounts: &str) -> Option<PathBuf> {
    let has = |list: &str| list.split(',').any(|listed| listed == controller);
    let own = groups
        .lines()
        .filter_map(|line| line.split_once(':')?.1.split_once(':'))
        .find(|(list, _)| has(list))?
        .1;
    mounts.lines().find_map(|line| {
        let (before, after) = line.split_once(" - ")?;
        let (before, after): (Vec<&str>, Vec<&str>) =
            (before.split(' ').collect(), after.split(' ').collect());
        let is_it = if controller == UNIFIED {
            after[0] == "cgroup2"
        } else {
            after[0] == "cgroup" && has(after.get(2)?)
        };
        is_it.then(|| {
            Some(Path::new(before.get(4)?).join(Path::new(own).strip_prefix(before.get(3)?).ok()?))
        })?
    })
}

/// systemd ends all that is in a service's group when it restarts it, so a job goes beside that.
fn is_service(group: &Path) -> bool {
    group.extension().is_some_and(|kind| kind == "service")
}

/// Moves this process into new groups called `name`, and adds their folders to `made`. With `fenced_off`, it
/// fails unless those GPUs are then out of reach.
pub(crate) fn enter(name: &str, fenced_off: Option<&[u32]>, made: &mut Vec<PathBuf>) -> io::Result<()> {
    let read = |file| read_kernel_text(file).unwrap_or_default();
    let (groups, mounts) = (read("/proc/self/cgroup"), read("/proc/self/mountinfo"));
    let own = |controller| own_group(controller, &groups, &mounts);
    let mut join = |own: PathBuf| {
        let group = if is_service(&own) { own.with_file_name(name) } else { own.join(name) };
        fs::create_dir_all(&group).ok()?;
        made.push(group.clone());
        // Moving one thread, which version 1 allows, spares the kernel a pause of some milliseconds.
        let members = if group.join("tasks").exists() { "tasks" } else { "cgroup.procs" };
        fs::write(group.join(members), "0").ok().map(|()| group)
    };
    let old_style = own("pids").or_else(|| own("freezer")).and_then(&mut join);
    let unified = own(UNIFIED).filter(|own| old_style.is_none() || is_service(own)).and_then(&mut join);
    own("name=systemd").filter(|own| is_service(own)).and_then(&mut join);
    let Some(minors) = fenced_off else { return Ok(()) };
    if let Some(group) = own("devices").and_then(&mut join) {
        return minors.iter().try_for_each(|minor| {
            fs::write(group.join("devices.deny"), format!("c {}:{minor} rwm", fence::NVIDIA_MAJOR))
        });
    }
    let group = unified.or_else(|| own(UNIFIED).and_then(&mut join));
    fence::attach(&group.ok_or_else(|| io::Error::other("no control group can be made"))?, minors)
}

pub fn members(groups: &[PathBuf]) -> Vec<Pid> {
    let listed =
        groups.iter().map(|group| fs::read_to_string(group.join("cgroup.procs")).unwrap_or_default());
    // A process in another PID namespace is listed as 0.
    let pids = |listed: String| {
        listed
            .lines()
            .filter_map(|pid| pid.parse().ok().filter(|&pid| pid > 0))
            .map(Pid::from_raw)
            .collect::<Vec<_>>()
    };
    listed.flat_map(pids).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_found_under_either_version_and_inside_a_container() {
        let groups = "4:cpu,pids:/docker/abc/x\n0::/system.slice/gpushare.service\n";
        let mounts = "1 2 0:3 /docker/abc /sys/fs/cgroup/pids rw - cgroup cgroup rw,cpu,pids\n\
                      1 2 0:4 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw\n";
        assert_eq!(own_group("pids", groups, mounts).unwrap(), Path::new("/sys/fs/cgroup/pids/x"));
        assert!(is_service(&own_group(UNIFIED, groups, mounts).unwrap()));
        assert_eq!(own_group("devices", groups, mounts), None);
    }
}
