//! The checker on small histories: some that it must blame, and some that it must not.

use super::{Fault::*, *};

fn seconds(count: u64) -> Time {
    Time::from_secs(count)
}

/// Kept by gpu01.
fn queued(name: &str) -> Record {
    let (id, user, keeper) = (format!("id-{name}"), "alice".into(), "gpu01".into());
    Record { id, name: name.into(), user, keeper, state: State::Queued, cards: BTreeSet::new() }
}

/// Granted by gpu02.
fn active(name: &str, indices: &[u64]) -> Record {
    let cards = indices.iter().map(|&index| ("gpu02".into(), index)).collect();
    Record { state: State::Active, cards, ..queued(name) }
}

fn ended(name: &str, outcome: &str) -> Record {
    Record { state: State::Ended(outcome.into()), ..queued(name) }
}

/// Through gpu01, taking one second.
fn call(start: u64, action: Action, answer: Answer) -> Call {
    Call { via: "gpu01".into(), start: seconds(start), end: seconds(start + 1), action, answer }
}

fn reserve(start: u64, record: Record) -> Call {
    call(start, Action::Reserve(record.name.clone()), Answer::Done(vec![record]))
}

fn release(start: u64, name: &str) -> Call {
    call(start, Action::Release(name.into()), Answer::Done(vec![ended(name, "released")]))
}

fn list(start: u64, via: &str, records: &[Record]) -> Call {
    Call { via: via.into(), ..call(start, Action::List("alice".into()), Answer::Done(records.into())) }
}

fn in_doubt(call: Call) -> Call {
    Call { answer: Answer::InDoubt("no answer".into()), ..call }
}

fn history(calls: &[Call], at_last: &[Record]) -> History {
    let (queue, ended): (Vec<_>, _) = at_last.iter().cloned().partition(Record::is_open);
    let holders =
        queue.iter().flat_map(|record| record.cards.iter().map(|card| (card.clone(), record.id.clone())));
    let view = View { host: "gpu01".into(), holders: holders.collect(), queue, ended };
    let last_views = vec![view.clone(), View { host: "gpu02".into(), ..view }];
    History { calls: calls.into(), phases: Vec::new(), last_views }
}

fn faults_in(history: &History) -> Vec<Fault> {
    Vec::from_iter(check(history, 1).iter().map(|violation| violation.fault).collect::<BTreeSet<_>>())
}

fn faults(calls: &[Call], at_last: &[Record]) -> Vec<Fault> {
    faults_in(&history(calls, at_last))
}

#[test]
fn a_card_may_change_hands_once_its_release_is_sent_and_no_sooner() {
    let at_last = [ended("a", "released"), active("b", &[1, 2])];
    let with = |release| [reserve(0, active("a", &[0, 1])), release, reserve(10, active("b", &[1, 2]))];
    assert_eq!(faults(&with(release(5, "a")), &at_last), []);
    assert_eq!(faults(&with(Call { end: seconds(20), ..release(5, "a") }), &at_last), []);
    assert_eq!(faults(&with(in_doubt(release(5, "a"))), &at_last), []);
    assert_eq!(faults(&with(release(12, "a")), &at_last), [HeldTwice]);
}

#[test]
fn a_grant_that_was_learnt_of_from_a_list_is_a_hold_too() {
    let calls = [
        reserve(0, active("a", &[0])),
        reserve(2, queued("b")),
        list(4, "gpu03", &[active("b", &[0])]),
        release(6, "b"),
    ];
    assert_eq!(faults(&calls, &[active("a", &[0]), ended("b", "released")]), [HeldTwice]);
}

#[test]
fn a_reserve_in_doubt_may_or_may_not_take_effect_but_not_on_a_held_card() {
    let calls = [reserve(0, active("a", &[0])), in_doubt(reserve(2, queued("b")))];
    assert_eq!(faults(&calls, &[active("a", &[0])]), []);
    assert_eq!(faults(&calls, &[active("a", &[0]), active("b", &[1])]), []);
    assert_eq!(faults(&calls, &[active("a", &[0]), active("b", &[0])]), [HeldTwice]);
}

#[test]
fn one_request_gets_one_id_and_one_set_of_cards() {
    let calls = [reserve(0, active("a", &[0]))];
    assert_eq!(faults(&calls, &[active("a", &[1])]), [GrantedTwice]);
    assert_eq!(faults(&calls, &[Record { id: "other".into(), ..active("a", &[0]) }]), [GrantedTwice]);
    assert_eq!(faults(&calls, &[active("a", &[0]), queued("stray")]), [NeverAskedFor]);
}

