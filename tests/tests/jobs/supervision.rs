//! A job outlives its daemon, and `cancel` leaves nothing of it.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::*;

fn kill_9(pid: &str) {
    kill(Pid::from_raw(pid.parse().unwrap()), Signal::SIGKILL).unwrap();
    eventually("it has gone", || !is_alive(pid));
}

#[test]
fn a_restarted_daemon_adopts_its_jobs_and_keeps_its_queue() {
    let [mut host] = Lab::new().hosts(1);
    submit(&host, "", "echo $$ >> starts; pause; echo finished; exit 5");
    let pid = written(&host, "starts");
    let next = shell(&host, "submit", "echo $MINE").env("MINE", "kept").json();
    assert!(host.stop().success());
    host.restart();
    host.restart();
    assert!(is_alive(&pid));
    host.cli("reserve --now").fails(3);
    resume(&host);
    host.cli("wait job").fails(5);
    assert_eq!((host.cli("logs job").ok(), written(&host, "starts")), ("finished\n".into(), pid));
    assert_eq!(output(&host, id(&next)), "kept\n");
}

#[test]
fn a_job_that_ends_while_the_daemon_is_down_keeps_its_status() {
    let [mut host] = Lab::new().hosts(1);
    submit(&host, "", "echo $PPID > supervisor; pause; exit 5");
    let supervisor = written(&host, "supervisor");
    host.kill();
    resume(&host);
    eventually("the supervisor has gone", || !is_alive(&supervisor));
    host.restart();
    host.cli("wait job").fails(5);
}

#[test]
fn a_daemon_whose_binary_was_replaced_still_starts_jobs() {
    let lab = Lab::new();
    let host = lab.host("gpu01").gpus(1).launcher([lab.public_binary()]).start();
    fs::remove_file(lab.public_binary()).unwrap();
    submit(&host, "", "echo ran");
    assert_eq!(output(&host, "job"), "ran\n");
}

#[test]
fn after_a_reboot_a_job_is_lost_with_that_cause_and_does_not_run_again() {
    if !is_root() {
        return;
    }
    let lab = Lab::new();
    let boot = |number| prepare(&lab, &format!("echo 00000000-0000-4000-8000-00000000000{number} > boot"));
    boot(1);
    let mut host =
        lab.host("gpu01").gpus(1).mounting("mount --bind boot /proc/sys/kernel/random/boot_id").start();
    submit(&host, "", "echo $PPID $$ >> pids; exec sleep 1000");
    let pids = written(&host, "pids");
    host.kill();
    pids.split(' ').for_each(kill_9);
    boot(2);
    host.restart();
    assert_has(
        &once("ended", &host, "job"),
        json!({"outcome": "lost", "cause": {"kind": "reboot", "host": "gpu01"}}),
    );
    assert_says(&host.cli("wait job").fails(125), &["gpu01 rebooted"]);
    assert_eq!(written(&host, "pids"), pids);
}

#[test]
fn cancel_works_in_every_state_and_may_be_repeated() {
    let [first, _second] = Lab::new().hosts(1);
    let running = submit(&first, "--host gpu02", "echo > started; pause");
    written(&first, "started");
    let waiting = shell(&first, "submit --host gpu02", "touch ran").json();
    let held_back = shell(&first, "submit --after job", "touch ran").json();
    for job in [held_back, waiting, running] {
        first.cli("cancel").arg(id(&job)).ok();
        assert_eq!(once("ended", &first, id(&job))["outcome"], "cancelled");
        assert_eq!(first.cli("cancel").arg(id(&job)).json()["outcome"], "cancelled");
    }
    first.wait_for_gpus("free", 2);
    assert!(!file(&first, "ran").exists());
}

#[test]
fn cancel_asks_with_the_jobs_own_signal_and_then_kills_the_whole_tree() {
    let [mut host] = Lab::new().hosts(1);
    host.cli("policy set jobs.grace 2s").ok();
    let escapee = "env -i setsid /bin/sh -c 'trap \"\" USR1 TERM; echo $$ > escapee; exec /bin/sleep 1000' &";
    submit(
        &host,
        "--signal USR1 --for 1h",
        &format!("trap 'echo $GPUSHARE_ENDS > asked' USR1; ({escapee}); pause"),
    );
    let pid = written(&host, "escapee");
    let next = host.cli("reserve").json();
    host.restart();
    host.cli("cancel job").ok();
    once("active", &host, id(&next));
    assert!(!is_alive(&pid));
    assert!(written(&host, "asked").parse::<u64>().is_ok());
    assert_has(&host.cli("show job").json(), json!({"outcome": "cancelled", "exit_code": 137}));
}

#[test]
fn cancel_stops_a_container_that_has_the_jobs_label() {
    let [host] = Lab::new().hosts(1);
    let engine = r#"echo "$@" >> calls; [ "$1" != ps ] || echo c0ffee"#;
    prepare(
        host.lab(),
        &format!("mkdir bin; printf '#!/bin/sh\\n%s\\n' '{engine}' > bin/docker; chmod +x bin/docker"),
    );
    let path = format!("{}:/usr/bin:/bin", file(&host, "bin").display());
    let job = shell(&host, "submit", "echo > started; pause").env("PATH", path).json();
    written(&host, "started");
    host.cli("cancel last").ok();
    once("ended", &host, id(&job));
    assert_eq!(
        written(&host, "calls"),
        format!("ps -q --filter label=gpushare.id={}\nstop -t 10 c0ffee", id(&job))
    );
}

