//! Tables of reservations: the queue and the history.

use gpushare_api::{Progress, Reservation, packed::Packed, words};

use super::{
    UNKNOWN,
    job::array_progress,
    reservation::{address, cards, expected_end, id, idleness, state, why_waiting},
};
use crate::output::{
    self,
    Column::{Elastic, Left, Right},
    Line, Table, clock, style,
};

pub fn queue(reservations: Packed) -> Vec<Line> {
    let mut table = Table::new([
        Left("ID"),
        Elastic("NAME"),
        Elastic("USER"),
        Left("STATE"),
        Elastic("GPUS"),
        Left("TIME"),
        Elastic("NOTE"),
    ]);
    reservations.for_each(|reservation| {
        let waits = reservation.progress() == Progress::Waiting;
        let time = match (reservation.duration_s, expected_end(reservation)) {
            (_, Some(ends)) if waits => format!("until {}", clock::moment(ends)),
            (_, Some(ends)) => clock::left_until(ends).map_or("over".into(), |left| format!("{left} left")),
            (Some(seconds), None) => format!("for {}", clock::roughly(seconds)),
            (None, None) => "no limit".into(),
        };
        table.row([
            id(reservation).into(),
            text(&reservation.name),
            reservation.user.as_str().into(),
            state(reservation),
            cards(reservation).into(),
            time.into(),
            text(&reservation.note),
        ]);
        if let Some(array) = &reservation.array {
            table.across(Line::styled(format!("  {}", array_progress(array)), style::FAINT));
        }
        let why = match (&reservation.reason, reservation.expected_start) {
            (_, Some(start)) if waits && reservation.starts.is_none() => {
                format!("{}; starts about {}", why_waiting(reservation), clock::moment(start))
            }
            _ if waits => why_waiting(reservation),
            (Some(reason), _) => reason.to_string(),
            (None, _) if let Some(idle) = idleness(&reservation.idle) => idle,
            (None, _) => return,
        };
        table.across(Line::styled(format!("  {why}"), style::FAINT));
    });
    table.lines(output::width())
}

pub fn history(reservations: &[Reservation], limit: u32) -> Vec<Line> {
    if reservations.is_empty() {
        return vec!["Nothing has ended yet.".into()];
    }
    let mut table = Table::new([
        Left("ID"),
        Elastic("NAME"),
        Elastic("USER"),
        Elastic("GPUS"),
        Left("ENDED"),
        Right("HELD"),
        Left("OUTCOME"),
        Elastic("NOTE"),
    ]);
    for reservation in reservations {
        let held =
            reservation.starts.zip(reservation.ends).map(|(starts, ends)| clock::between(starts, ends));
        table.row([
            address(reservation).into(),
            text(&reservation.name),
            reservation.user.as_str().into(),
            reservation.array.as_ref().map_or_else(|| cards(reservation), array_progress).into(),
            reservation.ends.map_or(UNKNOWN.into(), clock::moment).into(),
            held.as_deref().unwrap_or(UNKNOWN).into(),
            state(reservation),
            text(&reservation.note),
        ]);
    }
    if reservations.len() >= limit as usize {
        let shown = words::count(limit, "reservation");
        table.across(Line::styled(format!("The newest {shown}; --limit shows more."), style::FAINT));
    }
    table.lines(output::width())
}

fn text(text: &Option<String>) -> Line {
    text.as_deref().unwrap_or_default().into()
}
