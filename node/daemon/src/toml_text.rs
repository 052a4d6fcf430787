//! TOML as people save it and get it wrong, for a host's configuration and for the lab's policy.

use gpushare_api::{Failure, parse::decode_text};

/// In any usual encoding and with any line ends, and without the odd spaces that pasting brings.
pub fn tidy(bytes: &[u8]) -> String {
    decode_text(bytes).replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ")
}

/// From 1.
pub fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

pub fn on_line(line: usize, failure: Failure) -> Failure {
    failure.about(format_args!("line {line}"))
}

/// The key and the value, if the line has both.
pub fn assignment(line: &str) -> Option<(&str, &str)> {
    line.split_once('=').map(|(key, value)| (key.trim(), value.split('#').next().unwrap_or_default().trim()))
}

/// What to do about a line that is not TOML, where that is the same in every file.
pub fn usual_hint(line: &str, error: &str) -> Option<String> {
    match assignment(line) {
        _ if line.contains(['“', '”', '‘', '’']) => Some("use plain \" quotes".into()),
        _ if error.contains("duplicate") => Some("it is also further up, so keep one of them".into()),
        Some((key, value)) if ["true", "false"].contains(&value.to_lowercase().as_str()) => {
            (value != value.to_lowercase()).then(|| format!("write {key} = {}", value.to_lowercase()))
        }
        _ => None,
    }
}
