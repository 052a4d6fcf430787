//! A table with a bar for each card, and the conclusion in words.

use gpushare_api::words;

use super::{Card, Report, Score, Standing, comparing::Model};
use crate::output::{
    self,
    Column::{Elastic, Left, Right},
    Line, Table, style,
};

const BAR: f64 = 20.0;
/// A run time under this is largely the time that a program takes to start.
const SHORT_RUN_S: f64 = 5.0;

pub fn view(report: &Report) -> Vec<Line> {
    let is_time = report.score == Score::Time;
    let title = if is_time { "TIME" } else { "SCORE" };
    let mut table = Table::new([
        Left("GPU"),
        Right(title),
        Right("VS MEDIAN"),
        Left("SPEED"),
        Left("VERDICT"),
        Left("JOB"),
        Elastic("NOTE"),
    ]);
    for model in &report.models {
        table.across(heading(model, is_time));
        let cards = || report.cards.iter().filter(|card| card.model == model.model);
        let scores = cards().filter_map(|card| card.score);
        let best = scores.reduce(if report.score == Score::Higher { f64::max } else { f64::min });
        for card in cards() {
            let (verdict, colour) = match card.standing {
                Standing::Ok => ("ok", style::GOOD),
                Standing::Slow => ("slow", style::BAD),
                Standing::Uncompared => ("not compared", style::PLAIN),
                Standing::Failed => ("failed", style::BAD),
                Standing::Unfinished => ("unfinished", style::FAINT),
                Standing::Skipped => ("skipped", style::FAINT),
            };
            let speed = card
                .score
                .zip(best)
                .map(|(own, best)| if own == best { 1.0 } else { own.min(best) / own.max(best) });
            table.row([
                format!("  {}", card.place()).into(),
                card.score.map(|score| figure(score, is_time)).unwrap_or_default().into(),
                card.difference_percent.map(|percent| format!("{percent:+.1}%")).unwrap_or_default().into(),
                Line::styled("█".repeat(speed.map_or(0.0, |speed| (speed * BAR).round()) as usize), colour),
                Line::styled(verdict, colour),
                telling_job(card).unwrap_or_default().into(),
                card.detail.as_deref().unwrap_or_default().into(),
            ]);
        }
    }
    let conclusions = conclusions(report).into_iter().flat_map(|line| line.wrapped(output::width(), 2));
    table.lines(output::width()).into_iter().chain([Line::default()]).chain(conclusions).collect()
}

/// With four significant digits or more.
pub fn figure(score: f64, is_time: bool) -> String {
    match score {
        _ if is_time => format!("{score:.2}s"),
        0.0 => "0".into(),
        // The standard library's logarithm would have every command load libm.
        1e-4..1e12 => format!("{score:.*}", (3.0 - libm::log10(score).floor()).max(0.0) as usize),
        _ => format!("{score:.3e}"),
    }
}

fn heading(model: &Model, is_time: bool) -> Line {
    let name = Line::styled(model.model.as_deref().unwrap_or("unknown model"), style::STRONG);
    match (model.measured, model.median.map(|median| figure(median, is_time))) {
        (2, Some(better)) => name.and(format!("  {better} is the better of its two cards")),
        (3.., Some(median)) => name.and(format!("  {median} is the median of {} cards", model.measured)),
        (1, _) => name.and("  only one card has a score"),
        _ => name,
    }
}

/// The run whose log says most.
fn telling_job(card: &Card) -> Option<&str> {
    let run = card.runs.iter().find(|run| run.failure.is_some()).or(card.runs.first())?;
    Some(&run.id)
}

fn conclusions(report: &Report) -> Vec<Line> {
    let that_are = |standing| report.cards.iter().filter(move |card| card.standing == standing);
    let mut lines = Vec::new();
    for card in &report.cards {
        let (Some(difference), Some(model)) =
            (card.difference_percent, report.models.iter().find(|model| model.model == card.model))
        else {
            continue;
        };
        let (place, gap) = (card.place(), difference.abs());
        let is_better = (difference > 0.0) == (report.score == Score::Higher);
        if card.standing == Standing::Slow {
            let than = if model.measured == 2 {
                "the only other card of its model, which may be the odd one"
            } else {
                "its model's median"
            };
            let look = format!("`gpushare status --long {place}` has its heat and power limit");
            lines.push(
                Line::styled(format!("{place} is slow"), style::BAD.bold())
                    .and(format!(": {gap:.1}% worse than {than}; {look}")),
            );
        } else if is_better && gap > 2.0 * report.tolerance_percent && !is_short(report, model) {
            lines.push(
                format!(
                    "{place} is {gap:.1}% better than its model's median, so most of the others may be slow"
                )
                .into(),
            );
        }
    }
    let places = |standing| that_are(standing).map(Card::place).collect::<Vec<_>>();
    if let Some(job) = that_are(Standing::Failed).find_map(telling_job) {
        let failed = Line::styled(
            format!("It failed on {}", words::list(&places(Standing::Failed))),
            style::BAD.bold(),
        );
        lines.push(failed.and(format!("; see `gpushare show {job}`")));
    }
    let compared = that_are(Standing::Ok).count() as u64;
    if that_are(Standing::Slow).next().is_none() {
        let said = match compared {
            0 => "Nothing could be compared, which takes scores above 0 from two cards of one model".into(),
            _ => format!(
                "None of {compared} cards is more than {}% worse than its model's median",
                report.tolerance_percent
            ),
        };
        lines.push(Line::styled(said, style::STRONG));
    }
    for (standing, what) in [(Standing::Skipped, "Skipped"), (Standing::Unfinished, "Not finished")] {
        lines.extend(
            that_are(standing).next().map(|_| format!("{what}: {}", words::list(&places(standing))).into()),
        );
    }
    if report.models.iter().any(|model| is_short(report, model)) {
        let advice = "Run times this short are mostly start-up, and a gap under 0.1s is not counted; run longer, or use `--score`";
        lines.push(Line::styled(advice, style::NOTICE));
    }
    if report.cards.iter().any(|card| !card.runs.is_empty()) {
        lines.push(Line::styled("`gpushare logs JOB` has each job's output", style::FAINT));
    }
    lines
}

fn is_short(report: &Report, model: &Model) -> bool {
    report.score == Score::Time && model.median.is_some_and(|median| median < SHORT_RUN_S)
}
