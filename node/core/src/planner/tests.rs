use gpushare_crdt::{PublicKey, RequestId, records::HostChoice};

use super::{Availability::*, *};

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
    let card = |index| Card {
        index,
        uuid: format!("GPU-{index}"),
        memory_total_mib: Some(81_920),
        ..Card::default()
    };
    let cards: Vec<Card> = (0..8).map(card).collect();
    let host = |(number, states): (usize, &&[Availability<'static>])| Host {
        id: host_id(number),
        name: ["a", "b", "c"][number],
        is_up: !states.is_empty(),
        slots: (if states.is_empty() { &[Free; 8] } else { *states }.iter().zip(&cards))
            .map(|(&state, card)| Slot { card, state })
            .collect(),
    };
    let line = line.iter().zip(0..).map(|((needs, hours), place)| Waiting {
        key: RequestKey { id: RequestId::from_random(place << 5), keeper: host_id(9) },
        user: "alice",
        needs,
        millis: hours * HOUR,
        now_or_never: false,
        prefer: None,
    });
    let lab = Lab {
        hosts: hosts.iter().enumerate().map(host).collect(),
        line: line.collect(),
        cut: BTreeSet::new(),
    };
    plan(&lab, at(0), Depth::Everything).decisions
}

/// The host's number, the cards' indices, and the start.
fn place(decision: &Decision) -> (u8, Vec<u32>, Option<Timestamp>) {
    let placement = decision.placement.as_ref().expect("a placement");
    (placement.host.0[0], placement.cards.iter().map(|card| card.index).collect(), placement.starts)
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
}
