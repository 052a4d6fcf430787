//! What a job uses, and what depends on real readings of its cards.

use fake_nvml::{Install, Process, Scenario};

use crate::*;

fn with_driver(scenario: Scenario) -> (Daemon, Install) {
    let (lab, cards) = (Lab::new(), scenario.cards.len());
    let driver = Install::new(&lab.new_folder("driver"), scenario);
    driver.add_library(&[]);
    let host = driver
        .environment()
        .into_iter()
        .fold(lab.host("gpu01"), |setup, (name, value)| setup.env(name, value))
        .start();
    host.wait_for_gpus("free", cards);
    (host, driver)
}

#[test]
fn figures_are_shown_live_and_summed_up_at_the_end() {
    let (host, mut driver) = with_driver(Scenario::idle(1));
    submit(&host, "--mem 64M", "echo > started; while [ ! -e resume ]; do :; done");
    written(&host, "started");
    driver.change(|driver| {
        (driver.cards[0].utilization, driver.cards[0].unlisted_mib, driver.cards[0].power_mw) =
            (80, 5000, 300_000)
    });
    let stats = eventually_some("the load is seen", || {
        let stats = host.cli("show job --stats").json()["stats"][0].clone();
        let is_busy = stats["cpu_percent_by_core"].as_array()?.iter().any(|core| core[1].as_u64() > Some(0));
        (is_busy && stats["gpus"][0]["utilization_percent"] == 80).then_some(stats)
    });
    assert_has(&stats, json!({"host": "gpu01", "processes": 1, "ram_limit_mib": 64}));
    assert_has(
        &stats["gpus"][0],
        json!({"memory_used_mib": 5000, "power_w": 300.0, "temperature_c": 31, "fan_percent": 22}),
    );
    assert_says(&host.cli("show job --stats").ok(), &["of 64 MiB", "80%", "300 W", "31C", "22%"]);
    resume(&host);
    let usage = &once("ended", &host, "job")["usage"];
    assert_eq!(usage["peak_gpu_memory_mib"], 5000);
    let figure = |name: &str| usage[name].as_f64().unwrap();
    let watts = figure("energy_wh") * 3600.0 / figure("gpu_time_s");
    assert!((55.0..310.0).contains(&watts) && figure("cpu_time_s") > 0.0, "{usage}");
    assert!(
        figure("mean_utilization_percent") > 0.0 && figure("mean_utilization_percent") <= 80.0,
        "{usage}"
    );
}

#[test]
fn profile_sums_up_and_takes_kernel_time_from_nsys_if_it_is_there() {
    let [host] = Lab::new().hosts(1);
    let ran = shell(&host, "profile --nsys", "echo ran; exit 3").run();
    assert_says(&ran.stdout, &["ran\n", "GPU time", "CPU time"]);
    assert_says(&ran.fails(3), &["nsys is not on your PATH"]);

    let table = "Processing...\nTime (%),Total Time (ns),Instances,Name\n75.0,1500000000,3,\"gemm<a, b>\"\n25.0,500000000,1,relu\n";
    fs::write(file(&host, "table"), table).unwrap();
    prepare(
        host.lab(),
        r#"mkdir bin; printf '#!/bin/sh\n[ $1 = stats ] && exec cat table\nshift 5; exec "$@"\n' > bin/nsys; chmod +x bin/nsys"#,
    );
    let path = format!("{}:/usr/bin:/bin", file(&host, "bin").display());
    assert_has(
        &gpushare_tests::keeps_json(
            "profile",
            shell(&host, "profile --nsys", "echo ran").env("PATH", path).json(),
        ),
        json!({"kernel_time_s": 2.0, "outcome": "completed"}),
    );
}

#[test]
fn a_share_counts_memory_that_a_sharer_took_beyond_its_word() {
    let (host, mut driver) = with_driver(Scenario::idle(1));
    submit(&host, "--share 8G", "pause");
    once("active", &host, "job");
    driver.change(|driver| driver.cards[0].unlisted_mib = 30_000);
    eventually("that is seen", || host.gpus()[0]["memory_used_mib"] == 30_000);
    let next = shell(&host, "submit --share 16G", "true").json();
    assert_has(&next["reason"], json!({"kind": "no_memory", "need_mib": 16_384}));
    driver.change(|driver| driver.cards[0].unlisted_mib = 8000);
    host.cli("wait").arg(id(&next)).ok();
}

#[test]
fn a_job_waits_for_a_card_that_an_outsider_uses_and_is_told_the_memory() {
    let (host, mut driver) = with_driver(Scenario::idle(1));
    driver.change(|driver| driver.cards[0].processes.push(Process::compute(5_000_000, 21_504)));
    host.wait_for_gpus("busy", 1);
    assert_has(
        &submit(&host, "--min-memory 39G", "true")["reason"],
        json!({"kind": "busy", "need_mib": 39_936, "free_mib": 19_456}),
    );
    assert_eq!(host.cli("cancel job").json()["outcome"], "cancelled");
}

#[test]
fn a_job_on_two_gpus_gets_a_pair_that_nvlink_joins() {
    let mut scenario = Scenario::idle(4);
    for (card, other) in [(0, 2), (2, 0), (1, 3), (3, 1)] {
        scenario.cards[card].nvlinks = vec![scenario.cards[other].bus_id.clone()];
    }
    let (host, _driver) = with_driver(scenario);
    assert_eq!(shell(&host, "run -g 2", "echo $CUDA_VISIBLE_DEVICES").ok(), "0,2\n");
}
