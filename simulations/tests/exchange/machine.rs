//! One host: the real core, its disk and its clock, and what can happen to it.

use std::hash::{Hash, Hasher};

use gpushare_core::{CallId, Effect, Heartbeat, Input, Message, Node, Now, Origin, Write};
use gpushare_crdt::{
    Position, Timestamp, encoding,
    ledger::{LedgerId, SignedChange},
};
use gpushare_sim::world::{Database, Disk, user};

use crate::{
    case::TIME_OUT_MS,
    facts::Facts,
    lab::Lab,
    packet::{Gist, Packet},
};

/// The start of 2027.
const START_MS: i64 = 1_798_761_600_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event<P> {
    Receive(P),
    /// It takes an offer, and is killed between the early effects and the commit.
    DieBinding(P),
    /// A user makes the call with this index in the case.
    Wish(usize),
    TimeOut,
    /// The daemon is killed, or the power fails, and it starts again.
    Restart {
        power_lost: bool,
    },
}

/// What has happened to a host, for the bounds and for showing which situations the search reaches.
#[derive(Clone, Debug, Default, Hash)]
pub struct Past {
    pub time_outs: u8,
    pub restarts: u8,
    /// A bit for each wish that was made here.
    pub wishes: u8,
    /// It has taken an accept, and has not seen the binding yet.
    holds_accept: bool,
    pub restarted_holding_accept: bool,
}

#[derive(Clone)]
pub struct Machine {
    host: usize,
    node: Node,
    disk: Disk,
    now: Now,
    machine_boot: u64,
    wake_at: u64,
    /// How far it has each host's ledger, and how far it would have after the worst restart still to come.
    pub copies: Vec<(Position, Position)>,
    disk_digest: u64,
    pub facts: Facts,
    pub past: Past,
}

impl Hash for Machine {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.host, self.node.fingerprint(), self.disk_digest, &self.facts, &self.past).hash(hasher);
    }
}

impl Machine {
    pub fn first_start(lab: &Lab, host: usize, disk: Disk, sent: &mut Vec<Packet>) -> (Self, Heartbeat) {
        let now = Now { wall: Timestamp::from_millis(START_MS), uptime: 0 };
        let mut machine = Self {
            host,
            node: Node::boot(lab.boot(host, &disk, 0, 0), now),
            disk,
            now,
            machine_boot: 0,
            wake_at: 0,
            copies: Vec::new(),
            disk_digest: 0,
            facts: Facts::default(),
            past: Past::default(),
        };
        let greeting = machine.start_alone(lab, sent);
        (machine, greeting)
    }

    /// Whether a time-out would find anything due.
    pub fn has_deadline(&self) -> bool {
        self.wake_at <= self.now.uptime + TIME_OUT_MS
    }

    /// Adds what it sends to `sent`. False for a wish that is refused, such as a cancel that comes too early.
    pub fn undergo(&mut self, lab: &Lab, event: Event<&Packet>, sent: &mut Vec<Packet>) -> bool {
        match event {
            Event::Receive(packet) => {
                let grants = self.facts.grants.len();
                let effects = self.step(lab, vec![packet.input()], sent);
                let is_answered = effects.iter().any(|effect| matches!(effect, Effect::Send { .. }));
                self.past.holds_accept |= matches!(packet.gist, Gist::Accept(_)) && !is_answered;
                self.past.holds_accept &= self.facts.grants.len() == grants;
            }
            Event::Wish(index) => {
                let wish = lab.case.wishes[index];
                self.past.wishes |= 1 << index;
                let origin = Origin::Local { actor: user(wish.user()), process: None };
                let call =
                    Input::Call { id: CallId(index as u64), origin, envelope: Box::new(wish.call().into()) };
                let is_refusal = |effect: &_| matches!(effect, Effect::Reply { reply, .. } if reply.is_err());
                return !self.step(lab, vec![call], sent).iter().any(is_refusal);
            }
            Event::DieBinding(offer) => {
                let mut step = self.node.step(self.now, [offer.input()]);
                for effect in step.take_early_effects() {
                    if let Effect::Send { to, message } = effect {
                        sent.extend(Packet::of_exchange(lab.hosts[self.host], to, &message));
                    }
                }
                return step.commit.sync && self.undergo(lab, Event::Restart { power_lost: false }, sent);
            }
            Event::TimeOut => {
                self.past.time_outs += 1;
                self.past.holds_accept = false;
                self.now.uptime += TIME_OUT_MS;
                self.now.wall = self.now.wall.plus_millis(TIME_OUT_MS as i64);
                self.step(lab, Vec::new(), sent);
            }
            Event::Restart { power_lost } => {
                self.past.restarts += 1;
                self.past.restarted_holding_accept |= std::mem::take(&mut self.past.holds_accept);
                if power_lost {
                    self.disk.lose_all_after(0);
                    (self.machine_boot, self.now.uptime) = (self.machine_boot + 1, 0);
                }
                let boot = lab.boot(self.host, &self.disk, self.past.restarts, self.machine_boot);
                self.node = Node::boot(boot, self.now);
                let greeting = self.start_alone(lab, sent);
                self.hear_peers(lab, &greeting, sent);
            }
        }
        true
    }

