//! Ledgers as their users see them: a writer, replicas, and changes that should not be believed.

use std::collections::BTreeMap;

use automerge::{ActorId, Automerge, ObjType, ROOT, ScalarValue, transaction::Transactable};
use gpushare_crdt::{
    Epoch, LabId, Position, SecretKey, Timestamp, encoding,
    ledger::{Header, LabLedger, LedgerId, Rejection, Replica, SignedChange, Update, Writer},
    limits,
    records::{Keyed, LabRecord, Letter, Lineage, Record, Setting},
};
use rand::{RngExt, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

const EPOCH: Epoch = Epoch { counter: 1, random: 77 };

fn key(number: u8) -> SecretKey {
    SecretKey::from_seed([number; 32])
}

fn lab() -> LabId {
    LabId(key(0).public())
}

fn letter(id: u64, text: &str) -> Record {
    let sent = Timestamp::default();
    Record::Letter(Letter {
        id,
        from: "alice".into(),
        to: vec![],
        about: None,
        text: text.into(),
        sent,
        ..Letter::default()
    })
}

fn writer(epoch: Epoch, records: Vec<Record>) -> Writer {
    Writer::begin(key(1), lab(), epoch, Lineage::default(), records)
}

fn all(writer: &Writer) -> &[SignedChange] {
    writer.after(Position::default())
}

fn offer(replica: &mut Replica, change: &SignedChange) -> Result<Update, Rejection> {
    replica.append(&change.clone().verify(lab())?)
}

/// What the author could sign if it were broken or dishonest: any bytes, as its first change.
fn signed_first(automerge: &[u8]) -> SignedChange {
    let header = Header {
        ledger: LedgerId::Host(key(1).public()),
        position: Position { epoch: EPOCH, seq: 1 },
        base: 1,
    };
    SignedChange::sign(header, automerge, &key(1), lab())
}

fn handmade(edit: impl FnOnce(&mut automerge::transaction::Transaction)) -> Vec<u8> {
    let mut document = Automerge::new().with_actor(ActorId::from(&EPOCH.random.to_be_bytes()[..]));
    let mut transaction = document.transaction();
    edit(&mut transaction);
    transaction.commit();
    document.get_last_local_change().unwrap().raw_bytes().to_vec()
}

#[test]
fn replicas_converge_on_what_automerge_reads_in_any_order_of_delivery() {
    for seed in 0..20 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut sent = Vec::new();
        let mut author = writer(EPOCH, vec![]);
        for counter in 2..4 {
            sent.extend_from_slice(all(&author));
            let carried = (0..rng.random_range(0..600)).map(|id| letter(id, "carried")).collect();
            author = writer(Epoch { counter, random: rng.random() }, carried);
            for edit in 0..20 {
                author.write([
                    letter(rng.random_range(0..10), &edit.to_string()),
                    letter(99, &edit.to_string()),
                ]);
            }
        }
        sent.extend_from_slice(all(&author));

        let (mut replica, mut read) = (Replica::default(), BTreeMap::new());
        while replica.position() != author.position() {
            sent.shuffle(&mut rng);
            for change in &sent {
                if replica.expects(change.header().unwrap().position).is_ok() {
                    let update = offer(&mut replica, change).unwrap();
                    if update.replaces_all {
                        read.clear();
                    }
                    read.extend(update.records.into_iter().map(|record| (record.key(), record)));
                }
            }
        }
        assert_eq!(read.into_values().collect::<Vec<_>>(), replica.records().unwrap(), "seed {seed}");
        assert_eq!(replica.after(Position::default()), all(&author));
    }
}

#[test]
fn a_new_epoch_is_seen_only_once_its_base_is_whole() {
    let (old, mut replica) = (writer(EPOCH, vec![letter(1, "old")]), Replica::default());
    offer(&mut replica, &all(&old)[0]).unwrap();
    let new = writer(Epoch { counter: 2, random: 5 }, (0..300).map(|id| letter(id, "new")).collect());
    let [first, second] = all(&new) else { panic!("300 records take two changes") };
    assert!(offer(&mut replica, first).unwrap().records.is_empty());
    assert_eq!(replica.position(), old.position());
    let update = offer(&mut replica, second).unwrap();
    assert!(update.replaces_all);
    assert_eq!((update.records.len(), update.changes.len()), (301, 2));
}

#[test]
fn replayed_early_and_forked_changes_are_told_apart() {
    let mut author = writer(EPOCH, vec![]);
    let mut twin = author.clone();
    for text in ["one", "two"] {
        author.write([letter(1, text)]);
        twin.write([letter(2, text)]);
    }
    let mut replica = Replica::default();
    assert_eq!(offer(&mut replica, &all(&author)[1]).unwrap_err(), Rejection::Early);
    offer(&mut replica, &all(&author)[0]).unwrap();
    assert_eq!(offer(&mut replica, &all(&author)[0]).unwrap_err(), Rejection::Replayed);
    offer(&mut replica, &all(&author)[1]).unwrap();
    assert_eq!(offer(&mut replica, &all(&twin)[2]).unwrap_err(), Rejection::Forked);
    assert_eq!(offer(&mut replica, &all(&author)[2]).unwrap().records, [letter(1, "two")]);
}

