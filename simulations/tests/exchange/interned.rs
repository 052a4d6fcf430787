//! Large values under small numbers, so that a state of the whole lab is cheap to copy, hash and compare.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    ops::Deref,
    sync::Arc,
};

pub struct Interned<T> {
    pub number: u32,
    value: Arc<T>,
}

/// Values are told apart by a 64-bit hash, as the checker's own states are.
pub struct Interner<T>(HashMap<u64, Interned<T>>);

impl<T: Hash> Interner<T> {
    pub fn intern(&mut self, value: T) -> Interned<T> {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        let number = self.0.len() as u32;
        self.0.entry(hasher.finish()).or_insert_with(|| Interned { number, value: Arc::new(value) }).clone()
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self { number: self.number, value: self.value.clone() }
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.number.hash(hasher);
    }
}
