//! Asking before an act that cannot be undone.

use std::io::{self, BufRead, IsTerminal, Read};

use gpushare_api::{Failure, FailureKind};

use crate::output;

/// More than anything that is asked for.
const LINE_BYTES: u64 = 8192;

pub fn typed_line() -> Option<String> {
    io::stdin().lock().take(LINE_BYTES).lines().next()?.ok()
}

/// `stakes` is why a script must say `--yes`.
pub fn confirm(question: &str, stakes: &str) -> Result<(), Failure> {
    if !io::stdin().is_terminal() {
        return Err(FailureKind::Invalid
            .because(format!("{stakes}, and there is no terminal to ask on"), "add --yes"));
    }
    output::tell(format!("{question} [y/N]"));
    let answer = typed_line().unwrap_or_default();
    match answer.trim().to_lowercase().as_str() {
        "y" | "yes" => Ok(()),
        _ => Err(FailureKind::Failed.because("nothing was changed", "answer y, or add --yes")),
    }
}
