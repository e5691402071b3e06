//! Counts connections, in all and by source.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::Settings;
use super::source::Source;

pub struct Door {
    most: usize,
    most_per_source: usize,
    inside: Mutex<Inside>,
}

#[derive(Default)]
struct Inside {
    total: usize,
    by_source: HashMap<Source, usize>,
}

/// A connection counts for as long as its pass lives.
pub struct Pass {
    door: Arc<Door>,
    source: Source,
}

impl Door {
    pub fn new(settings: &Settings) -> Arc<Self> {
        Arc::new(Self {
            most: settings.connections,
            most_per_source: settings.connections_per_ip,
            inside: Mutex::default(),
        })
    }

    pub fn admit(self: &Arc<Self>, source: Source) -> Option<Pass> {
        let mut inside = self.inside();
        let from_source = inside.by_source.get(&source).copied().unwrap_or(0);
        (inside.total < self.most && from_source < self.most_per_source).then(|| {
            inside.total += 1;
            inside.by_source.insert(source, from_source + 1);
            Pass { door: Arc::clone(self), source }
        })
    }

    fn inside(&self) -> MutexGuard<'_, Inside> {
        self.inside.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pass {
    fn drop(&mut self) {
        let mut inside = self.door.inside();
        inside.total -= 1;
        if let Entry::Occupied(mut count) = inside.by_source.entry(self.source) {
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
        let door =
            Door::new(&Settings { connections: 3, connections_per_ip: 2, ..Settings::default() });
        let admit = |host| door.admit(SocketAddr::from(([192, 0, 2, host], 1)).into());
        let passes = [1, 1, 1, 2, 3].map(admit);
        assert_eq!(passes.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(passes);
        assert!(door.inside().by_source.is_empty());
        assert!(admit(3).is_some());
    }
}
