//! The demo tells its story and leaves nothing behind, however it ends.

use std::path::Path;

use gpushare_tests::Terminal;
use nix::sys::signal::Signal;

use crate::*;

/// The demo, and the otherwise empty folder that it makes its own in.
fn demo(lab: &Lab, words: &str) -> (Cli, std::path::PathBuf) {
    let folder = lab.new_folder("tmp");
    (lab.cli(words).env("TMPDIR", &folder).env("GPUSHARE_HOME", folder.join("untouched")), folder)
}

/// Whether the folder is empty, and no process that was given it is left.
fn is_clean(folder: &Path) -> bool {
    let mark = format!("TMPDIR={}", folder.display());
    let mut environments =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|p| fs::read(p.path().join("environ")));
    fs::read_dir(folder).unwrap().count() == 0
        && !environments
            .any(|environment| environment.split(|&byte| byte == 0).any(|pair| pair == mark.as_bytes()))
}

#[test]
fn without_a_terminal_it_tells_its_story_and_ends() {
    let lab = Lab::new();
    let (demo, folder) = demo(&lab, "demo");
    let story = demo.ok();
    let mut rest = story.as_str();
    for expected in [
        "busy",
        "holds gpu01:0,1",
        "in line",
        "done soon?",
        "released",
        "training on 0,1",
        "silent",
        "overnight",
        "removed",
    ] {
        rest =
            rest.split_once(expected).unwrap_or_else(|| panic!("no {expected:?} in its place in\n{story}")).1;
    }
    assert!(is_clean(&folder));
}

#[test]
fn with_json_it_prints_a_transcript() {
    let lab = Lab::new();
    let transcript = gpushare_tests::keeps_json("demo", demo(&lab, "demo").0.json());
    let last = transcript.as_array().unwrap().last().unwrap();
    assert_eq!(last["command"], "gpushare status");
    assert!(last["output"].as_str().unwrap().contains("overnight"));
}

#[test]
fn it_cleans_up_when_it_is_interrupted_or_killed() {
    let lab = Lab::new();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let (demo, folder) = demo(&lab, "demo");
        let mut running = demo.spawn();
        eventually("the tour has begun", || running.stdout().contains("carol@"));
        running.signal(signal);
        let status = running.wait().status;
        if signal == Signal::SIGINT {
            assert!(status.code() == Some(130) && is_clean(&folder), "{status}");
        }
        eventually("nothing is left", || is_clean(&folder));
    }
}

#[test]
fn on_a_terminal_the_lab_stays_up_to_play_with() {
    let lab = Lab::new();
    let (demo, folder) = demo(&lab, "demo");
    let mut terminal = Terminal::run(&demo);
    terminal.expect("demo@gpu01$ ");
    terminal.type_in("gpushare run -- sh -c 'echo ran on $GPUSHARE_HOST'\n");
    terminal.expect("ran on gpu01");
    terminal.type_in("exit\n");
    assert_eq!(terminal.wait(), Some(0));
    assert!(is_clean(&folder));
}
