//! `run` and `shell` on a real terminal: keys, job control, and a connection that drops.

use gpushare_tests::Terminal;
use nix::sys::signal::{Signal, kill};

use crate::*;

const CTRL_C: &str = "\x03";
const CTRL_Z: &str = "\x1a";

#[test]
fn the_command_reads_the_terminal_and_gpushare_adds_one_line() {
    let host = one_host(1);
    let mut terminal = Terminal::run(&job(&host, "", "echo name?; read name; echo hello $name"));
    terminal.expect("name?");
    terminal.type_in("alice\n");
    assert_eq!(terminal.wait(), Some(0));
    let screen = terminal.screen();
    assert!(
        screen.ends_with("has gpu01:0\nname?\nalice\nhello alice\n") && screen.lines().count() == 4,
        "{screen}"
    );
}

#[test]
fn ctrl_c_ends_the_command_and_its_reservation() {
    let host = one_host(1);
    let mut terminal = Terminal::run(&job(&host, "", "echo started; exec sleep 1000"));
    terminal.expect("started");
    terminal.type_in(CTRL_C);
    assert_eq!(terminal.wait(), Some(130));
    assert!(queue(&host).is_empty());
}

#[test]
fn ctrl_c_reaches_the_command_once() {
    let host = one_host(1);
    let script = "trap 'echo interrupt' INT; trap 'echo marker' USR1; echo started; pause";
    let mut terminal = Terminal::run(&job(&host, "", script));
    terminal.expect("started");
    // Until gpushare has seen the command start, it cannot know that a Ctrl-C has reached it.
    kill(terminal.pid(), Signal::SIGUSR1).unwrap();
    terminal.expect("marker");
    // With gpushare held back, a copy that it passed on could not merge with the terminal's.
    kill(terminal.pid(), Signal::SIGSTOP).unwrap();
    terminal.type_in(CTRL_C);
    terminal.expect("interrupt");
    kill(terminal.pid(), Signal::SIGCONT).unwrap();
    kill(terminal.pid(), Signal::SIGUSR1).unwrap();
    terminal.expect("marker");
    resume(&host);
    terminal.wait();
    assert_eq!(terminal.screen().matches("interrupt").count(), 1);
}

#[test]
fn ctrl_c_stops_what_a_command_left_in_the_background() {
    let host = one_host(1);
    let mut terminal = Terminal::run(&job(&host, "", "sleep 1000 & echo $! > pid"));
    terminal.expect("Ctrl-C");
    terminal.type_in(CTRL_C);
    assert_eq!(terminal.wait(), Some(0));
    assert!(!is_alive(&written(&host, "pid")) && queue(&host).is_empty());
}

#[test]
fn ctrl_z_suspends_the_command_and_keeps_its_gpus() {
    let host = one_host(1);
    let mut terminal = Terminal::shell(&host.cli(""));
    terminal.type_in("$GPUSHARE run -- sh -c 'echo $$ > pid; read status; exit $status'\n");
    let pid = written(&host, "pid");
    terminal.type_in(CTRL_Z);
    terminal.expect("Stopped");
    eventually("the command is suspended", || process_state(&pid) == Some('T'));
    assert_eq!(queue(&host)[0]["state"], "active");
    terminal.type_in("fg; echo ended with $?\n");
    eventually("the command goes on", || process_state(&pid) == Some('S'));
    terminal.type_in("6\n");
    terminal.expect("ended with 6");
    assert!(queue(&host).is_empty());
}

#[test]
fn a_shell_has_job_control_and_gives_the_gpus_back_at_its_exit() {
    let host = one_host(2);
    let mut terminal = Terminal::run(&host.cli("shell -g 2").env("SHELL", "bash"));
    terminal.type_in("sh -c 'echo $CUDA_VISIBLE_DEVICES > cards; exec sleep 1000'\n");
    assert_eq!(written(&host, "cards"), "0,1");
    terminal.type_in(CTRL_C);
    terminal.expect("^C");
    terminal.type_in("exit 9\n");
    assert_eq!(terminal.wait(), Some(9));
    assert!(queue(&host).is_empty());
}

#[test]
fn a_shell_that_suspends_itself_can_be_resumed() {
    let host = one_host(1);
    let mut terminal = Terminal::shell(&host.cli("").env("SHELL", "bash"));
    terminal.type_in("$GPUSHARE shell\necho $$ > pid; suspend\n");
    let pid = written(&host, "pid");
    terminal.expect("Stopped");
    terminal.type_in("fg; echo ended with $?\n");
    eventually("the shell goes on", || process_state(&pid) == Some('S'));
    terminal.type_in("exit 8\n");
    terminal.expect("ended with 8");
}

#[test]
fn cancel_closes_a_shell() {
    let host = one_host(1);
    let mut terminal = Terminal::run(&host.cli("shell --name job").env("SHELL", "bash"));
    terminal.type_in("echo $$ > pid\n");
    let pid = written(&host, "pid");
    host.cli("cancel job").ok();
    terminal.wait();
    assert!(!is_alive(&pid) && queue(&host).is_empty());
}

#[test]
fn a_hang_up_ends_the_command_and_its_reservation() {
    let host = one_host(1);
    let mut terminal = Terminal::run(&job(&host, "", "echo $$ > pid; exec sleep 1000"));
    let pid = written(&host, "pid");
    terminal.hang_up();
    assert_eq!(terminal.wait(), Some(129));
    assert!(!is_alive(&pid) && queue(&host).is_empty());
}

#[test]
fn a_command_that_ignores_a_hang_up_keeps_its_reservation() {
    let host = one_host(1);
    let mut terminal = Terminal::shell(&host.cli(""));
    let script =
        "trap \"echo > noticed\" HUP; echo $$ > pid; while [ ! -e resume ]; do sleep 0.05; done; exit 3";
    terminal.type_in(&format!("$GPUSHARE run --name job -- sh -c '{script}' \n"));
    let pid = written(&host, "pid");
    terminal.hang_up();
    terminal.wait();
    written(&host, "noticed");
    host.cli("reserve --now").fails(3);
    assert!(is_alive(&pid));
    resume(&host);
    assert_eq!(once("ended", &host, "job")["exit_code"], 3);
}

#[test]
fn under_nohup_a_hang_up_changes_nothing() {
    let host = one_host(1);
    let mut terminal = Terminal::shell(&host.cli(""));
    let script = "echo > started; while [ ! -e resume ]; do sleep 0.05; done";
    terminal.type_in(&format!("nohup $GPUSHARE run --name job -- sh -c '{script}'\n"));
    written(&host, "started");
    terminal.hang_up();
    terminal.wait();
    resume(&host);
    assert_eq!(once("ended", &host, "job")["outcome"], "completed");
}

#[test]
fn ctrl_c_or_a_hang_up_cancels_a_wait() {
    let host = one_host(1);
    host.cli("reserve --now").ok();
    for words in ["reserve --wait", "run -- true", "shell"] {
        for status in [129, 130] {
            let mut terminal = Terminal::run(&host.cli(words));
            terminal.expect("in line");
            if status == 129 {
                terminal.hang_up()
            } else {
                terminal.type_in(CTRL_C)
            }
            assert_eq!(terminal.wait(), Some(status));
            assert_eq!(queue(&host).len(), 1);
        }
    }
}
