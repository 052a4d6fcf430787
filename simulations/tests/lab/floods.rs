//! A member whose ledger grows too fast, and a user who sends too much through a peer.

use gpushare_api::{Answer, Call};
use gpushare_core::{Message, limits};
use gpushare_crdt::{
    Epoch, Position,
    ledger::Writer,
    records::{Letter, Record},
};
use gpushare_sim::world::{Observation, World, user};

use crate::{answer, card_of, small_lab};

#[test]
fn a_ledger_that_grows_too_fast_waits_and_holds_up_no_other() {
    let mut world = small_lab(3);
    world.crash(2, false);
    let (key, flooder, lab) = (world.hosts[2].key.clone(), world.hosts[2].id, world.lab);
    let lineage = {
        let mut lineage = gpushare_crdt::records::Lineage::default();
        lineage.add(world.hosts[0].node().unwrap().position(flooder));
        lineage
    };
    // Each is an epoch of a little under 1 MiB.
    let push = |world: &mut World, counter| {
        let letter = |id| Record::Letter(Letter { id, text: "x".repeat(60_000), ..Letter::default() });
        let epoch = Epoch { counter, random: 1 };
        let writer = Writer::begin(key.clone(), lab, epoch, lineage.clone(), (0..17).map(letter).collect());
        world.transmit(flooder, 0, Message::Changes(writer.after(Position::default()).to_vec()).encode());
        world.run_for(10);
        world.hosts[0].node().unwrap().position(flooder) == writer.position()
    };
    let taken = (100..200).take_while(|&counter| push(&mut world, counter)).count() as u64;
    assert!((64..=70).contains(&taken), "{taken}");
    assert!(
        matches!(answer(&mut world, 0, Call::Status), Answer::Status(status) if status.dropped.throttled > 0)
    );
    assert!(
        matches!(answer(&mut world, 0, card_of("gpu02")), Answer::Reservation(held) if held.gpus.len() == 1)
    );
    world.run_for(1000);
    assert!(push(&mut world, 200), "it gets in once it has waited");
}

#[test]
fn a_users_forwarded_calls_go_a_few_at_a_time_and_anothers_pass_them() {
    let mut world = small_lab(2);
    world.is_tapped = true;
    for name in ["eve"; 500].into_iter().chain(["ann"]) {
        world.call(0, user(name), None, card_of("gpu02"));
    }
    let (mut sent, mut answered, until) = (Vec::new(), 0, world.now + 5000);
    while let Some(seen) = world.observe(until) {
        match seen {
            Observation::Sent { ref message, .. } if let Message::Call(call) = &**message => {
                sent.push(call.actor.user.clone())
            }
            Observation::Reply { reply: Some(reply), .. } => answered += usize::from(reply.is_ok()),
            _ => {}
        }
    }
    assert_eq!(
        (sent.iter().position(|name| name == "ann"), answered),
        (Some(limits::FORWARDED_PER_USER), 501)
    );
}
