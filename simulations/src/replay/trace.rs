//! Reading a trace: a table of jobs, clean or as a spreadsheet saves it.

use std::collections::BTreeMap;

use gpushare_crdt::limits::SECONDS;
use unicode_normalization::UnicodeNormalization;

use super::number::Notation;
use crate::text::quoted;

const COLUMNS: [&str; 5] = ["job", "user", "submit_s", "duration_s", "gpus"];
/// The header is looked for in this many rows.
const TITLE_ROWS: usize = 100;
/// Late enough for Unix times.
const LATEST_SUBMIT_S: u64 = 10_000_000_000;
const MOST_GPUS: u64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    /// Where its row begins in the file, from 1.
    pub line: usize,
    pub name: String,
    pub user: String,
    pub submit_s: u64,
    pub duration_s: u64,
    pub gpus: u32,
}

struct Row {
    line: usize,
    cells: csv::StringRecord,
}

struct Header {
    line: usize,
    delimiter: u8,
    /// Where each of [`COLUMNS`] is.
    places: [usize; 5],
    /// Up to the last column that has a heading.
    width: usize,
}

/// The jobs in order of submission, ties in the order of the file. `text` is from [`crate::text::decode`].
pub fn parse(text: &str) -> Result<Vec<Job>, String> {
    let header = find_header(text)?;
    let rows: Vec<Row> = rows(text, header.delimiter)
        .filter(|row| row.line > header.line && !row.is_remark() && !header.is_repeated_in(row))
        .collect();
    let numbers = rows.iter().flat_map(|row| header.places[2..].iter().map(|&place| row.cell(place)));
    let notation = Notation::of(numbers, header.delimiter == b',');

    let mut jobs = Vec::new();
    let mut lines_by_name = BTreeMap::new();
    for row in &rows {
        let job = header.job_in(row, notation).map_err(|problem| format!("line {}: {problem}", row.line))?;
        if let Some(first) = lines_by_name.insert(job.name.clone(), job.line) {
            let name = quoted(&job.name);
            return Err(format!(
                "line {}: job {name} is also on line {first}; rename or delete one",
                job.line
            ));
        }
        jobs.push(job);
    }
    if jobs.is_empty() {
        return Err(format!(
            "there are no jobs below the header on line {}; add a row for each",
            header.line
        ));
    }
    jobs.sort_by_key(|job| job.submit_s);
    Ok(jobs)
}

/// A warning if two users' names differ only in case, accents or punctuation. Accounts may, so they stay two.
pub fn lookalike_users(jobs: &[Job]) -> Option<String> {
    let mut first_seen = BTreeMap::new();
    jobs.iter().find_map(|job| {
        let letters: String =
            job.user.nfkd().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let first: &Job = first_seen.entry(letters).or_insert(job);
        (first.user != job.user).then(|| {
            let [one, other] = [first, job].map(|job| format!("{} on line {}", quoted(&job.user), job.line));
            format!("{one} and {other} count as two users; if they are one, spell them alike")
        })
    })
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    // Text that is in memory, in rows of any length, gives no errors.
    reader.into_records().flatten().map(|cells| {
        // A record's position is that of the blank lines before it.
        let (line, byte) = cells.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        Row { line: line + text.as_bytes()[byte..].iter().take_while(|&&byte| byte == b'\n').count(), cells }
    })
}

/// The row that names the most columns, under whichever delimiter shows that.
fn find_header(text: &str) -> Result<Header, String> {
    let declared = text.trim_start_matches('"').strip_prefix("sep=").and_then(|rest| rest.bytes().next());
    let delimiters = declared.filter(u8::is_ascii).into_iter().chain(*b",;\t|");
    let candidates =
        delimiters.flat_map(|mark| rows(text, mark).take(TITLE_ROWS).map(move |row| (mark, row)));
    let missing = |row: &Row| COLUMNS.iter().filter(|column| row.places_of(column).is_empty()).count();
    let wanted = COLUMNS.join(",");
    let Some((delimiter, row)) =
        candidates.min_by_key(|(_, row)| missing(row)).filter(|(_, row)| missing(row) < COLUMNS.len())
    else {
        return Err(format!("there is no header; begin the file with the line {wanted}"));
    };
    let (line, mut places) = (row.line, [0; 5]);
    for (place, column) in places.iter_mut().zip(COLUMNS) {
        *place = match row.places_of(column)[..] {
            [only] => only,
            [] => return Err(format!("line {line}: the header has no column `{column}`; it needs {wanted}")),
            _ => return Err(format!("line {line}: more than one column is `{column}`; rename the others")),
        };
    }
    Ok(Header { line, delimiter, places, width: row.width() })
}

impl Row {
    fn cell(&self, place: usize) -> &str {
        let cell = self.cells.get(place).unwrap_or_default().trim();
        // Quotes after a space are not the CSV reader's to remove, and `="007"` is how Excel is made to keep text.
        let bare =
            cell.strip_prefix("=\"").or(cell.strip_prefix('"')).and_then(|cell| cell.strip_suffix('"'));
        bare.filter(|bare| !bare.contains('"')).unwrap_or(cell)
    }

    fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&place| !self.cell(place).is_empty()).map_or(0, |last| last + 1)
    }

    fn is_remark(&self) -> bool {
        let has_number = self.cells.iter().skip(1).any(|cell| cell.contains(|c: char| c.is_ascii_digit()));
        self.width() == 0 || (self.cell(0).starts_with(['#', '`']) && !has_number)
    }

    fn places_of(&self, column: &str) -> Vec<usize> {
        (0..self.cells.len()).filter(|&place| is_heading(self.cell(place), column)).collect()
    }
}

/// `Submit (s)` is `submit_s`.
fn is_heading(cell: &str, column: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        text.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase())
    }
    letters(cell).eq(letters(column))
}

impl Header {
    /// As where files were joined end to end.
    fn is_repeated_in(&self, row: &Row) -> bool {
        self.places.iter().zip(COLUMNS).all(|(&place, column)| is_heading(row.cell(place), column))
    }

    fn job_in(&self, row: &Row, notation: Notation) -> Result<Job, String> {
        if row.width() > self.width {
            return Err(format!(
                "{} is under no heading; give its column one, or quote the cell that has {} in it",
                quoted(row.cell(row.width() - 1)),
                quoted(&char::from(self.delimiter).to_string())
            ));
        }
        let text = |column: usize| match row.cell(self.places[column]) {
            "" if row.cells.iter().any(|cell| cell.contains('\n')) => {
                Err(format!("{} is missing; close the quote that runs on to the next line", COLUMNS[column]))
            }
            "" => Err(format!("{} is empty; fill it in, or delete the row", COLUMNS[column])),
            text => Ok(text),
        };
        let number = |column: usize, most: u64| {
            let text = text(column)?;
            let number = notation.whole(text).and_then(|number| match number <= most {
                true => Ok(number),
                false => Err(format!("is above the limit of {most}; check its unit")),
            });
            number.map_err(|problem| format!("{} {} {problem}", COLUMNS[column], quoted(text)))
        };
        Ok(Job {
            line: row.line,
            name: text(0)?.into(),
            user: text(1)?.into(),
            submit_s: number(2, LATEST_SUBMIT_S)?,
            duration_s: number(3, SECONDS)?,
            gpus: number(4, MOST_GPUS)? as u32,
        })
    }
}
