//! Aligned columns that fit the terminal.

use std::borrow::Cow;

use super::{Line, style};

const GAP: usize = 2;
const LABEL: usize = 11;
const SPACES: &str = "                                ";
/// A column is never squeezed below this; past that, lines wrap.
const NARROWEST: usize = 10;

#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
    /// Free text, which is cut when the terminal is too narrow.
    Elastic(&'static str),
}

enum Row {
    Cells(Vec<Line>),
    /// A line of its own, outside the columns.
    Across(Line),
}

/// A column with nothing in it is left out.
pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Row>,
}

impl Table {
    pub fn new(columns: impl Into<Vec<Column>>) -> Self {
        Self { columns: columns.into(), rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl Into<Vec<Line>>) {
        self.rows.push(Row::Cells(cells.into()));
    }

    pub fn across(&mut self, line: Line) {
        self.rows.push(Row::Across(line));
    }

    pub fn lines(self, room: Option<usize>) -> Vec<Line> {
        let widths = self.widths(room);
        let titles = self.columns.iter().map(|column| Line::styled(column.title(), style::FAINT)).collect();
        let heading = widths.iter().any(|width| *width > 0).then_some(Row::Cells(titles));
        let lay_out = |row| match row {
            Row::Cells(cells) => vec![align(cells, &self.columns, &widths)],
            Row::Across(line) => line.wrapped(room, GAP),
        };
        heading.into_iter().chain(self.rows).flat_map(lay_out).collect()
    }

    fn widths(&self, room: Option<usize>) -> Vec<usize> {
        let mut widths = vec![0; self.columns.len()];
        for row in &self.rows {
            let Row::Cells(cells) = row else { continue };
            for ((width, cell), column) in widths.iter_mut().zip(cells).zip(&self.columns) {
                if !cell.is_empty() {
                    *width = cell.width().max(column.title().len()).max(*width);
                }
            }
        }
        let total = widths.iter().filter(|width| **width > 0).map(|width| width + GAP).sum::<usize>();
        for _ in 0..room.map_or(0, |room| total.saturating_sub(room.saturating_add(GAP))) {
            let elastic =
                widths.iter_mut().zip(&self.columns).filter(|(_, c)| matches!(c, Column::Elastic(_)));
            match elastic.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}

impl Column {
    fn title(self) -> &'static str {
        let (Self::Left(title) | Self::Right(title) | Self::Elastic(title)) = self;
        title
    }
}

fn align(cells: Vec<Line>, columns: &[Column], widths: &[usize]) -> Line {
    let mut line = Line::default();
    // Spaces are written only in front of something, so that no line ends in them.
    let mut owed = 0;
    for ((cell, column), &width) in cells.into_iter().zip(columns).zip(widths).filter(|(_, w)| **w > 0) {
        let cell = cell.cut_to(width);
        let spare = width.saturating_sub(cell.width());
        let (before, after) = if matches!(column, Column::Right(_)) { (spare, 0) } else { (0, spare) };
        owed += before;
        if !cell.is_empty() {
            line = line
                .and(SPACES.get(..owed).map_or_else(|| " ".repeat(owed).into(), Cow::Borrowed))
                .join(cell);
            owed = 0;
        }
        owed += after + GAP;
    }
    line
}

/// A label and a value on each line, without those whose value is not known.
pub fn fields(indent: usize, fields: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Vec<Line> {
    let room = super::width();
    let lines = |(label, value): (&str, Option<String>)| {
        let line =
            Line::styled(format!("{:indent$}{:<LABEL$}", "", format!("{label} ")), style::FAINT).and(value?);
        Some(line.wrapped(room, indent + LABEL))
    };
    fields.into_iter().filter_map(lines).flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(room: Option<usize>) -> String {
        let mut table = Table::new([
            Column::Left("WHO"),
            Column::Left("NAME"),
            Column::Right("N"),
            Column::Elastic("NOTE"),
        ]);
        table.row(["学习", "", "7", "a note that goes on and on"].map(Line::from));
        table.row(["alice", "", "100", ""].map(Line::from));
        table.lines(room).iter().map(|line| line.render(false)).collect()
    }

    #[test]
    fn columns_align_and_free_text_is_cut_only_for_a_terminal() {
        assert_eq!(shown(None), "WHO      N  NOTE\n学习     7  a note that goes on and on\nalice  100\n");
        assert_eq!(shown(Some(24)), "WHO      N  NOTE\n学习     7  a note that…\nalice  100\n");
    }
}
