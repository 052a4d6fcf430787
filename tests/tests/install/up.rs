//! `up` and `down`.

use std::net::TcpListener;

use crate::*;

#[test]
fn three_commands_make_a_lab_of_two_and_repeating_them_changes_nothing() {
    let lab = Lab::new();
    let [gpu01, gpu02] = ["gpu01", "gpu02"].map(|name| Host::new(&lab, name));
    let said = gpu01.first_up("").ok();
    for words in ["gpu01 is up, and has founded a new lab", "GPUs 0-3", "gpushare invite"] {
        assert_says(&said, words);
    }
    let invite = gpu01.invite("gpu02");
    let joined = gpu02.first_up(&format!("--join {invite}")).json();
    assert_eq!(json!([joined["changed"], joined["action"], joined["hosts"]]), json!([true, "joined", 2]));
    assert_eq!(gpu01.cli("reserve --host gpu02 --wait").json()["state"], "active");

    for again in [gpu02.first_up(&format!("--join {invite}")), gpu02.cli("up")] {
        let again = again.json();
        assert_eq!((&again["changed"], &again["pid"]), (&json!(false), &joined["pid"]));
    }
    let files = fs::read_dir(gpu02.home()).unwrap().map(|entry| entry.unwrap().path());
    for file in files.chain([format!("/proc/{}/cmdline", joined["pid"]).into()]) {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap_or_default()).into_owned();
        assert!(!text.contains(&invite), "{} has the invite", file.display());
    }
}

#[test]
fn flags_are_remembered_and_a_job_outlives_a_restart_and_a_stop() {
    let host = Host::new(&Lab::new(), "gpu01");
    let first = host.first_up("").json();
    let job = host.start_lasting_job();

    let second = gpushare_tests::keeps_json("up", host.cli("up --web 127.0.0.1:0").json());
    assert_eq!((&second["action"], &second["gpus"]), (&json!("restarted"), &first["gpus"]));
    assert!(second["pid"] != first["pid"] && second["web"].is_string(), "{second}");

    let down = host.cli("down").json();
    assert_eq!(json!([down["changed"], down["jobs_running"]]), json!([true, 1]));
    assert_eq!(column(&down["active"], "id"), json!([job]));
    assert_says(&host.cli("status").fails(1), "gpushare up");
    assert_says(&host.cli("down").ok(), "Still running here: 1 job");
    assert_eq!(host.cli("down").json()["changed"], false);

    assert_eq!(host.cli("up").json()["flags"], second["flags"]);
    let reset = host.first_up("--reset").json();
    assert_eq!((&reset["flags"], &reset["web"]), (&first["flags"], &Value::Null));
    let_jobs_end(&host.lab);
    host.cli("wait").arg(&job).fails(7);
    assert_eq!(starts(&host.lab), [job]);
}

#[test]
fn a_mistake_leaves_the_daemon_running_as_it_was() {
    let host = Host::new(&Lab::new(), "gpu01");
    let first = host.first_up("").json();
    for (flags, status, words) in [
        ("--gpus 4", 2, "this host has no GPU 4; choose from 0-3"),
        ("--gpus first", 2, "`first` is neither"),
        ("--gpus-from nowhere.xml", 2, "nowhere.xml does not exist"),
        ("--watch lsf", 2, "slurm, torque and grid-engine"),
        ("--web 0.0.0.0", 2, "needs TLS"),
        ("--name gpu09", 1, "cannot become gpu09"),
        ("--join nonsense", 2, "not a gpushare invite"),
        ("--join ./nowhere", 2, "./nowhere cannot be read"),
        ("--join -", 2, "standard input holds no invite"),
        ("--peer gpu02", 2, "do not apply"),
    ] {
        assert_says(&host.cli(&format!("up {flags}")).fails(status), words);
    }
    assert_eq!(host.cli("up").json()["pid"], first["pid"]);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let said = host.cli(&format!("up --listen {}", taken.local_addr().unwrap())).fails(1);
    assert!(said.contains("is in use") && said.contains("runs with its old flags"), "{said}");
    let after = host.cli("up").json();
    assert_eq!((&after["changed"], &after["flags"]), (&json!(false), &first["flags"]));
}

