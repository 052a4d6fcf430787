//! Whom a wait is said to be for.

use gpushare_api::{Answer, Call, Reason, Reserve};
use gpushare_core::Message;
use gpushare_sim::world::{Observation, user};

use crate::{answer, answer_within, card_of, small_lab};

#[test]
fn a_cancel_of_a_request_in_doubt_waits_for_its_keeper_while_that_is_away() {
    let mut world = small_lab(3);
    for host in ["gpu01", "gpu02"] {
        answer(&mut world, 0, card_of(host));
    }
    world.run_for(1000);
    world.is_tapped = true;
    world.call(1, user("ann"), None, Call::Reserve(Reserve::default()));
    let until = world.now + 1000;
    let is_offer =
        |seen| matches!(seen, Observation::Sent { message, .. } if matches!(*message, Message::Offer { .. }));
    assert!(std::iter::from_fn(|| world.observe(until)).any(is_offer));
    world.crash(2, false);
    world.run_for(1000);
    world.crash(1, false);
    world.run_for(10_000);

    let queued = |world: &mut _| {
        let Answer::Reservations(mut queue) = answer(world, 0, Call::Queue { user: None }) else { panic!() };
        queue.pop().unwrap()
    };
    let id = queued(&mut world).id.unwrap().to_string();
    answer_within(20_000, &mut world, 0, Call::Cancel { id });
    assert_eq!(queued(&mut world).reason, Some(Reason::Cancelling { host: "gpu02".into() }));
}
