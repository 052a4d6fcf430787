//! The whole lab as a transition system. Each action is one event at one host.

use std::{collections::HashMap, sync::Mutex};

use gpushare_crdt::{OfferId, planted::plant};
use stateright::{Model, Property};

use crate::{
    case::Case,
    facts::Facts,
    interned::{Interned, Interner},
    lab::Lab,
    machine::{Event, Machine},
    packet::{Gist, Packet},
};

pub type Action = (usize, Event<Interned<Packet>>);

#[derive(Clone, PartialEq, Hash)]
pub struct State {
    pub machines: Vec<Interned<Machine>>,
    /// All that was ever sent, in order of number. Delivery takes nothing out, so each message can arrive
    /// at any time, any number of times, or never.
    pub network: Vec<Interned<Packet>>,
    /// The order matters: an offer is rightly refused once its grant has ended and been forgotten.
    pub granted_after_refusal: bool,
}

impl State {
    pub fn facts(&self) -> impl Iterator<Item = &Facts> {
        self.machines.iter().map(|machine| &machine.facts)
    }

    pub fn was_refused(&self, offer: OfferId) -> bool {
        self.network.iter().any(|packet| packet.gist == Gist::Refuse(offer))
    }

    fn total(&self, count: impl Fn(&Machine) -> u8) -> u8 {
        self.machines.iter().map(|machine| count(machine)).sum()
    }

    fn send(&mut self, packet: &Interned<Packet>) -> bool {
        let place = self.network.binary_search_by_key(&packet.number, |held| held.number);
        place.map_err(|place| self.network.insert(place, packet.clone())).is_err()
    }
}

struct Outcome {
    machine: Interned<Machine>,
    sent: Vec<Interned<Packet>>,
}

/// Runs the core once for each state of a host and each event, however many states of the lab share them.
#[derive(Default)]
struct Memory {
    machines: Interner<Machine>,
    packets: Interner<Packet>,
    outcomes: HashMap<(u32, Event<Interned<Packet>>), Option<Outcome>>,
}

impl Memory {
    fn outcome(
        &mut self,
        lab: &Lab,
        machine: &Interned<Machine>,
        event: Event<Interned<Packet>>,
    ) -> Option<&Outcome> {
        let outcome = self.outcomes.entry((machine.number, event)).or_insert_with_key(|(_, event)| {
            let event = match *event {
                Event::Receive(ref packet) => Event::Receive(&**packet),
                Event::DieBinding(ref packet) => Event::DieBinding(&**packet),
                Event::Wish(index) => Event::Wish(index),
                Event::TimeOut => Event::TimeOut,
                Event::Restart { power_lost } => Event::Restart { power_lost },
            };
            // The checker has a thread of its own, and a fault is planted for one thread.
            plant(lab.case.fault);
            let (mut machine, mut sent) = (Machine::clone(machine), Vec::new());
            machine.undergo(lab, event, &mut sent).then(|| Outcome {
                machine: self.machines.intern(machine),
                sent: sent.into_iter().map(|packet| self.packets.intern(packet)).collect(),
            })
        });
        outcome.as_ref()
    }
}

pub struct Exchange {
    pub lab: Lab,
    start: State,
    properties: Vec<Property<Self>>,
    memory: Mutex<Memory>,
}

impl Exchange {
    pub fn new(case: Case, properties: Vec<Property<Self>>) -> Self {
        let (lab, machines) = Lab::settled(case);
        let mut memory = Memory::default();
        let machines = machines.into_iter().map(|machine| memory.machines.intern(machine)).collect();
        let start = State { machines, network: Vec::new(), granted_after_refusal: false };
        Self { lab, start, properties, memory: Mutex::new(memory) }
    }

    /// The states of single hosts that were met, and the events that the core was run on.
    pub fn work_done(&self) -> (usize, usize) {
        let memory = self.memory.lock().unwrap();
        (memory.machines.count(), memory.outcomes.len())
    }

    /// A message that leaves its receiver as it was may still be answered. Those answers are sent at once:
    /// a state with more messages in flight can do all that one with fewer can, so nothing is missed.
    fn add_idle_answers(&self, memory: &mut Memory, state: &mut State, mut unread: Vec<Interned<Packet>>) {
        while let Some(packet) = unread.pop() {
            if matches!(packet.gist, Gist::Ledger(_)) {
                continue;
            }
            let receiver = &state.machines[self.lab.number(packet.to)];
            let outcome = memory.outcome(&self.lab, receiver, Event::Receive(packet));
            if let Some(Outcome { sent, .. }) = outcome.filter(|outcome| outcome.machine == *receiver) {
                unread.extend(sent.iter().filter(|answer| state.send(answer)).cloned());
            }
        }
    }

    /// Whether the packet has more than its receiver's copy: the present one, or the worst after a restart.
    fn is_news(&self, machines: &[Interned<Machine>], packet: &Packet, after_restart: bool) -> bool {
        let Gist::Ledger(position) = packet.gist else { return true };
        let (present, worst) = machines[self.lab.number(packet.to)].copies[self.lab.number(packet.from)];
        position > if after_restart { worst } else { present }
    }
}

impl Model for Exchange {
    type State = State;
    type Action = Action;

    fn init_states(&self) -> Vec<State> {
        vec![self.start.clone()]
    }

    fn actions(&self, state: &State, actions: &mut Vec<Action>) {
        let Case { wishes, bounds, dies_binding, .. } = self.lab.case;
        for (index, wish) in wishes.iter().enumerate() {
            if state.machines[wish.host()].past.wishes & (1 << index) == 0 {
                actions.push((wish.host(), Event::Wish(index)));
            }
        }
        for packet in state.network.iter().filter(|packet| self.is_news(&state.machines, packet, false)) {
            actions.push((self.lab.number(packet.to), Event::Receive(packet.clone())));
        }
        let may_time_out = state.total(|machine| machine.past.time_outs) < bounds.time_outs;
        let may_restart = state.total(|machine| machine.past.restarts) < bounds.restarts;
        for packet in state.network.iter().filter(|_| may_restart && dies_binding) {
            if matches!(packet.gist, Gist::Offer(_)) {
                actions.push((self.lab.number(packet.to), Event::DieBinding(packet.clone())));
            }
        }
        for (host, machine) in state.machines.iter().enumerate() {
            if may_time_out && machine.has_deadline() {
                actions.push((host, Event::TimeOut));
            }
            if may_restart && !dies_binding {
                actions.extend([false, true].map(|power_lost| (host, Event::Restart { power_lost })));
            }
        }
    }

    fn next_state(&self, before: &State, (host, event): Action) -> Option<State> {
        let mut memory = self.memory.lock().unwrap();
        let old = &before.machines[host];
        let Outcome { machine, sent } =
            memory.outcome(&self.lab, old, event).filter(|new| new.machine != *old)?;
        let mut state = before.clone();
        state.machines[host] = machine.clone();
        if state.total(|machine| machine.facts.bindings.len() as u8) > self.lab.case.bounds.bindings {
            return None;
        }

        let mut unread: Vec<_> = sent.iter().filter(|packet| state.send(packet)).cloned().collect();
        let mut new_grants =
            machine.facts.grants.keys().filter(|offer| !old.facts.grants.contains_key(offer));
        state.granted_after_refusal |= new_grants.any(|&offer| state.was_refused(offer));
        state.network.retain(|packet| self.is_news(&state.machines, packet, true));
        unread.extend(state.network.iter().filter(|packet| packet.to == self.lab.hosts[host]).cloned());
        self.add_idle_answers(&mut memory, &mut state, unread);
        Some(state)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        self.properties.clone()
    }
}
