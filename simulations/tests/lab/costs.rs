//! What a job and a quiet second cost, in counts. They guard the figures in docs/performance.md without a clock.

use std::collections::BTreeMap;

use gpushare_api::{Answer, Ask, Call, HostCards, Reservation, Reserve};
use gpushare_core::Tuning;
use gpushare_crdt::{
    RequestId,
    records::{Length, Outcome},
};
use gpushare_sim::world::{Observation, World, user};

const JOBS: usize = 200;
const OTHERS: [&str; 3] = ["gpu02", "gpu03", "gpu04"];

/// Four hosts of four GPUs. Jobs come in through the first, run on the others, and end as soon as they start.
struct Lab {
    world: World,
    starts: BTreeMap<RequestId, u32>,
    accepted: Vec<RequestId>,
    listed: Vec<Reservation>,
}

#[derive(Clone, Copy, Debug)]
struct Cost {
    syncs: f64,
    messages: f64,
    bytes: f64,
    planner_steps: f64,
}

impl Lab {
    fn new(seed: u64) -> Self {
        let mut world = World::new(seed, &[4; 4], Tuning::default());
        world.is_watched = false;
        world.form_lab(4);
        world.run_for(5000);
        Self { world, starts: BTreeMap::new(), accepted: Vec::new(), listed: Vec::new() }
    }

    fn run_for(&mut self, millis: u64) {
        let until = self.world.now + millis;
        while let Some(seen) = self.world.observe(until) {
            match seen {
                Observation::JobStarted { host, pid, launch, .. } => {
                    *self.starts.entry(launch.attempt.id).or_default() += 1;
                    self.world.end_job(host, pid, 0);
                }
                Observation::Reply { reply: Some(reply), .. } => match *reply {
                    Ok(Answer::Reservation(shown)) => self.accepted.extend(shown.id),
                    Ok(Answer::Reservations(list)) => self.listed = list,
                    _ => {}
                },
                Observation::Spinning(host) => panic!("host {host} never rests"),
                _ => {}
            }
        }
    }

    fn ask(&mut self, call: Call, then_wait: u64) {
        self.world.call(0, user("ann"), None, call);
        self.run_for(then_wait);
    }

    fn submit(&mut self, jobs: usize, apart_ms: u64) {
        let job = Some(Box::new(crate::submission()));
        for _ in 0..jobs {
            self.ask(
                Call::Reserve(Reserve { job: job.clone(), ask: on(&OTHERS, 1), ..Reserve::default() }),
                apart_ms,
            );
        }
    }

    /// Of all hosts together, for each of `count`.
    fn cost(&mut self, count: usize, work: impl FnOnce(&mut Self)) -> Cost {
        let counts = |World { hosts, traffic, .. }: &World| {
            let steps = hosts.iter().map(|host| host.node().unwrap().planner_steps() as u64).sum();
            [hosts.iter().map(|host| host.disk.syncs).sum(), traffic.messages, traffic.bytes, steps]
        };
        let before = counts(&self.world);
        work(self);
        let after = counts(&self.world);
        let [syncs, messages, bytes, planner_steps] =
            [0, 1, 2, 3].map(|at| (after[at] - before[at]) as f64 / count as f64);
        Cost { syncs, messages, bytes, planner_steps }
    }

    fn cost_of_jobs(&mut self, apart_ms: u64) -> Cost {
        let before = self.starts.len();
        let cost = self.cost(JOBS, |lab| {
            lab.submit(JOBS, apart_ms);
            lab.run_for(300);
        });
        assert_eq!(self.starts.len() - before, JOBS);
        cost
    }

    fn epoch_lengths(&self) -> Vec<u32> {
        let first = self.world.hosts[0].node().unwrap();
        self.world.hosts.iter().map(|host| first.position(host.id).seq).collect()
    }
}

fn on(hosts: &[&str], gpus: u32) -> Ask {
    let hosts = hosts.iter().map(|&host| HostCards { host: host.into(), cards: Vec::new() }).collect();
    Ask { gpus: Some(gpus), hosts, ..Ask::default() }
}

