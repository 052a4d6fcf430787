//! Holds clients of the web server to their limits.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use crate::limits::{FAILURE_WINDOW, FAILURES_REMEMBERED, Quota};

/// Counts what is open, for each of those who have something open.
pub struct Places<K> {
    quota: Quota,
    taken: Arc<Mutex<Vec<Option<K>>>>,
}

/// Dropping it gives the place back.
pub struct Place<K: PartialEq> {
    holder: Option<K>,
    taken: Arc<Mutex<Vec<Option<K>>>>,
}

impl<K: Clone + PartialEq> Places<K> {
    pub fn new(quota: Quota) -> Self {
        Self { quota, taken: Arc::default() }
    }

    /// With no holder, only the total counts.
    pub fn take(&self, holder: Option<K>) -> Option<Place<K>> {
        let mut taken = lock(&self.taken);
        let own = taken.iter().filter(|other| holder.is_some() && **other == holder).count();
        (taken.len() < self.quota.in_all && own < self.quota.each).then(|| {
            taken.push(holder.clone());
            Place { holder, taken: self.taken.clone() }
        })
    }
}

impl<K: PartialEq> Drop for Place<K> {
    fn drop(&mut self) {
        let mut taken = lock(&self.taken);
        if let Some(at) = taken.iter().position(|other| *other == self.holder) {
            taken.swap_remove(at);
        }
    }
}

/// Counts attempts before they are made, so that many at once gain nothing.
pub struct Attempts<K> {
    most: u32,
    counts: Mutex<HashMap<K, (Instant, u32)>>,
}

impl<K: Eq + Hash> Attempts<K> {
    pub fn new(most: u32) -> Self {
        Self { most, counts: Mutex::default() }
    }

    /// Whether another may be made.
    pub fn count(&self, key: K, now: Instant) -> bool {
        let mut counts = lock(&self.counts);
        counts.retain(|_, (first, _)| now.duration_since(*first) < FAILURE_WINDOW);
        if counts.len() >= FAILURES_REMEMBERED && !counts.contains_key(&key) {
            return false;
        }
        let (_, count) = counts.entry(key).or_insert((now, 0));
        let is_allowed = *count < self.most;
        *count += u32::from(is_allowed);
        is_allowed
    }

    /// For one that turned out not to be a wrong guess.
    pub fn forgive(&self, key: &K) {
        if let Some((_, count)) = lock(&self.counts).get_mut(key) {
            *count = count.saturating_sub(1);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_holder_cannot_take_every_place() {
        let places = Places::new(Quota { in_all: 4, each: 2 });
        let mut held: Vec<_> = std::iter::from_fn(|| places.take(Some("a"))).collect();
        assert_eq!(held.len(), 2);
        held.extend(std::iter::from_fn(|| places.take(None)));
        assert_eq!(held.len(), 4);
        assert!(places.take(Some("b")).is_none());
        held.remove(0);
        assert!(places.take(Some("a")).is_some());
    }

    #[test]
    fn attempts_run_out_until_the_window_has_passed() {
        let (attempts, start) = (Attempts::new(2), Instant::now());
        assert_eq!([0, 0, 0, 1].map(|key| attempts.count(key, start)), [true, true, false, true]);
        attempts.forgive(&0);
        assert_eq!([0, 0].map(|key| attempts.count(key, start)), [true, false]);
        assert!(attempts.count(0, start + FAILURE_WINDOW));
    }
}
