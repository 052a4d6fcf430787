//! `submit`, `logs` and `wait`.

use std::process::Stdio;

use crate::*;

#[test]
fn a_job_has_exactly_its_owners_surroundings_on_another_host() {
    let lab = Lab::new();
    let here = lab.host("gpu01").gpus(1).start();
    let _there = lab.host("gpu02").gpus(2).env("DAEMONS_OWN", "leaked").start();
    here.wait_for_gpus("free", 3);
    let submit = |words: &str| {
        let in_umask = [
            "sh".into(),
            "-c".into(),
            r#"umask 027; exec "$0" "$@""#.into(),
            gpushare_tests::binary().into(),
        ];
        here.cli(&format!("submit --host gpu02:1 -- {words}")).launcher(&in_umask).env("MINE", "a\nb")
    };

    let job = submit("env -0").json();
    let printed = output(&here, id(&job));
    let mut names: Vec<&str> =
        printed.split_terminator('\0').map(|pair| pair.split('=').next().unwrap()).collect();
    names.retain(|name| !["PWD", "SHLVL", "_"].contains(name));
    assert_eq!(
        names.join(" "),
        "CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES GPUSHARE_GPU_UUIDS GPUSHARE_HOME GPUSHARE_HOST GPUSHARE_ID \
         GPUSHARE_TEST_LAB HOME MINE PATH RUST_BACKTRACE TZ"
    );
    assert_says(&printed, &["MINE=a\nb\0", "CUDA_VISIBLE_DEVICES=1\0", "GPUSHARE_HOST=gpu02\0"]);

    let script = r#"umask; pwd; printf '[%s]' "$@"; ls /proc/$$/fd; grep -o '^SigIgn.*0000000$' /proc/$$/status | cut -c-6"#;
    let job = submit("sh -c").arg(script).arg("sh").arg("a b").arg("").arg("$HOME;*").json();
    assert_eq!(
        output(&here, id(&job)),
        format!("0027\n{}\n[a b][][$HOME;*]0\n1\n2\nSigIgn\n", lab.folder().display())
    );
}

#[test]
fn a_command_reaches_no_host_that_does_not_keep_or_run_it() {
    let [keeper, runner, bystander] = Lab::new().hosts(1);
    let job =
        shell(&keeper, "submit --via gpu01 --host gpu02", ": swordfish").env("TOKEN", "swordfish").json();
    once("ended", &bystander, id(&job));
    let has_it = |host: &Daemon| {
        Command::new("grep")
            .args(["-rqa", "-D", "skip", "swordfish"])
            .arg(host.home())
            .status()
            .unwrap()
            .success()
    };
    assert!(has_it(&keeper) && !has_it(&bystander));
    eventually("the host that ran it has forgotten it", || !has_it(&runner));
}

#[test]
fn output_is_bytes_and_can_be_followed_from_any_host() {
    let [first, _second, third] = Lab::new().hosts(1);
    let job = submit(&first, "--host gpu02", r"printf 'one\n'; pause; printf '\377\0two\n' >&2; exit 3");
    once("active", &third, id(&job));
    let follower = third.cli("logs -f job").spawn();
    eventually("the first line arrives", || follower.stdout() == "one\n");
    resume(&first);
    assert_eq!(follower.wait().ok(), "one\n\u{fffd}\0two\n");
    assert_eq!(third.cli("logs job").command().output().unwrap().stdout, b"one\n\xff\0two\n");
    assert_eq!(third.cli("logs job -n 1").ok(), "\u{fffd}\0two\n");
    third.cli("wait job").fails(3);
}

#[test]
fn a_failed_job_shows_its_cause_and_its_last_lines() {
    let [first, _second] = Lab::new().hosts(1);
    submit(&first, "--host gpu02", r"seq 100; printf '\033[2JCUDA out of memory\n'; kill -SEGV $$");
    first.cli("wait job").fails(139);
    let shown = first.cli("show job").ok();
    assert_says(&shown, &["failed (exit 139)", "signal 11", "| 100\n", "CUDA out of memory"]);
    assert!(!shown.contains("| 50\n") && !shown.contains('\x1b'), "{shown}");
}

#[test]
fn a_log_larger_than_memory_is_read_a_piece_at_a_time() {
    let [first, _second] = Lab::new().hosts(1);
    submit(&first, "--host gpu02 -o huge.log", "echo first; truncate -s 500G huge.log; printf '\\nlast\\n'");
    first.cli("wait job").ok();
    assert_eq!(first.cli("logs job -n 1").ok(), "last\n");
    let mut reader = first.cli("logs job").command().stdout(Stdio::piped()).spawn().unwrap();
    let mut start = vec![1; 2 << 20];
    std::io::Read::read_exact(&mut reader.stdout.take().unwrap(), &mut start).unwrap();
    assert!(start.starts_with(b"first\n") && start[6..].iter().all(|&byte| byte == 0));
    // Its reader has gone, as with `| head`.
    reader.wait().unwrap();
}

