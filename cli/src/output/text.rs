//! Styled text that is harmless by construction: no way into a [`Line`] skips the escaping.

use std::{fmt::Write, mem};

use anstyle::Style;
pub(super) use gpushare_api::words::{harmless_json, is_harmful};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub mod style {
    use anstyle::{AnsiColor, Style};

    pub const PLAIN: Style = Style::new();
    pub const STRONG: Style = Style::new().bold();
    pub const FAINT: Style = Style::new().dimmed();
    pub const GOOD: Style = AnsiColor::Green.on_default();
    pub const TAKEN: Style = AnsiColor::Cyan.on_default();
    pub const NOTICE: Style = AnsiColor::Yellow.on_default();
    pub const BAD: Style = AnsiColor::Red.on_default();
}

/// One line, or one cell of a table.
#[derive(Clone, Debug, Default)]
pub struct Line(Vec<(String, Style)>);

impl Line {
    pub fn styled(text: impl AsRef<str>, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub fn with(mut self, text: impl AsRef<str>, style: Style) -> Self {
        match (text.as_ref(), self.0.last_mut()) {
            ("", _) => {}
            (text, Some((last, its_style))) if style.is_plain() && its_style.is_plain() => {
                push_harmless(last, text)
            }
            (text, _) => {
                let mut span = String::new();
                push_harmless(&mut span, text);
                // Most cells have one span, and a vector would start with room for four.
                self.0.reserve_exact(usize::from(self.0.is_empty()));
                self.0.push((span, style));
            }
        }
        self
    }

    pub fn and(self, text: impl AsRef<str>) -> Self {
        self.with(text, style::PLAIN)
    }

    pub fn join(mut self, other: Self) -> Self {
        for (text, style) in other.0 {
            match self.0.last_mut() {
                Some((last, its_style)) if style.is_plain() && its_style.is_plain() => *last += &text,
                _ => self.0.push((text, style)),
            }
        }
        self
    }

    pub fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.0.iter().map(|(text, style)| (text.as_str(), *style))
    }

    pub fn text(&self) -> String {
        self.spans().map(|(text, _)| text).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(text, _)| if text.is_ascii() { text.len() } else { text.width() }).sum()
    }

    /// Ends in `…` if it had to be cut.
    pub fn cut_to(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let mut room = width.saturating_sub(1);
        let mut kept = Self::default();
        for (text, style) in self.0 {
            let mut fits =
                |c: char| room.checked_sub(c.width().unwrap_or(0)).map(|left| room = left).is_some();
            match text.char_indices().find(|(_, c)| !fits(*c)) {
                Some((cut, _)) => return kept.with(&text[..cut], style).with("…", style),
                None => kept.0.push((text, style)),
            }
        }
        kept
    }

    /// Broken between words to fit, with later lines indented. A word that is too long stays whole.
    pub fn wrapped(self, room: Option<usize>, indent: usize) -> Vec<Self> {
        let Some(room) = room.filter(|room| self.width() > *room) else { return vec![self] };
        let (mut lines, mut line) = (Vec::new(), Self::default());
        for (text, style) in &self.0 {
            for word in text.split_inclusive(' ') {
                if line.width() > indent && line.width() + word.trim_end().width() > room {
                    lines.push(mem::replace(&mut line, " ".repeat(indent).into()).trimmed());
                }
                line.0.push((word.into(), *style));
            }
        }
        lines.push(line);
        lines
    }

    fn trimmed(mut self) -> Self {
        if let Some((text, _)) = self.0.last_mut() {
            text.truncate(text.trim_end().len());
        }
        self
    }

    pub(super) fn render(&self, coloured: bool) -> String {
        let mut line = String::with_capacity(self.0.iter().map(|(text, _)| text.len()).sum::<usize>() + 1);
        for (text, style) in &self.0 {
            if coloured {
                let _ = write!(line, "{style}{text}{style:#}");
            } else {
                line += text;
            }
        }
        line + "\n"
    }
}

impl<T: AsRef<str>> From<T> for Line {
    fn from(text: T) -> Self {
        Self::default().and(text)
    }
}

fn push_harmless(shown: &mut String, text: &str) {
    if text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        return shown.push_str(text);
    }
    for c in text.chars() {
        if is_harmful(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\u{9b}\u{202e}\x7f é 学";

    #[test]
    fn control_and_bidi_characters_are_shown_and_not_obeyed() {
        assert_eq!(Line::from(HOSTILE).render(true), "a\\u{1b}[2J\\r\\n\\u{9b}\\u{202e}\\u{7f} é 学\n");
    }

    #[test]
    fn json_keeps_its_value() {
        let json = harmless_json(serde_json::to_string(HOSTILE).unwrap());
        assert!(!json.contains(is_harmful), "{json}");
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), HOSTILE);
    }

    #[test]
    fn wrapping_breaks_between_words() {
        let lines = Line::from("one two ").and("three unbreakable x").wrapped(Some(9), 2);
        let shown: String = lines.iter().map(|line| line.render(false)).collect();
        assert_eq!(shown, "one two\n  three\n  unbreakable\n  x\n");
    }

    #[test]
    fn cutting_counts_columns_on_the_screen() {
        assert_eq!(Line::from("学习").and("学习").cut_to(6).render(false), "学习…\n");
        assert_eq!(Line::from("abcdef").cut_to(6).render(false), "abcdef\n");
    }
}
