//! Jobs on several hosts at once, and jobs that outlive a host.

use nix::sys::signal::Signal;

use crate::*;

#[test]
fn every_rank_is_told_its_place_and_the_same_meeting_point() {
    let [first, _second] = Lab::new().hosts(2);
    let script = "echo $RANK $LOCAL_RANK $NODE_RANK $NNODES $WORLD_SIZE $GPUSHARE_HOST $CUDA_VISIBLE_DEVICES; \
                  echo $MASTER_ADDR:$MASTER_PORT > meet-$RANK";
    submit(&first, "--nodes 2 -g 2 --tasks-per-node 2", script);
    assert_eq!(
        output(&first, "job"),
        "0 0 0 2 4 gpu01 0,1\n1 1 0 2 4 gpu01 0,1\n2 0 1 2 4 gpu02 0,1\n3 1 1 2 4 gpu02 0,1\n"
    );
    assert_eq!(first.cli("logs job --rank 2").ok(), "2 0 1 2 4 gpu02 0,1\n");
    let meeting = written(&first, "meet-0");
    assert!(meeting.parse::<std::net::SocketAddr>().unwrap().port() > 1024);
    assert!((1..4).all(|rank| written(&first, &format!("meet-{rank}")) == meeting));
}

#[test]
fn nothing_is_held_or_started_until_every_host_has_room() {
    let [first, _second] = Lab::new().hosts(1);
    let held = first.cli("reserve --host gpu02").json();
    let waiting = submit(&first, "--nodes 2", "echo $NODE_RANK");
    assert_has(&waiting, json!({"state": "queued", "gpus": []}));
    assert_eq!(waiting["reason"]["kind"], "too_few_hosts");
    assert_eq!(first.view_of("gpu01")["gpus"][0]["state"], "free");
    first.cli("release").arg(id(&held)).ok();
    assert_eq!(output(&first, "job"), "0\n1\n");
    assert_says(&shell(&first, "submit --nodes 3", "true").fails(2), &["3"]);
}

#[test]
fn hosts_have_one_gpu_model_unless_mixed_ones_are_allowed() {
    let lab = Lab::new();
    let other_model = lab.folder().join("other.xml");
    fs::write(&other_model, gpushare_tests::gpus_xml(1).replace("Test GPU", "Other GPU")).unwrap();
    let first = lab.host("gpu01").gpus(1).start();
    let _second = lab.host("gpu02").gpus_from(other_model).start();
    first.wait_for_gpus("free", 2);
    assert_says(&shell(&first, "submit --nodes 2", "true").fails(2), &["--mixed"]);
    shell(&first, "run --nodes 2 --mixed", "true").ok();
}

#[test]
fn one_failed_part_stops_the_rest() {
    let [first, _second] = Lab::new().hosts(1);
    submit(
        &first,
        "--nodes 2",
        "[ $RANK = 1 ] || { echo $$ > pid; exec sleep 1000; }; pause; echo broke; exit 3",
    );
    let pid = written(&first, "pid");
    resume(&first);
    first.cli("wait job").fails(3);
    assert!(!is_alive(&pid));
    assert_says(&first.cli("show job").ok(), &["[1] broke", "rank 1 on gpu02 failed first"]);
    first.wait_for_gpus("free", 2);
}

#[test]
fn every_task_gets_the_same_cluster_spec() {
    let [first, _second] = Lab::new().hosts(1);
    first
        .cli("submit --name job --nodes 2 --tasks-per-node 2 --")
        .arg(gpushare_tests::binary())
        .arg("cluster-spec")
        .ok();
    let printed = output(&first, "job");
    let specs: Vec<Value> =
        serde_json::Deserializer::from_str(&printed).into_iter().map(Result::unwrap).collect();
    let cluster =
        json!({"ps": ["127.0.0.1:2222"], "worker": ["127.0.0.1:2223", "127.0.0.1:2224", "127.0.0.1:2225"]});
    let expected = [("ps", 0), ("worker", 0), ("worker", 1), ("worker", 2)]
        .map(|(role, index)| json!({"cluster": cluster, "task": {"type": role, "index": index}}));
    assert_eq!(gpushare_tests::keeps_json("cluster-spec", specs.into()), json!(expected));
}

#[test]
fn a_requeued_job_runs_elsewhere_and_its_duplicate_is_stopped_and_reported() {
    let [keeper, second, third] = Lab::new().hosts(1);
    keeper.cli("policy set jobs.lost_after 1s").ok();
    let job =
        submit(&keeper, "--requeue --via gpu01 --host gpu[02-03]", "echo $$ > pid$GPUSHARE_REQUEUES; pause");
    let first_pid = written(&keeper, "pid");
    let frozen = if host_of(&once("active", &keeper, id(&job))) == "gpu02" { &second } else { &third };
    frozen.signal(Signal::SIGSTOP);
    let second_pid = written(&keeper, "pid1");
    frozen.signal(Signal::SIGCONT);
    eventually("the first attempt is stopped", || !is_alive(&first_pid));
    assert!(is_alive(&second_pid));
    eventually("its owner is told", || keeper.cli("inbox").ok().contains("has been stopped"));
    resume(&keeper);
    keeper.cli("wait job").ok();
}

#[test]
fn a_deputy_takes_over_only_the_jobs_that_allow_it() {
    let [first, mut keeper] = Lab::new().hosts(1);
    first.cli("policy set jobs.lost_after 1s").ok();
    first.cli("reserve --name held --host gpu01").ok();
    let plain = shell(&first, "submit --via gpu02 --host gpu01", "echo plain >> ran").json();
    let job = submit(&first, "--requeue --via gpu02 --host gpu01", ": swordfish; echo requeued >> ran");
    assert_has(&job, json!({"keeper": "gpu02"}));
    let has_it = || {
        Command::new("grep")
            .args(["-rqa", "-D", "skip", "swordfish"])
            .arg(first.home())
            .status()
            .unwrap()
            .success()
    };
    eventually("the deputy has the command", has_it);
    keeper.kill();
    first.cli("release held").ok();
    first.cli("wait").arg(id(&job)).ok();
    assert_eq!(first.cli("show").arg(id(&plain)).json()["reason"]["kind"], "keeper_silent");
    keeper.restart();
    first.cli("wait").arg(id(&plain)).ok();
    assert_eq!(once("ended", &keeper, id(&job))["outcome"], "completed");
    assert_eq!(written(&first, "ran"), "requeued\nplain");
}