#[test]
fn output_and_errors_go_to_the_files_named() {
    let [host] = Lab::new().hosts(1);
    let job = submit(&host, "-o out/%x-%j.txt -e err.txt", "echo said; echo complained >&2");
    assert_eq!(output(&host, "job"), "said\n");
    assert_eq!(written(&host, &format!("out/job-{}.txt", id(&job))), "said");
    assert_eq!(host.cli("logs job --errors").ok(), "complained\n");
}

#[test]
fn a_batch_script_is_frozen_and_its_sbatch_lines_are_read() {
    let [host] = Lab::new().hosts(2);
    let script = "#!/bin/sh\n#SBATCH --job-name=fit\n#SBATCH --gres=gpu:2\n#SBATCH --time=30\n#SBATCH -p long\n\
                  #SBATCH --array=4-5\n#SBATCH -o fit-%a.out\necho $SLURM_ARRAY_TASK_ID $1 $CUDA_VISIBLE_DEVICES\n";
    // As an editor on Windows saves it.
    fs::write(file(&host, "fit.sh"), format!("\u{feff}{}", script.replace('\n', "\r\n"))).unwrap();
    let held = host.cli("reserve").json();
    let submitted = host.cli("submit --json fit.sh word").run();
    assert_says(&submitted.stderr, &["ignored", "-p long"]);
    assert_has(&submitted.json(), json!({"name": "fit", "duration_s": 1800, "state": "queued"}));
    fs::write(file(&host, "fit.sh"), "exit 1").unwrap();
    host.cli("release").arg(id(&held)).ok();
    assert_eq!(output(&host, "fit"), "4 word 0,1\n5 word 0,1\n");
    assert_eq!(written(&host, "fit-5.out"), "5 word 0,1");
}

#[test]
fn jobs_in_a_reservation_take_turns_on_its_cards() {
    let [first, _second] = Lab::new().hosts(2);
    first.cli("reserve --name mine --host gpu02:1").ok();
    submit(&first, "--in mine", "echo $GPUSHARE_HOST $CUDA_VISIBLE_DEVICES; pause");
    once("active", &first, "job");
    let next = shell(&first, "submit --in mine", "true").json();
    assert_eq!(first.cli("show").arg(id(&next)).json()["reason"]["kind"], "inside");
    assert_eq!(shell(&first, "run --in mine", "echo $GPUSHARE_HOST $CUDA_VISIBLE_DEVICES").ok(), "gpu02 1\n");
    resume(&first);
    assert_eq!(output(&first, "job"), "gpu02 1\n");
    first.cli("wait").arg(id(&next)).ok();
    assert_eq!(first.cli("show mine").json()["state"], "active");
}

#[test]
fn what_follows_a_script_is_the_scripts() {
    let [host] = Lab::new().hosts(1);
    prepare(
        host.lab(),
        r#"echo 'echo "$@" $SLURM_JOB_NAME # srun' > say.sh; echo 'srun true' > old.sh; echo precious > model"#,
    );
    let submitted = host.cli("submit --name job say.sh -o model --name other --json").run();
    assert_eq!(submitted.stderr, "gpushare: --name goes to say.sh; flags for gpushare come before it\n");
    assert_eq!(output(&host, id(&submitted.json())), "-o model --name other job\n");
    assert_eq!(written(&host, "model"), "precious");
    assert_says(&host.cli("submit --dry-run old.sh").run().stderr, &["line 1", "`srun`"]);
    assert_says(&host.cli("submit -o logs/ say.sh").fails(2), &["logs/%j.out"]);
    assert_says(&host.cli("submit --gres=gpu:1 say.sh").fails(2), &["--gpus"]);
}

#[test]
fn a_script_is_named_after_its_file_and_knows_where_it_was_submitted() {
    let [host] = Lab::new().hosts(1);
    fs::create_dir(file(&host, "sub")).unwrap();
    let script = "#!/bin/sh\n#SBATCH -D sub\necho $SLURM_JOB_NAME ${PWD#$SLURM_SUBMIT_DIR}\n";
    fs::write(file(&host, "say.sh"), script).unwrap();
    host.cli("submit say.sh").env("SLURM_SUBMIT_DIR", "/elsewhere").ok();
    assert_eq!(output(&host, "last"), "say.sh /sub\n");
}
