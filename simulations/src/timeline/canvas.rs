//! SVG shapes and text, and how they look.

use unicode_width::UnicodeWidthChar;

/// It has a background of its own, so it is readable also where the page's theme is not the system's.
const STYLE: &str = "\
text{font:12px -apple-system,'Segoe UI',Helvetica,Arial,sans-serif;fill:#1f2328}
.page{fill:#fff;stroke:#d1d9e0}.row{fill:#f0f3f6}.grid{fill:#818b98;opacity:.25}
.title{font-size:17px;font-weight:600}.host{font-weight:600}.quiet{fill:#59636e}.middle{text-anchor:middle}
.ink{fill:#cf222e}.tint{fill:#e5323f;opacity:.1}.hatch{fill:url(#hatch);opacity:.5}
.holder{fill:#1f2328;font-weight:600}.wait{fill-opacity:.2;stroke-width:1.5;stroke-dasharray:4 2}
@media (prefers-color-scheme:dark){
text{fill:#f0f6fc}.page{fill:#0d1117;stroke:#3d444d}.row{fill:#1a202a}.quiet{fill:#9198a1}.ink{fill:#ff7b72}
}";
/// A generous average for a column of 12 px text.
const CHARACTER_WIDTH: f64 = 7.0;

#[derive(Clone, Copy)]
pub struct Area {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

/// Later shapes lie over earlier ones.
#[derive(Default)]
pub struct Layer(String);

impl Layer {
    pub fn rect(&mut self, area: Area, class: &str) {
        self.0 += &format!("<rect class=\"{class}\" {}/>\n", area.attributes());
    }

    /// `tip` is shown under the pointer.
    pub fn bar(&mut self, area: Area, colour: &str, is_outline: bool, tip: &str) {
        let outline = if is_outline { format!(" class=\"wait\" stroke=\"{colour}\"") } else { String::new() };
        let (place, tip) = (area.attributes(), escaped(tip));
        self.0 += &format!("<rect {place} rx=\"3\" fill=\"{colour}\"{outline}><title>{tip}</title></rect>\n");
    }

    /// `y` is the middle of the line.
    pub fn text(&mut self, x: f64, y: f64, class: &str, text: &str) {
        self.0 +=
            &format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{:.1}\">{}</text>\n", y + 4.0, escaped(text));
    }
}

impl Area {
    fn attributes(self) -> String {
        let Self { x, y, width, height } = self;
        format!("x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\"")
    }
}

pub fn document(title: &str, width: f64, height: f64, layers: [Layer; 4]) -> String {
    let (title, body) = (escaped(title), layers.map(|layer| layer.0).concat());
    let page = Area { x: 0.5, y: 0.5, width: width - 1.0, height: height - 1.0 }.attributes();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img">
<title>{title}</title>
<style>
{STYLE}
</style>
<pattern id="hatch" width="8" height="8" patternUnits="userSpaceOnUse">
<path fill="#e5323f" d="M0 0h1L0 1zM7 0h1v1L1 8H0V7zM8 7v1H7z"/>
</pattern>
<rect class="page" {page} rx="8"/>
{body}</svg>
"##
    )
}

pub fn width_of(text: &str) -> f64 {
    text.chars().map(|c| c.width().unwrap_or(1)).sum::<usize>() as f64 * CHARACTER_WIDTH
}

/// The text, cut short if it is wider than `room`.
pub fn shortened(text: &str, room: f64) -> String {
    if width_of(text) <= room {
        return text.into();
    }
    let mut used = width_of("…");
    let fits = |c: &char| {
        used += width_of(c.encode_utf8(&mut [0; 4]));
        used <= room
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

fn escaped(text: &str) -> String {
    // XML has no way to write most control characters.
    let text = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