#[test]
fn the_processes_of_a_killed_supervisor_keep_their_gpus_until_a_cancel() {
    let [host] = Lab::new().hosts(1);
    submit(&host, "", "echo $PPID $$ > pids; exec env -i /bin/sleep 1000");
    let pids = written(&host, "pids");
    let (supervisor, job) = pids.split_once(' ').unwrap();
    kill_9(supervisor);
    host.cli("reserve --now").fails(3);
    assert!(is_alive(job));
    host.cli("cancel job").ok();
    once("ended", &host, "job");
    assert!(!is_alive(job));
}

/// Runs two jobs under a daemon that sees only one version of control groups, and a third with a fence.
#[track_caller]
fn fence_under(kept: &str, hidden: &str) {
    let mounts = fs::read_to_string("/proc/mounts").unwrap();
    if !is_root() || !mounts.lines().any(|line| line.contains(kept) && line.contains(" rw")) {
        return gpushare_tests::skipped(&format!("it needs root and a writable{kept}mount"));
    }
    let lab = Lab::new();
    // With no driver, a device that may be opened gives another error than one that may not.
    let script = format!(
        "umount -a -l -t {hidden} || true; mount -t tmpfs -o dev none /mnt; for n in 0 1 2; do mknod /mnt/nvidia$n c 195 $n; done"
    );
    let host = lab.host("gpu01").gpus(3).flags("--fence").mounting(&script).start();
    let script = "for n in 0 1 2; do head -c0 /mnt/nvidia$n 2>&1 | grep -q 'not permitted' && echo $n; done; \
                  echo sees $CUDA_VISIBLE_DEVICES; grep -q gpushare-$GPUSHARE_ID /proc/self/cgroup";
    assert_eq!(shell(&host, "run --host gpu01:1", script).ok(), "0\n2\nsees 0\n");
}

#[test]
fn a_fence_under_cgroup_v1_leaves_a_job_only_its_own_devices() {
    fence_under("/devices cgroup ", "cgroup2");
}

#[test]
fn a_fence_under_cgroup_v2_leaves_a_job_only_its_own_devices() {
    fence_under(" cgroup2 ", "cgroup");
}

#[test]
fn the_process_that_forks_supervisors_is_replaced_if_killed_and_takes_no_job_with_it() {
    let [host] = Lab::new().hosts(2);
    submit(&host, "", "cut -d' ' -f4 /proc/$PPID/stat > nursery; pause; echo first");
    kill_9(&written(&host, "nursery"));
    assert_eq!(output(&host, id(&shell(&host, "submit", "echo second").json())), "second\n");
    resume(&host);
    assert_eq!(output(&host, "job"), "first\n");
}

#[test]
fn a_job_ignores_and_blocks_no_signal_that_its_daemon_was_started_to() {
    let lab = Lab::new();
    let launcher = ["env", "--ignore-signal=USR1,QUIT,CHLD", "--block-signal=USR2"].map(Into::into);
    let host =
        lab.host("gpu01").gpus(1).launcher(launcher.into_iter().chain([gpushare_tests::binary()])).start();
    let job = host.cli("submit -- grep -E Sig(Ign|Blk) /proc/self/status").json();
    let mask = |line: &str| u64::from_str_radix(line["SigIgn:".len()..].trim(), 16).unwrap();
    // The C library keeps the two signals above these for itself.
    let masks: Vec<u64> = output(&host, id(&job)).lines().map(|line| mask(line) & 0x7fff_ffff).collect();
    assert_eq!(masks, [0, 0]);
}

#[test]
fn a_job_leads_a_session_that_its_supervisor_is_not_in() {
    let [host] = Lab::new().hosts(1);
    submit(&host, "", "kill -TSTP $$; echo $(($(cut -d' ' -f6 /proc/$$/stat) - $$))");
    assert_eq!(output(&host, "job"), "0\n");
}

#[test]
fn the_process_that_forks_supervisors_is_replaced_once_a_check_is_given_up() {
    let [host] = Lab::new().hosts(2);
    submit(&host, "", "cut -d' ' -f4 /proc/$PPID/stat > nursery; pause");
    kill(Pid::from_raw(written(&host, "nursery").parse().unwrap()), Signal::SIGSTOP).unwrap();
    let stuck = shell(&host, "submit", "true").json();
    shown_when(&host, id(&stuck), "has had its check time out", |shown| {
        shown["job"]["ruled_out"][0].is_object()
    });
    assert_eq!(output(&host, id(&shell(&host, "submit", "echo next").json())), "next\n");
}

#[test]
fn a_program_without_a_first_line_is_run_by_the_shell() {
    let [host] = Lab::new().hosts(1);
    prepare(host.lab(), "echo 'echo plain' > plain; chmod +x plain");
    assert_eq!(output(&host, id(&host.cli("submit -- ./plain").json())), "plain\n");
}