#[test]
fn an_invite_is_found_in_a_file_and_a_refusal_or_a_removal_is_relayed() {
    let lab = Lab::new();
    let [gpu01, gpu02] = ["gpu01", "gpu02"].map(|name| Host::new(&lab, name));
    gpu01.first_up("").ok();
    let (file, wrong, right) =
        (lab.folder().join("invite.txt"), gpu01.invite("gpu03"), gpu01.invite("gpu02"));

    fs::write(&file, format!("{wrong}\n{right}\n")).unwrap();
    assert_says(&gpu02.first_up("--join invite.txt").fails(2), "holds more than one invite");
    fs::write(&file, &right[..right.len() - 9]).unwrap();
    assert_says(&gpu02.first_up("--join invite.txt").fails(2), "cut short");
    fs::write(&file, json!({"invite": wrong, "name": "gpu03"}).to_string()).unwrap();
    assert_says(&gpu02.first_up("--join invite.txt").fails(1), "this invite is for gpu03, not gpu02");
    assert_says(&gpu02.first_up("").fails(1), "has not been admitted");

    let (head, tail) = right.split_at(70);
    let saved =
        format!("\u{feff}# was {wrong}\r\nsudo gpushare up --join {head}\r\n {tail} # new\r\nRegards\r\n");
    fs::write(&file, saved.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    let mut from_input = gpu02.first_up("--join-file -").command();
    let ran = from_input.stdin(fs::File::open(&file).unwrap()).output().unwrap();
    assert!(ran.status.success(), "{ran:?}");

    gpu01.cli("remove gpu02 --yes").ok();
    eventually("gpu02 has ended", || {
        gpu02.cli("status").run().stderr.contains("ended because this host was removed")
    });
    assert_says(&gpu02.cli("up").fails(1), "this host was removed from its lab");
    gpu02.cli("daemon --unattended").fails(78);
}

#[test]
fn a_daemon_that_was_started_by_hand_is_stopped_only_by_down() {
    let [host] = Lab::new().hosts(1);
    assert_eq!(host.cli("up").json()["changed"], false);
    assert_says(&host.cli("up --web 127.0.0.1:0").fails(1), "a daemon that `up` did not start");
    assert_eq!(host.cli("down").json()["changed"], true);
    host.cli("status").fails(1);
}

#[test]
fn a_detached_daemon_keeps_its_log_short() {
    let host = Host::new(&Lab::new(), "gpu01");
    fs::create_dir(host.home()).unwrap();
    fs::File::create(host.home().join("daemon.log")).unwrap().set_len(9 << 20).unwrap();
    host.first_up("").ok();
    let length = |name| fs::metadata(host.home().join(name)).map_or(0, |file| file.len());
    eventually("the log is moved", || length("daemon.log") < 1 << 20 && length("daemon.log.1") >= 9 << 20);
}

#[test]
fn only_the_chosen_cards_are_granted() {
    let host = Host::new(&Lab::new(), "gpu01");
    let driver = Install::new(&host.lab.new_folder("driver"), Scenario::idle(4));
    driver.add_library(&[]);
    assert_says(&with_driver(host.bare_up("--gpus 1,4"), &driver).fails(2), "this host has no GPU 4");
    assert_says(&with_driver(host.bare_up("--gpus 1,3"), &driver).ok(), "GPUs 1,3");
    assert_eq!(column(&host.cli("reserve -g 2 --wait").json()["gpus"], "index"), json!([1, 3]));
    host.cli("reserve --now").fails(3);
    let widened = with_driver(host.cli("up --gpus all"), &driver).json();
    assert_eq!(column(&widened["gpus"], "index"), json!([0, 1, 2, 3]));
}

#[test]
fn each_host_finds_its_name_in_an_invite_for_many() {
    if !gpushare_tests::is_root() {
        return;
    }
    let lab = Lab::new();
    let founder = Host::new(&lab, "gpu01");
    founder.first_up("").ok();
    founder.cli("invite gpu[02-03].lab.test --output invite.txt").ok();
    let join = |machine: &str| {
        let mut host = Host::new(&lab, machine);
        let script = format!("hostname {machine} && exec \"$0\" \"$@\"");
        host.binary = ["unshare", "--uts", "sh", "-c", &script].map(Into::into).into();
        host.binary.push(gpushare_tests::binary().into());
        host.cli("up --json --listen 127.0.0.1:0 --gpus none --join invite.txt").run()
    };
    assert_eq!(join("gpu03").json()["host"], "gpu03.lab.test");
    assert_says(&join("desk").fails(1), "not desk");
    assert_eq!(join("GPU02.lab.test").json()["host"], "gpu02.lab.test");
}

#[test]
fn it_does_not_wait_for_a_ledger_that_nobody_has() {
    let host = Host::new(&Lab::new(), "gpu01");
    host.first_up("").ok();
    host.cli("down").ok();
    fs::write(host.home().join("state.db"), "").unwrap();
    let said = host.cli("up").fails(1);
    assert!(said.contains("gpushare go-on") && !said.contains("Still waiting after 2"), "{said}");
    host.cli("go-on --yes").ok();
}

#[test]
fn a_daemon_whose_socket_was_deleted_is_restarted_and_stopped() {
    let host = Host::new(&Lab::new(), "gpu01");
    let socket = gpushare_api::home::Home(host.home().to_path_buf()).socket();
    host.first_up("").ok();
    fs::remove_file(&socket).unwrap();
    assert_says(&host.cli("up").ok(), "its socket is gone");
    host.cli("status").ok();

    fs::remove_file(&socket).unwrap();
    assert_eq!(host.cli("down").json()["changed"], true);
    assert_eq!(host.cli("up").json()["action"], "started");
}
