//! Draws a run as SVG: a row for each GPU against time, with its holders and the faults.

mod canvas;
mod chart;

use canvas::{Area, Layer, shortened, width_of};
use chart::{Bar, Chart};
use gpushare_api::words;

use crate::{
    play::{Mark, Report},
    script::{Host, Script},
};

const WIDTH: f64 = 880.0;
const MARGIN: f64 = 20.0;
/// Where time begins and ends.
const LEFT: f64 = 96.0;
const RIGHT: f64 = WIDTH - 28.0;
const ROW: f64 = 22.0;
/// A line of fault labels.
const LANE: f64 = 19.0;
const GAP: f64 = 12.0;
const MOST_TICKS: u64 = 10;
/// Dark text is readable on each, and none is the red of faults. Further users share them.
const COLOURS: [&str; 8] =
    ["#8cbcff", "#7fd6a4", "#c5a8f7", "#f2c465", "#74d3de", "#f2a7d6", "#c3d36b", "#b4bdc8"];

struct Drawing<'a> {
    chart: &'a Chart<'a>,
    /// How far down the page is filled.
    y: f64,
    rows: Layer,
    faults: Layer,
    bars: Layer,
    labels: Layer,
}

pub fn draw(script: &Script, report: &Report) -> String {
    let chart = Chart::of(script, report);
    let [rows, faults, bars, labels] = Default::default();
    let mut drawing = Drawing { chart: &chart, y: 28.0, rows, faults, bars, labels };
    drawing.heading(&script.title, report);

    let top = drawing.y;
    drawing.fault_labels(|mark| mark.hosts.is_empty());
    if drawing.y > top {
        drawing.labels.text(MARGIN, top + LANE / 2.0, "host", "all hosts");
        drawing.y += GAP;
    }
    script.gpus.iter().enumerate().for_each(|(host, &gpus)| drawing.host(host, gpus));
    drawing.waits();
    drawing.axis(top);
    drawing.legend();
    let Drawing { y, rows, faults, bars, labels, .. } = drawing;
    canvas::document(&script.title, WIDTH, y + MARGIN, [rows, bars, faults, labels])
}

