//! Shows on standard error that long work is going on.

use std::{
    io::{IsTerminal, stderr},
    time::{Duration, Instant},
};

pub struct Progress {
    last_shown: Instant,
    /// On a terminal one line is rewritten. Elsewhere lines are added, and less often.
    is_terminal: bool,
    has_line: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { last_shown: Instant::now(), is_terminal: stderr().is_terminal(), has_line: false }
    }

    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.last_shown.elapsed() >= Duration::from_millis(if self.is_terminal { 250 } else { 5000 }) {
            self.last_shown = Instant::now();
            self.has_line = self.is_terminal;
            if self.is_terminal { eprint!("\r{}\x1b[K", text()) } else { eprintln!("{}", text()) }
        }
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.has_line) {
            eprint!("\r\x1b[K");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
