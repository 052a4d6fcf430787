//! A path through the states, as steps that a person can follow.

use gpushare_crdt::OfferId;
use stateright::Path;

use crate::{
    case::Wish,
    facts::Facts,
    lab::{Lab, name},
    machine::Event,
    model::{Action, State},
    packet::{Gist, Packet},
};

pub fn tell(lab: &Lab, path: Path<State, Action>) -> String {
    let mut teller = Teller { lab, offers: Vec::new() };
    let mut lines = Vec::new();
    for (number, pair) in (1..).zip(path.into_vec().windows(2)) {
        let [(before, Some((host, event))), (after, _)] = pair else { continue };
        let event = match *event {
            Event::Receive(ref packet) => format!("receives {}", teller.packet(packet)),
            Event::Wish(index) => match lab.case.wishes[index] {
                Wish::Reserve(user, _) => format!("is asked for a GPU by {user}"),
                Wish::ReserveNow(user, _) => format!("is asked for a GPU by {user}, now or never"),
                Wish::Cancel(user, _) => format!("is asked to cancel by {user}"),
            },
            Event::DieBinding(ref offer) => {
                format!("is killed while it binds {}, and restarts", teller.packet(offer))
            }
            Event::TimeOut => "times out".into(),
            Event::Restart { power_lost: false } => "is killed, and restarts".into(),
            Event::Restart { power_lost: true } => "loses power, and restarts".into(),
        };
        lines.push(format!("{number:3}. {} {event}", name(*host)));
        let mut results = teller.writes(&before.machines[*host].facts, &after.machines[*host].facts);
        for packet in after.network.iter().filter(|packet| !before.network.contains(packet)) {
            if !matches!(packet.gist, Gist::Ledger(_)) {
                results.push(format!("in flight: {}", teller.packet(packet)));
            }
        }
        lines.extend(results.iter().map(|result| format!("       {result}")));
    }
    lines.join("\n")
}

struct Teller<'a> {
    lab: &'a Lab,
    /// Offers are numbered in the order that they come up.
    offers: Vec<OfferId>,
}

impl Teller<'_> {
    fn offer(&mut self, offer: OfferId) -> String {
        if !self.offers.contains(&offer) {
            self.offers.push(offer);
        }
        format!("offer {}", 1 + self.offers.iter().take_while(|&&earlier| earlier != offer).count())
    }

    fn packet(&mut self, packet: &Packet) -> String {
        let what = match packet.gist {
            Gist::Offer(offer) => self.offer(offer),
            Gist::Accept(offer) => format!("accept of {}", self.offer(offer)),
            Gist::Decline(offer) => format!("decline of {}", self.offer(offer)),
            Gist::Refuse(offer) => format!("refusal of {}", self.offer(offer)),
            Gist::Ledger(at) => format!("ledger, up to change {} of epoch {}", at.seq, at.epoch.counter),
        };
        format!("{}'s {what}", name(self.lab.number(packet.from)))
    }

    fn writes(&mut self, before: &Facts, after: &Facts) -> Vec<String> {
        let mut lines = Vec::new();
        for &(request, offer) in &after.bindings[before.bindings.len()..] {
            lines.push(format!("on disk: {request} is bound to {}", self.offer(offer)));
        }
        if after.held_cards.len() < before.held_cards.len() {
            lines.push("on disk: a grant has ended".into());
        }
        for (&offer, request) in after.grants.iter().filter(|(offer, _)| !before.grants.contains_key(offer)) {
            lines.push(format!("on disk: {request} is granted {}", self.offer(offer)));
        }
        for request in after.outcomes.keys().filter(|request| !before.outcomes.contains_key(request)) {
            lines.push(format!("on disk: {request} has ended"));
        }
        lines
    }
}
