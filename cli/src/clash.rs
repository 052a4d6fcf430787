//! A booking that collides: the other's times in the user's zone, and the same command for the next free slot.

use std::env;

use gpushare_api::{Failure, Reason, words};
use gpushare_crdt::Timestamp;

use crate::{asking::time_to_come, output::clock, views::rules};

pub fn spell_out(mut failure: Failure) -> Failure {
    let Some(Reason::Clash { with, drain, earliest, duration_s }) = failure.reason.as_deref() else {
        return failure;
    };
    if let Some((starts, ends)) = with.as_ref().and_then(|with| with.starts.zip(with.ends)) {
        failure.cause += &format!(", from {} to {}", clock::moment(starts), clock::moment(ends));
    }
    if let Some(drain) = drain.as_ref().filter(|_| with.is_none()) {
        failure.cause += &rules::term(drain);
    }
    if let Some(earliest) = *earliest {
        let words = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        failure.next_step =
            format!("the earliest free slot is: {}", moved(words, &as_typed(earliest), *duration_s));
    }
    failure
}

/// The short form, if that reads back as the same moment.
pub fn as_typed(time: Timestamp) -> String {
    let zoned = jiff::Timestamp::from(time).to_zoned_datetime(clock::zone());
    let short = zoned.strftime("%F %R").to_string();
    if time_to_come(&short) == Ok(time) { short } else { zoned.strftime("%FT%T%:z").to_string() }
}

fn moved(mut words: impl Iterator<Item = String>, at: &str, seconds: u64) -> String {
    let (mut kept, mut seen) = (vec!["gpushare".to_owned()], Vec::new());
    while let Some(word) = words.next() {
        let flag = word.split('=').next().unwrap_or_default();
        let new = match flag {
            // A later one is the command's own.
            _ if seen.iter().any(|earlier| earlier == flag || earlier == "--") => None,
            "--at" => Some(["--at".into(), at.into()]),
            "--until" => Some(["--for".into(), words::duration(seconds)]),
            _ => None,
        };
        seen.push(flag.to_owned());
        match new {
            Some(pair) => {
                kept.extend(pair);
                (!word.contains('=')).then(|| words.next());
            }
            None => kept.push(word),
        }
    }
    kept.iter()
        .map(|word| shlex::try_quote(word).map_or(word.clone(), Into::into))
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_times_change() {
        let typed = ["run", "--at=9am", "--note", "it's $HOME", "--until", "11am", "--", "job", "--at", "x"];
        assert_eq!(
            shlex::split(&super::moved(typed.map(String::from).into_iter(), "2027-03-01 12:00", 7200))
                .unwrap(),
            [
                "gpushare",
                "run",
                "--at",
                "2027-03-01 12:00",
                "--note",
                "it's $HOME",
                "--for",
                "2h",
                "--",
                "job",
                "--at",
                "x"
            ]
        );
    }
}
