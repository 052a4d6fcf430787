//! The race as an SVG: a bar for each median, and a line on to the 99th percentile, on a logarithmic scale.

use crate::{figures::time, race::Times, speed::ROWS};

const COLOURS: [&str; 3] = ["#0072b2", "#d55e00", "#999999"];
const LEFT: f64 = 230.0;
/// The axis starts at 0.1 ms.
const DECADE: f64 = 100.0;
const TICKS: [&str; 6] = ["0.1 ms", "1 ms", "10 ms", "100 ms", "1 s", "10 s"];
const TOP: usize = 40;
const BAR: usize = 15;
const GROUP: usize = 4 * BAR;

pub fn draw(series: [(&str, Times); 3]) -> String {
    let x = |millis: f64| LEFT + DECADE * (millis.log10() + 1.0).max(0.0);
    let bottom = TOP + GROUP * ROWS.len();
    let mut parts = vec![format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{}" font-family="sans-serif" font-size="12">
<title>Median times, with a line to the 99th percentile. Shorter is better.</title>
<rect width="100%" height="100%" fill="#fff"/>"##,
        bottom + 26
    )];
    for (decade, label) in TICKS.iter().enumerate() {
        let x = LEFT + DECADE * decade as f64;
        parts.push(format!(r##"<path d="M{x} {}V{bottom}" stroke="#ddd"/>"##, TOP - 6));
        parts.push(format!(r#"<text x="{x}" y="{}" text-anchor="middle">{label}</text>"#, bottom + 16));
    }
    for (row, what) in ROWS.iter().map(|row| row.what.replace('`', "")).enumerate() {
        let y = TOP + GROUP * row + 2 * BAR - 4;
        parts.push(format!(r#"<text x="{}" y="{y}" text-anchor="end">{what}</text>"#, LEFT - 10.0));
    }
    for (place, ((name, times), colour)) in series.iter().zip(COLOURS).enumerate() {
        let key = LEFT + 130.0 * place as f64;
        parts.push(format!(r#"<rect x="{key}" y="10" width="12" height="12" fill="{colour}"/>"#));
        parts.push(format!(r#"<text x="{}" y="20">{name}</text>"#, key + 18.0));
        for (row, spread) in times.iter().enumerate().filter_map(|(row, spread)| Some((row, (*spread)?))) {
            let (y, median, tail) = (TOP + GROUP * row + BAR * place, x(spread.median), x(spread.p99));
            parts.push(format!(
                r#"<path d="M{LEFT} {y}H{median:.0}v12H{LEFT}zM{median:.0} {}H{tail:.0}" fill="{colour}" stroke="{colour}"/>"#,
                y + 6
            ));
            parts.push(format!(
                r#"<text x="{:.0}" y="{}">{}</text>"#,
                tail + 6.0,
                y + 11,
                time(spread.median)
            ));
        }
    }
    parts.join("\n") + "\n</svg>\n"
}
