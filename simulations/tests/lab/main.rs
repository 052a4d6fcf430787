//! Running a lab: its chores, on simulated hosts.

mod admin;
mod beside;
mod clocks;
mod costs;
mod doctor;
mod floods;
mod health;
mod report;
mod waits;

use gpushare_api::{Answer, Ask, Call, Command, HostCards, OsText, Reply, Reserve, Submission};
use gpushare_core::Tuning;
use gpushare_crdt::records::Actor;
use gpushare_sim::world::{Observation, World, user};

/// With one GPU in each host.
fn small_lab(hosts: usize) -> World {
    let mut world = World::new(1, &vec![1; hosts], Tuning::default());
    world.form_lab(hosts);
    world.run_for(3000);
    world
}

fn card_of(host: &str) -> Call {
    let hosts = vec![HostCards { host: host.into(), cards: Vec::new() }];
    Call::Reserve(Reserve { ask: Ask { hosts, ..Ask::default() }, ..Reserve::default() })
}

/// It runs until the test ends it, and the host that is asked keeps it.
fn submission() -> Submission {
    let command = Command { words: vec![OsText::of("true")], folder: OsText::of("/"), ..Command::default() };
    Submission { command, keep_here: true, ..Submission::default() }
}

/// `None` if the daemon went away first.
#[track_caller]
fn reply_within(millis: u64, world: &mut World, host: usize, actor: Actor, call: Call) -> Option<Reply> {
    let (asked, until) = (world.call(host, actor, None, call), world.now + millis);
    let reply = std::iter::from_fn(|| world.observe(until)).find_map(|seen| match seen {
        Observation::Reply { id, reply } if id == asked => Some(reply),
        _ => None,
    });
    reply.expect("it is answered in time").map(|reply| *reply)
}

#[track_caller]
fn answer_within(millis: u64, world: &mut World, host: usize, call: Call) -> Answer {
    reply_within(millis, world, host, user("ann"), call).expect("its daemon runs").unwrap()
}

#[track_caller]
fn answer(world: &mut World, host: usize, call: Call) -> Answer {
    answer_within(100, world, host, call)
}
