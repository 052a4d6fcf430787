//! Values as people send them: `2` or `"2"`, one or a list. The command line's parsers then read the text.

use gpushare_api::{
    Failure, FailureKind,
    parse::{self, Clock},
};
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

pub struct Text(pub String);

/// One, or a list of them.
#[derive(Default)]
pub struct Texts(pub Vec<String>);

#[derive(Clone, Copy, Default)]
pub struct Flag(pub bool);

fn text<E: Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        _ => Err(E::custom("it needs a string or a number")),
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text(Value::deserialize(deserializer)?).map(Self)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::Array(values) => values.into_iter().map(text).collect::<Result<_, _>>().map(Self),
            value => Ok(Self(vec![text(value)?])),
        }
    }
}

impl<'de> Deserialize<'de> for Flag {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)?.to_string().trim_matches('"').to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" => Ok(Self(true)),
            "false" | "0" | "no" => Ok(Self(false)),
            _ => Err(D::Error::custom("it needs true or false")),
        }
    }
}

gpushare_crdt::json_schemas! {
    Text: {"type": ["string", "number"]};
    Texts: {"type": ["string", "number", "array"], "items": {"type": ["string", "number"]}};
    Flag: {"type": "boolean"};
}

/// Names the field that a failure is about.
pub fn about(name: &str) -> impl Fn(Failure) -> Failure {
    move |failure| failure.about(name)
}

pub fn read<T>(
    name: &str,
    field: &Option<Text>,
    parser: impl FnOnce(&str) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    field.as_ref().map(|Text(text)| parser(text)).transpose().map_err(about(name))
}

pub fn plain(field: Option<Text>) -> Option<String> {
    field.map(|Text(text)| text)
}

/// 0 or more.
pub fn number(text: &str) -> Result<u32, Failure> {
    text.trim().parse().map_err(|_| parse::refuse(text, "is not a whole number", "give one from 0 up"))
}

/// In seconds. None of them needs no unit.
pub fn duration(text: &str) -> Result<u64, Failure> {
    if text.trim() == "0" { Ok(0) } else { parse::duration(text) }
}

pub fn at_most(most: u32) -> impl Fn(&str) -> Result<u32, Failure> {
    move |text| match parse::count(text)? {
        count if count <= most => Ok(count),
        _ => Err(parse::refuse(text, format!("is more than {most}, the limit"), "ask for less")),
    }
}

pub fn both(one: &str, other: &str) -> Failure {
    FailureKind::Invalid.because(format!("`{one}` and `{other}` do not go together"), "give one of them")
}

/// Now, in the zone that was named or else this host's.
pub fn clock(time_zone: &Option<Text>) -> Result<Clock, Failure> {
    let zone = read("time_zone", time_zone, |name| {
        let unknown = "is no time zone that this host knows";
        TimeZone::get(name).map_err(|_| parse::refuse(name, unknown, "give one like Europe/Paris"))
    })?;
    Ok(Clock { now: jiff::Timestamp::now().into(), zone: zone.unwrap_or_else(TimeZone::system) })
}
