//! `--preemptible` jobs.

use crate::*;

#[test]
fn a_preemptible_job_leaves_on_its_signal_and_runs_again_later() {
    let [first, second] = Lab::new().hosts(1);
    let script = "trap 'echo saved >> events; exit 0' USR1; echo began >> events; pause";
    let job = start_job(&first, "--preemptible --signal USR1 --host gpu02", script);
    holds(&first, "events", "began");
    assert_says(&second.cli("status").ok(), &["preemptible"]);

    // A free card is taken before one that would have to be cleared.
    let elsewhere = reserve(&second, "alice", "", "active");
    assert_eq!(show(&second, &elsewhere)["gpus"][0]["host"], "gpu01");
    let bobs = reserve(&first, "bob", "", "active");
    assert_eq!(once("queued", &first, &job)["job"]["preemptions"], 1);

    first.cli("release").arg(bobs).ok();
    assert_eq!(holds(&first, "events", "saved\nbegan\n"), "began\nsaved\nbegan\n");
    resume(&first);
    first.cli("wait").arg(job).ok();
}

#[test]
fn a_stop_that_finds_a_job_over_leaves_its_outcome() {
    let [first, mut second] = Lab::new().hosts(1);
    let job = start_job(&first, "--preemptible --host gpu02", "echo $$ > pid; pause");
    let pid = holds(&first, "pid", "\n");
    second.kill();
    resume(&first);
    eventually("the job has finished", || !is_alive(pid.trim()));
    first.cli("cancel").arg(&job).run();
    second.restart();
    assert_eq!(once("ended", &first, &job)["outcome"], "completed");
}

#[test]
fn one_that_ignores_the_signal_is_killed_after_the_grace() {
    let host = one_host(1, &["preempt.grace 2s", "jobs.grace 1h"]);
    let job = start_job(&host, "--preemptible", "trap '' TERM; echo $$ > pid; pause");
    let pid = holds(&host, "pid", "\n");
    let bobs = host.cli("reserve --wait").user("bob").json();
    assert!(time(&bobs["starts"]) - time(&bobs["submitted"]) >= 2000, "{bobs:#}");
    assert!(fs::read_link(format!("/proc/{}/exe", pid.trim())).is_err(), "it still runs");
    once("queued", &host, &job);
}

#[test]
fn a_preemptible_run_ends_and_says_why() {
    let host = one_host(1, &[]);
    let run = shell(&host, "run --name job --preemptible", "echo yes > ready; pause").spawn();
    holds(&host, "ready", "yes");
    let other = shell(&host, "submit --preemptible", "true").json();
    reserve(&host, "bob", "", "active");
    let finished = run.wait();
    assert!(!finished.status.success() && finished.stderr.contains("preempt"), "{finished:?}");
    assert_eq!(once("ended", &host, "job")["outcome"], "preempted");
    assert_eq!(show(&host, id(&other))["state"], "queued");
}

#[test]
fn an_arrays_owner_is_told_of_preemption_once() {
    let host = one_host(2, &[]);
    let array = start_job(&host, "--preemptible --array 0-1", "pause");
    host.wait_for_gpus("held", 2);
    reserve(&host, "bob", "-g 2", "active");
    assert_says(&told(&host, &me(), "has been preempted"), &[&array, "back in line"]);
    assert_eq!(inbox(&host, &me()).len(), 1);
}
