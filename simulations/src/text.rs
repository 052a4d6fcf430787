//! Reading a file as editors and spreadsheets save it, and showing its text safely.

use std::{fs::File, io::Read, path::Path};

/// The largest trace or scenario: about two million jobs.
pub const FILE_BYTES: u64 = 64 * 1024 * 1024;
/// The most of one name or value that a message repeats.
const QUOTED_CHARS: usize = 60;

pub fn read(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read it: {error}"))?;
    if bytes.len() as u64 > FILE_BYTES {
        return Err(format!("it is larger than the limit of {} MiB; split it", FILE_BYTES >> 20));
    }
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err("it is a workbook or an archive; save it as CSV or plain text".into());
    }
    Ok(decode(&bytes))
}

/// Reads UTF-8 or UTF-16, and ends every line with `\n`. Anything else is taken as Latin-1, which keeps
/// different names different.
pub fn decode(bytes: &[u8]) -> String {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => utf16(u16::from_be_bytes),
        _ => str::from_utf8(bytes)
            .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from),
    };
    text.trim_start_matches('\u{feff}').trim_end_matches('\x1a').replace("\r\n", "\n").replace('\r', "\n")
}

/// Lines that may hold a user's text, with nothing in them that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}

/// A user's text for a one-line message.
pub fn quoted(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars().take(QUOTED_CHARS) {
        match c {
            '\'' | '"' | '\\' => shown.push(c),
            _ => shown.extend(c.escape_debug()),
        }
    }
    format!("`{shown}{}`", if text.chars().nth(QUOTED_CHARS).is_some() { "…" } else { "" })
}
