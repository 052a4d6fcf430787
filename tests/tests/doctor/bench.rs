//! `bench`, with scripts that stand in for benchmarks.

use gpushare_tests::{eventually, gpus_xml};
use nix::sys::signal::Signal;

use crate::*;

/// In the script, `$card` is such as `gpu01:0`.
fn bench(host: &Daemon, flags: &str, script: &str) -> Cli {
    host.cli(&format!("bench {flags} -- sh -c"))
        .arg(format!("card=$GPUSHARE_HOST:$CUDA_VISIBLE_DEVICES; {script}"))
}

fn verdicts(report: &Value) -> Vec<&str> {
    report["cards"].as_array().unwrap().iter().map(|card| card["verdict"].as_str().unwrap()).collect()
}

#[test]
fn it_names_the_slow_card_of_a_model_and_those_that_failed_or_were_skipped() {
    let lab = Lab::new();
    let smaller = lab.folder().join("smaller.xml");
    fs::write(&smaller, gpus_xml(2).replace("Test GPU", "Tesla T4")).unwrap();
    let (host, _other) = (lab.host("gpu01").gpus(5).start(), lab.host("gpu02").gpus_from(smaller).start());
    host.wait_for_gpus("free", 7);
    host.cli("drain gpu01:4 --reason fan").ok();
    let script =
        "case $card in gpu01:1) n=70;; gpu01:3) echo no memory; exit 3;; gpu01:*) n=100;; *) n=9;; esac
        echo $n TFLOPS after 5 rounds";

    let ran = bench(&host, "--json --score higher --match {}TFLOPS", script).run();
    let report: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(verdicts(&report), ["ok", "slow", "ok", "failed", "skipped", "ok", "ok"], "{report:#}");
    assert_eq!(
        (&report["cards"][1]["difference_percent"], &report["models"][0]["median"]),
        (&(-30.0).into(), &100.0.into())
    );
    assert_eq!(report["cards"][4]["detail"], "drained: fan");
    assert_eq!(
        host.cli("logs").arg(report["cards"][3]["runs"][0]["id"].as_str().unwrap()).ok(),
        "no memory\n"
    );
    assert_says(&ran.fails(1), &["[1/6]", "[6/6]"]);

    let ran = bench(&host, "--host gpu01:0,1 --score higher --match {}TFLOPS", script).run();
    assert_says(
        &ran.stdout,
        &["gpu01:1 is slow: 30.0% worse than the only other card", "██████████████  ", "gpushare logs"],
    );
    bench(&host, "--host gpu01:0,1 --score higher --match {}TFLOPS --tolerance 31%", script).ok();

    let repeated = bench(&host, "--model t4 --score lower --repeat 3", "echo >> $card; wc -l < $card").json();
    let repeated = gpushare_tests::keeps_json("bench", repeated);
    assert_eq!((verdicts(&repeated), &repeated["cards"][1]["score"]), (vec!["ok", "ok"], &2.0.into()));

    bench(&host, "--host gpu01:4", "true").fails(3);
    assert_says(&bench(&host, "--model h100", "true").fails(2), &["Tesla T4"]);
    assert_says(&bench(&host, "--tolerance 0.1", "true").fails(2), &["10% or 0.1%"]);
    assert_says(&bench(&host, "--repeat 9999", "true").fails(2), &["limit"]);
    assert_says(&bench(&host, "--match {}", "true").fails(2), &["--score higher"]);
}

#[test]
fn jobs_wait_their_turn_which_is_not_timed_and_ctrl_c_cancels_what_is_left() {
    let [host] = Lab::new().hosts(3);
    for card in [1, 2] {
        host.cli(&format!("reserve --host gpu01:{card} --name held{card}")).user("bob").ok();
    }
    let mut running = bench(&host, "--json --for 1m", "true").spawn();
    eventually("one job has run, and the wait is explained", || {
        running.stderr().contains("0 running, 2 waiting; the job for gpu01:1")
    });
    host.cli("release held1").user("bob").ok();
    eventually("the second has run", || running.stderr().contains("[2/3] gpu01:1"));
    running.signal(Signal::SIGINT);

    let ended = running.wait();
    let report: Value = serde_json::from_str(&ended.stdout).unwrap();
    assert_eq!(verdicts(&report)[2], "unfinished");
    let job = host.cli("show").arg(report["cards"][1]["runs"][0]["id"].as_str().unwrap()).json();
    assert_eq!((&report["cards"][1]["score"], &job["duration_s"]), (&job["usage"]["gpu_time_s"], &60.into()));
    assert_says(&ended.fails(130), &["1 job cancelled"]);
    assert_eq!(host.cli("queue").json().as_array().unwrap().len(), 1, "only bob's is left");
}
