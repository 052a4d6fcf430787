//! What the users did and were told. It is read from the commands' output and uses none of the product's types.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value;

use crate::text;

/// Since the test began, on one monotonic clock.
pub type Time = Duration;
/// A host's name and an index.
pub type Card = (String, u64);

#[derive(Clone, Debug, Default)]
pub struct History {
    pub calls: Vec<Call>,
    pub phases: Vec<Phase>,
    /// What each host showed once the users had stopped and the faults were over.
    pub last_views: Vec<View>,
}

/// `start` is read before the command starts and `end` after it has ended.
#[derive(Clone, Debug)]
pub struct Call {
    pub via: String,
    pub start: Time,
    pub end: Time,
    pub action: Action,
    pub answer: Answer,
}

/// Each request has a name of its own, by which it is known even if its id was never told.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Reserve(String),
    /// `release`, or Ctrl-C during `--wait`.
    Release(String),
    /// `queue --user`.
    List(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It was acknowledged, with these records.
    Done(Vec<Record>),
    /// `--now` found no room.
    Refused,
    /// It failed or was interrupted, so it may take effect at any later time, or never.
    InDoubt(String),
    /// Something that no fault excuses, such as a panic.
    Broken(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub id: String,
    pub name: String,
    pub user: String,
    pub keeper: String,
    pub state: State,
    pub cards: BTreeSet<Card>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Queued,
    Active,
    /// With its outcome.
    Ended(String),
}

/// A time during all of which one set of faults was in force.
#[derive(Clone, Debug)]
pub struct Phase {
    pub name: &'static str,
    pub start: Time,
    pub end: Time,
    /// The running hosts. No side can get an answer from another.
    pub sides: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Default)]
pub struct View {
    pub host: String,
    pub queue: Vec<Record>,
    /// From `status`: each held card, with its holder's id.
    pub holders: BTreeSet<(Card, String)>,
    pub ended: Vec<Record>,
}

impl Call {
    pub fn records(&self) -> &[Record] {
        match &self.answer {
            Answer::Done(records) => records,
            _ => &[],
        }
    }

    pub fn is_acknowledged(&self) -> bool {
        matches!(self.answer, Answer::Done(_))
    }
}

impl Record {
    /// One record, or an array of them.
    pub fn all_in(json: &Value) -> Vec<Self> {
        json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice).iter().map(Self::read).collect()
    }

    fn read(json: &Value) -> Self {
        let card = |gpu: &Value| (text(&gpu["host"]), gpu["index"].as_u64().unwrap());
        Self {
            id: text(&json["id"]),
            name: text(&json["name"]),
            user: text(&json["user"]),
            keeper: text(&json["keeper"]),
            state: match text(&json["state"]).as_str() {
                "queued" => State::Queued,
                "active" => State::Active,
                "ended" => State::Ended(text(&json["outcome"])),
                other => panic!("a record is {other}"),
            },
            cards: json["gpus"].as_array().unwrap().iter().map(card).collect(),
        }
    }

    /// The host that granted it.
    pub fn granter(&self) -> Option<&String> {
        self.cards.first().map(|(host, _)| host)
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, State::Ended(_))
    }
}
