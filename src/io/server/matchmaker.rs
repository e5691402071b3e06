//! Tells each searcher for a quick match whether to join or to host.
//!
//! The list alone cannot do that: searchers who come together would all find it empty and host, or
//! all make for one seat. So they are answered one at a time, and each answer is remembered until
//! the list can show its effect.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::codec::Payload;
use crate::io::listing_wire::{Game, ListedRoom, Reply, Search};
use crate::net::RoomCode;
use crate::text::Text;

/// How long others wait for the listing of a searcher that was told to host.
const OPENING_TIME: Duration = Duration::from_secs(4);
/// A join usually gives up after 10 s.
const RESERVATION_TIME: Duration = Duration::from_secs(12);

#[derive(Default)]
pub struct Matchmaker {
    next_id: AtomicU64,
    /// At most one for each connection.
    assignments: Mutex<HashMap<u64, Assignment>>,
}

struct Assignment {
    search: Search,
    /// There is none if the searcher hosts.
    reservation: Option<Reservation>,
    since: Instant,
}

/// Seats are counted in the order in which they fill. So a reservation stops counting as the listed
/// number of players passes it, and a player who has just got in is not counted twice.
struct Reservation {
    code: RoomCode,
    seat: usize,
}

/// One connection's search. Dropping it frees its seat.
pub struct Searcher<'a> {
    matchmaker: &'a Matchmaker,
    id: u64,
}

impl Matchmaker {
    pub fn searcher(&self) -> Searcher<'_> {
        Searcher { matchmaker: self, id: self.next_id.fetch_add(1, Ordering::Relaxed) }
    }

    fn assignments(&self) -> MutexGuard<'_, HashMap<u64, Assignment>> {
        self.assignments.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Searcher<'_> {
    /// `listed` has the rooms of the search's game, oldest first.
    pub fn search(&self, now: Instant, search: Search, listed: &[Arc<ListedRoom>]) -> Reply {
        let mut assignments = self.matchmaker.assignments();
        let last = assignments.remove(&self.id);
        let (reply, reservation) = choose(now, &search, listed, &assignments);
        // Asking again does not make the others wait any longer for its room.
        let still_hosts = last.filter(|last| last.reservation.is_none() && reservation.is_none());
        let since = still_hosts.map_or(now, |last| last.since);
        assignments.insert(self.id, Assignment { search, reservation, since });
        reply
    }
}

impl Drop for Searcher<'_> {
    fn drop(&mut self) {
        self.matchmaker.assignments().remove(&self.id);
    }
}

fn choose(
    now: Instant,
    search: &Search,
    listed: &[Arc<ListedRoom>],
    others: &HashMap<u64, Assignment>,
) -> (Reply, Option<Reservation>) {
    let mut reserved = HashSet::new();
    let skipped: Vec<RoomCode> =
        search.skip.iter().filter_map(|code| code.as_str().parse().ok()).collect();
    let mut unavailable: HashSet<_> = skipped.iter().chain([&search.code]).collect();
    for other in others.values().filter(|other| now < other.since + RESERVATION_TIME) {
        if let Some(Reservation { code, seat }) = &other.reservation {
            reserved.insert((code, *seat));
            // It will close its own room once it is in the other.
            unavailable.insert(&other.search.code);
        }
    }
    if search.host_only || reserved.iter().any(|&(code, _)| *code == search.code) {
        return (Reply::Host, None);
    }
    let free_seat = |code: &RoomCode, players: usize| {
        if unavailable.contains(code) {
            return None;
        }
        let seat = (players + 1..=search.seats).find(|&seat| !reserved.contains(&(code, seat)))?;
        Some(Reservation { code: code.clone(), seat })
    };

    // The fullest room starts soonest. Of equals, `max_by_key` takes the last, which is the oldest here.
    let best = (listed.iter().rev())
        .filter(|room| {
            let it = &room.listing;
            !it.password && suits(search, &it.game, &it.content, it.seats, &it.details)
        })
        .filter_map(|room| Some((room, free_seat(&room.code, room.listing.players)?)))
        .max_by_key(|(_, reservation)| reservation.seat);
    if let Some((room, reservation)) = best {
        return (Reply::Join(Box::new(ListedRoom::clone(room))), Some(reservation));
    }

    let listed: HashSet<_> = listed.iter().map(|room| &room.code).collect();
    let opening = (others.values())
        .filter(|other| other.reservation.is_none() && now < other.since + OPENING_TIME)
        .map(|other| &other.search)
        .filter(|it| !listed.contains(&it.code))
        .filter(|it| suits(search, &it.game, &it.content, it.seats, &it.details))
        .filter_map(|host| free_seat(&host.code, 1))
        .max_by_key(|reservation| reservation.seat);
    (if opening.is_some() { Reply::Wait } else { Reply::Host }, opening)
}

