//! Waiting in line, with `reserve --wait` and with `run`.

use nix::sys::signal::Signal;

use crate::*;

const WAITERS: [&str; 2] = ["reserve --wait --name job", "run --name job -- touch ran"];

/// A host whose one GPU is held, under the name `first`.
fn full_host() -> Daemon {
    let host = one_host(1);
    host.cli("reserve --now --name first").ok();
    host
}

#[test]
fn a_wait_says_why_and_ends_with_the_grant() {
    let [here, there] = Lab::new().hosts(1);
    let first = there.cli("reserve --host gpu02 --now").user("alice").json();
    here.wait_for_gpus("held", 1);
    let waiter = here.cli("reserve --host gpu02 --wait --json").user("bob").spawn();
    says(&waiter, "1st in line: no suitable GPU is free (1 held)");
    assert_eq!(waiter.stdout(), "");
    there.cli("release").arg(id(&first)).user("alice").ok();
    let granted = waiter.wait().json();
    assert_eq!((granted["state"].as_str(), cards(&granted).as_str()), (Some("active"), "gpu02:0"));
}

#[test]
fn a_wait_rides_out_a_restart_of_the_daemon() {
    for words in WAITERS {
        let mut host = full_host();
        let waiter = host.cli(words).spawn();
        says(&waiter, "in line");
        host.kill();
        says(&waiter, "keeps its place");
        host.restart();
        host.cli("release first").ok();
        waiter.wait().ok();
        assert_eq!(cards(&host.cli("show job").json()), "gpu01:0");
    }
}

#[test]
fn a_signal_cancels_a_wait() {
    let host = full_host();
    for words in WAITERS {
        for (signal, status) in [(Signal::SIGINT, 130), (Signal::SIGTERM, 143)] {
            let mut waiter = host.cli(words).spawn();
            says(&waiter, "in line");
            waiter.signal(signal);
            assert!(waiter.wait().fails(status).contains("cancelled"));
            assert_eq!(queue(&host).len(), 1);
        }
    }
}

#[test]
fn an_interrupt_that_meets_the_grant_gives_it_back() {
    for words in WAITERS {
        let host = full_host();
        let mut waiter = host.cli(words).spawn();
        says(&waiter, "in line");
        waiter.signal(Signal::SIGSTOP);
        eventually("it is stopped", || process_state(&waiter.pid().to_string()) == Some('T'));
        host.cli("release first").ok();
        once("active", &host, "job");
        waiter.signal(Signal::SIGINT);
        waiter.signal(Signal::SIGCONT);
        waiter.wait().fails(130);
        assert!(queue(&host).is_empty());
        assert!(!host.lab().folder().join("ran").exists());
    }
}

#[test]
fn a_wait_that_someone_cancels_is_a_failure() {
    let host = full_host();
    for (words, status) in WAITERS.into_iter().zip([1, 125]) {
        let waiter = host.cli(words).spawn();
        says(&waiter, "in line");
        host.cli("cancel job").ok();
        assert!(waiter.wait().fails(status).contains("ended before it could be used: cancelled"));
    }
    assert!(!host.lab().folder().join("ran").exists());
}

#[test]
fn a_waiting_run_that_is_killed_leaves_the_queue() {
    let host = full_host();
    let mut waiter = host.cli(WAITERS[1]).spawn();
    says(&waiter, "in line");
    waiter.signal(Signal::SIGKILL);
    once("ended", &host, "job");
}

#[test]
fn a_wait_that_cannot_be_cancelled_says_how_to_do_it_later() {
    let mut host = full_host();
    let mut waiter = host.cli(WAITERS[0]).spawn();
    says(&waiter, "in line");
    let waiting = host.cli("show job").json();
    host.kill();
    waiter.signal(Signal::SIGINT);
    assert!(waiter.wait().fails(130).contains(&format!("gpushare cancel {}", id(&waiting))));
}
