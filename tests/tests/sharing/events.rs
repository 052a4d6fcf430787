//! The stream of events, and tokens.

use gpushare_tests::Running;
use nix::sys::signal::Signal;

use super::*;

fn events(reader: &Running) -> Vec<Value> {
    let text = reader.stdout();
    text.split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[track_caller]
fn event(reader: &Running, what: &str, is_it: impl Fn(&Value) -> bool) -> Value {
    eventually_some(what, || events(reader).into_iter().find(&is_it))
}

#[test]
fn events_describe_each_host_sample_each_job_and_tell_of_every_change() {
    let [first, mut second] = Lab::new().hosts(1);
    let held = reserve(&first, "bob", "--host gpu02", "active");
    let reader = second.cli("events --peer gpu01").user("alice").spawn();
    event(&reader, "what is open", |event| event["reservation"]["id"] == *held);
    let hosts: Vec<Value> = events(&reader)[..2].iter().map(|event| event["host"]["name"].clone()).collect();
    assert_eq!(hosts, ["gpu01", "gpu02"]);

    let job = shell(&first, "submit --host gpu02", "pause").json();
    let is_job_in = |state: &'static str| {
        let id = &job["id"];
        move |event: &Value| event["reservation"]["id"] == *id && event["reservation"]["state"] == state
    };
    event(&reader, "the job waits", is_job_in("queued"));
    first.cli("release").arg(&held).user("bob").ok();
    let sample =
        event(&reader, "a sample", |event| event["event"] == "sample" && event["ram_mib"].as_u64() > Some(0));
    assert_has(&sample, json!({"id": job["id"], "host": "gpu02", "user": me()}));
    assert!(
        sample["cpu_percent"].is_u64()
            && sample["gpus"][0]["temperature_c"] == 30
            && time(&sample["time"]) > 0
    );
    resume(&first);
    assert_has(&event(&reader, "its end", is_job_in("ended")), json!({"was": "active"}));
    event(&reader, "the card is free", |event| event["event"] == "gpu_state" && event["state"] == "free");

    first.cli("msg carol private").user("bob").ok();
    first.cli("msg alice yours").user("bob").ok();
    assert_eq!(event(&reader, "a message", |event| event["event"] == "message")["message"]["text"], "yours");
    gpushare_tests::keeps_json("events", events(&reader).into());
    let reader = first.cli("events").spawn();
    event(&reader, "a host", |event| event["event"] == "host");
    second.kill();
    assert_has(
        &event(&reader, "silence", |event| event["event"] == "host_state"),
        json!({"host": "gpu02", "state": "silent", "was": "up"}),
    );
}

#[test]
fn a_reader_that_stops_holds_nothing_up_and_misses_nothing_until_a_restart_makes_a_gap() {
    let mut host = one_host(1, &[]);
    let mut reader = host.cli("events --no-samples").spawn();
    event(&reader, "the host", |event| event["event"] == "host");
    reader.signal(Signal::SIGSTOP);
    let hold = |_| {
        let held = host.cli("reserve --wait").json();
        host.cli("release").arg(id(&held)).ok();
        held["id"].clone()
    };
    let ids: Vec<Value> = (0..10).map(hold).collect();
    reader.signal(Signal::SIGCONT);
    eventually("every end is told, in order", || {
        let all = events(&reader);
        let ended = all.iter().map(|event| &event["reservation"]).filter(|record| record["state"] == "ended");
        ended.map(|record| &record["id"]).eq(&ids)
    });

    host.kill();
    host.restart();
    eventually("a gap, and the host again", || {
        events(&reader).windows(2).any(|pair| pair[0]["event"] == "gap" && pair[1]["event"] == "host")
    });
}

#[test]
fn tokens_are_listed_apart_from_passes_and_revoked_by_their_owner_alone() {
    let host = one_host(1, &[]);
    let token = host.cli("token dashboard --for 1h").user("bob").json();
    assert!(token["token"].as_str().unwrap().starts_with("gpushare-token-"));
    assert_says(&host.cli("token --list").user("bob").ok(), &[id(&token), "dashboard"]);
    assert_eq!(host.cli("login --list").user("bob").json(), json!([]));
    host.cli("token --revoke").arg(id(&token)).user("carol").fails(1);
    host.cli("token --revoke").arg(id(&token)).user("bob").ok();
    assert_eq!(host.cli("token --list").user("bob").json(), json!([]));
    assert_says(&host.cli("web").fails(1), &["start a daemon with `--web`"]);
}
