//! Playing many seeds on all cores, with the results in the order of the seeds.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::{Mutex, mpsc},
    thread,
};

use super::{Report, play};
use crate::script::Script;

/// Stops early if `take` returns an error.
pub fn play_seeds<E>(
    seeds: Range<u64>,
    script: impl Fn(u64) -> Script + Sync,
    mut take: impl FnMut(u64, Report) -> Result<(), E>,
) -> Result<(), E> {
    let (mut next, unplayed) = (seeds.start, Mutex::new(seeds));
    let next_seed = || unplayed.lock().ok()?.next();
    thread::scope(|scope| {
        let (sender, reports) = mpsc::sync_channel(64);
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let (sender, script, next_seed) = (sender.clone(), &script, &next_seed);
            scope.spawn(move || {
                std::iter::from_fn(next_seed)
                    .try_for_each(|seed| sender.send((seed, play(&script(seed)))).ok())
            });
        }
        drop(sender);
        let mut early = BTreeMap::new();
        for (seed, report) in reports {
            early.insert(seed, report);
            while let Some(report) = early.remove(&next) {
                take(next, report)?;
                next += 1;
            }
        }
        Ok(())
    })
}
