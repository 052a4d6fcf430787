//! What a lab costs as it grows: idle, for one reservation, and to heal a split down the middle.

use gpushare_api::{Answer, Ask, Call, Reserve, State};
use gpushare_core::Tuning;
use serde::Serialize;

use crate::world::{Observation, Traffic, World, user};

/// Hosts on each side of the split that take a reservation while it lasts.
const WRITERS_PER_SIDE: usize = 5;
/// Long enough for each side to find the other silent.
const SPLIT_MS: u64 = 10_000;
/// Each link is redialled within this long of healing.
const REDIAL_MS: u64 = 1000;
/// A whole number of the intervals at which telemetry goes out, at any size.
const IDLE_MS: u64 = 30_000;
const PATIENCE_MS: u64 = 60_000;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cost {
    pub messages: f64,
    pub kilobytes: f64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Figures {
    pub hosts: usize,
    /// Sent by each host in a second, with every GPU's readings changing.
    pub idle: Cost,
    /// Sent by all hosts together, from the call until it is granted on another host and all have heard.
    pub reservation: Cost,
    /// From healing until every host has every ledger equally far.
    pub seconds_to_agree: f64,
    /// Sent by each host in that time.
    pub healing: Cost,
}

pub fn measure(hosts: usize, gpus: u32, mut progress: impl FnMut(&str)) -> Result<Figures, String> {
    let mut world = World::new(0, &vec![gpus; hosts], Tuning::default());
    world.start_large_lab();
    let mut run = |world: &mut World, millis: u64, stage: &str| {
        for _ in 0..millis {
            world.run_for(1);
            progress(&format!("{stage}, at {:.3} s", world.now as f64 / 1000.0));
        }
    };
    run(&mut world, 4500, "starting");
    if !world.agrees(0..hosts) {
        return Err("the lab did not form".into());
    }

    let before = world.traffic;
    run(&mut world, IDLE_MS, "idle");
    let idle = cost(before, world.traffic, hosts as f64 * IDLE_MS as f64 / 1000.0);

    // This falls between two rounds of heartbeats. Taking a whole host leaves the next one to the planner.
    reserve(&mut world, 0, gpus)?;
    run(&mut world, 50, "reserving");
    let before = world.traffic;
    reserve(&mut world, 0, gpus)?;
    run(&mut world, 50, "reserving");
    let reservation = cost(before, world.traffic, 1.0);

    world.network.sides = (0..hosts).map(|host| host % 2 == 0).collect();
    run(&mut world, SPLIT_MS, "split");
    for host in 2..hosts.min(2 + 2 * WRITERS_PER_SIDE) {
        reserve(&mut world, host, 1)?;
    }
    run(&mut world, 50, "split");

    let (before, healed_at) = (world.traffic, world.now);
    world.network.sides.clear();
    for even in (0..hosts).step_by(2) {
        (1..hosts).step_by(2).for_each(|odd| world.redial(even, odd, REDIAL_MS));
    }
    while !world.agrees(0..hosts) {
        if world.now > healed_at + PATIENCE_MS {
            return Err("the hosts did not agree within a minute of healing".into());
        }
        run(&mut world, 10, "healing");
    }
    let seconds_to_agree = (world.now - healed_at) as f64 / 1000.0;
    Ok(Figures {
        hosts,
        idle,
        reservation,
        seconds_to_agree,
        healing: cost(before, world.traffic, hosts as f64),
    })
}

fn reserve(world: &mut World, host: usize, gpus: u32) -> Result<(), String> {
    let reserve = Reserve { ask: Ask { gpus: Some(gpus), ..Ask::default() }, ..Reserve::default() };
    let (call, until) =
        (world.call(host, user("alice"), None, Call::Reserve(reserve)), world.now + PATIENCE_MS);
    let reply = std::iter::from_fn(|| world.observe(until)).find_map(|observation| match observation {
        Observation::Reply { id, reply } if id == call => reply,
        _ => None,
    });
    match reply.map(|reply| *reply) {
        Some(Ok(Answer::Reservation(shown))) if shown.state == State::Active => Ok(()),
        other => Err(format!("a reservation with room for it was answered with {other:?}")),
    }
}

fn cost(before: Traffic, after: Traffic, divisor: f64) -> Cost {
    Cost {
        messages: (after.messages - before.messages) as f64 / divisor,
        kilobytes: (after.bytes - before.bytes) as f64 / divisor / 1000.0,
    }
}
