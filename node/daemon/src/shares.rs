//! An equal allowance for everyone, so that whoever uses theirs up holds up nobody else.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError, Weak},
};

use tokio::sync::Semaphore;

pub struct Shares<K> {
    each: usize,
    in_use: Mutex<BTreeMap<K, Weak<Semaphore>>>,
}

impl<K: Ord> Shares<K> {
    pub const fn of_size(each: usize) -> Self {
        Self { each, in_use: Mutex::new(BTreeMap::new()) }
    }

    /// It is remembered for as long as it, or a permit that owns it, is held.
    pub fn of(&self, holder: K) -> Arc<Semaphore> {
        let mut in_use = self.in_use.lock().unwrap_or_else(PoisonError::into_inner);
        in_use.get(&holder).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Arc::new(Semaphore::new(self.each));
            in_use.retain(|_, other| other.strong_count() > 0);
            in_use.insert(holder, Arc::downgrade(&share));
            share
        })
    }
}
