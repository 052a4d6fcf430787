//! Disks that fill up, lose their power, or hang.

use std::path::{Path, PathBuf};

use gpushare_tests::skipped;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::*;

/// With its folder on a disk that only it sees, which `mount` mounts. A link leads clients to its socket.
fn on_own_disk(lab: &Lab, name: &str, mount: &str) -> Daemon {
    let script = format!(
        r#"mkdir -p "$GPUSHARE_HOME"; ln -sf "/proc/$$/root$GPUSHARE_HOME/socket" "$GPUSHARE_HOME"
           {mount} "$GPUSHARE_HOME""#
    );
    lab.host(name).gpus(2).mounting(&script).start()
}

fn as_it_sees(host: &Daemon, name: &str) -> PathBuf {
    format!("/proc/{}/root{}/{name}", host.pid(), host.home().display()).into()
}

#[test]
fn a_full_disk_refuses_new_work_keeps_the_old_and_is_left_without_a_restart() {
    let Some(lab) = is_root().then(Lab::new) else { return };
    let peer = lab.host("gpu01").gpus(1).start();
    let host = on_own_disk(&lab, "gpu02", "mount -t tmpfs -o size=8M,mode=755 none");
    peer.wait_for_gpus("free", 3);
    let (job, filler) = (start_job(&peer, "--host gpu02"), as_it_sees(&host, "filler"));
    fs::write(&filler, vec![1; 9 << 20]).unwrap_err();

    // The database has some room of its own. Each call either stands or says why it does not.
    let mut acknowledged = Vec::new();
    let refusal = eventually_some("the disk is found full", || {
        let asked = host.cli("reserve --host gpu02 -g 2 --json --note").arg("n".repeat(1000)).run();
        match asked.status.success() {
            true => acknowledged.push(asked.json()),
            false => return Some(asked.fails(1)),
        }
        None
    });
    assert_says(&refusal, &["cannot write to its disk", "full", "free some space"]);
    assert_says(&host.cli("submit -- true").fails(1), &["cannot write to its disk", "full"]);
    assert_says(&host.status()["warnings"].to_string(), &["cannot write to its disk"]);
    peer.cli("run -- true").ok();
    let pid = written(&host, "starts");
    assert!(is_alive(&pid));
    resume(&host);
    eventually("the job has ended", || !is_alive(&pid));

    fs::remove_file(filler).unwrap();
    assert_ends_truly(&peer, &job);
    for request in acknowledged {
        assert_eq!(host.cli("cancel").arg(id(&request)).json()["outcome"], "cancelled");
    }
    peer.cli("run --host gpu02 -- true").ok();
}

#[test]
fn a_daemon_that_cannot_start_on_a_full_disk_says_that() {
    let Some(lab) = is_root().then(Lab::new) else { return };
    let full = "mkdir -p $GPUSHARE_HOME; mount -t tmpfs -o size=1M,mode=755 none $GPUSHARE_HOME; fallocate -l 1M $GPUSHARE_HOME/big";
    assert_says(
        &lab.host("gpu01").gpus(1).mounting(full).daemon().fails(1),
        &["that disk is full", "free some space"],
    );
}

