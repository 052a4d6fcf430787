//! What happened in a run, for a person to read.

use std::fmt;

/// A fault, for drawing.
#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    /// Empty for the whole lab.
    pub hosts: Vec<usize>,
    /// Only this card of the host.
    pub card: Option<usize>,
    pub label: &'static str,
    pub from: u64,
    pub until: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Story {
    /// The simulation's time at which the script began. Times are printed from it.
    pub began: u64,
    pub lines: Vec<(u64, String)>,
    pub marks: Vec<Mark>,
    /// Follows from the time, sender and size of every message, so that equal runs can be recognised.
    pub fingerprint: u64,
}

impl Story {
    pub fn new(began: u64) -> Self {
        Self { began, ..Self::default() }
    }

    pub fn tell(&mut self, at: u64, text: String) {
        self.lines.push((at, text));
    }

    pub fn fold_in(&mut self, at: u64, from: usize, bytes: usize) {
        for value in [at, from as u64, bytes as u64] {
            self.fingerprint = (self.fingerprint.rotate_left(7) ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        }
    }
}

impl fmt::Display for Story {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines
            .iter()
            .try_for_each(|(at, text)| writeln!(f, "{:9.3}  {text}", (at - self.began) as f64 / 1000.0))
    }
}
