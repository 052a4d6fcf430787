//! Quantities in plain words, for messages and tables, and text that is safe to show.

use std::fmt::Write;

/// `1 GPU`, `2 GPUs`.
pub fn count(n: impl Into<u64>, noun: &str) -> String {
    match n.into() {
        1 => format!("1 {noun}"),
        n => format!("{n} {noun}s"),
    }
}

/// `a`, `a and b`, `a, b, c and 4 more`.
pub fn list(names: &[impl AsRef<str>]) -> String {
    joined(names, "and")
}

/// `a or b`.
pub fn choice(names: &[impl AsRef<str>]) -> String {
    joined(names, "or")
}

fn joined(names: &[impl AsRef<str>], conjunction: &str) -> String {
    const SHOWN: usize = 4;
    let names: Vec<&str> = names.iter().map(AsRef::as_ref).collect();
    match names.as_slice() {
        [] => String::new(),
        [only] => (*only).into(),
        [first @ .., last] if names.len() <= SHOWN => format!("{} {conjunction} {last}", first.join(", ")),
        _ => format!("{} {conjunction} {} more", names[..SHOWN - 1].join(", "), names.len() - (SHOWN - 1)),
    }
}

/// `512 MiB`, `24 GiB`, `79.6 GiB`.
pub fn size(mib: u64) -> String {
    match mib {
        ..1024 => format!("{mib} MiB"),
        _ if mib.is_multiple_of(1024) => format!("{} GiB", mib / 1024),
        _ => format!("{:.1} GiB", mib as f64 / 1024.0),
    }
}

/// `90s` is `1m30s`. Exact, and in a form that `--for` reads.
pub fn duration(seconds: u64) -> String {
    let parts =
        [(seconds / 86_400, 'd'), (seconds / 3600 % 24, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
    let text: String = parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
    if text.is_empty() { "0s".into() } else { text }
}

/// To the nearest of its two largest units: `3h59m`, `2d4h`, `45s`.
pub fn roughly(seconds: u64) -> String {
    let step = match seconds {
        ..600 => 1,
        600..86_400 => 60,
        _ => 3600,
    };
    duration(seconds.saturating_add(step / 2) / step * step)
}

/// `0,1` or `0-3,6`, as `--host` reads them.
pub fn indices(indices: impl IntoIterator<Item = u32>) -> String {
    let mut indices: Vec<u32> = indices.into_iter().collect();
    indices.sort_unstable();
    let run = |run: &[u32]| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(u32::to_string).collect::<Vec<_>>().join(","),
    };
    indices.chunk_by(|a, b| a.checked_add(1) == Some(*b)).map(run).collect::<Vec<_>>().join(",")
}

/// `gpu03:0,1,gpu04:2`.
pub fn gpu_list(gpus: &[crate::HeldGpu]) -> String {
    let hosts = gpus.chunk_by(|a, b| a.host == b.host);
    let hosts = hosts.map(|gpus| format!("{}:{}", gpus[0].host, indices(gpus.iter().map(|gpu| gpu.index))));
    hosts.collect::<Vec<_>>().join(",")
}

/// Whether `model` is part of `name`, ignoring case, spaces and dashes, without splitting a number or
/// starting inside a word: `a40` is not an A4000, and `h200` is not a GH200.
pub fn is_model(model: &str, name: &str) -> bool {
    let name = name.as_bytes();
    let same_kind = |a: u8, b: u8| {
        (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
    };
    (0..name.len()).filter(|&start| start == 0 || !same_kind(name[start - 1], name[start])).any(|start| {
        let mut rest = name[start..].iter().copied().peekable();
        let mut last = None;
        let matches = model.bytes().filter(|byte| !b" -_".contains(byte)).all(|wanted| {
            last = rest.find(|byte| !b" -_".contains(byte));
            last.is_some_and(|byte| byte.eq_ignore_ascii_case(&wanted))
        });
        matches
            && last
                .is_some_and(|last| !(last.is_ascii_digit() && rest.peek().is_some_and(u8::is_ascii_digit)))
    })
}

/// What a terminal would obey, or what reorders or breaks the text around it.
pub fn is_harmful(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The same value. JSON only requires the first 32 control characters to be escaped.
pub fn harmless_json(json: String) -> String {
    if json.bytes().all(|byte| byte < 0x7f) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, c| {
        let _ =
            if is_harmful(c) { write!(escaped, "\\u{:04x}", u32::from(c)) } else { escaped.write_char(c) };
        escaped
    })
}

/// A key that sorts runs of digits by their value.
pub fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let name = name.to_ascii_lowercase();
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| match run {
        [b'0'..=b'9', ..] => {
            let digits: Vec<u8> = run.iter().copied().skip_while(|&digit| digit == b'0').collect();
            (digits.len(), digits)
        }
        _ => (usize::MAX, run.to_vec()),
    })
    .collect()
}

/// How much of a wrong input is quoted back.
const QUOTED_CHARS: usize = 60;

/// For a failure, which stays short whatever was typed.
pub fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS) {
        Some((cut, _)) => format!("`{}…`", &text[..cut]),
        None if text.is_empty() => "an empty value".into(),
        None => format!("`{text}`"),
    }
}

/// What JSON calls a state, or the kind of a reason.
pub fn json_name(value: &impl serde::Serialize) -> String {
    let json = serde_json::to_value(value).unwrap_or_default();
    json.get("kind").unwrap_or(&json).as_str().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_of_cards_are_ranges() {
        assert_eq!(indices([1, 0]), "0,1");
        assert_eq!(indices([0, 1, 2, 3, 6]), "0-3,6");
    }

    #[test]
    fn quantities_read_as_people_say_them() {
        assert_eq!([count(1u32, "GPU"), count(0u32, "GPU")], ["1 GPU", "0 GPUs"]);
        assert_eq!([size(512), size(24_576), size(81_559)], ["512 MiB", "24 GiB", "79.6 GiB"]);
        assert_eq!([duration(0), duration(90), duration(90_000)], ["0s", "1m30s", "1d1h"]);
        assert_eq!(list(&["a", "b", "c"]), "a, b and c");
        assert_eq!(list(&["a", "b", "c", "d", "e"]), "a, b, c and 2 more");
    }

    #[test]
    fn names_sort_as_people_count() {
        let mut names = ["gpu10", "Gpu2", "alpha", "gpu03", "gpu"];
        names.sort_by_key(|name| natural_order(name));
        assert_eq!(names, ["alpha", "gpu", "Gpu2", "gpu03", "gpu10"]);
    }
}
