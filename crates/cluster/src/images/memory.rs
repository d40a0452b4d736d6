//! A cache that is bounded in size and in time.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const CAPACITY: usize = 1000;

use parking_lot::Mutex;

pub(super) struct Memory<K, V> {
    lifetime: Duration,
    entries: Mutex<HashMap<K, (Instant, V)>>,
}

impl<K: Clone + Eq + Hash, V: Clone> Memory<K, V> {
    pub(super) fn new(lifetime: Duration) -> Self {
        Self { lifetime, entries: Mutex::default() }
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        let entries = self.entries.lock();
        entries.get(key).filter(|(at, _)| at.elapsed() < self.lifetime).map(|(_, it)| it.clone())
    }

    pub(super) fn put(&self, key: K, value: V) {
        let mut entries = self.entries.lock();
        if entries.len() >= CAPACITY
            && let Some(oldest) =
                entries.iter().min_by_key(|(_, (at, _))| *at).map(|it| it.0.clone())
        {
            entries.remove(&oldest);
        }
        entries.insert(key, (Instant::now(), value));
    }

    pub(super) fn clear(&self) {
        self.entries.lock().clear();
    }

    pub(super) async fn get_or<E>(
        &self,
        key: &K,
        fetch: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        match self.get(key) {
            Some(value) => Ok(value),
            None => fetch.await.inspect(|value| self.put(key.clone(), value.clone())),
        }
    }
}
