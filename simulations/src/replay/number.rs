//! Whole numbers as spreadsheets in different countries write them.

/// Marks that group digits and never begin a fraction.
const SPACERS: [char; 7] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’', '_'];
const NOT_WHOLE: &str = "is not a whole number; round it";

/// Which of `.` and `,` begins a fraction in one file, as far as its numbers show.
#[derive(Clone, Copy, Debug)]
pub struct Notation {
    decimal_mark: Option<char>,
    /// A locale that separates cells with commas does not begin fractions with them.
    commas_separate_cells: bool,
}

impl Notation {
    pub fn of<'a>(numbers: impl Iterator<Item = &'a str>, commas_separate_cells: bool) -> Self {
        let mut marks = numbers.filter_map(|text| match (split(text, '.'), split(text, ',')) {
            (Some(_), None) => Some('.'),
            (None, Some(_)) => Some(','),
            _ => None,
        });
        let decimal_mark = marks.next().filter(|&first| marks.all(|mark| mark == first));
        Self { decimal_mark, commas_separate_cells }
    }

    /// The error completes a sentence that names the value.
    pub fn whole(self, text: &str) -> Result<u64, String> {
        let (digits, fraction) = match (split(text, '.'), split(text, ','), self.decimal_mark) {
            (Some(one), Some(other), _) if one == other => one,
            (Some(only), None, _) | (None, Some(only), _) => only,
            (Some(pointed), _, Some('.')) => pointed,
            (_, Some(with_comma), Some(_)) => with_comma,
            (Some(pointed), _, None) if self.commas_separate_cells && text.contains(',') => pointed,
            (Some(_), Some(_), None) => {
                let (plain, decimal) = (text.replace(['.', ','], ""), text.replace(',', "."));
                return Err(format!(
                    "could mean {plain} or the fraction {decimal}; save whole numbers without separators"
                ));
            }
            (None, None, _) => return unusual(text).map_err(String::from),
        };
        if fraction.bytes().any(|digit| digit != b'0') {
            return Err(NOT_WHOLE.into());
        }
        // Too many digits is for the caller's limit to refuse.
        Ok(digits.parse().unwrap_or(u64::MAX))
    }
}

/// The digits before and after the decimal mark, if the text is a number in that notation.
fn split(text: &str, decimal_mark: char) -> Option<(String, &str)> {
    let text = text.strip_prefix(['+', '\'']).unwrap_or(text);
    let (whole, fraction) = text.split_once(decimal_mark).unwrap_or((text, ""));
    let groups: Vec<&str> = whole.split(|c| matches!(c, '.' | ',') || SPACERS.contains(&c)).collect();
    let is_grouped_well = match groups[..] {
        [only] => !only.is_empty(),
        // India groups by two, above the thousands.
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        [] => false,
    };
    let digits = groups.concat();
    (is_grouped_well && digits.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()))
        .then_some((digits, fraction))
}

/// With an exponent, such as `3.6E+03`, or no count at all.
fn unusual(text: &str) -> Result<u64, &'static str> {
    match text.replace(',', ".").replace('−', "-").parse::<f64>() {
        Ok(number) if number.is_finite() && number < 0.0 => Err("is negative; give 0 or more"),
        Ok(number) if number.is_finite() && number.fract() == 0.0 => Ok(number as u64),
        Ok(number) if number.is_finite() => Err(NOT_WHOLE),
        _ => Err("is not a number; write a whole one, such as 12"),
    }
}
