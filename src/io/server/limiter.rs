//! Counts connections, in all and by source.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Settings;
use super::source::Source;

pub struct Limiter {
    most: usize,
    most_per_source: usize,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    total: usize,
    by_source: HashMap<Source, usize>,
}

/// A connection counts for as long as its permit lives.
pub struct Permit {
    limiter: Arc<Limiter>,
    source: Source,
}

impl Limiter {
    pub fn new(settings: &Settings) -> Arc<Self> {
        let (most, most_per_source) = (settings.connections, settings.connections_per_ip);
        Arc::new(Self { most, most_per_source, counts: Mutex::default() })
    }

    pub fn admit(self: &Arc<Self>, source: Source) -> Option<Permit> {
        let mut counts = self.counts();
        let from_source = counts.by_source.get(&source).copied().unwrap_or(0);
        (counts.total < self.most && from_source < self.most_per_source).then(|| {
            counts.total += 1;
            counts.by_source.insert(source, from_source + 1);
            Permit { limiter: Arc::clone(self), source }
        })
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut counts = self.limiter.counts();
        counts.total -= 1;
        if let Entry::Occupied(mut count) = counts.by_source.entry(self.source) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use super::*;

    #[test]
    fn one_source_cannot_take_every_place_and_leaves_no_trace() {
        let limiter = Limiter::new(&Settings {
            connections: 3,
            connections_per_ip: 2,
            ..Settings::default()
        });
        let admit = |host| limiter.admit(SocketAddr::from(([192, 0, 2, host], 1)).into());
        let passes = [1, 1, 1, 2, 3].map(admit);
        assert_eq!(passes.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(passes);
        assert!(limiter.counts().by_source.is_empty());
        assert!(admit(3).is_some());
    }
}