#[test]
fn no_cut_or_altered_change_is_believed() {
    let genuine = all(&writer(EPOCH, vec![letter(1, "hello")]))[0].clone();
    for at in 0..genuine.0.len() {
        let mut flipped = genuine.0.to_vec();
        flipped[at] ^= 1 << (at % 8);
        assert!(SignedChange(flipped.into()).verify(lab()).is_err(), "a flip in byte {at}");
        assert!(SignedChange(genuine.0[..at].into()).verify(lab()).is_err(), "a cut at byte {at}");
    }
    assert_eq!(genuine.clone().verify(LabId(key(9).public())).unwrap_err(), Rejection::Forged);
    let verified = genuine.verify(lab()).unwrap();
    let by_another = SignedChange::sign(verified.header(), verified.automerge_bytes(), &key(2), lab());
    assert_eq!(by_another.verify(lab()).unwrap_err(), Rejection::Forged);
    assert_eq!(signed_first(&vec![0; limits::CHANGE_BYTES]).verify(lab()).unwrap_err(), Rejection::Oversized);
}

#[test]
fn an_author_that_signs_damaged_bytes_harms_no_replica() {
    let genuine = all(&writer(EPOCH, vec![letter(1, "hello")]))[0].clone();
    let bytes = genuine.clone().verify(lab()).unwrap().automerge_bytes().to_vec();
    let mut refused = 0;
    for bit in 0..bytes.len() * 8 {
        let mut flipped = bytes.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        let mut replica = Replica::default();
        if offer(&mut replica, &signed_first(&flipped)).is_err() {
            refused += 1;
            assert_eq!(offer(&mut replica, &genuine).unwrap().records.len(), 2, "after a flip of bit {bit}");
        }
    }
    assert!(refused > 100, "only {refused} were refused");
}

#[test]
fn a_small_change_that_expands_without_bound_is_refused_unparsed() {
    let mut runs = Vec::new();
    leb128::write::signed(&mut runs, 1 << 50).unwrap();
    runs.push(1);
    // No dependencies; an actor; seq, start and time; no message or other actors; one column of actions.
    let body = [&[0, 1, 7, 1, 1, 0, 0, 0, 1, 0x42, runs.len() as u8][..], &runs].concat();
    let chunk =
        |kind: u8| [&[0x85, 0x6f, 0x4a, 0x83, 0, 0, 0, 0, kind, body.len() as u8][..], &body].concat();
    assert_eq!(offer(&mut Replica::default(), &signed_first(&chunk(1))).unwrap_err(), Rejection::Oversized);
    let compressed = signed_first(&chunk(2));
    assert_eq!(offer(&mut Replica::default(), &compressed).unwrap_err(), Rejection::Malformed);
}

#[test]
fn only_puts_of_bytes_are_changes_to_a_ledger() {
    let nested = handmade(|edit| drop(edit.put_object(ROOT, "map", ObjType::Map)));
    assert_eq!(offer(&mut Replica::default(), &signed_first(&nested)).unwrap_err(), Rejection::Malformed);
}

#[test]
fn a_record_that_cannot_be_understood_costs_only_itself_and_is_relayed() {
    let good = letter(1, "hello");
    let change = signed_first(&handmade(|edit| {
        let newer_kind = encoding::encode(&serde_json::json!({"booking": {"at": 5}}));
        for (key, bytes) in [
            ("booking/1".into(), newer_kind),
            ("letter/2".into(), encoding::encode(&good)),
            (good.key(), encoding::encode(&good)),
        ] {
            edit.put(ROOT, key, ScalarValue::Bytes(bytes)).unwrap();
        }
    }));
    let mut replica = Replica::default();
    let update = offer(&mut replica, &change).unwrap();
    assert_eq!((update.records, update.unreadable), (vec![good], 2));
    assert_eq!(replica.after(Position::default()), [change]);
}

#[test]
fn edits_to_the_lab_ledger_made_apart_merge_setting_by_setting() {
    let setting = |key: &str, value| LabRecord::Setting { key: key.into(), value: Setting::Seconds(value) };
    let (mut here, mut there) = (LabLedger::new(lab(), [1; 16]), LabLedger::new(lab(), [2; 16]));
    let catch_up = |from: &LabLedger, to: &mut LabLedger| {
        for change in from.missing_from(&to.heads()) {
            assert!(matches!(to.merge(&change.verify(lab()).unwrap()), Ok(()) | Err(Rejection::Replayed)));
        }
    };
    here.write(&key(0), vec![setting("both", 0)]);
    catch_up(&here, &mut there);
    let later = here.write(&key(0), vec![setting("here", 1), setting("both", 1)]);
    there.write(&key(0), vec![setting("there", 2), setting("both", 2)]);
    assert_ne!(here.digest(), there.digest());
    catch_up(&here, &mut there);
    catch_up(&there, &mut here);

    assert_eq!((here.digest(), here.records()), (there.digest(), there.records()));
    assert_eq!(here.records()[1..], [setting("here", 1), setting("there", 2)]);
    assert!(here.missing_from(&there.heads()).is_empty());
    here.write(&key(0), vec![here.records()[0].clone(), setting("next", 3)]);
    catch_up(&here, &mut there);
    assert_eq!((here.records().len(), here.records()), (4, there.records()), "the winner was set again");
    let early = later[0].clone().verify(lab()).unwrap();
    assert_eq!(LabLedger::new(lab(), [3; 16]).merge(&early), Err(Rejection::Early));
    let without_the_key = here.write(&key(1), vec![setting("both", 9)]);
    assert_eq!(without_the_key[0].clone().verify(lab()).unwrap_err(), Rejection::Forged);
}
