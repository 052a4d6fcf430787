//! The scenario files, and the timelines drawn from runs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use gpushare_sim::{
    checks::Promise,
    play::play,
    script::{Action, Script},
    text, timeline,
};

const SMALL: &str = r#"title = "Small"
gpus = [2]
event = [
  { at = 1, do = "reserve", name = "job", user = "al", via = "gpu01", gpus = 1, seconds = 20 },
  { at = 2, do = "expect", name = "job", via = "gpu01", state = "active" },
]
"#;

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn texts_in(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    let texts = document.descendants().filter(|node| node.has_tag_name("text"));
    texts.filter_map(|node| node.text().map(String::from)).collect()
}

#[test]
fn every_scenario_goes_as_it_says_and_is_in_the_docs() {
    let docs = fs::read_to_string(in_repository("docs/scenarios.md")).unwrap();
    let files: Vec<_> = fs::read_dir(in_repository("simulations/scenarios")).unwrap().flatten().collect();
    assert!(!files.is_empty());
    for file in files {
        let name = file.file_name().into_string().unwrap();
        let script = Script::parse(&text::read(&file.path()).unwrap()).unwrap();
        let report = play(&script);
        assert_eq!(report.verdict, Ok(()), "{name}\n{}", report.story);
        let count =
            |is_it: fn(&Action) -> bool| script.events.iter().filter(|event| is_it(&event.action)).count();
        let told = |words| report.story.lines.iter().filter(|(_, line)| line.contains(words)).count();
        assert!(count(|action| matches!(action, Action::Expect { .. })) > 0, "{name} expects nothing");
        assert!(
            count(|action| matches!(action, Action::Ambush { .. })) <= told(" sends "),
            "{name}: no ambush"
        );
        assert!(docs.contains(&format!("`{name}`")), "docs/scenarios.md does not list {name}");
    }
}

#[test]
fn the_picture_in_the_docs_is_what_its_scenario_draws() {
    let folder = tempfile::tempdir().unwrap();
    let svg = folder.path().join("timeline.svg");
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpushare-sim"));
    command.arg("scenario").arg(in_repository("simulations/scenarios/bad-day.toml")).arg("--svg").arg(&svg);
    assert!(command.output().unwrap().status.success());
    assert!(
        fs::read(svg).unwrap() == fs::read(in_repository("docs/timeline.svg")).unwrap(),
        "redraw it: gpushare-sim scenario simulations/scenarios/bad-day.toml --svg docs/timeline.svg"
    );
}

#[test]
fn a_false_expectation_fails_the_run_and_the_picture_says_so() {
    let script = Script::parse(&SMALL.replace("active", "queued")).unwrap();
    let report = play(&script);
    assert!(
        texts_in(&timeline::draw(&script, &report)).iter().any(|text| text.contains("broke the promise"))
    );
    assert_eq!(report.verdict.unwrap_err().promise, Promise::Story);
}

#[test]
fn names_stay_text_in_a_picture_and_its_idle_tail_is_trimmed() {
    let script = SMALL.replace("Small", r"</text><script>&\u0007").replace("\"job\"", "\"<b>&\"");
    let script = Script::parse(&script).unwrap();
    let texts = texts_in(&timeline::draw(&script, &play(&script)));
    for expected in ["</text><script>& ", "<b>& · al"] {
        assert!(texts.iter().any(|text| text == expected), "{texts:?}");
    }
    assert_eq!(texts.iter().rfind(|text| text.ends_with(" s")).unwrap(), "20 s");
}

#[test]
fn random_runs_draw_every_fault() {
    for seed in 0..5 {
        let script = Script::from_seed(seed, None);
        let report = play(&script);
        let texts = texts_in(&timeline::draw(&script, &report));
        for mark in &report.story.marks {
            assert!(texts.iter().any(|text| text.ends_with(mark.label)), "seed {seed}: {mark:?}");
        }
    }
}

#[test]
fn a_scenario_reads_the_same_when_saved_on_windows() {
    let windows = format!("\u{feff}{}", SMALL.replace('\n', "\r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.into_bytes(), utf16] {
        assert_eq!(
            format!("{:?}", Script::parse(&text::decode(&saved))),
            format!("{:?}", Script::parse(SMALL))
        );
    }
}

#[test]
fn a_bad_scenario_gets_a_clear_error() {
    for (right, wrong, expected) in [
        ("\"gpu01\", state", "\"gpu07\", state", "event 2: there is no gpu07; add it to `gpus`"),
        ("\"gpu01\", state", "\"node1\", state", "`node1` is not a host"),
        ("\"job\", via", "\"jbo\", via", "event 2: nothing is reserved under the name `jbo`"),
        ("at = 2", "at = -2", "event 2: `at` must be from 0"),
        ("event = [", "event = [{ at = 0, do = \"pause\", host = \"gpu01\", seconds = -5 },", "0 or more"),
        ("\"expect\"", "\"expcet\"", "unknown variant `expcet`"),
        ("seconds = 20", "secs = 20", "unknown field `secs`"),
        ("gpus = [2]", "gpus = []", "`gpus` must list a host"),
        ("gpus = [2]", "gpus = [2", "at line"),
    ] {
        let problem = Script::parse(&SMALL.replace(right, wrong)).unwrap_err();
        assert!(problem.contains(expected), "{problem}");
    }
}
