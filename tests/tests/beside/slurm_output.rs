//! Reading what Slurm prints.

use gpushare_core::foreign::{ForeignHost, Standing};
use gpushare_daemon::foreign::{
    Trouble,
    slurm::{Placements, add_jobs, hosts},
};
use gpushare_tests::shared;

use crate::usage_of;

const HEADING: &str = "NODELIST|GRES|GRES_USED|STATE|REASON|\n";

/// Each command in a file of real output, with what it printed.
fn recorded(file: &str) -> Option<Vec<(String, String)>> {
    let text = format!("\n{}", std::fs::read_to_string(shared(file)?).unwrap());
    let block = |block: &str| {
        let (command, output) = block.split_once('\n').unwrap();
        (
            command.to_owned(),
            output.split_once("\n\n").map_or(output.into(), |(output, _)| format!("{output}\n")),
        )
    };
    Some(
        text.split("\n$ ")
            .skip(1)
            .map(|part| block(&format!("{}\n\n", part.trim_end_matches('\n'))))
            .collect(),
    )
}

/// What was printed with `-h` and no last separator, as it is printed for the daemon.
fn headed(heading: &str, output: &str) -> String {
    [heading].into_iter().chain(output.lines()).flat_map(|line| [line, "|\n"]).collect()
}

fn summary(hosts: &[ForeignHost]) -> Vec<String> {
    hosts
        .iter()
        .map(|host| format!("{} {:?} {}", host.name, host.standing, usage_of(host)).trim().into())
        .collect()
}

fn one(gres: &str, used: &str, state: &str) -> Result<ForeignHost, String> {
    hosts(&format!("{HEADING}n1|{gres}|{used}|{state}|none|\n")).map(|mut hosts| hosts.remove(0))
}

#[test]
fn every_real_sinfo_is_read_rightly_or_refused_for_a_column_that_is_cut_off_or_missing() {
    let Some(recorded) = recorded("slurm/sinfo.txt") else { return };
    let before = [
        "cpu1 Open",
        "duo1 Open . . # .",
        "node1 Open . . . .",
        "node2 Open # # # #",
        "node3 Open # # # #",
        "node4 Open # # # #",
        "node5 Drained . . . .",
        "node6 Down . . . .",
        "node7 Draining # . . .",
        "node8 Open # # . .",
        "node9 Open # # . .",
        "plain1 Open # # . .",
    ];
    let mut later = before;
    (later[3], later[5], later[9], later[10]) =
        ("node2 Open # . # #", "node4 Open . . . .", "node8 Open . . . .", "node9 Open . . . .");
    let mut read = Vec::new();
    for (command, output) in recorded {
        let output = match command.contains(" -h ") {
            true => headed("NODELIST|PARTITION|GRES|GRES_USED|STATE|CPUS", &output),
            false => output,
        };
        match hosts(&output) {
            Ok(hosts) => read.push(summary(&hosts)),
            Err(why) => assert!(
                why.contains("cut off") && !command.contains(":60") && !command.contains('|'),
                "{command}: {why}"
            ),
        }
    }
    assert_eq!(read, [before, before, before, later]);
}

#[test]
fn a_card_has_a_holder_only_where_the_real_squeue_leaves_no_doubt() {
    let Some((sinfo, squeue)) = recorded("slurm/sinfo.txt").zip(recorded("slurm/squeue.txt")) else { return };
    let mut hosts = hosts(&sinfo.iter().find(|(command, _)| command.contains(":60")).unwrap().1).unwrap();
    for (command, output) in squeue {
        if command.contains(" -h ") {
            let heading = "JOBID|NAME|USER|STATE|TIME|TIME_LIMIT|NODES|TRES_PER_NODE|NODELIST|REASON";
            add_jobs(&mut hosts, &headed(heading, &output)).unwrap();
        } else {
            assert!(add_jobs(&mut hosts.clone(), &output).unwrap_err().contains("missing"), "{command}");
        }
    }
    let busy = hosts.iter().filter(|host| !host.jobs.is_empty());
    assert_eq!(
        busy.map(|host| format!("{} {}", host.name, usage_of(host))).collect::<Vec<_>>(),
        [
            "duo1 . . 15 .",
            "node2 # # # #",
            "node3 12 12 12 12",
            "node4 13 13 13 13",
            "node7 14 . . .",
            "node8 17 17 . .",
            "node9 17 17 . .",
            "plain1 16 16 . ."
        ]
    );
    assert_eq!(hosts[3].jobs.iter().map(|job| &*job.id).collect::<Vec<_>>(), ["9", "11", "23_0"]);
    assert_eq!(
        hosts.iter().filter(|host| host.is_counted).map(|host| &*host.name).collect::<Vec<_>>(),
        ["plain1"]
    );
}