/// Each disk is copied while it is mounted, so the copy lacks all that was not synced.
#[test]
fn when_every_host_loses_power_at_once_nothing_acknowledged_is_lost_and_no_job_runs_again() {
    let Some(lab) = is_root().then(Lab::new) else { return };
    if !Path::new("/dev/loop-control").exists() {
        return skipped("it needs loop devices");
    }
    let boot = |number| prepare(&lab, &format!("echo 00000000-0000-4000-8000-00000000000{number} > boot"));
    boot(1);
    let mut hosts = ["gpu01", "gpu02", "gpu03"].map(|name| {
        prepare(&lab, &format!("/sbin/mkfs.ext4 -q -E lazy_itable_init=0 {name}.img 24M"));
        let mounts = "mount --bind boot /proc/sys/kernel/random/boot_id; mount -o loop,commit=600";
        on_own_disk(&lab, name, &format!("{mounts} {name}.img"))
    });
    hosts.iter().for_each(|host| host.wait_for_gpus("free", 6));
    let script = "echo $PPID $$ >> starts; exec sleep 1000";
    let running = shell(&hosts[0], "submit -g 2 --host gpu[02-03]", script).json();
    let pids = written(&hosts[0], "starts");
    let held =
        [("alice", 1), ("bob", 2)].map(|(user, via)| hosts[via].cli("reserve -g 2 --wait").user(user).json());
    let waiting = shell(&hosts[2], "submit -g 2 --anywhere", "echo ran >> later").json();
    fs::write(as_it_sees(&hosts[0], "unsynced"), "lost").unwrap();

    hosts.iter().for_each(|host| host.signal(Signal::SIGSTOP));
    prepare(&lab, "for disk in *.img; do cp $disk $disk.dark; done");
    hosts.iter_mut().for_each(Daemon::kill);
    pids.split(' ').for_each(|pid| kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap());
    prepare(&lab, "for disk in *.img; do mv $disk.dark $disk; done");
    boot(2);
    hosts.iter_mut().for_each(Daemon::restart);

    assert_eq!(
        fs::read(as_it_sees(&hosts[0], "unsynced")).unwrap_or_default(),
        b"",
        "the power did not fail"
    );
    for host in &hosts {
        for held in &held {
            assert_eq!(once("active", host, id(held))["gpus"], held["gpus"]);
        }
        assert_eq!(once("ended", host, id(&running))["cause"]["kind"], "reboot");
        assert_eq!(once("ended", host, id(&waiting))["outcome"], "completed");
    }
    assert_eq!([written(&hosts[0], "starts"), written(&hosts[0], "later")], [pids, "ran".into()]);
}

#[test]
fn a_folder_that_hangs_holds_up_only_the_work_that_needs_it() {
    let Some(lab) = is_root().then(Lab::new) else { return };
    if !Path::new("/dev/fuse").exists() {
        return skipped("it needs /dev/fuse");
    }
    // As NFS with its server gone: nothing ever answers.
    let hung = "exec 9<>/dev/fuse; mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other none nfs";
    prepare(&lab, "mkdir nfs");
    let (first, second) =
        (lab.host("gpu01").gpus(1).start(), lab.host("gpu02").gpus(2).mounting(hung).start());
    first.wait_for_gpus("free", 3);

    let stuck =
        shell(&first, &format!("submit --host gpu02 -o {}", file(&first, "nfs/%j").display()), "true").json();
    assert_eq!(first.cli("run --host gpu02 -- echo well").ok(), "well\n");
    let is_given_up = |job: &serde_json::Value| job["job"]["ruled_out"][0].is_object();
    assert_eq!(shown_when(&first, id(&stuck), "is given up for now", is_given_up)["state"], "queued");
    first.cli("cancel").arg(id(&stuck)).ok();
    first.wait_for_gpus("free", 3);
    let runs = second.home().join("jobs/runs");
    eventually("its supervisor has gone", || fs::read_dir(&runs).unwrap().count() == 0);

    // Its output is on that disk by the time that it is read.
    let moved = shell(&first, "submit --host gpu02 -o out", "true").json();
    once("ended", &first, id(&moved));
    prepare(&lab, "ln -sf nfs/out out");
    let mut readers: Vec<_> = (0..20).map(|_| second.cli("logs").arg(id(&moved)).spawn()).collect();
    let is_told = |reader: &gpushare_tests::Running| reader.stderr().contains("disk does not answer");
    eventually("all but two are told", || readers.iter().filter(|reader| is_told(reader)).count() >= 18);
    readers.clear();
    let other = shell(&first, "submit --host gpu02", "echo read").json();
    first.cli("wait").arg(id(&other)).ok();
    assert_eq!(first.cli("logs").arg(id(&other)).ok(), "read\n");
}
