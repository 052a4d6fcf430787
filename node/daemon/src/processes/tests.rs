use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use super::*;

const PATIENCE: Duration = Duration::from_secs(120);

/// A shell standing in for a `run` client. What it starts reads the same input, and so ends with the test.
struct Client {
    id: RequestId,
    shell: Child,
    process: Process,
}

impl Client {
    /// `script` has the mark in `$MARK`, the input as descriptor 3, and prints `pids` lines.
    fn start(script: &str, pids: usize) -> (Self, Vec<Process>) {
        let id = RequestId::from_random(getrandom::u64().unwrap());
        let mut shell = Command::new("sh")
            .args(["-c", &format!("exec 3<&0; {script}\nread -r _")])
            .env("MARK", format!("{ID_VARIABLE}={id}"))
            .env("WAIT", "echo $$; read -r _ <&3")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(shell.stdout.take().unwrap()).lines();
        let started = lines.take(pids).map(|line| own(line.unwrap().parse().unwrap())).collect();
        (Self { id, process: own(shell.id()), shell }, started)
    }

    /// Leaves it a zombie.
    async fn kill(&mut self) {
        self.shell.kill().unwrap();
        soon(exit_of(self.process)).await;
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.shell.wait().unwrap();
    }
}

fn own(pid: u32) -> Process {
    identify(pid, nix::unistd::getuid().as_raw()).unwrap()
}

async fn soon(future: impl Future<Output = ()>) {
    tokio::time::timeout(PATIENCE, future).await.expect("it never happened");
}

#[test]
fn only_a_live_process_of_that_user_is_identified() {
    let me = own(std::process::id());
    assert_ne!(me.boot, 0);
    assert_eq!(identify(me.pid, me.uid + 1), None);
    for pid in [0, i32::MAX as u32, u32::MAX] {
        assert_eq!(identify(pid, me.uid), None);
    }
}

#[tokio::test]
async fn a_reused_pid_or_another_boot_is_gone() {
    let (client, _) = Client::start("", 0);
    let live = client.process;
    soon(gone(client.id, Process { started: live.started + 1, ..live })).await;
    soon(gone(client.id, Process { boot: !live.boot, ..live })).await;
    assert!(is_alive(live));
}

#[tokio::test]
async fn a_job_is_gone_only_when_its_orphans_are() {
    let (mut client, command) = Client::start(r#"env "$MARK" sh -c "$WAIT" &"#, 1);
    let waiting = tokio::spawn(gone(client.id, client.process));
    client.kill().await;
    assert!(Orphans::of(client.id, client.process).remain().await);
    assert!(!waiting.is_finished());

    drop(client);
    soon(async { waiting.await.unwrap() }).await;
    assert!(!is_alive(command[0]));
}

#[tokio::test]
async fn a_mark_counts_only_on_the_same_users_later_processes() {
    let (client, command) = Client::start(r#"env "$MARK" sh -c "$WAIT" &"#, 1);
    let found = |process| Orphans::of(client.id, process).scan().len();
    assert_eq!(found(client.process), 1);
    assert_eq!(found(Process { uid: client.process.uid + 1, ..client.process }), 0);
    assert_eq!(found(Process { started: command[0].started + 1, ..client.process }), 0);
}

#[tokio::test]
async fn stopping_reaches_a_stubborn_descendant_without_the_mark_and_nothing_else() {
    let script = r#"env "$MARK" sh -c 'env -i sh -c "trap \"\" TERM; $WAIT" & wait' &"#;
    let (mut client, stubborn) = Client::start(script, 1);
    let (_other_job, bystander) = Client::start(r#"env "$MARK" sh -c "$WAIT" &"#, 1);
    client.kill().await;

    soon(stop_within(POLL / 2, client.id, client.process)).await;
    assert!(!is_alive(stubborn[0]));
    assert!(is_alive(bystander[0]));
}