#[test]
fn every_form_of_gres_gives_the_right_cards() {
    for (gres, used, usage, models) in [
        ("gpu:3090:4", "gpu:3090:3(IDX:0-1,3)", "# # . #", "3090 3090 3090 3090"),
        ("gpu:1080ti:1,gpu:980gtx:1", "gpu:1080ti:1(IDX:0),gpu:980gtx:1(IDX:1)", "# #", "1080ti 980gtx"),
        ("gpu:titanx:2(S:0-1)", "gpu:titanx:0(IDX:N/A)", ". .", "titanx titanx"),
        ("gpu:a:2(S:0),gpu:b:1(S:0,1)", "gpu:a:0(IDX:N/A),gpu:b:1(IDX:0)", "# . .", "b a a"),
        ("gpu:a:1,gpu:b:2", "gpu:a:0,gpu:b:1", ". # .", "a b b"),
        ("gpu:2(S:0),tmp:100G", "gpu:(null):1(IDX:1),tmp:0", ". #", "- -"),
        ("gpu:a:no_consume:1", "gpu:a:0", ".", "a"),
        ("gpu:a:2,shard:a:8", "gpu:a:1(IDX:0),shard:a:2(0/4,2/4)", "# ?", "a a"),
        ("gpu:a:1,mps:100", "gpu:a:0(IDX:N/A),mps:0", ".", "a"),
        ("gpu:2,mps:50", "gpu:0,mps:(null):0(0/25,0/25)", ". .", "- -"),
        ("gpu:2,shard:8", "gpu:0,shard:(null):1(1/4,0/4)", "? ?", "- -"),
        ("(null)", "N/A", "", ""),
    ] {
        let host = one(gres, used, "mixed").unwrap();
        let named: Vec<&str> = host.cards.iter().map(|card| card.model.as_deref().unwrap_or("-")).collect();
        assert_eq!((&*usage_of(&host), &*named.join(" ")), (usage, models), "{gres} {used}");
    }
    for used in
        ["gpu:a:2(IDX:0-", "gpu:a:2(IDX:0)", "gpu:a:", "gpu:a", "gpu:a:0(IDX:N/A),", "", "gpu:9999999999"]
    {
        assert!(one("gpu:a:4", used, "mixed").is_err(), "{used}");
    }
}

#[test]
fn a_state_with_a_flag_or_an_unknown_one_is_open_only_if_jobs_can_start() {
    for (states, standing) in [
        ("idle idle~ idle# mixed- allocated+ comp IDLE", Standing::Open),
        ("draining draining@ drng* failing", Standing::Draining),
        ("drained drained* drain$ fail inval", Standing::Drained),
        ("down down* down~ idle* mixed* unknown", Standing::Down),
        ("maint mixed$ reserved reboot^ future levitating", Standing::Closed),
    ] {
        states.split(' ').for_each(|state| {
            assert_eq!(one("gpu:1", "gpu:0", state).unwrap().standing, standing, "{state}")
        });
    }
}

#[test]
fn host_lists_expand_and_a_reason_may_hold_anything_but_no_output_may_stop_short() {
    let text = format!("{HEADING}node[04-05]|gpu:1|gpu:0|drained|a|b\nc|\n");
    let read = hosts(&text).unwrap();
    assert_eq!(summary(&read), ["node04 Drained .", "node05 Drained ."]);
    assert_eq!(read[0].reason.as_deref(), Some("a|b\nc"));
    for length in (0..text.len()).filter(|&length| length != HEADING.len()) {
        assert!(hosts(&text[..length]).is_err(), "{length}");
    }
}

