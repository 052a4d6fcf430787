//! The network: who can reach whom, and what it does to a message.

use std::collections::BTreeMap;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

/// The time that every message takes.
const LATENCY_MS: u64 = 1;

/// What happens to messages on every link. Delay differs from message to message, which reorders them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Weather {
    pub loss_percent: u32,
    pub duplicate_percent: u32,
    pub delay_ms: u64,
    /// One message in a hundred is held for up to this long.
    pub straggle_ms: u64,
}

impl std::fmt::Display for Weather {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { loss_percent, duplicate_percent, delay_ms, straggle_ms } = self;
        write!(
            f,
            "{loss_percent}% loss, {duplicate_percent}% duplicates, delay to {delay_ms} ms, stragglers to {straggle_ms} ms"
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub weather: Weather,
    /// One-way links that are cut, each with the number of faults that cut it.
    cuts: BTreeMap<(usize, usize), u32>,
    /// The side of a split that each host is on. Empty when there is none.
    pub sides: Vec<bool>,
}

impl Network {
    pub fn cut(&mut self, link: (usize, usize)) {
        *self.cuts.entry(link).or_default() += 1;
    }

    pub fn mend(&mut self, link: (usize, usize)) {
        if let Some(faults) = self.cuts.remove(&link).filter(|faults| *faults > 1) {
            self.cuts.insert(link, faults - 1);
        }
    }

    pub fn carries(&self, from: usize, to: usize) -> bool {
        self.sides.get(from) == self.sides.get(to) && !self.cuts.contains_key(&(from, to))
    }

    pub fn is_calm(&self) -> bool {
        self.cuts.is_empty() && self.sides.is_empty() && self.weather == Weather::default()
    }

    /// The delay of each copy of a message that arrives: none if it is lost, two if it is repeated.
    pub fn delays(&self, rng: &mut ChaCha8Rng) -> [Option<u64>; 2] {
        let Weather { loss_percent, duplicate_percent, delay_ms, straggle_ms } = self.weather;
        if self.weather == Weather::default() {
            return [Some(LATENCY_MS), None];
        }
        let copies = [rng.random_range(0..100) >= loss_percent, rng.random_range(0..100) < duplicate_percent];
        copies.map(|arrives| {
            let longest = if rng.random_ratio(1, 100) { straggle_ms.max(delay_ms) } else { delay_ms };
            arrives.then(|| LATENCY_MS + rng.random_range(0..=longest))
        })
    }
}