impl Drawing<'_> {
    fn x(&self, time: u64) -> f64 {
        LEFT + (RIGHT - LEFT) * time.min(self.chart.end) as f64 / self.chart.end as f64
    }

    /// Wide enough to see, however short the time.
    fn span(&self, from: u64, until: u64, y: f64, height: f64) -> Area {
        Area { x: self.x(from), y, width: (self.x(until) - self.x(from)).max(2.0), height }
    }

    fn colour(&self, user: &str) -> &'static str {
        COLOURS[self.chart.users.iter().position(|known| *known == user).unwrap_or(0) % COLOURS.len()]
    }

    fn heading(&mut self, title: &str, report: &Report) {
        let room = WIDTH - 2.0 * MARGIN;
        self.labels.text(MARGIN, self.y, "title", &shortened(title, room / 1.4));
        let (class, verdict) = match &report.verdict {
            Ok(()) => {
                let grants = words::count(report.leases.len() as u64, "grant");
                let faults = words::count(self.chart.faults.len() as u64, "fault");
                ("quiet", format!("{grants}, {faults}, no promise broken"))
            }
            Err(violation) => ("ink", format!("This run {violation}")),
        };
        self.labels.text(MARGIN, self.y + 22.0, class, &shortened(&verdict, room));
        self.y += 44.0;
    }

    /// A label over a line as long as the fault, in the first lane that has room. Repeats of a fault that begin
    /// under its label share that label.
    fn fault_labels(&mut self, is_here: impl Fn(&Mark) -> bool) {
        let mut groups: Vec<(String, Vec<Area>)> = Vec::new();
        let right = |label: &str, lines: &[Area]| {
            lines.iter().map(|line| line.x + line.width).fold(lines[0].x + width_of(label) + 4.0, f64::max)
        };
        for mark in self.chart.faults.iter().filter(|mark| is_here(mark)) {
            let label = mark.card.map_or(mark.label.into(), |card| format!("GPU {card}: {}", mark.label));
            let line = self.span(mark.from, mark.until, 0.0, 2.0);
            match groups.iter_mut().find(|(known, lines)| *known == label && line.x < right(known, lines)) {
                Some((_, lines)) => lines.push(line),
                None => groups.push((label, vec![line])),
            }
        }
        let mut lanes = Lanes::default();
        let left = |label: &str, lines: &[Area]| lines[0].x.min(WIDTH - GAP - width_of(label));
        let places: Vec<f64> = groups
            .iter()
            .map(|(label, lines)| lanes.place(left(label, lines), right(label, lines)))
            .collect();
        self.y += LANE * lanes.count();
        // The first lane is the one next to the GPUs.
        for ((label, lines), lane) in groups.into_iter().zip(places) {
            let bottom = self.y - LANE * lane;
            self.labels.text(left(&label, &lines), bottom - 12.0, "ink", &label);
            lines.into_iter().for_each(|line| self.faults.rect(Area { y: bottom - 2.0, ..line }, "ink"));
        }
    }

    fn host(&mut self, host: usize, gpus: u32) {
        self.fault_labels(|mark| mark.hosts.contains(&host));
        let (top, height) = (self.y, ROW * f64::from(gpus.max(1)));
        let row_top = |card: u32| top + ROW * f64::from(card);
        self.labels.text(MARGIN, top + ROW / 2.0, "host", &Host(host).to_string());
        for card in 0..gpus {
            self.rows.rect(self.span(0, self.chart.end, row_top(card) + 1.0, ROW - 2.0), "row");
            self.labels.text(LEFT - 14.0, row_top(card) + ROW / 2.0, "quiet middle", &card.to_string());
        }
        for holding in self.chart.holdings.iter().filter(|holding| holding.host == host) {
            self.bar(
                &holding.bar,
                row_top(holding.first_card) + 1.0,
                ROW * holding.cards as f64 - 2.0,
                false,
            );
        }
        for mark in
            self.chart.faults.iter().filter(|mark| mark.hosts.is_empty() || mark.hosts.contains(&host))
        {
            let (y, height) = mark.card.map_or((top, height), |card| (row_top(card as u32), ROW));
            let area = self.span(mark.from, mark.until, y, height);
            self.faults.rect(area, "tint");
            if !mark.hosts.is_empty() {
                self.faults.rect(area, "hatch");
            }
            if mark.from == mark.until {
                self.faults.rect(area, "ink");
            }
        }
        self.y += height + GAP;
    }

    fn bar(&mut self, bar: &Bar, y: f64, height: f64, is_wait: bool) {
        let Bar { name, user, from, until } = *bar;
        let mut area = self.span(from, until, y, height);
        // A hair between one holder and the next.
        area.width -= 1.0;
        let tip = format!("{name} ({user}), {:.1} s to {:.1} s", from as f64 / 1000.0, until as f64 / 1000.0);
        let colour = self.colour(user);
        self.bars.bar(area, colour, is_wait, &tip);
        let room = area.width - 8.0;
        let label = Some(format!("{name} · {user}")).filter(|both| width_of(both) <= room);
        let label = label.unwrap_or_else(|| shortened(name, room));
        if width_of(&label) <= room && label != "…" {
            self.labels.text(area.x + 5.0, y + height / 2.0, if is_wait { "" } else { "holder" }, &label);
        }
    }

    fn waits(&mut self) {
        let mut lanes = Lanes::default();
        for bar in &self.chart.waits {
            let lane = lanes.place(self.x(bar.from), self.x(bar.until));
            self.bar(bar, self.y + ROW * lane + 3.0, ROW - 6.0, true);
        }
        if !self.chart.waits.is_empty() {
            self.labels.text(MARGIN, self.y + ROW / 2.0, "host", "waiting");
            self.y += ROW * lanes.count() + GAP;
        }
    }

    fn axis(&mut self, top: f64) {
        let seconds = self.chart.end / 1000;
        let clock_steps = [1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21_600, 43_200];
        let step = clock_steps.into_iter().find(|step| seconds / step <= MOST_TICKS);
        let step = step.unwrap_or(seconds.div_ceil(MOST_TICKS).next_multiple_of(86_400));
        let units = [(86_400, "d"), (3600, "h"), (60, "min")];
        let (unit, symbol) = units.into_iter().find(|(unit, _)| step >= *unit).unwrap_or((1, "s"));
        for tick in (0..=seconds).step_by(step as usize) {
            let x = self.x(tick * 1000);
            self.rows.rect(Area { x: x - 0.5, y: top, width: 1.0, height: self.y - top - 4.0 }, "grid");
            self.labels.text(x, self.y + 6.0, "quiet middle", &format!("{} {symbol}", tick / unit));
        }
        self.y += 34.0;
    }

    fn legend(&mut self) {
        let mut x = LEFT;
        for user in &self.chart.users {
            let (swatch, colour) = (self.legend_entry(&mut x, user), self.colour(user));
            self.bars.bar(swatch, colour, false, user);
        }
        if !self.chart.waits.is_empty() {
            let swatch = self.legend_entry(&mut x, "asked for, not yet granted");
            self.bars.bar(swatch, COLOURS[COLOURS.len() - 1], true, "waiting");
        }
        if !self.chart.faults.is_empty() {
            let swatch = self.legend_entry(&mut x, "fault");
            ["tint", "hatch"].into_iter().for_each(|class| self.faults.rect(swatch, class));
        }
    }

    /// Writes the words, and returns the place for their swatch.
    fn legend_entry(&mut self, x: &mut f64, words: &str) -> Area {
        let words = shortened(words, 200.0);
        if *x + 24.0 + width_of(&words) > RIGHT {
            (*x, self.y) = (LEFT, self.y + ROW);
        }
        let swatch = Area { x: *x, y: self.y - 7.0, width: 18.0, height: 14.0 };
        self.labels.text(*x + 24.0, self.y, "", &words);
        *x += 44.0 + width_of(&words);
        swatch
    }
}

/// Stacks spans so that none overlap. Holds how far each lane is filled.
#[derive(Default)]
struct Lanes(Vec<f64>);

impl Lanes {
    fn place(&mut self, left: f64, right: f64) -> f64 {
        let lane = self.0.iter().position(|&filled| filled <= left).unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(lane + 1), 0.0);
        self.0[lane] = right;
        lane as f64
    }

    fn count(&self) -> f64 {
        self.0.len() as f64
    }
}
