//! Units or buildings, under ids that are never used again.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use quickmarch::SeatId;

pub(super) trait Member {
    type Id: Copy + Ord + From<u32>;

    fn id(&self) -> Self::Id;
    fn owner(&self) -> SeatId;
}

/// A slice of members in the order of their ids. An index holds only until the next removal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Roster<T> {
    members: Vec<T>,
    next_id: u32,
}

impl<T: Member> Roster<T> {
    pub fn new() -> Self {
        Self { members: Vec::new(), next_id: 0 }
    }

    pub fn add(&mut self, with_id: impl FnOnce(T::Id) -> T) -> &mut T {
        let id = self.next_id.into();
        self.next_id += 1;
        self.members.push(with_id(id));
        self.members.last_mut().expect("one was just pushed")
    }

    pub fn retain(&mut self, keep: impl FnMut(&T) -> bool) {
        self.members.retain(keep);
    }

    pub fn ever_held(&self, id: T::Id) -> bool {
        id < self.next_id.into()
    }

    pub fn index_of(&self, id: T::Id) -> Option<usize> {
        self.members.binary_search_by_key(&id, T::id).ok()
    }

    pub fn by_id(&self, id: T::Id) -> Option<&T> {
        self.index_of(id).map(|index| &self.members[index])
    }

    pub fn by_id_mut(&mut self, id: T::Id) -> Option<&mut T> {
        self.index_of(id).map(|index| &mut self.members[index])
    }

    pub fn owned_by(&self, seat: SeatId) -> impl Iterator<Item = &T> {
        self.members.iter().filter(move |member| member.owner() == seat)
    }
}

impl<T> Deref for Roster<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.members
    }
}

impl<T> DerefMut for Roster<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.members
    }
}
