//! A long list of reservations on the local socket. Most rows of a queue differ only in a few fields, and reading
//! all the rest for each would take longer than making and showing the list.

use std::{collections::BTreeMap, mem::take};

use gpushare_crdt::{RequestId, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Envelope, Failure, HeldGpu, Reply, Reservation,
    client::{FromAnswer, unexpected},
};

/// How many of its user's latest kinds a row is compared with.
const KINDS_TRIED: usize = 16;

/// A call from a client that reads [`PackedReply`]. A daemon that does not know the field answers as usual.
#[derive(Serialize)]
pub(crate) struct PackedWelcome<'a> {
    #[serde(flatten)]
    pub envelope: &'a Envelope,
    pub packed: bool,
}

/// In JSON it is a [`Reply`] with one more case.
#[derive(Serialize, Deserialize)]
pub enum PackedReply {
    Ok(Answer),
    Err(Failure),
    Packed(Packed),
}

#[derive(Serialize, Deserialize)]
pub struct Packed {
    kinds: Vec<Reservation>,
    rows: Vec<Row>,
}

/// The place of its kind, and what it has of its own: id, name, note, length, submission in milliseconds, place in line,
/// and expected start and cards.
#[derive(Serialize, Deserialize)]
struct Row(
    usize,
    Option<RequestId>,
    Option<String>,
    Option<String>,
    Option<u64>,
    i64,
    Option<u32>,
    Option<Timestamp>,
    Vec<HeldGpu>,
);

impl PackedReply {
    pub fn pack(reply: Reply) -> Self {
        match reply {
            Ok(Answer::Reservations(list)) => Self::Packed(Packed::of(list)),
            other => other.into(),
        }
    }

    pub fn unpack(self) -> Reply {
        match self {
            Self::Ok(answer) => Ok(answer),
            Self::Err(failure) => Err(failure),
            Self::Packed(packed) => {
                let packed = packed.checked()?;
                let mut list = Vec::with_capacity(packed.rows.len());
                packed.for_each(|row| list.push(row.clone()));
                Ok(Answer::Reservations(list))
            }
        }
    }

    pub(crate) fn into_list(self) -> Result<Packed, Failure> {
        match self {
            Self::Packed(packed) => packed.checked(),
            other => FromAnswer::from_answer(other.unpack()?).map(Packed::of),
        }
    }
}

impl From<Reply> for PackedReply {
    fn from(reply: Reply) -> Self {
        reply.map_or_else(Self::Err, Self::Ok)
    }
}

impl Packed {
    pub fn of(list: Vec<Reservation>) -> Self {
        let (mut kinds, mut rows) = (Vec::new(), Vec::with_capacity(list.len()));
        let mut kinds_by_user = BTreeMap::<String, Vec<usize>>::new();
        for mut rest in list {
            let mut row = Row(
                kinds.len(),
                rest.id.take(),
                rest.name.take(),
                rest.note.take(),
                rest.duration_s.take(),
                take(&mut rest.submitted).millis(),
                rest.place_in_line.take(),
                rest.expected_start.take(),
                take(&mut rest.expected_gpus),
            );
            let own = kinds_by_user.get(&rest.user).into_iter().flatten();
            match own.rev().take(KINDS_TRIED).find(|&&at| kinds[at] == rest) {
                Some(&at) => row.0 = at,
                None => {
                    kinds_by_user.entry(rest.user.clone()).or_default().push(kinds.len());
                    kinds.push(rest);
                }
            }
            rows.push(row);
        }
        Self { kinds, rows }
    }

    fn checked(self) -> Result<Self, Failure> {
        self.rows.iter().all(|row| row.0 < self.kinds.len()).then_some(self).ok_or_else(unexpected)
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Shows each row in turn, without making a copy for any.
    pub fn for_each(mut self, mut visit: impl FnMut(&Reservation)) {
        for Row(kind, id, name, note, length, submitted, place, start, gpus) in self.rows {
            let row = &mut self.kinds[kind];
            row.duration_s = length;
            (row.id, row.name, row.note, row.submitted) = (id, name, note, Timestamp::from_millis(submitted));
            (row.place_in_line, row.expected_start, row.expected_gpus) = (place, start, gpus);
            visit(row);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_queue_comes_back_whole_from_a_fraction_of_its_bytes() {
        let waiting = |place: u32| {
            serde_json::from_value(json!({
                "id": format!("tsk{place:05}"), "user": format!("user{}", place % 30), "state": "queued",
                "gpus": [], "name": format!("lr-{place}"), "kind": "job", "asked": {"hosts": []}, "keeper": "gpu01",
                "submitted": Timestamp::from_millis(place.into()), "place_in_line": place,
                "duration_s": place.is_multiple_of(100).then_some(place),
                "expected_start": (place < 9).then_some(Timestamp::from_millis(7)),
            }))
            .unwrap()
        };
        let reply: Reply = Ok(Answer::Reservations((1..=1000).map(waiting).collect()));
        let (plain, packed) = (json!(reply).to_string(), json!(PackedReply::pack(reply.clone())).to_string());
        assert!(packed.len() * 6 < plain.len(), "{} of {} bytes", packed.len(), plain.len());
        for line in [plain, packed] {
            assert_eq!(serde_json::from_str::<PackedReply>(&line).unwrap().unpack(), reply);
        }
    }

    #[test]
    fn a_row_of_no_kind_is_a_failure() {
        let line = r#"{"Packed":{"kinds":[],"rows":[[0,null,null,null,null,0,null,null,[]]]}}"#;
        assert_eq!(serde_json::from_str::<PackedReply>(line).unwrap().unpack(), Err(unexpected()));
    }
}
