//! What stays the same throughout a search, and the quiet lab that it starts from.

use gpushare_api::telemetry::Reading;
use gpushare_core::{Boot, Heartbeat, Input, Message, Tuning};
use gpushare_crdt::{
    HostId, LabId, SecretKey, Timestamp,
    ledger::LabLedger,
    records::{Contact, LabRecord, Member},
};
use gpushare_sim::world::{Database, Disk, Host};

use crate::{
    case::Case,
    machine::{Event, Machine},
    packet::{Gist, Packet},
};

/// Longer than any run, so that no round of heartbeats comes and nobody falls silent.
const NEVER_MS: u64 = 1 << 40;

pub struct Lab {
    pub case: Case,
    pub hosts: Vec<HostId>,
    pub readings: Vec<Reading>,
    id: LabId,
    /// The heartbeat that each host sent at its first start.
    greetings: Vec<Heartbeat>,
}

impl Lab {
    /// A lab in which every host serves, hears the others and has all of their ledgers.
    pub fn settled(case: Case) -> (Self, Vec<Machine>) {
        let lab_key = SecretKey::from_seed([u8::MAX; 32]);
        let read = |(host, &gpus)| Host::new(name(host), key(host), gpus).read(0, false);
        let mut lab = Self {
            hosts: (0..case.gpus.len()).map(|host| key(host).public()).collect(),
            readings: case.gpus.iter().enumerate().map(read).collect(),
            id: LabId(lab_key.public()),
            greetings: Vec::new(),
            case,
        };
        let member = |(number, &host)| {
            let contact = Contact { host, name: name(number), addresses: Vec::new() };
            LabRecord::Member(Member {
                contact,
                invite: None,
                admitted_by: None,
                seats: None,
                users: None,
                joined: Timestamp::default(),
            })
        };
        let members = lab.hosts.iter().enumerate().map(member).collect();
        let mut disk = Disk::default();
        disk.overwrite(Database::with_lab_ledger(LabLedger::new(lab.id, [0; 16]).write(&lab_key, members)));

        let mut sent: Vec<Packet> = Vec::new();
        let mut machines = Vec::new();
        for host in 0..lab.hosts.len() {
            let (machine, greeting) = Machine::first_start(&lab, host, disk.clone(), &mut sent);
            machines.push(machine);
            lab.greetings.push(greeting);
        }
        for (machine, greeting) in machines.iter_mut().zip(&lab.greetings) {
            machine.hear_peers(&lab, greeting, &mut sent);
        }
        while let Some(packet) = sent.pop() {
            assert!(matches!(packet.gist, Gist::Ledger(_)), "nobody has asked for a GPU yet");
            machines[lab.number(packet.to)].undergo(&lab, Event::Receive(&packet), &mut sent);
        }
        (lab, machines)
    }

    pub fn number(&self, host: HostId) -> usize {
        self.hosts.iter().position(|&other| other == host).expect("only members are spoken of")
    }

    pub fn others(&self, host: usize) -> impl Iterator<Item = HostId> {
        self.hosts.iter().copied().filter(move |&other| other != self.hosts[host])
    }

    pub fn boot(&self, host: usize, disk: &Disk, restarts: u8, machine_boot: u64) -> Boot {
        let mut seed = [host as u8; 32];
        seed[0] = restarts;
        Boot {
            books: Default::default(),
            key: key(host),
            lab: self.id,
            name: name(host),
            lab_keys: Vec::new(),
            followed_key: None,
            invite: None,
            contacts: Vec::new(),
            changes: disk.read().changes(),
            commands: Vec::new(),
            execution: Default::default(),
            services: Default::default(),
            has_served: restarts > 0,
            own_ledger_damaged: false,
            disk_fault: None,
            addresses: Vec::new(),
            machine_boot,
            seed,
            version: env!("CARGO_PKG_VERSION").into(),
            tuning: Tuning {
                heartbeat_ms: NEVER_MS,
                silence_ms: NEVER_MS,
                epoch_changes: self.case.epoch_changes,
                ended_kept: 0,
                ending_delay_ms: 0,
            },
        }
    }

    /// The others' answers to a host's first heartbeat. They claim no ledger, so the host catches up on none.
    pub fn answers_to(&self, host: usize, greeting: &Heartbeat) -> Vec<Input> {
        let answer = |from| {
            let heartbeat = Heartbeat {
                wall: greeting.wall,
                hears: Some(greeting.boot),
                mine: Default::default(),
                yours: Default::default(),
                ..self.greetings[self.number(from)].clone()
            };
            Input::Frame { from, bytes: Message::Heartbeat(Box::new(heartbeat)).encode() }
        };
        self.others(host).map(answer).collect()
    }
}

pub fn name(host: usize) -> String {
    format!("host{host}")
}

fn key(host: usize) -> SecretKey {
    SecretKey::from_seed([host as u8; 32])
}
