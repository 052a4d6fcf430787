//! A daemon whose file descriptors run out.

use gpushare_api::home::Home;

use crate::*;

fn limit_descriptors(host: &Daemon, most: u32) {
    prepare(host.lab(), &format!("prlimit --pid {} --nofile={most}:", host.pid()));
}

#[test]
fn without_descriptors_a_daemon_says_so_gives_up_no_job_and_goes_on_when_it_has_some() {
    let [peer, mut host] = Lab::new().hosts(2);
    let job = start_job(&peer, "--host gpu02");
    // It then knows of the job only by its files.
    host.restart();
    peer.wait_for_hosts(2);
    peer.wait_for_gpus("free", 3);
    limit_descriptors(&host, 48);

    let mut idle = Vec::new();
    eventually("callers are told", || {
        idle.extend((0..8).map(|_| Home(host.home()).connect().unwrap()));
        host.cli("queue").run().stderr.contains("Too many open files")
    });
    assert_eq!(peer.cli("reserve --wait --host gpu01 --peer gpu02").json()["keeper"], "gpu01");
    assert_eq!(peer.cli("show --peer gpu02").arg(&job).json()["state"], "active");

    drop(idle);
    assert_ends_truly(&host, &job);
    peer.cli("run --host gpu02 -- true").ok();
}