    /// With no peer in reach it serves at once, on whatever copies its disk has. Returns its first heartbeat.
    fn start_alone(&mut self, lab: &Lab, sent: &mut Vec<Packet>) -> Heartbeat {
        let inputs = lab.others(self.host).map(Input::LinkDown).chain([self.reading(lab, 0)]).collect();
        let greeting = self.step(lab, inputs, sent).into_iter().find_map(|effect| match effect {
            Effect::Send { message: Message::Heartbeat(heartbeat), .. } => Some(*heartbeat),
            _ => None,
        });
        greeting.expect("a host that starts to serve greets its peers")
    }

    pub fn hear_peers(&mut self, lab: &Lab, own_greeting: &Heartbeat, sent: &mut Vec<Packet>) {
        self.step(lab, lab.answers_to(self.host, own_greeting), sent);
    }

    fn reading(&self, lab: &Lab, asked: u64) -> Input {
        Input::Reading { asked, reading: Box::new(lab.readings[self.host].clone()) }
    }

    /// One step of the core, and those that answer its questions to the GPUs and the archive.
    fn step(&mut self, lab: &Lab, inputs: Vec<Input>, sent: &mut Vec<Packet>) -> Vec<Effect> {
        let mut step = self.node.step(self.now, inputs);
        self.wake_at = step.wake_at;
        if !step.commit.writes.is_empty() {
            let own = LedgerId::Host(lab.hosts[self.host]);
            let is_own = |write: &&Write| matches!(write, Write::Append(ledger, _) if *ledger == own);
            let own_changes = step.commit.writes.iter().filter(is_own).count();
            self.disk.commit(step.commit).expect("the disk has room");
            self.look_at_disk(lab, own_changes, sent);
        }
        let mut answers = Vec::new();
        for effect in &step.effects {
            match effect {
                Effect::Send { to, message } => {
                    sent.extend(Packet::of_exchange(lab.hosts[self.host], *to, message))
                }
                Effect::Reply { reply, .. } => self.facts.hear(reply),
                Effect::ReadGpus { serial } => answers.push(self.reading(lab, *serial)),
                Effect::ReadArchive { query, filter } => {
                    answers.push(Input::ArchiveRows {
                        query: *query,
                        rows: Ok(self.disk.read().read_archive(filter)),
                    });
                }
                Effect::Exit(failure) => panic!("a host gave up: {failure}"),
                _ => {}
            }
        }
        if !answers.is_empty() {
            step.effects.extend(self.step(lab, answers, sent));
        }
        step.effects
    }

    fn look_at_disk(&mut self, lab: &Lab, own_changes: usize, sent: &mut Vec<Packet>) {
        let mut after_power_loss = self.disk.clone();
        after_power_loss.lose_all_after(0);
        let (written, durable) = (self.disk.read(), after_power_loss.read());
        let worst = if self.past.restarts < lab.case.bounds.restarts { &durable } else { &written };
        let position = |database: &Database, host| end_of(database.ledger(LedgerId::Host(host)));
        self.copies =
            lab.hosts.iter().map(|&host| (position(&written, host), position(worst, host))).collect();
        self.disk_digest = encoding::digest(&(written.changes(), worst.changes()));
        if own_changes == 0 {
            return;
        }

        let me = lab.hosts[self.host];
        let ledger = written.ledger(LedgerId::Host(me));
        self.facts.read_ledger(ledger, durable.ledger(LedgerId::Host(me)));
        // Whatever pushes, pulls and relays bring a peer, its copy ends up as one of these.
        for prefix in (1..=ledger.len()).rev().take(own_changes).map(|length| &ledger[..length]) {
            let (gist, message) = (Gist::Ledger(end_of(prefix)), Message::Changes(prefix.to_vec()));
            sent.extend(lab.others(self.host).map(|to| Packet::new(me, to, gist, &message)));
        }
    }
}

fn end_of(ledger: &[SignedChange]) -> Position {
    ledger
        .last()
        .map(|change| change.header().expect("a stored change has a header").position)
        .unwrap_or_default()
}
