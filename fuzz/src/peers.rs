//! What comes from peers and clients. Whatever can be read is given to a running core.

use gpushare_api::Envelope;
use gpushare_core::{Input, Message};
use gpushare_crdt::{
    Epoch, Position,
    encoding::{decode, encode},
    ledger::{Header, LabLedger, LedgerId, Replica, SignedChange, VerifiedChange, Writer},
    records::{Lineage, Record},
};

use crate::{
    Target,
    lab::{LAB, call},
};

const LATER_EPOCH: Epoch = Epoch { counter: 1000, random: 1 };

fn from_peer(bytes: Vec<u8>) -> Input {
    Input::Frame { from: LAB.peer.public(), bytes }
}

fn changes_said() -> impl Iterator<Item = VerifiedChange> {
    let batches = LAB.said.iter().filter_map(|message| match message {
        Message::Changes(changes) => Some(changes),
        _ => None,
    });
    batches.flatten().map(|change| change.clone().verify(LAB.id).unwrap())
}

fn distinct(seeds: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    seeds.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}

pub const MESSAGES: Target = Target {
    name: "messages",
    seeds: || distinct(LAB.said.iter().map(Message::encode)),
    check: |input| {
        if Message::decode(input).is_ok() {
            LAB.survives([from_peer(input.into())]);
        }
    },
};

/// As an envelope, and as the bytes inside one that a member or the lab key has signed.
pub const CHANGES: Target = Target {
    name: "changes",
    seeds: || {
        distinct(
            changes_said().flat_map(|change| [change.automerge_bytes().into(), change.signed().0.to_vec()]),
        )
    },
    check: |input| {
        if let Ok(believed) = SignedChange(input.into()).verify(LAB.id) {
            assert!(changes_said().any(|change| change.signed() == believed.signed()), "it is forged");
        }
        let position = Position { epoch: LATER_EPOCH, seq: 1 };
        let signed = |ledger| {
            SignedChange::sign(Header { ledger, position, base: 1 }, input, &LAB.peer, LAB.id).stored()
        };
        let mut replica = Replica::default();
        match signed(LedgerId::Host(LAB.peer.public())).and_then(|change| replica.append(&change)) {
            Ok(_) => drop(replica.records()),
            Err(_) => assert_eq!(replica.position(), Position::default()),
        }
        let mut lab = LabLedger::new(LAB.id, [0; 16]);
        let merged = signed(LedgerId::Lab).and_then(|change| lab.merge(&change));
        assert!(merged.is_ok() || lab.records().is_empty());
    },
};

fn peers_records() -> Vec<Record> {
    let mut replica = Replica::default();
    let own = changes_said().filter(|change| change.header().ledger == LedgerId::Host(LAB.peer.public()));
    own.filter_map(|change| replica.append(&change).ok()).flat_map(|update| update.records).collect()
}

/// One record in a member's ledger, with any values, beside those that it had.
pub const RECORDS: Target = Target {
    name: "records",
    seeds: || distinct(peers_records().iter().map(encode)),
    check: |input| {
        static BESIDE: std::sync::LazyLock<Vec<Record>> = std::sync::LazyLock::new(|| {
            peers_records()
                .into_iter()
                .rfind(|record| matches!(record, Record::Profile(_)))
                .into_iter()
                .collect()
        });
        if let Ok(record) = decode::<Record>(input) {
            let mut writer =
                Writer::begin(LAB.peer.clone(), LAB.id, LATER_EPOCH, Lineage::default(), BESIDE.clone());
            writer.write([record]);
            LAB.survives([from_peer(Message::Changes(writer.after(Position::default()).to_vec()).encode())]);
        }
    },
};

pub const CALLS: Target = Target {
    name: "calls",
    seeds: || {
        distinct(LAB.calls.iter().map(|call| serde_json::to_vec(&Envelope::from(call.clone())).unwrap()))
    },
    check: |input| {
        if let Ok(envelope) = serde_json::from_slice(input) {
            LAB.survives([call(0, envelope)]);
        }
    },
};
