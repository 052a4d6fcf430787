//! Real, separate accounts. They exist only in the mount namespaces of the test's own daemons.

use std::os::unix::fs::MetadataExt;

use gpushare_api::{
    AboutJob, Call, FailureKind, Question, Telling,
    client::{Client, Target},
};
use gpushare_tests::Setup;

use crate::*;

const ALICE: u32 = 61_001;
const BOB: u32 = 61_002;
const ACCOUNTS: &str = "mount --bind passwd /etc/passwd; mount --bind group /etc/group";

/// A lab whose folder anyone may write in, as in `/tmp`.
fn lab() -> Option<Lab> {
    let lab = is_root().then(Lab::new)?;
    prepare(
        &lab,
        "chmod 1777 .
         printf '%s\\n' root:x:0:0::/:/bin/sh alice:x:61001:61001::/:/bin/sh bob:x:61002:61002::/:/bin/sh > passwd
         printf '%s\\n' root:x:0: alice:x:61001: bob:x:61002: vision:x:61100:alice > group",
    );
    Some(lab)
}

fn host(lab: &Lab, name: &str) -> Setup {
    lab.host(name).gpus(1).flags("").mounting(ACCOUNTS)
}

fn two_hosts() -> Option<[Daemon; 2]> {
    let lab = lab()?;
    let hosts = ["gpu01", "gpu02"].map(|name| host(&lab, name).start());
    hosts.iter().for_each(|host| host.wait_for_gpus("free", 2));
    Some(hosts)
}

#[test]
fn a_job_has_its_owners_uid_and_groups() {
    let Some([first, _second]) = two_hosts() else { return };
    let script = r"grep -E '^(Uid|Gid|Groups|CapEff)' /proc/self/status | tr -s '\t ' ' '";
    assert_eq!(
        shell(&first, "run --host gpu02", script).uid(ALICE).ok(),
        "Uid: 61001 61001 61001 61001\nGid: 61001 61001 61001 61001\nGroups: 61001 61100 \nCapEff: 0000000000000000\n"
    );
}

#[test]
fn no_other_user_can_read_a_jobs_environment_or_output_or_cancel_it() {
    let Some([first, second]) = two_hosts() else { return };
    let script = "echo $TOKEN; echo $PPID $$ > pids; pause";
    let job = shell(&first, "submit --host gpu02", script).env("TOKEN", "swordfish").uid(ALICE).json();
    let pids = written(&first, "pids");
    for host in [&first, &second] {
        once("active", host, id(&job));
        for words in ["logs", "logs -f", "cancel", "retry"] {
            assert_says(&host.cli(words).arg(id(&job)).uid(BOB).fails(1), &["alice"]);
        }
        let shown = host.cli("show --stats --json").arg(id(&job)).uid(BOB).ok();
        assert!(!shown.contains("TOKEN") && !shown.contains("swordfish"), "{shown}");
    }

    let everything = Command::new("find")
        .args([first.home(), second.home()])
        .args(["-type", "f"])
        .output()
        .unwrap()
        .stdout;
    let environments = pids.split(' ').map(|pid| format!("/proc/{pid}/environ"));
    let files: Vec<String> =
        String::from_utf8(everything).unwrap().lines().map(String::from).chain(environments).collect();
    let holding_it = |uid| {
        let mut grep = Command::new("grep");
        std::os::unix::process::CommandExt::uid(&mut grep, uid);
        String::from_utf8(grep.args(["-las", "swordfish"]).args(&files).output().unwrap().stdout).unwrap()
    };
    assert_says(&holding_it(0), &["jobs/logs", "state.db"]);
    assert_eq!(holding_it(BOB), "");

    assert_eq!(first.cli("logs").arg(id(&job)).uid(ALICE).ok(), "swordfish\n");
    first.cli("policy set admins bob").ok();
    eventually("an admin may read it", || {
        first.cli("logs").arg(id(&job)).uid(BOB).run().stdout == "swordfish\n"
    });
}