fn suits(search: &Search, game: &Game, content: &Text, seats: usize, details: &Payload) -> bool {
    (&search.game, &search.content, search.seats) == (game, content, seats)
        && (search.details.is_empty() || search.details == *details)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::io::listing_wire::Listing;
    use crate::io::listing_wire::tests::room;

    fn search(code: &str, seats: usize) -> Search {
        let ListedRoom { code, listing: Listing { game, content, details, .. } } = room(code);
        Search { game, content, seats, details, code, skip: Vec::new(), host_only: false }
    }

    fn join(code: &str) -> Reply {
        Reply::Join(room(code).into())
    }

    #[test]
    fn of_searchers_who_come_together_one_hosts_for_each_match() {
        let (matchmaker, now) = (Matchmaker::default(), Instant::now());
        let searchers: Vec<_> = (0..12).map(|_| matchmaker.searcher()).collect();
        for _ in 0..2 {
            let hosts = searchers.iter().filter(|searcher| {
                searcher.search(now, search(&searcher.id.to_string(), 4), &[]) == Reply::Host
            });
            assert_eq!(hosts.map(|searcher| searcher.id).collect::<Vec<_>>(), [0, 4, 8]);
        }
        drop(searchers);
        assert!(matchmaker.assignments().is_empty());
    }

    #[test]
    fn nobody_waits_for_ever_for_a_host_or_for_a_joiner() {
        let (matchmaker, now) = (Matchmaker::default(), Instant::now());
        let [ann, bob] = [(); 2].map(|()| matchmaker.searcher());
        assert_eq!(ann.search(now, search("A", 2), &[]), Reply::Host);
        assert_eq!(bob.search(now, search("B", 2), &[]), Reply::Wait);
        let now = now + OPENING_TIME;
        assert_eq!(ann.search(now, search("A", 2), &[]), Reply::Host);
        assert_eq!(bob.search(now, search("B", 2), &[]), Reply::Host);

        let listed = [Arc::new(room("C"))];
        assert_eq!(bob.search(now, search("B", 2), &listed), join("C"));
        assert_eq!(ann.search(now, search("A", 2), &listed), Reply::Host);
        assert_eq!(ann.search(now + RESERVATION_TIME, search("A", 2), &listed), join("C"));
    }

    #[test]
    fn of_two_lone_hosts_exactly_one_moves() {
        let (matchmaker, now) = (Matchmaker::default(), Instant::now());
        let [ann, bob, eve] = [(); 3].map(|()| matchmaker.searcher());
        let listed = ["A", "B"].map(|code| Arc::new(room(code)));
        assert_eq!(ann.search(now, search("A", 2), &listed), join("B"));
        assert_eq!(bob.search(now, search("B", 2), &listed), Reply::Host);
        assert_eq!(eve.search(now, search("E", 2), &listed), Reply::Host);
    }

    #[test]
    fn only_a_room_that_suits_is_offered() {
        let details = Payload::new(&7u8).unwrap();
        let reply = |change: fn(&mut Listing, &mut Search)| {
            let (mut room, mut search) = (room("A"), search("B", 2));
            (room.listing.details, search.details) = (details.clone(), details.clone());
            change(&mut room.listing, &mut search);
            Matchmaker::default().searcher().search(Instant::now(), search, &[room.into()])
        };
        assert!(matches!(reply(|_, _| {}), Reply::Join(_)));
        assert!(matches!(reply(|_, search| search.details = Payload::default()), Reply::Join(_)));
        assert_eq!(reply(|room, _| room.details = Payload::default()), Reply::Host);
        assert_eq!(reply(|room, _| room.password = true), Reply::Host);
        assert_eq!(reply(|room, _| room.players = 2), Reply::Host);
        assert_eq!(reply(|room, _| room.seats = 3), Reply::Host);
        assert_eq!(reply(|room, _| room.content = "a mod".into()), Reply::Host);
        assert_eq!(reply(|_, search| search.skip.push("A".into())), Reply::Host);
        assert_eq!(reply(|_, search| search.host_only = true), Reply::Host);
    }
}