#[test]
fn a_job_that_accounts_for_only_some_cards_is_given_none() {
    for (jobs, usage) in [
        ("7|ann|gres/gpu:3090=2|N/A|n1|\n8|bob|N/A|N/A|n1|\n", "7 7"),
        ("7|ann|N/A|gres:gpu:2|n1|\n", "7 7"),
        ("7|ann|gres:gpu:3090|N/A|n1|\n", "# #"),
        ("7|ann|gres:gpu:1|N/A|n1|\n8|bob|N/A|gres:gpu:1|n1|\n", "# #"),
    ] {
        let mut hosts = [one("gpu:3090:2", "gpu:3090:2(IDX:0-1)", "mixed").unwrap()];
        add_jobs(&mut hosts, &format!("JOBID|USER|TRES_PER_NODE|TRES_PER_JOB|NODELIST|\n{jobs}")).unwrap();
        assert_eq!(usage_of(&hosts[0]), usage, "{jobs}");
    }
}

/// The cards of n1 when jobs 7 and 8 run there and `scontrol` prints these lines for them, and who was asked about.
fn placed(known: &mut Placements, used: &str, started: u32, lines: [&str; 2]) -> (String, Vec<String>) {
    let (mut hosts, mut asked) = ([one("gpu:4", used, "mixed").unwrap()], Vec::new());
    let jobs = format!(
        "JOBID|USER|START_TIME|TRES_PER_NODE|NODELIST|\n7|ann|1|N/A|n1|\n8|bob|{started}|gres:gpu:1|n1|\n"
    );
    let running = add_jobs(&mut hosts, &jobs).unwrap();
    let ask = |id: &str| {
        asked.push(id.to_owned());
        match lines[usize::from(id == "8")] {
            "" => Err(Trouble::Late("scontrol")),
            line => Ok(format!(
                "JobId={id} JobName=x\n   NumNodes=1\n     Nodes=n1 CPU_IDs=0 Mem=0 GRES={line}\n"
            )),
        }
    };
    known.settle(&mut hosts, &running, ask).unwrap();
    (usage_of(&hosts[0]) + if hosts[0].is_counted { " counted" } else { "" }, asked)
}

#[test]
fn scontrol_settles_whose_cards_are_whose_and_a_forged_line_gains_nothing() {
    let (numbered, ann, bob) = ("gpu:(null):3(IDX:0,2-3)", "gpu:2(IDX:0,3)", "gpu:1(IDX:2)");
    let forged = "gpu:1(IDX:0)\n     Nodes=n1 CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:2)";
    for (used, lines, usage) in [
        (numbered, [ann, bob], "7 . 8 7"),
        (numbered, [ann, ""], "7 . # 7"),
        (numbered, [ann, forged], "7 . # 7"),
        (numbered, [ann, "gpu:1(IDX:3)"], "7 . # #"),
        (numbered, ["gpu:2(CNT:2)", "gpu:1(IDX:"], "# . # #"),
        ("gpu:3", [ann, bob], "7 . 8 7"),
        ("gpu:3", [ann, ""], "# # # . counted"),
        ("gpu:3", [ann, "gpu:1(IDX:9)"], "# # # . counted"),
    ] {
        assert_eq!(placed(&mut Placements::default(), used, 1, lines).0, usage, "{used} {lines:?}");
    }
}

#[test]
fn scontrol_is_asked_once_for_each_run_of_a_job_and_only_in_doubt() {
    let (mut known, lines) = (Placements::default(), ["gpu:1(IDX:0)", "gpu:1(IDX:1)"]);
    for (used, started, asked) in
        [("gpu:a:1(IDX:1)", 1, &[][..]), ("gpu:2", 1, &["8", "7"]), ("gpu:2", 1, &[]), ("gpu:2", 2, &["8"])]
    {
        assert_eq!(placed(&mut known, used, started, lines).1, asked, "{used} {started}");
    }
}

#[test]
fn a_list_of_devices_that_slurm_has_cut_leaves_their_count() {
    let all: Vec<String> = (0..56).step_by(2).map(|index| index.to_string()).collect();
    let host = one("gpu:m:56", &format!("gpu:m:28(IDX:{})", &all.join(",")[..63]), "mixed").unwrap();
    assert!(host.is_counted && usage_of(&host).matches('#').count() == 28, "{host:?}");
}

#[test]
fn a_failed_host_is_not_drained_while_a_job_runs_there() {
    let mut hosts = hosts(&format!("{HEADING}n[1-2]|gpu:1|gpu:0|fail|none|\n")).unwrap();
    add_jobs(&mut hosts, "JOBID|USER|TRES_PER_NODE|NODELIST|\n8|bob|N/A|n1|\n").unwrap();
    assert_eq!([hosts[0].standing, hosts[1].standing], [Standing::Draining, Standing::Drained]);
}