#[test]
fn what_was_acknowledged_ends_only_by_its_release() {
    let held = || reserve(0, active("a", &[0]));
    assert_eq!(faults(&[reserve(0, queued("a"))], &[]), [Lost]);
    assert_eq!(faults(&[held()], &[queued("a")]), [Lost]);
    assert_eq!(faults(&[held()], &[ended("a", "released")]), [Lost]);
    assert_eq!(faults(&[held(), in_doubt(release(5, "a"))], &[]), [Lost]);
    assert_eq!(faults(&[held(), in_doubt(release(5, "a"))], &[ended("a", "lost")]), [Lost]);
    let early = list(2, "gpu03", &[ended("a", "released")]);
    assert_eq!(faults(&[held(), early, release(5, "a")], &[ended("a", "released")]), [Lost]);
}

#[test]
fn only_the_keeper_and_the_granter_may_not_lag() {
    let seen = |list| faults(&[reserve(0, active("a", &[0])), list], &[active("a", &[0])]);
    assert_eq!(seen(list(2, "gpu03", &[])), []);
    assert_eq!(seen(list(0, "gpu01", &[])), []);
    assert_eq!(seen(in_doubt(list(2, "gpu01", &[]))), []);
    assert_eq!(seen(list(2, "gpu01", &[])), [Lost]);
    assert_eq!(seen(list(2, "gpu02", &[queued("a")])), [Lost]);
}

#[test]
fn an_acknowledged_release_and_a_refusal_are_final() {
    let (held, record) = (|| reserve(0, active("a", &[0])), || [active("a", &[0])]);
    let cancelling = Call { answer: Answer::Done(record().into()), ..release(2, "a") };
    assert_eq!(faults(&[held(), in_doubt(release(2, "a"))], &record()), []);
    assert_eq!(faults(&[held(), release(2, "a")], &record()), [NotEnded]);
    assert_eq!(faults(&[held(), cancelling], &record()), [NotEnded]);
    assert_eq!(faults(&[Call { answer: Answer::Refused, ..held() }], &record()), [NotEnded]);

    let seen_on =
        |host| faults(&[held(), release(2, "a"), list(4, host, &record())], &[ended("a", "released")]);
    assert_eq!(seen_on("gpu03"), []);
    assert_eq!(seen_on("gpu02"), [NotEnded]);
}

#[test]
fn each_side_must_grant_during_each_phase_and_only_its_own_cards() {
    let during = |start, sides: &[&[&str]]| {
        let sides = sides.iter().map(|side| side.iter().map(ToString::to_string).collect()).collect();
        let phases = vec![Phase { name: "a cut", start: seconds(start), end: seconds(20), sides }];
        faults_in(&History { phases, ..history(&[reserve(5, active("a", &[0]))], &[active("a", &[0])]) })
    };
    assert_eq!(during(0, &[&["gpu01", "gpu02"]]), []);
    assert_eq!(during(6, &[&["gpu01", "gpu02"]]), [NoProgress]);
    assert_eq!(during(0, &[&["gpu01", "gpu02"], &["gpu03"]]), [NoProgress]);
    assert_eq!(during(0, &[&["gpu01"]]), [GrantedAcrossACut]);
}

#[test]
fn a_call_may_cross_a_one_way_cut_and_be_granted_with_no_answer_coming_back() {
    let own = Record { cards: [("gpu01".into(), 0)].into(), ..active("own", &[]) };
    let calls =
        [reserve(1, own.clone()), in_doubt(reserve(3, queued("a"))), list(5, "gpu02", &[active("a", &[0])])];
    let phase =
        Phase { name: "a cut", start: seconds(0), end: seconds(20), sides: vec![vec!["gpu01".into()]] };
    assert_eq!(faults_in(&History { phases: vec![phase], ..history(&calls, &[own, active("a", &[0])]) }), []);
}

#[test]
fn hosts_must_end_with_the_same_queue_and_holders() {
    let records = [active("a", &[0]), queued("b"), queued("c")];
    let agreed = history(&records.clone().map(|record| reserve(0, record)), &records);
    let (mut reordered, mut unheld) = (agreed.clone(), agreed.clone());
    reordered.last_views[1].queue.swap(1, 2);
    unheld.last_views[1].holders.clear();
    assert_eq!(faults_in(&agreed), []);
    assert_eq!(faults_in(&reordered), [Disagreement]);
    assert_eq!(faults_in(&unheld), [Disagreement]);
}

#[test]
fn no_fault_excuses_a_panic() {
    assert_eq!(
        faults(&[Call { answer: Answer::Broken("101".into()), ..list(0, "gpu01", &[]) }], &[]),
        [BrokenCall]
    );
}
