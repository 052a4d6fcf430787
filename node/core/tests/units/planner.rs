use std::collections::BTreeSet;

use gpushare_crdt::{
    PublicKey, RequestId,
    records::{Card, Claim, HostChoice, Length, Needs, Portion, Request},
};

use gpushare_api::Reason;
use gpushare_core::planner::{Availability::*, *};
use gpushare_crdt::{HostId, RequestKey, Timestamp};

const HOUR: u64 = 3_600_000;

fn at(hours: u64) -> Timestamp {
    Timestamp::from_millis((1000 + hours) as i64 * HOUR as i64)
}

fn held(hours: u64) -> Availability<'static> {
    Held { until: Some(at(hours)) }
}

fn host_id(number: usize) -> HostId {
    PublicKey([number as u8; 32])
}

fn gpus(count: u32) -> Needs {
    Needs { count, ..Needs::default() }
}

/// Plans `line`, of needs and hours, on hosts `a`, `b` and so on. A host with no cards listed is silent.
fn planned(hosts: &[&[Availability<'static>]], line: &[(Needs, u64)]) -> Vec<Decision> {
    planned_with(hosts, line, |_, _| {})
}

/// `equip` is given each host's number and each of its cards.
fn planned_with(
    hosts: &[&[Availability<'static>]],
    line: &[(Needs, u64)],
    equip: fn(usize, &mut Card),
) -> Vec<Decision> {
    let card = |host, index| {
        let (uuid, bus_id) = (format!("GPU-{index}"), Some(format!("bus{index}")));
        let mut card = Card { index, uuid, bus_id, memory_total_mib: Some(81_920), ..Card::default() };
        equip(host, &mut card);
        card
    };
    let cards: Vec<Vec<Card>> = (0..3).map(|host| (0..8).map(|index| card(host, index)).collect()).collect();
    let host = |(number, states): (usize, &&[Availability<'static>])| Host {
        id: host_id(number),
        name: ["a", "b", "c"][number],
        is_up: !states.is_empty(),
        managed_by: None,
        runs: Runs::default(),
        room: Room { cpus: 16, ram_mib: 64_000, ram_free_mib: 40_000, loads: Vec::new() },
        slots: (if states.is_empty() { &[Free; 8] } else { *states }.iter().zip(&cards[number]))
            .map(|(&state, card)| Slot { card, state, claimed_until: None })
            .collect(),
        rules: &[],
    };
    let request = |((needs, hours), place): (&(Needs, u64), u64)| {
        // Each came so much earlier than the next that the line is in this order, whatever the lengths.
        let claim = Claim {
            user: "alice".into(),
            submitted: at(place).plus_millis(-500 * HOUR as i64),
            ..Claim::default()
        };
        (Request::new(RequestId::from_random(place << 5), claim, needs.clone(), Length::Open), hours * HOUR)
    };
    let requests: Vec<(Request, u64)> = line.iter().zip(0..).map(request).collect();
    let line = requests.iter().map(|(request, millis)| {
        Waiting::new(RequestKey { id: request.id, keeper: host_id(9) }, request, *millis)
    });
    let lab = Lab {
        hosts: hosts.iter().enumerate().map(host).collect(),
        cut: BTreeSet::new(),
        people: People::default(),
    };
    plan(&lab, line.collect(), at(0), Depth::Everything).decisions
}

/// The owners of one-GPU requests, in the order in which one free card and then the rest would go to them.
fn order(accounts: &[(&'static str, Account<'static>)], line: &[(&str, u64)]) -> Vec<(String, u64)> {
    let request = |(&(user, hours), place): (&(&str, u64), u64)| {
        let claim = Claim { user: user.into(), submitted: at(0).plus_millis(-1000), ..Claim::default() };
        (Request::new(RequestId::from_random(place << 5), claim, gpus(1), Length::Open), hours)
    };
    let requests: Vec<(Request, u64)> = line.iter().zip(0..).map(request).collect();
    let waiting = |(request, hours): &'_ (Request, u64)| {
        (RequestKey { id: request.id, keeper: host_id(9) }, hours * HOUR)
    };
    let line = requests.iter().map(|pair| Waiting::new(waiting(pair).0, &pair.0, waiting(pair).1));
    let (accounts, tenancies) = (accounts.iter().cloned().collect(), Vec::new());
    let people =
        People { accounts, tenancies, last_ending: at(0), half_life_ms: 168 * HOUR, long_wait_ms: 48 * HOUR };
    let lab = Lab { people, ..Lab::default() };
    let owner = |decision: &Decision| {
        let (request, hours) = requests.iter().find(|(request, _)| request.id == decision.key.id).unwrap();
        (request.claim.user.clone(), *hours)
    };
    plan(&lab, line.collect(), at(0), Depth::Everything).decisions.iter().map(owner).collect()
}

fn spent(gpu_hours: f64, hours_ago: i64) -> Account<'static> {
    let last_held = at(0).plus_millis(-hours_ago * HOUR as i64);
    Account { spent_ms: gpu_hours * HOUR as f64, last_held, ..Account::default() }
}

#[test]
fn the_least_recent_use_for_ones_weight_goes_first() {
    let accounts = [
        ("heavy", spent(100.0, 1)),
        ("weighted", Account { weight: Some(2.0), ..spent(100.0, 1) }),
        ("long_ago", spent(100.0, 336)),
        ("newcomer", spent(-0.0, 1)),
        ("boosted", Account { boosted_until: Some(at(1)), ..spent(900.0, 1) }),
    ];
    let line = accounts.each_ref().map(|(user, _)| (*user, 1));
    let users: Vec<String> = order(&accounts, &line).into_iter().map(|(user, _)| user).collect();
    assert_eq!(users, ["boosted", "newcomer", "long_ago", "weighted", "heavy"]);
}

#[test]
fn short_work_goes_first_among_equals() {
    let hours: Vec<u64> =
        order(&[], &[("a", 9), ("b", 1), ("c", 4)]).into_iter().map(|(_, hours)| hours).collect();
    assert_eq!(hours, [1, 4, 9]);
}

/// The host's number, the cards' indices, and the start.
fn place(decision: &Decision) -> (u8, Vec<u32>, Option<Timestamp>) {
    let placement = decision.placement.as_ref().expect("a placement");
    let (host, cards) = &placement.parts[0];
    (host.0[0], cards.iter().map(|card| card.index).collect(), placement.starts)
}

fn hosts_of(decision: &Decision) -> Vec<u8> {
    decision.placement.iter().flat_map(|placement| &placement.parts).map(|(host, _)| host.0[0]).collect()
}

fn portion(portion: Portion) -> (Needs, u64) {
    (Needs { portion, ..gpus(1) }, 1)
}

#[test]
fn several_hosts_start_together_or_are_held_together() {
    let wide = Needs { nodes: Some(2), ..gpus(2) };
    let plan = planned(
        &[&[Free, Free], &[held(2), Free], &[held(5), held(5)]],
        &[(wide, 1), (gpus(1), 9), (gpus(1), 2)],
    );
    assert_eq!((hosts_of(&plan[0]), place(&plan[0]).2), (vec![0, 1], Some(at(2))));
    assert_eq!(plan[0].reason, Some(Reason::TooFewHosts { need: 2, ready: 1, gpus: 2 }));
    assert_eq!((place(&plan[1]).2, place(&plan[2]).2), (Some(at(3)), None));
}

#[test]
fn several_hosts_have_one_model_unless_mixed() {
    let wide = Needs { nodes: Some(2), ..gpus(1) };
    let plan = |needs| {
        planned_with(&[&[Free], &[Free], &[held(4)]], &[(needs, 1)], |host, card| {
            card.name = Some(["A100", "H100", "A100"][host].into())
        })
        .remove(0)
    };
    assert_eq!((hosts_of(&plan(wide.clone())), place(&plan(wide.clone())).2), (vec![0, 2], Some(at(4))));
    assert_eq!(hosts_of(&plan(Needs { mixed: true, ..wide })), [0, 1]);
}

#[test]
fn sharers_fill_one_card_before_they_open_another() {
    let share = |share_mib| portion(Portion { share_mib, ..Portion::default() });
    let plan = planned(
        &[&[Free, Free]],
        &[share(40_000), share(40_000), share(40_000), (gpus(1), 1), share(50_000)],
    );
    assert_eq!([0, 1, 2].map(|at| place(&plan[at])), [0, 0, 1].map(|card| (0, vec![card], None)));
    assert_eq!(place(&plan[3]).2, Some(at(1)));
    assert_eq!(plan[4].reason, Some(Reason::NoMemory { need_mib: 50_000, most_free_mib: 41_920 }));
}

#[test]
fn cpus_and_ram_keep_a_host_from_being_overfilled() {
    let asking = |cpus, ram_mib| portion(Portion { cpus, ram_mib, ..Portion::default() });
    let plan = planned(&[&[Free; 4]], &[asking(10, 0), asking(10, 0), asking(0, 30_000), asking(0, 30_000)]);
    assert_eq!([0, 1, 2, 3].map(|at| place(&plan[at]).2), [None, Some(at(1)), None, Some(at(1))]);
    assert_eq!(
        plan[1].reason,
        Some(Reason::HostFull { host: "a".into(), cpus_free: Some(6), ram_free_mib: None })
    );
    assert_eq!(
        plan[3].reason,
        Some(Reason::HostFull { host: "a".into(), cpus_free: None, ram_free_mib: Some(10_000) })
    );
}

#[test]
fn linked_cards_go_together_and_single_jobs_leave_them_whole() {
    let bridged =
        |host, card: &mut Card| card.nvlinks.extend((host == 1).then(|| format!("bus{}", card.index ^ 2)));
    let plan = planned_with(&[&[Free, Free], &[held(1), Free, Free, Free]], &[(gpus(2), 1)], bridged);
    assert_eq!(place(&plan[0]), (1, vec![1, 3], None));
    let plan = planned_with(&[&[Unusable], &[held(1), Free, Free, Free]], &[(gpus(1), 1)], bridged);
    assert_eq!(place(&plan[0]), (1, vec![2], None));
}

#[test]
fn small_requests_pack_so_that_a_whole_host_stays_free() {
    let plan =
        planned(&[&[Free; 4], &[held(9), Free, Free, Free]], &[(gpus(1), 1), (gpus(2), 1), (gpus(4), 1)]);
    assert_eq!(place(&plan[0]), (1, vec![1], None));
    assert_eq!(place(&plan[1]), (1, vec![2, 3], None));
    assert_eq!(place(&plan[2]), (0, vec![0, 1, 2, 3], None));
}

#[test]
fn a_large_request_is_passed_only_by_work_that_ends_before_its_start() {
    let plan = planned(&[&[held(3), Free, Free]], &[(gpus(3), 5), (gpus(1), 4), (gpus(1), 3)]);
    assert_eq!(place(&plan[0]), (0, vec![0, 1, 2], Some(at(3))));
    assert_eq!(place(&plan[1]).2, Some(at(8)));
    assert!(matches!(&plan[1].reason, Some(Reason::Behind { id, .. }) if *id == plan[0].key.id));
    assert_eq!(place(&plan[2]), (0, vec![1], None));
}

#[test]
fn a_held_start_leaves_alone_the_cards_that_it_does_not_need() {
    let plan = planned(&[&[Free, held(2), held(2)]], &[(gpus(2), 1), (gpus(1), 100)]);
    assert_eq!(place(&plan[0]), (0, vec![1, 2], Some(at(2))));
    assert_eq!(place(&plan[1]), (0, vec![0], None));
}

#[test]
fn nothing_is_held_for_a_start_that_cannot_be_foreseen() {
    let plan = planned(&[&[Held { until: None }, Free]], &[(gpus(2), 1), (gpus(1), 100)]);
    assert_eq!(plan[0].placement, None);
    assert_eq!(place(&plan[1]), (0, vec![1], None));
}

#[test]
fn unknown_is_never_free() {
    let plan = planned(&[&[Unusable], &[]], &[(gpus(1), 1), (gpus(2), 1), (gpus(9), 1)]);
    assert!(plan.iter().all(|decision| decision.placement.is_none()));
    assert!(matches!(plan[0].reason, Some(Reason::NoFreeGpus { unusable: 1, .. })));
    assert_eq!(plan[1].reason, Some(Reason::HostsSilent { hosts: vec!["b".into()] }));
    assert_eq!(plan[2].reason, Some(Reason::NoSuchGpus));
}

#[test]
fn a_strangers_process_is_named_with_the_memory_needed_and_free() {
    let busy = Busy { user: Some("bob"), sole: true, free_mib: Some(60_000) };
    let plan = planned(&[&[busy]], &[(Needs { min_memory_mib: Some(70_000), ..gpus(1) }, 1)]);
    let (host, user) = ("a".into(), Some("bob".into()));
    assert_eq!(
        plan[0].reason,
        Some(Reason::Busy { host, index: 0, user, need_mib: Some(70_000), free_mib: Some(60_000) })
    );
}

#[test]
fn a_user_can_name_a_card_that_only_their_own_work_is_on() {
    let named =
        Needs { hosts: vec![HostChoice { host: host_id(0), cards: vec!["GPU-0".into()] }], ..gpus(1) };
    let busy = |user, sole| [Busy { user: Some(user), sole, free_mib: None }];
    assert_eq!(place(&planned(&[&busy("alice", true)], &[(named.clone(), 1)])[0]), (0, vec![0], None));
    assert_eq!(planned(&[&busy("alice", true)], &[(gpus(1), 1)])[0].placement, None);
    assert_eq!(planned(&[&busy("alice", false)], &[(named.clone(), 1)])[0].placement, None);
    assert_eq!(planned(&[&busy("bob", true)], &[(named, 1)])[0].placement, None);
}

#[test]
fn room_that_is_only_promised_is_still_contested() {
    assert!(planned(&[&[Free]], &[(gpus(1), 1), (gpus(1), 1)])[1].is_contested);
    assert!(!planned(&[&[held(1)]], &[(gpus(1), 1)])[0].is_contested);
    let share = portion(Portion { share_mib: 1024, ..Portion::default() });
    assert!(planned(&[&[Free]], &[share, (gpus(1), 1)])[1].is_contested);
    let shared = Availability::Shared { free_mib: 1024, is_promised: false, until: Some(at(1)) };
    assert!(!planned(&[&[shared]], &[(gpus(1), 1)])[0].is_contested);
}