#[test]
fn an_output_path_reaches_nothing_that_its_owner_could_not() {
    let Some([first, _second]) = two_hosts() else { return };
    prepare(
        first.lab(),
        "mkdir -m 700 roots; echo secret > roots/file; mkdir -m 777 open; ln -s ../roots/file open/link",
    );
    for path in ["roots/file", "roots/new", "open/link"] {
        let job =
            shell(&first, &format!("submit --host gpu02 -o {path}"), "echo overwritten").uid(ALICE).json();
        assert_eq!(once("ended", &first, id(&job))["outcome"], "failed", "{path}");
    }
    assert_eq!((written(&first, "roots/file"), file(&first, "roots/new").exists()), ("secret".into(), false));

    // Nor can the file be swapped afterwards for one that only the daemon could read.
    let job =
        shell(&first, "submit --host gpu02 -o open/out", "ln -sf ../roots/file open/out").uid(ALICE).json();
    once("ended", &first, id(&job));
    let read = first.cli("logs last").uid(ALICE).run();
    assert_eq!(read.stdout, "");
    assert_says(&read.fails(1), &["Permission denied"]);
}

#[test]
fn a_snapshot_is_unpacked_with_only_its_owners_rights() {
    let Some([first, _second]) = two_hosts() else { return };
    prepare(
        first.lab(),
        "mkdir -m 755 roots; mkdir code alice; echo 'echo x > escape/planted; pwd' > code/main.sh; ln -s \"$PWD/roots\" code/escape
         chmod u+s code/main.sh; chown -hR 61001 code alice",
    );
    let mut command = first
        .cli("run --host gpu02 --snapshot -- sh main.sh")
        .env("HOME", file(&first, "alice"))
        .uid(ALICE)
        .command();
    let ran = command.current_dir(file(&first, "code")).output().unwrap();
    assert_says(&String::from_utf8_lossy(&ran.stderr), &["Permission denied"]);
    let unpacked = PathBuf::from(String::from_utf8(ran.stdout).unwrap().trim());
    assert!(unpacked.starts_with(file(&first, "alice")), "{unpacked:?}");
    let found = fs::metadata(unpacked.join("main.sh")).unwrap();
    assert_eq!((found.uid(), found.mode() & 0o7000), (ALICE, 0));
    assert_eq!(fs::read_dir(file(&first, "roots")).unwrap().count(), 0);
}

#[test]
fn roots_job_does_not_run_on_another_hosts_word() {
    let Some([first, _second]) = two_hosts() else { return };
    let ran = shell(&first, "run --host gpu02", "touch ran").run();
    assert_says(&ran.fails(125), &["--allow-system-jobs"]);
    assert!(!file(&first, "ran").exists());
    submit(&first, "", "echo $GPUSHARE_HOST");
    assert_eq!(output(&first, "job"), "gpu01\n");
}

#[test]
fn a_restricted_host_runs_and_sends_only_its_own_users_jobs() {
    let Some([server, desk]) = two_hosts() else { return };
    server.cli("trust gpu02 --users alice").ok();
    eventually("the desk knows", || desk.view_of("gpu02")["trusted_for"] == json!(["alice"]));
    assert_eq!(shell(&desk, "run --host gpu01", "id -u").uid(ALICE).ok(), "61001\n");
    // Its root can claim any name, and is not believed.
    shell(&desk, "submit --host gpu01", "touch ran").user("bob").fails(1);
    shell(&desk, "submit --peer gpu01", "touch ran").user("bob").fails(1);
    assert_says(&shell(&server, "submit --host gpu02", "touch ran").uid(BOB).fails(1), &["gpu02"]);
    assert!(!file(&server, "ran").exists());
}

#[test]
fn a_rootless_host_runs_and_sends_only_its_own_accounts_jobs() {
    let Some(lab) = lab() else { return };
    let server = host(&lab, "gpu01").start();
    let own = lab.host("gpu02").gpus(1);
    std::os::unix::fs::chown(own.home().parent().unwrap(), Some(ALICE), None).unwrap();
    let as_alice = format!(
        "{ACCOUNTS}; exec setpriv --reuid {ALICE} --regid {ALICE} --clear-groups {} \"$@\"",
        lab.public_binary().display()
    );
    let own = own.mounting(&as_alice).start();
    [&server, &own].iter().for_each(|host| host.wait_for_gpus("free", 2));

    assert_eq!(shell(&server, "run --host gpu02", "id -u").uid(ALICE).ok(), "61001\n");
    assert_says(&shell(&server, "submit --host gpu02", "touch ran").uid(BOB).fails(1), &["gpu02"]);
    shell(&own, "submit", "touch ran").uid(BOB).fails(1);
    shell(&own, "submit --host gpu01", "touch ran").uid(ALICE).user("bob").fails(1);
    assert!(!file(&server, "ran").exists());
    // Everyone can still reserve there, and run a command that they start themselves.
    assert_eq!(shell(&own, "run", "id -u; echo $GPUSHARE_HOST").uid(BOB).ok(), "61002\ngpu02\n");
}

