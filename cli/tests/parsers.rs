//! Whatever is typed, a parser answers: with a sound value, or with a refusal that is a wrong call.

use gpushare::parse;
use gpushare_api::FailureKind;
use gpushare_crdt::{limits, records::is_host_name};

const PIECES: [&str; 22] = [
    "",
    "0",
    "1",
    "24",
    "9999",
    "18446744073709551615",
    ".",
    ":",
    "-",
    ",",
    " ",
    "/",
    "[",
    "]",
    "h",
    "g",
    "t",
    "pm",
    "fri ",
    "9999-12-31",
    "İ",
    "\u{3000}",
];

#[test]
fn no_combination_of_awkward_pieces_upsets_a_parser() {
    let now: jiff::ZonedDateTime = "2027-02-24T10:00:00+01:00[+01:00]".parse().unwrap();
    for number in 0..PIECES.len().pow(4) {
        let text: String =
            (0..4).map(|place| PIECES[number / PIECES.len().pow(place) % PIECES.len()]).collect();
        let verdicts = [
            parse::length(&text).map(|seconds| (1..=limits::SECONDS).contains(&seconds)),
            parse::size(&text).map(|mib| mib <= 1 << 30),
            parse::time(&text, &now).map(|moment| moment > now.timestamp()),
            parse::hosts_with_cards(&text).map(|hosts| hosts.iter().all(|entry| is_host_name(&entry.host))),
        ];
        for verdict in verdicts {
            assert!(verdict.unwrap_or_else(|failure| failure.kind == FailureKind::Invalid), "{text:?}");
        }
    }
}
