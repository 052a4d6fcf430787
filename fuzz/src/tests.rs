//! Each target on its seeds, on seeded changes to them, and on what fuzzing has found. And the wire's transcript.

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs,
    panic::catch_unwind,
    path::Path,
};

use data_encoding::HEXLOWER;
use gpushare_core::{Message, WIRE_VERSION};
use gpushare_crdt::{
    LabId, PublicKey,
    ledger::{LabLedger, LedgerId, Rejection, Replica},
};
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use rmpv::Value;

use crate::{TARGETS, lab::LAB};

const CHANGED_INPUTS: usize = 500;
const AWKWARD: [&[u8]; 8] = [
    b"0",
    b"-1",
    b"18446744073709551615",
    b"\xcf\xff\xff\xff\xff\xff\xff\xff\xff",
    b"\xc0",
    b"\n",
    b"[",
    "İ".as_bytes(),
];

fn changed(seeds: &[Vec<u8>], rng: &mut ChaCha8Rng) -> Vec<u8> {
    let mut input = seeds.choose(rng).unwrap().clone();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..=input.len());
        let end = input.len().min(start + rng.random_range(0..3));
        let other = seeds.choose(rng).unwrap();
        let new = match rng.random_range(0..3) {
            0 => AWKWARD.choose(rng).unwrap().to_vec(),
            1 => other.iter().skip(rng.random_range(0..other.len())).take(12).copied().collect(),
            _ => (start..end).map(|_| rng.random()).collect(),
        };
        input.splice(start..end, new);
    }
    input
}

#[test]
fn no_target_fails_on_its_seeds_on_changes_to_them_or_on_what_once_failed() {
    for target in TARGETS {
        let (seeds, mut rng) = ((target.seeds)(), ChaCha8Rng::seed_from_u64(0));
        let found = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("findings").join(target.name));
        let found = found.into_iter().flatten().map(|file| fs::read(file.unwrap().path()).unwrap());
        let changed: Vec<_> = (0..CHANGED_INPUTS).map(|_| changed(&seeds, &mut rng)).collect();
        for input in seeds.into_iter().chain(found).chain(changed) {
            assert!(
                catch_unwind(|| (target.check)(&input)).is_ok(),
                "{}: {}",
                target.name,
                input.escape_ascii()
            );
        }
    }
}

fn generic(frame: &[u8]) -> Value {
    rmpv::decode::read_value(&mut &frame[2..]).unwrap()
}

/// A later version may add fields.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Map(new), Value::Map(old)) => {
            old.iter().all(|(key, old)| new.iter().any(|(other, new)| other == key && has_all_of(new, old)))
        }
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| has_all_of(new, old))
        }
        _ => new == old,
    }
}

fn kind_of(message: &Message) -> String {
    match generic(&message.encode()) {
        Value::Map(tagged) => tagged[0].0.as_str().map(String::from),
        bare => bare.as_str().map(String::from),
    }
    .unwrap()
}

/// Serde lists them when it meets another.
fn every_kind() -> BTreeSet<String> {
    let error = serde_json::from_str::<Message>("\"?\"").unwrap_err().to_string();
    error.split('`').skip(3).step_by(2).map(String::from).collect()
}

fn frames_of(transcript: &str) -> impl Iterator<Item = Vec<u8>> {
    transcript.lines().skip(1).map(|line| HEXLOWER.decode(line.as_bytes()).unwrap())
}

fn kinds_in(transcript: &str) -> BTreeSet<String> {
    frames_of(transcript).map(|frame| kind_of(&Message::decode(&frame).unwrap())).collect()
}

/// The lab's id, and then every change and two of each other kind of message, in hexadecimal. An older transcript
/// only gains the kinds that it lacks.
fn extended(older: Option<String>) -> String {
    let mut transcript = older.unwrap_or_else(|| format!("{}\n", LAB.id.0));
    let (known, mut counts) = (kinds_in(&transcript), BTreeMap::new());
    for message in LAB.said.iter().filter(|message| !known.contains(&kind_of(message))) {
        let (line, count) = (HEXLOWER.encode(&message.encode()), counts.entry(kind_of(message)).or_insert(0));
        if !transcript.contains(&line) && (*count < 2 || matches!(message, Message::Changes(_))) {
            *count += 1;
            transcript += &(line + "\n");
        }
    }
    transcript
}

#[test]
fn the_transcript_of_each_wire_version_is_read_whole() {
    for version in 1..=WIRE_VERSION {
        let file =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../tests/fixtures/wire-{version}.hex"));
        if version == WIRE_VERSION && env::var_os("GPUSHARE_RECORD").is_some() {
            fs::write(&file, extended(fs::read_to_string(&file).ok())).unwrap();
        }
        let text = fs::read_to_string(file).expect("see docs/compatibility.md");
        if version == WIRE_VERSION {
            assert_eq!(kinds_in(&text), every_kind(), "see docs/compatibility.md");
        }
        let lab = LabId(PublicKey::from_hex(text.lines().next().unwrap()).unwrap());
        let (mut replicas, mut lab_ledger) = (BTreeMap::<_, Replica>::new(), LabLedger::new(lab, [0; 16]));
        let mut records = 0;
        for frame in frames_of(&text) {
            let message = Message::decode(&frame).unwrap();
            assert!(has_all_of(&generic(&message.encode()), &generic(&frame)), "{message:?}");
            let Message::Changes(changes) = message else { continue };
            for change in changes.into_iter().map(|change| change.verify(lab).unwrap()) {
                let taken = match change.header().ledger {
                    LedgerId::Lab => lab_ledger.merge(&change),
                    LedgerId::Host(host) => replicas.entry(host).or_default().append(&change).map(|update| {
                        assert_eq!(update.unreadable, 0);
                        records += update.records.len();
                    }),
                };
                assert!(matches!(taken, Ok(()) | Err(Rejection::Replayed | Rejection::Early)), "{taken:?}");
            }
        }
        assert!(replicas.len() == 3 && records > 30 && lab_ledger.records().len() > 3, "{records} records");
    }
}