#[test]
fn a_host_without_the_account_is_ruled_out() {
    let Some(lab) = lab() else { return };
    let first = host(&lab, "gpu01").start();
    let _second = lab.host("gpu02").gpus(1).start();
    first.wait_for_gpus("free", 2);
    let ran = shell(&first, "run --host gpu02", "true").uid(ALICE).run();
    assert_says(&ran.fails(125), &["gpu02 (no such account)"]);
}

#[test]
fn another_host_cannot_type_into_roots_job() {
    let Some([first, second]) = two_hosts() else { return };
    let _run = shell(&second, "run --host gpu02 --tasks-per-node 1", "echo $GPUSHARE_ID > id; pause").spawn();
    let about = AboutJob {
        host: Some("gpu02".into()),
        id: written(&second, "id").parse().unwrap(),
        owner: "root".into(),
        question: Question::Tell(Telling::EndOfInput),
    };
    let mut client = Client::new(Target { home: Some(first.home()), ..Target::default() });
    assert_eq!(client.call(Call::Job(about)).unwrap_err().kind, FailureKind::Forbidden);
}

#[test]
fn a_system_accounts_job_runs_only_where_it_was_typed() {
    let Some(lab) = lab() else { return };
    prepare(&lab, "printf '%s\\n' backup:x:34:34::/:/bin/sh nobody:x:65534:65534::/:/bin/sh >> passwd");
    let [first, _second] = ["gpu01", "gpu02"].map(|name| host(&lab, name).start());
    first.wait_for_gpus("free", 2);
    for uid in [34, 65_534] {
        assert_says(&shell(&first, "run --host gpu02", "touch ran").uid(uid).fails(125), &["gpu02"]);
        let job = shell(&first, "submit --host gpu01", "id -u").uid(uid).json();
        assert_eq!(output(&first, id(&job)), format!("{uid}\n"));
    }
    assert!(!file(&first, "ran").exists());
}

#[test]
fn an_output_path_leads_through_no_other_users_process() {
    let Some([first, _second]) = two_hosts() else { return };
    prepare(
        first.lab(),
        "mkdir -p bobs/work; echo secret > bobs/work/notes; chown -R 61002 bobs; chmod 700 bobs",
    );
    shell(&first, "submit --host gpu01", "cd bobs/work; echo $$ > ../../pid; pause").uid(BOB).json();
    let swap = format!("ln -sf /proc/{}/cwd/notes out", written(&first, "pid"));
    let job = shell(&first, "submit --host gpu02 -o out", &swap).uid(ALICE).json();
    once("ended", &first, id(&job));
    let read = first.cli("logs").arg(id(&job)).uid(ALICE).run();
    assert_eq!(read.stdout, "");
    assert_says(&read.fails(1), &["Permission denied"]);
}

#[test]
fn a_job_can_open_its_own_output_by_name() {
    let Some([first, _second]) = two_hosts() else { return };
    let job = shell(&first, "submit", "echo said >> /dev/stderr").uid(ALICE).json();
    assert_eq!(output(&first, id(&job)), "said\n");
}

#[test]
fn a_failed_start_writes_through_no_link_and_down_follows_none() {
    let Some([first, _second]) = two_hosts() else { return };
    let links =
        format!("ln -s ../precious theirs/last-failure.json; ln -s {}/socket theirs", first.home().display());
    prepare(first.lab(), &format!("mkdir theirs; echo kept > precious; {links}; chown -hR {ALICE} theirs"));
    assert_says(&first.lab().cli("daemon --unattended --home theirs").run().stderr, &["belongs to"]);
    assert_eq!(written(&first, "precious"), "kept");
    assert_says(&first.lab().cli("down --home theirs").ok(), &["No daemon is running"]);
    first.wait_for_hosts(2);
}
