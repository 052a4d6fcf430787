use gpushare_api::telemetry::GpuLoad;
use gpushare_crdt::records::Setting;

use gpushare_api::telemetry::{
    CardReading, GpuProcess,
    ProcessKind::{self, *},
};
use gpushare_core::{CardSample, occupancy::*, policy::Policy};
use gpushare_crdt::records::Card;

fn process(name: &str, kind: ProcessKind, mib: u64) -> GpuProcess {
    GpuProcess { pid: 1, user: Some("alice".into()), memory_mib: Some(mib), name: Some(name.into()), kind }
}

fn card(used: u64, utilization: u32, processes: Vec<GpuProcess>) -> CardReading {
    CardReading {
        card: Card { memory_total_mib: Some(40_960), ..Card::default() },
        load: GpuLoad {
            memory_used_mib: Some(used),
            memory_reserved_mib: Some(500),
            utilization_percent: Some(utilization),
            ..GpuLoad::default()
        },
        processes: Some(processes),
        ..CardReading::default()
    }
}

fn judged(reading: &CardReading) -> Condition {
    judge(reading, &Policy::default())
}

const HIDDEN: Condition = Condition::InUse { users: Vec::new(), others: true };

#[test]
fn sharers_are_charged_the_more_of_declared_and_measured() {
    let free = |used, sharers: &[(&str, u64)]| {
        let reading = card(used, 50, vec![process("python", Compute, used)]);
        let sample = CardSample {
            uuid: String::new(),
            condition: judged(&reading),
            load: reading.load,
            processes: reading.processes.unwrap(),
            mig_instances: Vec::new(),
        };
        shareable_mib(&reading.card, &sample, sharers)
    };
    assert_eq!(free(100, &[("alice", 8000), ("bob", 8000)]), 24_960);
    assert_eq!(free(20_000, &[("alice", 8000), ("bob", 8000)]), 12_960);
    assert_eq!(free(20_000, &[("alice", 8000)]), 20_460, "the driver keeps 500 for itself");
    assert_eq!(free(100, &[("bob", 8000)]), 0, "alice is a stranger there");
}

#[test]
fn a_desktop_leaves_a_card_idle() {
    let desktop = vec![
        process("/usr/bin/gnome-shell", Graphics, 150),
        process("/opt/my apps/chrome --type=gpu-process --dir=/tmp/x", Both, 700),
    ];
    assert_eq!(judged(&card(900, 20, desktop)), Condition::Idle);
}

#[test]
fn work_is_use_even_at_no_load() {
    for work in
        [process("python", Compute, 1), process("python", Both, 300), process("carla", Graphics, 6000)]
    {
        let used = work.memory_mib.unwrap();
        assert_eq!(judged(&card(used, 0, vec![work])).sole_user(), Some("alice"));
    }
}

#[test]
fn memory_or_load_that_nothing_explains_is_use() {
    assert_eq!(judged(&card(9000, 0, vec![])), HIDDEN);
    assert_eq!(judged(&card(0, 65, vec![])), HIDDEN);
    assert_eq!(judged(&card(9000, 0, vec![process("python", Compute, 100)])).sole_user(), None);
}

#[test]
fn an_old_drivers_own_memory_is_not_use() {
    let mut reading = card(912, 0, vec![]);
    assert_eq!(judged(&reading), HIDDEN);
    reading.load.memory_reserved_mib = None;
    assert_eq!(judged(&reading), Condition::Idle);
}

#[test]
fn no_process_list_is_not_an_empty_one() {
    let reading = CardReading { processes: None, ..card(0, 0, vec![]) };
    assert!(matches!(judged(&reading), Condition::Unknown(_)));
}

#[test]
fn the_threshold_and_the_ignored_programs_are_policy() {
    let mut policy = Policy::default();
    policy.set("busy.memory", Setting::Mib(10_000)).unwrap();
    policy.set("busy.ignore", Setting::Names(vec!["ollama".into()])).unwrap();
    assert_eq!(judge(&card(9000, 0, vec![process("/bin/ollama", Compute, 300)]), &policy), Condition::Idle);
}
