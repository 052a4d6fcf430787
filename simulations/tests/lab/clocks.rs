//! What a host makes of the time: its peers' clocks, and the hour of a booking.

use gpushare_api::{Answer, Call, Cursor, Happening, Reserve, State};
use gpushare_core::{Message, Tuning};
use gpushare_crdt::Timestamp;
use gpushare_sim::world::{Observation, World};

use crate::{answer, answer_within, small_lab};

const MINUTE_MS: i64 = 60_000;

fn skew_of_peer(world: &mut World) -> Option<i64> {
    let Answer::Health(health) = answer(world, 0, Call::Health) else { panic!() };
    health.peers[0].clock_skew_ms
}

#[test]
fn one_late_heartbeat_is_no_wrong_clock() {
    let mut world = small_lab(2);
    world.is_tapped = true;
    world.network.cut((1, 0));
    let until = world.now + Tuning::default().heartbeat_ms;
    let held_up = std::iter::from_fn(|| world.observe(until)).find_map(|seen| match seen {
        Observation::Sent { from: 1, message, .. } if matches!(*message, Message::Heartbeat(_)) => {
            Some(message)
        }
        _ => None,
    });
    world.run_for(3000);
    world.network.mend((1, 0));
    world.transmit(world.hosts[1].id, 0, held_up.unwrap().encode());
    world.run_for(10);
    assert_eq!(skew_of_peer(&mut world), Some(0));
}

#[test]
fn a_clock_that_is_set_back_shows_after_two_heartbeats() {
    let mut world = small_lab(2);
    world.hosts[1].clock.set(world.now, -MINUTE_MS, 0);
    world.run_for(2 * Tuning::default().heartbeat_ms + 10);
    let skew = skew_of_peer(&mut world).unwrap();
    assert!(skew.abs_diff(-MINUTE_MS) < 10, "{skew}");
}

/// The next event about a reservation.
fn next_state(world: &mut World, after: &mut Option<Cursor>) -> (Timestamp, State) {
    for _ in 0..10 {
        let call = Call::Events { after: *after, sample_s: 0 };
        let Answer::Events(read) = answer_within(60_000, world, 0, call) else { panic!() };
        *after = Some(read.cursor);
        for event in read.events {
            if let Happening::Reservation { reservation, .. } = event.happening {
                return (event.time, reservation.state);
            }
        }
    }
    panic!("no event about a reservation");
}

#[test]
fn a_booking_that_cannot_start_has_an_event_at_its_time_and_another_if_the_clock_goes_back() {
    let mut world = small_lab(1);
    let at = Timestamp::from_millis(world.hosts[0].clock.now(world.now).wall.millis() + 20_500);
    answer(&mut world, 0, Call::Reserve(Reserve { at: Some(at), ..Reserve::default() }));
    let pid = world.start_process(0);
    world.hosts[0].gpus[0].processes.insert(pid, "eve".into());

    let mut cursor = None;
    assert_eq!(next_state(&mut world, &mut cursor).1, State::Booked);
    assert_eq!(next_state(&mut world, &mut cursor), (at, State::Queued));
    world.hosts[0].clock.set(world.now, -10 * MINUTE_MS, 0);
    assert_eq!(next_state(&mut world, &mut cursor).1, State::Booked);
}
