//! The GPUs' time to come: drawn with a row for each, or as iCalendar.

use gpushare_api::HeldGpu;
use gpushare_crdt::Timestamp;

use super::reservation::gpu_list;
use crate::{
    commands::calendar::{Event, Kind},
    output::{
        self,
        Column::{Elastic, Left},
        Line, Table, clock, style,
    },
};

const MARKS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ";
const UNKNOWN_END: &str = "?";
const WIDEST: usize = 120;
/// A cell's length in minutes is one of these, or whole days.
const CELLS: [i64; 9] = [1, 5, 10, 15, 30, 60, 120, 240, 720];
/// Cells from one label of the axis to the next.
const LABELLED: usize = 12;

pub fn drawn(cards: &[HeldGpu], events: &[Event], now: Timestamp, until: Timestamp) -> Vec<Line> {
    let label = |gpu: &HeldGpu| format!("{}:{}", gpu.host, gpu.index);
    let margin = cards.iter().map(|gpu| label(gpu).len()).max().unwrap_or(0) + 2;
    let room = output::width().unwrap_or(80).min(WIDEST).saturating_sub(margin).max(LABELLED);
    let minutes = (until.millis_since(now) / 60_000 + 1).div_ceil(room as u64 - 1) as i64;
    let cell_ms =
        60_000 * CELLS.into_iter().find(|&cell| cell >= minutes).unwrap_or((minutes + 1439) / 1440 * 1440);
    // Cells begin on round times of the user's day.
    let offset = i64::from(clock::zone().to_offset(now.into()).seconds()) * 1000;
    let first = now.plus_millis(-((now.millis() + offset) % cell_ms.min(86_400_000)));
    let cells = (until.millis_since(first).div_ceil(cell_ms as u64) as usize).clamp(1, room);
    let start_of = |cell: usize| first.plus_millis(cell as i64 * cell_ms);

    let mut axis = " ".repeat(margin);
    for cell in (0..cells).step_by(LABELLED).filter(|cell| cell + LABELLED <= room) {
        let format = if cell_ms >= 4 * 3_600_000 { "|%a %b %-d" } else { "|%a %H:%M" };
        axis += &format!(
            "{:LABELLED$}",
            jiff::Timestamp::from(start_of(cell))
                .to_zoned_datetime(clock::zone())
                .strftime(format)
                .to_string()
        );
    }
    let mut lines = vec![Line::styled(axis.trim_end(), style::FAINT)];
    for gpu in cards {
        let on_it: Vec<(usize, &Event)> =
            events.iter().enumerate().filter(|(_, event)| event.gpus.contains(gpu)).collect();
        lines.push((0..cells).fold(Line::from(format!("{:margin$}", label(gpu))), |line, cell| {
            let (from, to) = (start_of(cell).max(now), start_of(cell + 1));
            // What has no known end, or has passed it, has its letter in its first cell only, unless it is a drain.
            let is_there = |event: &Event| {
                event.starts < to
                    && event.ends.map_or(event.kind == Kind::Drain || event.starts.max(now) >= from, |ends| {
                        ends > from || cell == 0
                    })
            };
            let may_be_there = |event: &Event| event.starts < to && has_no_known_end(event, now);
            match on_it.iter().rfind(|(_, event)| is_there(event)) {
                Some(&(at, event)) => line.join(mark(at, event)),
                None if on_it.iter().any(|(_, event)| may_be_there(event)) => {
                    line.with(UNKNOWN_END, style::NOTICE)
                }
                None => line.with(".", style::FAINT),
            }
        }));
    }
    let key = match events.iter().any(|event| has_no_known_end(event, now)) {
        true => "a dot is free, and ? is taken until nobody knows when",
        false => "and a dot is free",
    };
    lines.push(Line::styled(
        format!("One cell is {}, {key}.", clock::roughly(cell_ms as u64 / 1000)),
        style::FAINT,
    ));
    [lines, legend(events)].concat()
}

fn has_no_known_end(event: &Event, now: Timestamp) -> bool {
    event.kind != Kind::Drain && event.ends.is_none_or(|ends| ends <= now)
}

fn mark(at: usize, event: &Event) -> Line {
    let letter = char::from(MARKS[at % MARKS.len()]);
    match event.kind {
        Kind::Active => Line::styled(letter.to_string(), style::TAKEN),
        Kind::Booked => Line::styled(letter.to_string(), style::NOTICE),
        Kind::Expected => letter.to_ascii_lowercase().to_string().into(),
        Kind::Drain => Line::styled("#", style::BAD),
        Kind::Busy | Kind::Unusable => Line::styled(UNKNOWN_END, style::NOTICE),
    }
}

fn legend(events: &[Event]) -> Vec<Line> {
    let mut table = Table::new([
        Left(""),
        Left("ID"),
        Elastic("USER"),
        Left("STATE"),
        Elastic("GPUS"),
        Left("FROM"),
        Left("UNTIL"),
        Elastic("NOTE"),
    ]);
    for (at, event) in events.iter().enumerate() {
        let text = |text: &Option<String>| Line::from(text.as_deref().unwrap_or_default());
        let ends = event.ends.map_or("open".into(), clock::moment);
        table.row([
            mark(at, event),
            text(&event.id),
            text(&event.user),
            if event.booked_for.is_some() { "held up" } else { event.kind.word() }.into(),
            gpu_list(&event.gpus).into(),
            clock::moment(event.starts).into(),
            ends.into(),
            text(&event.note),
        ]);
    }
    table.lines(output::width())
}