#[track_caller]
fn assert_within(cost: Cost, [syncs, messages, bytes, planner_steps]: [f64; 4]) {
    let is_within = cost.syncs <= syncs && cost.messages <= messages && cost.bytes <= bytes;
    assert!(is_within && cost.planner_steps <= planner_steps, "{cost:?}");
}

#[test]
fn a_job_by_itself_costs_five_syncs() {
    assert_within(Lab::new(1).cost_of_jobs(200), [5.0, 20.0, 13_000.0, 40.0]);
}

#[test]
fn a_keepers_record_of_the_end_rides_with_the_next_job() {
    assert_within(Lab::new(1).cost_of_jobs(50), [4.05, 15.5, 11_500.0, 40.0]);
}

#[test]
fn a_job_in_a_rush_costs_two_syncs() {
    assert_within(Lab::new(1).cost_of_jobs(5), [2.2, 9.0, 10_500.0, 95.0]);
}

#[test]
fn a_job_costs_no_more_after_thousands() {
    let mut lab = Lab::new(1);
    let fresh = lab.cost_of_jobs(50);
    lab.submit(2000, 5);
    lab.run_for(30_000);
    let Cost { syncs, messages, bytes, planner_steps } = fresh;
    assert_within(lab.cost_of_jobs(50), [syncs, messages, bytes, planner_steps].map(|count| count * 1.05));
}

#[test]
fn a_quiet_lab_syncs_and_plans_nothing() {
    assert_within(Lab::new(1).cost(600, |lab| lab.run_for(600_000)), [0.0, 9.0, 4500.0, 0.0]);
}

#[test]
fn free_cards_that_nobody_asks_for_do_not_prolong_a_plan() {
    let mut lab = Lab::new(1);
    for host in OTHERS {
        let length = Some(Length::Seconds(3600));
        lab.ask(Call::Reserve(Reserve { ask: on(&[host], 4), length, ..Reserve::default() }), 100);
    }
    lab.submit(300, 1);
    let cost = lab.cost(1, |lab| lab.ask(Call::Queue { user: None }, 0));
    assert_within(cost, [0.0, 0.0, 0.0, 50_000.0]);
    assert_eq!(
        lab.listed.iter().filter(|row| row.expected_start.is_some()).count(),
        256,
        "the forecast is whole"
    );
}

#[test]
fn at_rest_a_lab_drops_its_past_but_not_while_a_member_is_away() {
    let mut lab = Lab::new(1);
    lab.world.crash(3, false);
    lab.submit(JOBS, 50);
    lab.run_for(60_000);
    assert!(lab.epoch_lengths()[0] > 2 * JOBS as u32, "{:?}", lab.epoch_lengths());
    lab.world.start(3);
    lab.run_for(10_000);
    assert!(lab.epoch_lengths().iter().all(|&length| length < 5), "{:?}", lab.epoch_lengths());
    lab.world.call(3, user("ann"), None, Call::History { user: None, limit: 1000, tasks: false });
    lab.run_for(10);
    assert_eq!(lab.listed.len(), JOBS, "the member that was away has the whole history");
}

#[test]
fn a_rush_through_crashes_starts_each_job_once_and_ends_it() {
    for seed in 0..12 {
        let mut lab = Lab::new(seed);
        for round in 0..4 {
            let host = (seed as usize + round) % 2;
            lab.submit(10, 3);
            lab.world.hosts[host].crash_armed = Some(false);
            lab.submit(15, 3);
            lab.world.crash(host, false);
            lab.world.start(host);
            lab.run_for(2000);
        }
        lab.run_for(60_000);
        assert!(
            lab.accepted.len() >= 60 && lab.accepted.iter().all(|id| lab.starts.contains_key(id)),
            "seed {seed}"
        );
        assert!(lab.starts.values().all(|&starts| starts == 1), "seed {seed}");
        lab.ask(Call::History { user: None, limit: 1000, tasks: false }, 10);
        let completed = lab.listed.iter().filter(|row| row.outcome == Some(Outcome::Completed));
        assert_eq!(completed.count(), lab.starts.len(), "seed {seed}");
    }
}
